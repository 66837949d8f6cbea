//! Implements the helper instructions of a correctly rounded division.
//!
//! `v_div_scale` scales the operands so that the Newton-Raphson iteration meets no denormals. Its flag says that this
//! scaled the quotient, which `v_div_fmas` undoes. `v_div_fixup` handles zeros, infinities and NaNs.

use waveport_lift::ir::Type;

use super::Rounding;
use super::format::{Format, power_of_two};

/// The power of two that operands are scaled by.
#[inline(always)]
pub fn scale_step(ty: Type) -> i32 {
    if ty == Type::B64 { 128 } else { 64 }
}

/// The power of two by which `v_div_scale` multiplies `x`, and its flag.
#[inline(always)]
pub fn scale(ty: Type, x: u64, denominator: u64, numerator: u64) -> (i32, bool) {
    let (overflow_gap, tiny_exponent) = if ty == Type::B64 { (768, 53) } else { (96, 23) };
    let step = scale_step(ty);
    let step_if = |operand| if x == operand { step } else { 0 };
    let (d, n, limit) = (ty.widen(denominator).abs(), ty.widen(numerator).abs(), power_of_two(ty.bias() - 1));
    let (is_tiny_reciprocal, is_tiny_quotient) = (d > limit, n * limit <= d);
    if ty.is_zero(numerator) || ty.is_zero(denominator) {
        (0, true)
    } else if ty.biased_exponent(numerator) - ty.biased_exponent(denominator) >= overflow_gap {
        (step_if(denominator), true)
    } else if ty.biased_exponent(denominator) == 0 {
        (step, false)
    } else if is_tiny_reciprocal && is_tiny_quotient {
        (-step_if(denominator), true)
    } else if is_tiny_reciprocal {
        (-step, false)
    } else if is_tiny_quotient {
        (step_if(numerator), true)
    } else if ty.biased_exponent(numerator) <= tiny_exponent {
        (step, false)
    } else {
        (0, false)
    }
}

#[inline(always)]
pub fn fixup(ty: Type, rounding: Rounding, quotient: u64, denominator: u64, numerator: u64) -> u64 {
    let sign = ty.sign(denominator ^ numerator);
    let is_directed_away = rounding.is_away_from_zero(sign != 0);
    let underflow_gap = -(ty.bias() + ty.fraction_bits() as i32);
    if ty.is_nan(numerator) {
        numerator | ty.quiet_bit()
    } else if ty.is_nan(denominator) {
        denominator | ty.quiet_bit()
    } else if ty.is_zero(denominator | numerator) || ty.is_infinite(denominator) && ty.is_infinite(numerator) {
        ty.default_nan()
    } else if ty.is_zero(denominator) || ty.is_infinite(numerator) {
        sign | ty.infinity()
    } else if ty.is_infinite(denominator) || ty.is_zero(numerator) {
        sign
    } else if ty != Type::B16 && ty.biased_exponent(numerator) - ty.biased_exponent(denominator) < underflow_gap {
        sign | u64::from(is_directed_away)
    } else if !ty.is_finite(quotient) {
        sign | (ty.infinity() - u64::from(rounding != Rounding::NearestEven && !is_directed_away))
    } else {
        sign | ty.magnitude(quotient)
    }
}
