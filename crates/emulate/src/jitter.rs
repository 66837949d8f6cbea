//! Perturbs the results that may differ between processors (approximate instructions, matrix products and NaN bits), so
//! that a caller can measure how much they affect a kernel's output.

use waveport_lift::ir::{Float, Type};

use crate::float::{Format, Mode, evaluate_any, power_of_two};

/// Each result of an approximate instruction moves by one place, and that of a matrix product by up to
/// `2^MATRIX_EXPONENT` of the sum of its terms' magnitudes. Each NaN that arithmetic yields gets any sign and payload.
///
/// The two seeds that differ only in bit 0 move each result in opposite directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jitter(pub u64);

impl Jitter {
    pub const MATRIX_EXPONENT: i32 = -16;
    /// For an f64 product.
    pub const DOUBLE_MATRIX_EXPONENT: i32 = -45;

    /// An independent jitter for one instruction or lane, with the same bit 0.
    pub(crate) fn at(self, place: usize) -> Self {
        let mixed = ((self.0 >> 1) ^ place as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) & !1 | self.0 & 1)
    }

    fn is_upward(self) -> bool {
        (self.0 >> 63 ^ self.0) & 1 != 0
    }

    /// Runs a float operation. A dot product that its processor rounds in its own way gives the IEEE sum instead.
    pub(crate) fn evaluate(self, op: Float, ty: Type, from: Type, mode: Mode, args: [u64; 4]) -> u64 {
        let value = if matches!(op, Float::Dot2 { .. }) { args[3] } else { evaluate_any(op, ty, from, mode, args) };
        self.result(op, ty, value)
    }

    pub(crate) fn result(self, op: Float, ty: Type, value: u64) -> u64 {
        use Float::*;
        let only_moves_bits = matches!(op, Negate | Absolute);
        if only_moves_bits || matches!(op, FrexpExponent | ToSigned | ToUnsigned) || ty == Type::B1 {
            return value;
        }
        let is_approximate = matches!(op, Reciprocal | ReciprocalSqrt | Sqrt | Exp2 | Log2 | Sin | Cos);
        match (ty.magnitude(value), self.is_upward()) {
            (magnitude, is_upward) if magnitude > ty.infinity() => {
                let payload = self.0 >> 8 & (ty.quiet_bit() - 1);
                ty.infinity() | ty.quiet_bit() | payload | if is_upward { 0 } else { ty.sign_bit() }
            }
            (magnitude, _) if !is_approximate || magnitude == 0 || magnitude >= ty.infinity() - 1 => value,
            (_, true) => value + 1,
            (_, false) => value - 1,
        }
    }

    /// `magnitudes` is the sum of the terms' magnitudes. Where a partial sum could overflow, any result is possible.
    pub(crate) fn sum(self, sum: f64, magnitudes: f64, is_double: bool) -> f64 {
        let (exponent, smallest, largest) = match is_double {
            true => (Self::DOUBLE_MATRIX_EXPONENT, f64::MIN_POSITIVE, f64::MAX),
            false => (Self::MATRIX_EXPONENT, f32::MIN_POSITIVE.into(), f32::MAX.into()),
        };
        let share = 0.5 + f64::from((self.0 >> 40) as u8) / 510.0;
        let sign = if self.is_upward() { 1.0 } else { -1.0 };
        match magnitudes <= largest {
            true if magnitudes == 0.0 => sum,
            true => sum + sign * share * magnitudes.max(smallest) * power_of_two(exponent),
            false => f64::NAN.copysign(sign),
        }
    }
}
