//! Builds conversions between f32 and floats of at most 8 bits. None depends on MODE's rounding or denormal fields.

use crate::expr::Expr;
use crate::ir::{Float, Int, Minifloat, Specials};
use crate::number::{F32, U32};

const FRACTION_BITS: u64 = 23;
const BIAS: u64 = 127;
const SIGN: u64 = 1 << 31;
const INFINITY: u64 = 0x7f80_0000;
pub(crate) const NAN: u64 = 0x7fc0_0000;
/// What E5M3's NaN becomes.
const UNSIGNED_NAN: u64 = 0x7fa3_d000;

/// Element `index` of `width` bits, counting from bit 0 of the first dword.
pub(crate) fn unpack<'a>(dwords: &[Expr<'a>], width: u64, index: u64) -> Expr<'a> {
    let (position, offset) = ((index * width / 32) as usize, index * width % 32);
    let low = dwords[position].unsigned();
    if offset + width <= 32 {
        return low.field(offset, width);
    }
    dwords[position + 1].int(Int::FunnelRight, &[low, low.constant(offset)]).unsigned().field(0, width)
}

/// The reverse of [`unpack`]. The last dword may be partly filled.
pub(crate) fn pack<'a>(codes: &[Expr<'a>], width: u64) -> Vec<Expr<'a>> {
    let mut dwords: Vec<Expr<'a>> = Vec::new();
    for (index, &code) in (0_u64..).zip(codes) {
        let offset = index * width % 32;
        match dwords.last_mut() {
            Some(last) if offset != 0 => *last = *last | code << offset,
            _ => dwords.push(code),
        }
        if offset + width > 32 {
            dwords.push(code >> (32 - offset));
        }
    }
    dwords
}

/// The f32 that a code stands for.
pub(crate) fn decode(format: Minifloat, code: Expr<'_>) -> Expr<'_> {
    let magnitude = code & format.magnitude_mask();
    let normal = ((magnitude << (FRACTION_BITS - format.fraction_bits)) + rebias(format)).cast(F32);
    // A denormal has been read as half the least normal plus half its own value. For any other, this is no smaller.
    let finite = normal.min(normal.fma(2.0, -least_normal(format))).unsigned();
    let size = match format.specials {
        Specials::None => finite,
        Specials::AllOnes => {
            let nan = code.constant(if format.is_signed { NAN } else { UNSIGNED_NAN });
            magnitude.equals(format.magnitude_mask()).select(nan, finite)
        }
        Specials::NegativeZero => code.equals(format.magnitude_mask() + 1).select(code.constant(NAN), finite),
        Specials::Ieee => {
            let special = magnitude.equals(format.greatest() + 1).select(code.constant(INFINITY), NAN);
            magnitude.at_least(format.greatest() + 1).select(special, finite)
        }
    };
    size.blend(SIGN, if format.is_signed { code << (32 - format.bits()) } else { code.constant(0) }).cast(F32)
}

pub(crate) fn is_finite(single: Expr<'_>) -> Expr<'_> {
    (single.unsigned() & !SIGN).less(INFINITY)
}

/// The code for an f32: the nearest even one, or with a `seed` one of the two around it.
///
/// What is too large becomes the greatest value where `saturates` holds, and otherwise infinite or a NaN. In a format
/// that has neither, it always saturates, as does a NaN.
pub(crate) fn encode<'a>(format: Minifloat, single: Expr<'a>, seed: Option<Expr<'a>>, saturates: Expr<'a>) -> Expr<'a> {
    if !format.is_signed {
        return encode_unsigned(format, single, seed);
    }
    let (bits, greatest) = (single.unsigned(), single.unsigned().constant(format.greatest()));
    let rounded = seed.map_or_else(|| nearest(format, single), |seed| stochastic(format, bits & !SIGN, seed));
    let limit = if format.specials == Specials::None { greatest } else { saturates.select(greatest, greatest + 1) };
    let sign = bits >> (32 - format.bits()) & (format.magnitude_mask() + 1);
    let (code, is_nan) = (rounded.min(limit) | sign, single.unordered(single));
    match format.specials {
        Specials::None => code,
        Specials::AllOnes => is_nan.select(code.constant((1 << format.bits()) - 1), code),
        Specials::Ieee => is_nan.select(code.constant((1 << format.bits()) - 2), code),
        Specials::NegativeZero => rounded.equals(0).select(rounded, code),
    }
}

/// Negative values give 0, and large ones always saturate. A seed is added before a denormal is aligned.
fn encode_unsigned<'a>(format: Minifloat, single: Expr<'a>, seed: Option<Expr<'a>>) -> Expr<'a> {
    let (bits, zero) = (single.unsigned(), single.unsigned().constant(0));
    let positive = bits.less(SIGN).select(bits, zero);
    let rounded = match seed {
        Some(seed) => stochastic(format, positive + (seed >> (32 - FRACTION_BITS + format.fraction_bits)), zero),
        None => nearest(format, positive.cast(F32)),
    };
    single.unordered(single).select(zero.constant(format.magnitude_mask()), rounded.min(format.greatest()))
}

/// The magnitude's code, were there no limit to the exponent.
fn nearest(format: Minifloat, single: Expr<'_>) -> Expr<'_> {
    let (magnitude, dropped) = (single.unsigned() & !SIGN, FRACTION_BITS - format.fraction_bits);
    let almost_half = (1_u64 << (dropped - 1)) - 1;
    let normal = (magnitude + almost_half.wrapping_sub(rebias(format)) + magnitude.field(dropped, 1)) >> dropped;
    let units = single.abs() * (f64::from(1 << format.fraction_bits) / least_normal(format));
    let denormal = units.float(Float::RoundEven, &[]).float_to(U32, Float::ToUnsigned, &[]);
    magnitude.less(rebias(format) + (1 << FRACTION_BITS)).select(denormal, normal)
}

/// Like [`nearest`], but adds the seed's top bits to those that are dropped. A denormal is aligned first.
fn stochastic<'a>(format: Minifloat, magnitude: Expr<'a>, seed: Expr<'a>) -> Expr<'a> {
    let (least, dropped) = (magnitude.constant(BIAS + 1 - format.bias), FRACTION_BITS - format.fraction_bits);
    let exponent = (magnitude >> FRACTION_BITS).min(least);
    let aligned = (magnitude - ((exponent - 1) << FRACTION_BITS)) >> (least - exponent).min(31);
    (aligned + (seed >> (32 - dropped))) >> dropped
}

/// What turns the format's exponent into an f32's, in place.
fn rebias(format: Minifloat) -> u64 {
    (BIAS - format.bias) << FRACTION_BITS
}

fn least_normal(format: Minifloat) -> f64 {
    2.0 / f64::from(1 << format.bias)
}
