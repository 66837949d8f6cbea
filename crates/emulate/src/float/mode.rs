//! Decodes and applies the fields of the MODE register that affect float operations, such as rounding and denormals.

use waveport_lift::ir::{Type, mode};

use super::format::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

impl Rounding {
    /// Whether every inexact result of this sign grows in magnitude.
    #[inline(always)]
    pub fn is_away_from_zero(self, is_negative: bool) -> bool {
        self == if is_negative { Rounding::Down } else { Rounding::Up }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Mode(pub u32);

const ROUNDING_FIELDS: u32 = 0xf;

impl Mode {
    /// Rounds to nearest even and keeps denormals.
    pub const DEFAULT: Self = Self(0xf0);

    /// The same mode, in a form from which the compiler can tell that every type rounds to nearest.
    #[inline(always)]
    pub fn if_nearest(self) -> Option<Self> {
        (self.0 & ROUNDING_FIELDS == 0).then_some(Self(self.0 & !ROUNDING_FIELDS))
    }

    #[inline(always)]
    pub fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }

    #[inline(always)]
    pub fn rounding(self, ty: Type) -> Rounding {
        match self.0 >> mode::rounding_shift(ty) & 3 {
            0 => Rounding::NearestEven,
            1 => Rounding::Up,
            2 => Rounding::Down,
            _ => Rounding::TowardZero,
        }
    }

    #[inline(always)]
    pub fn input(self, ty: Type, x: u64) -> u64 {
        if self.has(1 << mode::denormal_shift(ty)) { x } else { ty.flush(x) }
    }

    #[inline(always)]
    pub fn output(self, ty: Type, x: u64) -> u64 {
        if self.has(2 << mode::denormal_shift(ty)) { x } else { ty.flush(x) }
    }

    /// Finishes a rounded result that is not a NaN. `is_finite` says whether the exact result was.
    #[inline(always)]
    pub fn rounded(self, ty: Type, x: u64, is_finite: bool) -> u64 {
        let clamps = ty == Type::B16 && self.has(mode::HALF_OVERFLOW_CLAMPS) & is_finite & ty.is_infinite(x);
        self.output(ty, x - u64::from(clamps))
    }
}
