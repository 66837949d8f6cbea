//! Resolves the value of an operand field to the register or constant that it names.

use waveport_target::WaveSize;

use crate::dialect::Dialect;
use crate::tables::{Coding, Kind, member};
use crate::{InlineFloat, Inst, Operand, Special};

const VCC: u16 = 106;
pub(crate) const IS_VECTOR: u16 = 1 << 8;
/// Selects the AGPRs, or the high half of a VGPR.
pub(crate) const ALTERNATE: u16 = 1 << 9;

impl Inst {
    /// `None` if the value names nothing.
    #[inline(always)]
    pub(crate) fn resolve(&self, kind: &Kind, value: u64) -> Option<Operand> {
        let dwords = if kind.dwords == 0 { self.mask_dwords() } else { kind.dwords };
        let code = value as u16;
        let source = match kind.coding {
            Coding::Source => code,
            Coding::AgprSource => code | ALTERNATE,
            Coding::Vector => code | IS_VECTOR,
            Coding::Agpr => code | IS_VECTOR | ALTERNATE,
            Coding::DualDestination => (code ^ 1) | IS_VECTOR,
            Coding::SdwaSource if code == 0x1ff => return None,
            Coding::SdwaSource => code ^ IS_VECTOR,
            Coding::SdwaMask if code & 0x80 == 0 => VCC,
            Coding::SdwaMask => code & 0x7f,
            Coding::HalfSource | Coding::ShortHalfSource if code & IS_VECTOR == 0 => code,
            Coding::Half | Coding::HalfSource => {
                return Some(Operand::VgprHalf { index: code & 0xff, high: code & ALTERNATE != 0 });
            }
            Coding::ShortHalf | Coding::ShortHalfSource => {
                return Some(Operand::VgprHalf { index: code & 0x7f, high: code & 0x80 != 0 });
            }
            Coding::Constant if dwords == 2 => return Some(Operand::Literal64(value)),
            Coding::Constant => return Some(Operand::Literal(value as u32)),
        };
        let index = source & 0xff;
        match (source & IS_VECTOR != 0, source & ALTERNATE != 0) {
            (true, false) => Some(Operand::Vgpr { index, dwords }),
            (true, true) => (index + u16::from(dwords) <= 256).then_some(Operand::Agpr { index, dwords }),
            (false, _) => self.scalar(index, dwords),
        }
    }

    pub(crate) fn mask_dwords(&self) -> u8 {
        if self.wave == WaveSize::W32 { 1 } else { 2 }
    }

    #[inline(always)]
    fn scalar(&self, code: u16, dwords: u8) -> Option<Operand> {
        // Pairs start at even registers and longer tuples at multiples of four: the low bits are ignored.
        let tuple = |index: u16, count: u16| {
            let index = index & !(u16::from(dwords).next_power_of_two().min(4) - 1);
            (index + u16::from(dwords) <= count).then_some(index)
        };
        let last_sgpr = if self.dialect >= Dialect::Gfx10 { 105 } else { 101 };
        Some(match code {
            _ if code <= last_sgpr => Operand::Sgpr { index: tuple(code, 106)?, dwords },
            108..=123 => Operand::Ttmp { index: tuple(code - 108, 16)?, dwords },
            128..=192 => Operand::InlineInt((code - 128) as i8),
            193..=208 => Operand::InlineInt(-((code - 192) as i8)),
            240..=248 => Operand::InlineFloat(InlineFloat::ALL[usize::from(code - 240)]),
            254 if self.dialect == Dialect::Gfx1250 => Operand::Literal64(self.literal),
            255 => Operand::Literal(self.literal as u32),
            _ => Operand::Special { register: special(code, dwords, self.dialect)?, dwords },
        })
    }

    /// Whether the operand's register class holds this register. Constants belong to every class.
    #[inline]
    pub(crate) fn class_admits(&self, kind: &Kind, operand: Operand) -> bool {
        let odd = |index: u16| if index % 2 == 1 { member::ODD } else { 0 };
        let needed = match operand {
            Operand::Vgpr { index, .. } => member::VGPR | odd(index),
            Operand::Agpr { index, .. } => member::AGPR | odd(index),
            Operand::Sgpr { .. } | Operand::Ttmp { .. } => member::SGPR,
            Operand::Special { register, .. } => match register {
                Special::M0 => member::M0,
                Special::ExecLo => member::EXEC_LO,
                Special::ExecHi => member::EXEC_HI,
                Special::LdsDirect => member::LDS,
                Special::VccLo | Special::VccHi => member::SGPR,
                Special::FlatScratchLo | Special::FlatScratchHi => member::SGPR,
                Special::XnackMaskLo | Special::XnackMaskHi => member::SGPR,
                _ => 0,
            },
            _ => 0,
        };
        kind.class(self.dialect.register_mode(self.wave)).members & needed == needed
    }
}

fn special(code: u16, dwords: u8, dialect: Dialect) -> Option<Special> {
    // M0 and the null register swapped numbers in gfx11.
    let null = if dialect >= Dialect::Gfx11 { 124 } else { 125 };
    let (register, widest) = match code {
        _ if code == null => (Special::Null, 16),
        102 => (Special::FlatScratchLo, 2),
        103 => (Special::FlatScratchHi, 1),
        104 => (Special::XnackMaskLo, 2),
        105 => (Special::XnackMaskHi, 1),
        VCC => (Special::VccLo, 2),
        107 => (Special::VccHi, 1),
        124 | 125 => (Special::M0, 1),
        126 => (Special::ExecLo, 2),
        127 => (Special::ExecHi, 1),
        230 => (Special::FlatScratchBaseLo, 2),
        231 => (Special::FlatScratchBaseHi, 1),
        235 => (Special::SharedBase, 2),
        236 => (Special::SharedLimit, 2),
        237 => (Special::PrivateBase, 2),
        238 => (Special::PrivateLimit, 2),
        239 => (Special::PopsExitingWaveId, 2),
        251 => (Special::Vccz, 2),
        252 => (Special::Execz, 2),
        253 => (Special::Scc, 2),
        254 => (Special::LdsDirect, 1),
        _ => return None,
    };
    (dwords <= widest).then_some(register)
}

/// The number of a special register. A dialect that lacks the register reads the number as something else.
pub(crate) fn special_code(register: Special, dialect: Dialect) -> u16 {
    let is_it = |&code: &u16| special(code, 1, dialect) == Some(register);
    (102..128).chain(230..255).find(is_it).unwrap_or_default()
}
