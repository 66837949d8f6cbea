//! Decodes and encodes a WMMA instruction, the matrix product D = A · B + C, for the three families that split one in
//! two.

use super::Site;
use crate::analysis::banks::{DESTINATION, FIRST, Mode, SECOND, THIRD, Tuple};
use crate::body::{Body, FIRST_VECTOR, Operand};
use crate::encode::{LITERAL, LITERAL64};
use crate::error::Reason;

/// The opcode of `v_wmma_f32_16x16x128_f8f6f4`, whose fields choose the formats.
pub const MIXED: u32 = 0x33;
const FIRST_PRODUCT: u32 = 0x40;

/// The bits of the instruction's two words that hold its four operands.
const OPERAND_BITS: u64 = 0xff | 0x7ff_ffff << 32;
pub const NEGATIONS: u64 = 7 << 8 | 7 << 61;
const NEGATIONS_OF_C: u64 = 1 << 10 | 1 << 63;
pub const REUSE_HINTS: u64 = 3 << 13;

pub fn opcode(word: u32) -> u32 {
    word >> 16 & 0xff
}

pub fn may_match(word: u32) -> bool {
    opcode(word) == MIXED || opcode(word) >= FIRST_PRODUCT
}

#[derive(Clone, Copy)]
pub struct Product {
    /// Both words, without the operands.
    pub bits: u64,
    pub d: u16,
    pub a: u16,
    pub b: u16,
    pub c: Operand,
}

impl Product {
    /// From the site's words `first` and `first + 1`.
    pub fn read(site: &Site<'_>, first: u64, mode: Mode) -> Result<Self, Reason> {
        let (low, high) = (site.word(first), site.word(first + 1));
        let source = |slot: u8| match high >> (9 * slot) & 0x1ff {
            code @ FIRST_VECTOR.. => Operand::Vector(mode.register(slot, code)),
            code => Operand::Scalar(code as u8),
        };
        let (Operand::Vector(a), Operand::Vector(b), c) = (source(FIRST), source(SECOND), source(THIRD)) else {
            return Err("its factors are not in VGPRs");
        };
        if matches!(c, Operand::Scalar(..128 | LITERAL | LITERAL64)) {
            return Err("its addend is neither in VGPRs nor an inline constant");
        }
        let bits = (u64::from(low) | u64::from(high) << 32) & !OPERAND_BITS;
        Ok(Self { bits, d: mode.register(DESTINATION, low), a, b, c })
    }

    /// The product that adds to this one's result.
    pub fn continued(self) -> Self {
        Self { bits: self.bits & !NEGATIONS_OF_C, c: Operand::Vector(self.d), ..self }
    }

    /// `prefix` is that of the scales, if there are any.
    pub fn emit(self, body: &mut Body, prefix: &[u32]) {
        body.select([Some(self.a), Some(self.b), self.c.vector(), Some(self.d)]);
        let sources = Operand::Vector(self.a).code() | Operand::Vector(self.b).code() << 9 | self.c.code() << 18;
        body.push(prefix.iter().copied());
        body.push([self.bits as u32 | u32::from(self.d as u8), (self.bits >> 32) as u32 | sources]);
    }
}

/// The first of two products must leave the inputs of the second alone.
pub fn check_apart(first_result: Tuple, later_inputs: impl IntoIterator<Item = Tuple>) -> Result<(), Reason> {
    match later_inputs.into_iter().any(|input| input.may_overlap(&first_result)) {
        true => Err("it must be split in two, and the first result would overwrite an input of the second"),
        false => Ok(()),
    }
}
