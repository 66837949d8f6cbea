//! Computes correctly rounded results where the host's own arithmetic would round wrongly.
//!
//! It rounds to odd: a sum is truncated to a much wider format, and its last bit is set if anything was lost. Rounding
//! that value to the result's format gives the same as rounding the exact sum.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round, Status};
use waveport_lift::ir::Type;

use super::Rounding;
use super::format::{Format, power_of_two};

/// `(a * b + c) * 2^scale`, rounded once. A NaN stands for any NaN.
#[inline(never)]
pub fn scaled_fma(ty: Type, rounding: Rounding, args: [u64; 3], scale: i32) -> u64 {
    if ty == Type::B64 {
        return through_quad(rounding, args, scale);
    }
    // An f64 holds the product of two f32 values exactly.
    let [a, b, c] = args.map(|bits| ty.widen(bits));
    let (product, sum) = (a * b, a * b + c);
    let part_of_c = sum - product;
    let lost = (product - (sum - part_of_c)) + (c - part_of_c);
    let sum = if sum.is_finite() && lost != 0.0 {
        let is_rounded_away = lost.is_sign_negative() != sum.is_sign_negative();
        f64::from_bits((sum.to_bits() - u64::from(is_rounded_away)) | 1)
    } else if rounding == Rounding::Down {
        // In this mode alone, terms that cancel give -0.
        -(-product - c)
    } else {
        sum
    };
    ty.narrow(sum * power_of_two(scale), rounding)
}

/// `a * b * 2^scale`, rounded once.
pub fn scaled_product(ty: Type, rounding: Rounding, a: u64, b: u64, scale: i32) -> u64 {
    // Adding the zero with the product's own sign changes nothing, in any rounding mode.
    scaled_fma(ty, rounding, [a, b, ty.sign(a ^ b)], scale)
}

fn through_quad(rounding: Rounding, args: [u64; 3], scale: i32) -> u64 {
    let round = match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::Up => Round::TowardPositive,
        Rounding::Down => Round::TowardNegative,
        Rounding::TowardZero => Round::TowardZero,
    };
    let [a, b, c] = args.map(|bits| -> Quad { Double::from_bits(bits.into()).convert(&mut false).value });
    // An f128 holds the product of two f64 values exactly.
    let product = (a * b).value;
    let truncated = product.add_r(c, Round::TowardZero);
    let sum = if truncated.status.contains(Status::INEXACT) {
        Quad::from_bits(truncated.value.to_bits() | 1)
    } else {
        // The sign of an exact zero depends on the rounding.
        product.add_r(c, round).value
    };
    let result: Double = sum.scalbn(scale).convert_r(round, &mut false).value;
    result.to_bits() as u64
}
