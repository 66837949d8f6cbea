//! Defines a decoded instruction, and access to its operands and immediate fields.

use std::fmt;

use waveport_target::WaveSize;

use crate::dialect::Dialect;
use crate::tables::{Constants, Kind, Reading, Slot};
use crate::{Field, Flag, Opcode, Operand, ValueType};

/// What the first source field of a DPP8 instruction holds, without and with `fi`.
pub(crate) const DPP8_MARKERS: [u64; 2] = [0xe9, 0xea];

/// One instruction. It displays in LLVM's syntax.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    pub(crate) bits: u128,
    pub(crate) literal: u64,
    pub(crate) opcode: Opcode,
    pub(crate) size: u8,
    pub(crate) dialect: Dialect,
    pub(crate) wave: WaveSize,
}

impl Inst {
    /// In bytes, with any literal.
    pub fn size(&self) -> u32 {
        u32::from(self.size)
    }

    pub fn opcode(&self) -> Opcode {
        self.opcode
    }

    pub fn is_wave64(&self) -> bool {
        self.wave == WaveSize::W64
    }

    /// A register or constant. `None` if the instruction does not encode the field, as with tied operands.
    pub fn operand(&self, field: Field) -> Option<Operand> {
        self.value(self.slot(field)?).map(|(operand, _)| operand)
    }

    /// An immediate or modifier field. Memory offsets that are signed come sign-extended, and all else, `Simm16`
    /// included, zero-extended. `OpSel`, `OpSelHi`, `NegLo` and `NegHi` are `None`: the source modifiers hold their
    /// bits.
    pub fn imm(&self, field: Field) -> Option<i64> {
        let slot = self.slot(field)?;
        slot.kind().is_none().then(|| self.immediate(slot))
    }

    /// How the operand reads constants; `None` if it can only be a register.
    pub fn value_type(&self, field: Field) -> Option<ValueType> {
        self.slot(field)?.kind()?.value_type
    }

    /// The fields for which [`Self::operand`] or [`Self::imm`] has a value.
    pub fn fields(&self) -> impl Iterator<Item = Field> + use<> {
        self.opcode.fields()
    }

    /// Whether every operand is of a sort that its field allows. Like LLVM's, the decoder accepts more,
    /// such as a misaligned VGPR pair, and prints a comment next to the operand.
    pub fn has_legal_operands(&self) -> bool {
        self.opcode.shape().slots().all(|slot| self.is_legal(slot))
    }

    /// Which pair of bits of gfx1250's VGPR MSB state extends this field: 0, 1 and 2 are those of the sources,
    /// and 3 is the destination's.
    pub fn vgpr_msb_group(&self, field: Field) -> Option<u8> {
        let opcode = self.opcode;
        // The register that follows the constant of `fmamk` is the addend, so it counts as the third source.
        let second_source = |mnemonic: &str| if mnemonic.contains("fmamk") { 2 } else { 1 };
        Some(match field {
            _ if opcode.mnemonic().starts_with("v_wmma_ld_scale") => return None,
            Field::Src0 | Field::Src0X | Field::Src0Y | Field::Addr | Field::Vaddr => 0,
            Field::Src1 | Field::Vsrc1X => second_source(opcode.mnemonic()),
            Field::Vsrc1Y => second_source(opcode.dual_mnemonic()?),
            Field::Vdata if opcode.has(Flag::Flat) => 1,
            Field::Data0 => 1,
            Field::Src2 | Field::Vsrc2X | Field::Vsrc2Y | Field::Data1 => 2,
            Field::Vdst | Field::VdstX | Field::VdstY | Field::Vdata => 3,
            _ => return None,
        })
    }

    /// From gfx10 on: what its processor's buffer formats from 1 on stand for, as gfx9's data and number format.
    pub fn unified_buffer_formats(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        crate::print::unified_formats(self.dialect)
    }

    fn slot(&self, field: Field) -> Option<&'static Slot> {
        self.opcode.slot(field)
    }

    #[inline(always)]
    pub(crate) fn value(&self, slot: &Slot) -> Option<(Operand, &'static Kind)> {
        let kind = slot.kind()?;
        let mut operand = self.resolve(kind, slot.extract(self.bits))?;
        if kind.dwords >= 8
            && let Operand::Vgpr { dwords, .. } | Operand::Agpr { dwords, .. } = &mut operand
        {
            *dwords = *dwords / 4 * self.matrix_element_bits(slot.field) / 2;
        }
        Some((operand, kind))
    }

    /// The `f8f6f4` records are sized for 8-bit elements, and narrower formats fill fewer registers.
    fn matrix_element_bits(&self, field: Field) -> u8 {
        let is_reserved = |format| self.imm(format) > Some(4);
        let format = match field {
            _ if !self.opcode.has(Flag::HasMatrixFormats) => None,
            _ if is_reserved(Field::MatrixAFmt) || is_reserved(Field::MatrixBFmt) => None,
            Field::Src0 => self.imm(Field::MatrixAFmt).or_else(|| self.imm(Field::Cbsz)),
            Field::Src1 => self.imm(Field::MatrixBFmt).or_else(|| self.imm(Field::Blgp)),
            _ => None,
        };
        match format {
            Some(2 | 3) => 6,
            Some(4) => 4,
            _ => 8,
        }
    }

    #[inline]
    pub(crate) fn immediate(&self, slot: &Slot) -> i64 {
        let value = slot.extract(self.bits) as i64;
        match slot.reading {
            Reading::Signed(width) | Reading::NonNegative(width) => value << (64 - width) >> (64 - width),
            Reading::ReturningPolicy => value | 1,
            Reading::Dpp8Marker => i64::from(value as u64 == DPP8_MARKERS[1]),
            Reading::Unsigned | Reading::Value(_) => value,
        }
    }

    pub(crate) fn is_legal(&self, slot: &Slot) -> bool {
        let Some((operand, kind)) = self.value(slot) else { return slot.kind().is_none() };
        let takes_literal = !matches!(kind.constants, Constants::Forbidden | Constants::InlineOnly);
        let is_vop3 = self.opcode.has(Flag::Vop3);
        let is_wide = matches!(kind.value_type, Some(ValueType::I64 | ValueType::F64));
        let literal_is_wide = self.size == self.opcode.shape().size + 8 || self.opcode.mnemonic().ends_with("k_f64");
        match operand {
            Operand::InlineInt(_) | Operand::InlineFloat(_) => {
                !matches!(kind.constants, Constants::Forbidden | Constants::LiteralOnly)
            }
            Operand::Literal(_) => takes_literal && !literal_is_wide && (!is_vop3 || self.dialect >= Dialect::Gfx10),
            Operand::Literal64(_) => takes_literal && is_wide && !is_vop3,
            register => self.class_admits(kind, register),
        }
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(96);
        self.write_to(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}
