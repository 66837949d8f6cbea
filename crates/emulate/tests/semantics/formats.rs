//! Defines f16 and bf16 in terms of f64, as a reference for the tests.

#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: i32,
    bias: i32,
}

pub const HALF: Format = Format { fraction_bits: 10, bias: 15 };
pub const BFLOAT: Format = Format { fraction_bits: 7, bias: 127 };

impl Format {
    /// Of the finite value in the low 16 bits.
    pub fn value(self, bits: u32) -> f64 {
        let (exponent, fraction) = ((bits as i32 & 0x7fff) >> self.fraction_bits, bits % (1 << self.fraction_bits));
        let significand = fraction + (u32::from(exponent != 0) << self.fraction_bits);
        let size = f64::from(significand) * 2f64.powi(exponent.max(1) - self.bias - self.fraction_bits);
        if bits & 0x8000 == 0 { size } else { -size }
    }

    /// Rounds to nearest even.
    pub fn bits(self, value: f64) -> u32 {
        self.round(value, f64::round_ties_even)
    }

    pub fn round(self, value: f64, to_integer: fn(f64) -> f64) -> u32 {
        let exponent = (((value.to_bits() >> 52) as i32 & 0x7ff) - 1023).max(1 - self.bias);
        let significand = to_integer(value.abs() * 2f64.powi(self.fraction_bits - exponent)) as i32;
        let size = ((exponent + self.bias - 1) << self.fraction_bits) + significand;
        size.min((2 * self.bias + 1) << self.fraction_bits) as u32 | u32::from(value.is_sign_negative()) << 15
    }
}
