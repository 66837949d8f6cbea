//! Assembles the body of a patch. Callers give full VGPR numbers, and this module switches the VGPR banks to reach
//! them.

use crate::analysis::banks::{BANK_SIZE, DESTINATION, Mode};
use crate::encode::{LITERAL, Valu, WAIT_TRANSLATIONS, inline, sopp};
use crate::error::Reason;

const BANKS: u16 = 4;
/// The source code of `v0`.
pub const FIRST_VECTOR: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Vector(u16),
    /// An SGPR, a special register or an inline constant, by its code.
    Scalar(u8),
    Literal(u32),
}

impl Operand {
    pub fn constant(value: u32) -> Self {
        if value <= 64 { Self::Scalar(inline(value as u8)) } else { Self::Literal(value) }
    }

    pub fn vector(self) -> Option<u16> {
        if let Self::Vector(register) = self { Some(register) } else { None }
    }

    /// Its 9 bits as a source.
    pub fn code(self) -> u32 {
        match self {
            Self::Vector(register) => FIRST_VECTOR | u32::from(register as u8),
            Self::Scalar(code) => code.into(),
            Self::Literal(_) => LITERAL.into(),
        }
    }

    /// The same operand `count` registers on. A constant stays as it is.
    pub fn advanced(self, count: u16) -> Self {
        self.vector().map_or(self, |register| Self::Vector(register + count))
    }
}

/// A bit for each source of a vector instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub negate: u32,
    pub absolute: u32,
}

pub struct Body {
    words: Vec<u32>,
    at_site: Mode,
    mode: Mode,
    exceeds_banks: bool,
}

impl Body {
    /// A body that names no VGPR outside the site's own slots can be given any mode.
    pub fn new(mode: Mode) -> Self {
        Self { words: Vec::with_capacity(8), at_site: mode, mode, exceeds_banks: false }
    }

    pub fn push(&mut self, words: impl IntoIterator<Item = u32>) {
        self.words.extend(words);
    }

    /// Selects the banks of the next instruction's VGPRs, which are given by slot.
    pub fn select(&mut self, registers: [Option<u16>; 4]) {
        self.exceeds_banks |= registers.iter().flatten().any(|register| register / BANK_SIZE >= BANKS);
        let selected =
            (0..).zip(registers).fold(self.mode, |mode, (slot, it)| it.map_or(mode, |it| mode.selecting(slot, it)));
        self.switch_to(selected);
    }

    fn switch_to(&mut self, mode: Mode) {
        if mode != self.mode {
            // An access that is replayed after a page fault would be decoded in the new banks.
            self.push([WAIT_TRANSLATIONS, sopp::SET_BANKS << 16 | u32::from(self.mode.0) << 8 | u32::from(mode.0)]);
            self.mode = mode;
        }
    }

    /// A vector operation into a VGPR.
    pub fn valu(&mut self, operation: Valu, destination: u16, sources: &[Operand]) {
        self.modified(operation, Operand::Vector(destination), sources, Modifiers::default());
    }

    /// A vector operation in its shortest encoding. At most one value among the sources may be a literal.
    pub fn modified(&mut self, operation: Valu, destination: Operand, sources: &[Operand], modifiers: Modifiers) {
        let mut registers = [None; 4];
        registers.iter_mut().zip(sources).for_each(|(register, source)| *register = source.vector());
        registers[usize::from(DESTINATION)] = destination.vector();
        self.select(registers);

        let (opcode, result, is_plain) =
            (operation as u32, destination.code() & 0xff, modifiers == Modifiers::default());
        match (opcode, sources) {
            (0x180..0x200, [only]) if is_plain => {
                self.push([0x7e00_0000 | result << 17 | (opcode - 0x180) << 9 | only.code()])
            }
            (0x100..0x140, [first, Operand::Vector(second)]) if is_plain => {
                self.push([(opcode - 0x100) << 25 | result << 17 | u32::from(*second as u8) << 9 | first.code()]);
            }
            _ => {
                let codes = sources.iter().rfold(0, |codes, source| codes << 9 | source.code());
                self.push([
                    0xd400_0000 | opcode << 16 | modifiers.absolute << 8 | result,
                    modifiers.negate << 29 | codes,
                ]);
            }
        }
        self.push(
            sources.iter().find_map(|source| if let Operand::Literal(value) = source { Some(*value) } else { None }),
        );
    }

    /// An LDS instruction with one address.
    pub fn lds(&mut self, opcode: u32, offset: u16, address: u16, data: Option<u16>, result: Option<u16>) {
        let registers = [Some(address), data, None, result];
        self.select(registers);
        let fields = registers.map(|register| register.unwrap_or(0) as u8);
        self.push([0xd800_0000 | opcode << 18 | u32::from(offset), u32::from_le_bytes(fields)]);
    }

    /// Its words, which end in the site's mode.
    pub fn finish(mut self) -> Result<Vec<u32>, Reason> {
        self.switch_to(self.at_site);
        if self.exceeds_banks { Err("its patch would name a VGPR beyond the last bank") } else { Ok(self.words) }
    }
}
