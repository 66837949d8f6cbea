//! Defines sets of scalar registers, and runs and sets of vector registers.

use std::ops::{BitOr, BitOrAssign};

use waveport_isa::{Operand, Special};
use waveport_lift::ir::Reg;

/// A bit for each scalar register, numbered as [`Reg::Scalar`] is. SCC has the number that no register uses.
pub type Scalars = u128;

pub const SCC_INDEX: u16 = 125;
pub const SCC: Scalars = 1 << SCC_INDEX;
pub const M0: Scalars = 1 << Reg::M0;
pub const VCC: Scalars = 3 << Reg::VCC;
pub const EXEC: Scalars = 3 << Reg::EXEC;
pub const SGPRS: Scalars = (1 << Reg::VCC) - 1;
pub const TRAP_REGISTERS: Scalars = 0xffff << Reg::FIRST_TTMP;

/// `None` for MODE, and for registers that no operand can name.
pub fn scalar_index(register: Reg) -> Option<u16> {
    match register {
        Reg::Scalar(index @ ..Reg::FIRST_HIDDEN) => Some(index),
        Reg::Scc => Some(SCC_INDEX),
        _ => None,
    }
}

/// The number of an operand's first scalar register, and how many it has.
pub fn scalar_run(operand: Operand) -> Option<(u16, u8)> {
    match operand {
        Operand::Sgpr { index, dwords } => Some((index, dwords)),
        Operand::Ttmp { index, dwords } => Some((Reg::FIRST_TTMP + index, dwords)),
        Operand::Special { register, dwords } => match register {
            Special::VccLo => Some((Reg::VCC, dwords)),
            Special::VccHi => Some((Reg::VCC + 1, dwords)),
            Special::ExecLo => Some((Reg::EXEC, dwords)),
            Special::ExecHi => Some((Reg::EXEC + 1, dwords)),
            Special::M0 => Some((Reg::M0, dwords)),
            _ => None,
        },
        _ => None,
    }
}

/// The scalar registers that an operand names.
pub fn scalars(operand: Operand) -> Scalars {
    scalar_run(operand).map_or(0, |(first, dwords)| ((1 << dwords) - 1) << first)
}

pub fn members(mut set: Scalars) -> impl Iterator<Item = u16> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as u16);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Consecutive vector registers, numbered as [`Reg::Vector`] is. The default is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub first: u16,
    pub end: u16,
}

impl Span {
    pub fn of(operand: Operand) -> Option<Self> {
        let (first, dwords) = match operand {
            Operand::Vgpr { index, dwords } => (index, dwords),
            Operand::VgprHalf { index, .. } => (index, 1),
            Operand::Agpr { index, dwords } => (Reg::FIRST_ACCUMULATOR + index, dwords),
            _ => return None,
        };
        Some(Self { first, end: first + u16::from(dwords) })
    }

    pub fn single(register: u16) -> Self {
        Self { first: register, end: register + 1 }
    }

    pub fn len(self) -> u16 {
        self.end - self.first
    }

    pub fn is_empty(self) -> bool {
        self.first == self.end
    }

    pub fn is_accumulator(self) -> bool {
        self.first >= Reg::FIRST_ACCUMULATOR
    }

    pub fn contains(self, register: u16) -> bool {
        (self.first..self.end).contains(&register)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first < other.end && other.first < self.end
    }
}

/// Whether two operands share a vector register.
pub fn overlap(first: Operand, second: Operand) -> bool {
    Span::of(first).zip(Span::of(second)).is_some_and(|(first, second)| first.overlaps(second))
}

/// A set of VGPRs and AGPRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vectors([u64; 8]);

impl Vectors {
    pub const ALL: Self = Self([u64::MAX; 8]);

    pub fn insert(&mut self, span: Span) {
        (span.first..span.end).for_each(|register| self.0[usize::from(register / 64) % 8] |= 1 << (register % 64));
    }

    pub fn remove(&mut self, span: Span) {
        (span.first..span.end).for_each(|register| self.0[usize::from(register / 64) % 8] &= !(1 << (register % 64)));
    }

    pub fn contains(&self, register: u16) -> bool {
        self.0[usize::from(register / 64) % 8] >> (register % 64) & 1 != 0
    }

    pub fn meets(&self, span: Span) -> bool {
        (span.first..span.end).any(|register| self.contains(register))
    }
}

impl BitOr for Vectors {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl BitOrAssign for Vectors {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

pub fn vgpr(index: u16) -> Operand {
    Operand::Vgpr { index, dwords: 1 }
}

pub fn sgpr(index: u16) -> Operand {
    Operand::Sgpr { index, dwords: 1 }
}

pub fn special(register: Special, dwords: u8) -> Operand {
    Operand::Special { register, dwords }
}

pub const NULL: Operand = Operand::Special { register: Special::Null, dwords: 1 };

/// `dwords` registers of an operand, from its register `offset` on. Anything but a register stays as it is.
pub fn part(operand: Operand, offset: u8, dwords: u8) -> Operand {
    let step = u16::from(offset);
    match operand {
        Operand::Vgpr { index, .. } => Operand::Vgpr { index: index + step, dwords },
        Operand::Agpr { index, .. } => Operand::Agpr { index: index + step, dwords },
        Operand::Sgpr { index, .. } => Operand::Sgpr { index: index + step, dwords },
        Operand::Ttmp { index, .. } => Operand::Ttmp { index: index + step, dwords },
        Operand::Special { register: Special::VccLo, .. } if offset == 1 => special(Special::VccHi, dwords),
        Operand::Special { register: Special::ExecLo, .. } if offset == 1 => special(Special::ExecHi, dwords),
        Operand::Special { register, .. } => special(register, dwords),
        constant => constant,
    }
}

/// One register of an operand.
pub fn dword(operand: Operand, offset: u8) -> Operand {
    part(operand, offset, 1)
}

/// How many vector registers an operand names.
pub fn width(operand: Operand) -> u8 {
    Span::of(operand).map_or(0, |span| span.len() as u8)
}
