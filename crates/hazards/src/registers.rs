//! Defines sets of scalar registers and spans of vector registers.

use waveport_isa::{Operand, Special};

/// A bit for each scalar register, at gfx9's number for it.
pub type Scalars = u128;

pub const FLAT_SCRATCH: Scalars = 3 << 102;
pub const VCC: Scalars = 3 << 106;
pub const M0: Scalars = 1 << 124;
pub const EXEC: Scalars = 3 << 126;
/// The SGPRs, VCC and the trap registers.
pub const GENERAL: Scalars = M0 - 1;

/// The set is empty for a vector register, a constant, `null` and the read-only registers.
pub fn scalars(operand: Operand) -> Scalars {
    let (first, dwords) = match operand {
        Operand::Sgpr { index, dwords } => (index, dwords),
        Operand::Ttmp { index, dwords } => (108 + index, dwords),
        Operand::Special { register, dwords } => match register {
            Special::FlatScratchLo => (102, dwords),
            Special::FlatScratchHi => (103, dwords),
            Special::XnackMaskLo => (104, dwords),
            Special::XnackMaskHi => (105, dwords),
            Special::VccLo => (106, dwords),
            Special::VccHi => (107, dwords),
            Special::M0 => (124, dwords),
            Special::ExecLo => (126, dwords),
            Special::ExecHi => (127, dwords),
            _ => return 0,
        },
        _ => return 0,
    };
    ((1 << dwords) - 1) << first
}

/// Consecutive vector registers, counted in 16-bit halves. The AGPRs follow all VGPRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    start: u16,
    end: u16,
}

const FIRST_AGPR: u16 = 4096;

impl Span {
    /// `bank` counts blocks of 256 VGPRs.
    pub fn of(operand: Operand, bank: u8) -> Option<Self> {
        let base = 512 * u16::from(bank);
        let (start, halves) = match operand {
            Operand::Vgpr { index, dwords } => (base + 2 * index, 2 * dwords),
            Operand::Agpr { index, dwords } => (FIRST_AGPR + 2 * index, 2 * dwords),
            Operand::VgprHalf { index, high } => (base + 2 * index + u16::from(high), 1),
            _ => return None,
        };
        Some(Self { start, end: start + u16::from(halves) })
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn is_agpr(self) -> bool {
        self.start >= FIRST_AGPR
    }

    pub fn dwords(self) -> u16 {
        (self.end - self.start).div_ceil(2)
    }

    /// One of its registers.
    pub fn dword(self, index: u16) -> Self {
        Self { start: self.start + 2 * index, end: self.start + 2 * index + 2 }
    }

    /// The number of its first register, among the VGPRs or among the AGPRs.
    pub fn first(self) -> u16 {
        self.start % FIRST_AGPR / 2
    }

    /// How many registers of its kind a wave needs to hold it.
    pub fn limit(self) -> u16 {
        self.first() + self.dwords()
    }
}
