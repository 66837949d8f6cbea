//! Defines the *minifloats*: the float formats of at most 8 bits (fp8, bf8, fp6, fp4 and the like).

/// The codes of a format that are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Specials {
    None,
    /// Those with every exponent and fraction bit set are NaNs.
    AllOnes,
    /// The top exponent holds infinities and NaNs.
    Ieee,
    /// What would be -0 is the only NaN.
    NegativeZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Minifloat {
    pub is_signed: bool,
    pub exponent_bits: u64,
    pub fraction_bits: u64,
    pub bias: u64,
    pub specials: Specials,
}

impl Minifloat {
    pub const FP8: Self = Self::signed(4, 3, 7, Specials::AllOnes);
    pub const BF8: Self = Self::signed(5, 2, 15, Specials::Ieee);
    pub const FP8_FNUZ: Self = Self::signed(4, 3, 8, Specials::NegativeZero);
    pub const BF8_FNUZ: Self = Self::signed(5, 2, 16, Specials::NegativeZero);
    pub const FP6: Self = Self::signed(2, 3, 1, Specials::None);
    pub const BF6: Self = Self::signed(3, 2, 3, Specials::None);
    pub const FP4: Self = Self::signed(2, 1, 1, Specials::None);
    pub const E5M3: Self = Self { is_signed: false, ..Self::signed(5, 3, 15, Specials::AllOnes) };

    const fn signed(exponent_bits: u64, fraction_bits: u64, bias: u64, specials: Specials) -> Self {
        Self { is_signed: true, exponent_bits, fraction_bits, bias, specials }
    }

    /// The bits below the sign.
    pub const fn magnitude_bits(self) -> u64 {
        self.exponent_bits + self.fraction_bits
    }

    pub const fn bits(self) -> u64 {
        self.magnitude_bits() + self.is_signed as u64
    }

    pub const fn magnitude_mask(self) -> u64 {
        (1 << self.magnitude_bits()) - 1
    }

    /// The code of the greatest finite value.
    pub const fn greatest(self) -> u64 {
        match self.specials {
            Specials::None | Specials::NegativeZero => self.magnitude_mask(),
            Specials::AllOnes => self.magnitude_mask() - 1,
            Specials::Ieee => self.magnitude_mask() - (1 << self.fraction_bits),
        }
    }

    /// Bits of `code` above the format's are ignored.
    pub fn value(self, code: u64) -> f64 {
        let magnitude = code & self.magnitude_mask();
        let is_negative = self.is_signed && code >> self.magnitude_bits() & 1 != 0;
        let size = match self.specials {
            Specials::NegativeZero if is_negative && magnitude == 0 => f64::NAN,
            Specials::Ieee if magnitude == self.greatest() + 1 => f64::INFINITY,
            _ if magnitude > self.greatest() => f64::NAN,
            _ => {
                let steps = (magnitude >> self.fraction_bits).saturating_sub(1);
                let significand = (magnitude - (steps << self.fraction_bits)) << steps;
                significand as f64 / (1_u64 << (self.bias + self.fraction_bits - 1)) as f64
            }
        };
        if is_negative { -size } else { size }
    }
}
