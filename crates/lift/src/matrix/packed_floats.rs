//! Classifies all the 8-bit or 16-bit floats of a dword at once (as zero, infinite and so on), with integer arithmetic.
//!
//! Each element's answer, its *flag*, is in its top bit. No addition here carries from one element into the next.

use crate::expr::Expr;
use crate::ir::{Element, Specials};

#[derive(Clone, Copy)]
pub(super) struct PackedFloats {
    bits: u64,
    fraction_bits: u64,
    bias: u64,
    specials: Specials,
}

impl PackedFloats {
    pub fn of(element: Element) -> Option<Self> {
        let (fraction_bits, bias, specials) = match (element, element.minifloat()) {
            (Element::F16, _) => (10, 15, Specials::Ieee),
            (Element::Bf16, _) => (7, 127, Specials::Ieee),
            (_, Some(format)) if element.bits() == 8 => (format.fraction_bits, format.bias, format.specials),
            _ => return None,
        };
        Some(Self { bits: element.bits() as u64, fraction_bits, bias, specials })
    }

    fn sign(self) -> u64 {
        1 << (self.bits - 1)
    }

    fn in_each(self, code: u64) -> u64 {
        code * (u64::from(u32::MAX) / ((1 << self.bits) - 1))
    }

    /// A dword of 1.0s.
    pub fn ones(self) -> u64 {
        self.in_each(self.bias << self.fraction_bits)
    }

    /// Flags the elements whose bits below the sign are at least `magnitude`.
    fn at_least(self, dword: Expr<'_>, magnitude: u64) -> Expr<'_> {
        ((dword & self.in_each(self.sign() - 1)) + self.in_each(self.sign() - magnitude)) & self.in_each(self.sign())
    }

    pub fn not_zero(self, dword: Expr<'_>) -> Expr<'_> {
        self.at_least(dword, 1)
    }

    pub fn not_finite(self, dword: Expr<'_>) -> Expr<'_> {
        match self.specials {
            Specials::Ieee => self.at_least(dword, self.sign() - (1 << self.fraction_bits)),
            Specials::AllOnes => self.at_least(dword, self.sign() - 1),
            Specials::NegativeZero => dword & (self.not_zero(dword) ^ self.in_each(self.sign())),
            Specials::None => dword.constant(0),
        }
    }

    pub fn has_infinities(self) -> bool {
        self.specials == Specials::Ieee
    }

    /// For a format that has infinities.
    pub fn infinite(self, dword: Expr<'_>) -> Expr<'_> {
        self.not_finite(dword) ^ self.at_least(dword, self.sign() - (1 << self.fraction_bits) + 1)
    }

    /// The bits below the sign of each flagged element.
    pub fn magnitude_mask(self, flags: Expr<'_>) -> Expr<'_> {
        flags - (flags >> (self.bits - 1))
    }

    /// 1.0 for each flagged element, and 0 for the others.
    pub fn one_where(self, flags: Expr<'_>) -> Expr<'_> {
        self.magnitude_mask(flags) & self.ones()
    }

    /// Like [`Self::one_where`], with the signs of the flagged elements of `dword`.
    pub fn sign_where<'a>(self, flags: Expr<'a>, dword: Expr<'a>) -> Expr<'a> {
        self.one_where(flags) | dword & flags
    }

    /// Turns subnormals into zeros of the same sign.
    pub fn flush(self, dword: Expr<'_>) -> Expr<'_> {
        dword & (self.magnitude_mask(self.at_least(dword, 1 << self.fraction_bits)) | self.in_each(self.sign()))
    }
}
