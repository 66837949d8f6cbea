//! Defines the bit layouts of f16, f32 and f64, and their conversions to and from the host's `f64`.

use waveport_lift::ir::Type;

use super::Rounding;

/// `2^exponent`, for an exponent of a normal f64.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Reads a type as the IEEE format of its width.
pub trait Format: Copy {
    fn ty(self) -> Type;

    #[inline(always)]
    fn fraction_bits(self) -> u32 {
        match self.ty() {
            Type::B16 => 10,
            Type::B32 => 23,
            _ => 52,
        }
    }

    #[inline(always)]
    fn bias(self) -> i32 {
        match self.ty() {
            Type::B16 => 15,
            Type::B32 => 127,
            _ => 1023,
        }
    }

    #[inline(always)]
    fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits()
    }

    #[inline(always)]
    fn smallest_normal(self) -> u64 {
        1 << self.fraction_bits()
    }

    #[inline(always)]
    fn infinity(self) -> u64 {
        2 * self.one() + self.smallest_normal()
    }

    #[inline(always)]
    fn quiet_bit(self) -> u64 {
        self.smallest_normal() >> 1
    }

    /// The result of an invalid operation.
    #[inline(always)]
    fn default_nan(self) -> u64 {
        self.ty().sign_bit() | self.infinity() | self.quiet_bit()
    }

    #[inline(always)]
    fn sign(self, x: u64) -> u64 {
        x & self.ty().sign_bit()
    }

    #[inline(always)]
    fn magnitude(self, x: u64) -> u64 {
        x & self.ty().ones() >> 1
    }

    #[inline(always)]
    fn biased_exponent(self, x: u64) -> i32 {
        (self.magnitude(x) >> self.fraction_bits()) as i32
    }

    #[inline(always)]
    fn is_nan(self, x: u64) -> bool {
        self.magnitude(x) > self.infinity()
    }

    #[inline(always)]
    fn is_signalling(self, x: u64) -> bool {
        self.is_nan(x) & (x & self.quiet_bit() == 0)
    }

    #[inline(always)]
    fn is_infinite(self, x: u64) -> bool {
        self.magnitude(x) == self.infinity()
    }

    #[inline(always)]
    fn is_finite(self, x: u64) -> bool {
        self.magnitude(x) < self.infinity()
    }

    #[inline(always)]
    fn is_zero(self, x: u64) -> bool {
        self.magnitude(x) == 0
    }

    #[inline(always)]
    fn flush(self, x: u64) -> u64 {
        if x & self.infinity() == 0 { self.sign(x) } else { x }
    }

    /// Increases with the value, and puts -0 below +0.
    #[inline(always)]
    fn rank(self, x: u64) -> u64 {
        x ^ if self.sign(x) == 0 { self.ty().sign_bit() } else { self.ty().ones() }
    }

    /// Exact, except for the payload of a NaN.
    #[inline(always)]
    fn widen(self, x: u64) -> f64 {
        match self.ty() {
            Type::B16 => {
                let magnitude = self.magnitude(x) as u32;
                let special = if self.is_finite(x) { 0 } else { f32::INFINITY.to_bits() };
                let normal = ((magnitude << 13) + ((127 - 15) << 23)) | special;
                let denormal = (magnitude as i32 as f32 * power_of_two(-24) as f32).to_bits();
                let bits = if self.biased_exponent(x) == 0 { denormal } else { normal };
                f32::from_bits(bits | (self.sign(x) as u32) << 16).into()
            }
            Type::B32 => f32::from_bits(x as u32).into(),
            _ => f64::from_bits(x),
        }
    }

    /// Rounds once. A NaN gives some NaN.
    #[inline(always)]
    fn narrow(self, value: f64, rounding: Rounding) -> u64 {
        match (self.ty(), rounding) {
            (Type::B32, Rounding::NearestEven) => (value as f32).to_bits().into(),
            (Type::B16, Rounding::NearestEven) => nearest_half(value),
            (Type::B16 | Type::B32, _) => round_directed(self.ty(), value, rounding),
            _ => value.to_bits(),
        }
    }
}

impl Format for Type {
    #[inline(always)]
    fn ty(self) -> Type {
        self
    }
}

/// The host's addition does the rounding: the last place of the sum is the last place of the f16.
#[inline(always)]
fn nearest_half(value: f64) -> u64 {
    let limited = if value.abs() < 65536.0 { value.abs() } else { 65536.0 };
    let exponent = Type::B64.biased_exponent(limited.to_bits()).max(1023 - 14) - 1023;
    let significand = (limited + power_of_two(exponent + 52 - 10)).to_bits() & 0xfff;
    let nan = if value.is_nan() { Type::B16.quiet_bit() } else { 0 };
    Type::B64.sign(value.to_bits()) >> 48 | ((((exponent + 14) as u64) << 10) + significand) | nan
}

/// The same from an f32, which vectorises twice as wide.
#[inline(always)]
pub fn nearest_half_of_single(value: f32) -> u64 {
    let limited = if value.abs() < 65536.0 { value.abs() } else { 65536.0 };
    let exponent = (limited.to_bits() >> 23).max(127 - 14);
    let significand = (limited + f32::from_bits((exponent + 23 - 10) << 23)).to_bits() & 0xfff;
    let nan = if value.is_nan() { Type::B16.quiet_bit() as u32 } else { 0 };
    (value.to_bits() >> 31 << 15 | (((exponent - (127 - 14)) << 10) + significand) | nan).into()
}

fn round_directed(ty: Type, value: f64, rounding: Rounding) -> u64 {
    let sign = if value.is_sign_negative() { ty.sign_bit() } else { 0 };
    if !value.is_finite() {
        return if value.is_nan() { ty.default_nan() } else { sign | ty.infinity() };
    }
    let rounds_away = rounding.is_away_from_zero(sign != 0);
    let exponent = (Type::B64.biased_exponent(value.to_bits()) - 1023).max(1 - ty.bias());
    if exponent > ty.bias() {
        return sign | (ty.infinity() - u64::from(!rounds_away));
    }
    let scaled = value.abs() * power_of_two(ty.fraction_bits() as i32 - exponent);
    let significand = scaled as u64 + u64::from(rounds_away && scaled > scaled as u64 as f64);
    sign | ((((exponent + ty.bias() - 1) as u64) << ty.fraction_bits()) + significand)
}
