//! `v_dot2_f32_f16` and `v_dot2_f32_bf16` as gfx11 and gfx12 round them.
//!
//! AMD's manuals do not give the rounding. These rules are those that AMD's rocjitsu project inferred from captures on
//! gfx1100 and gfx1201. The adder cuts each term to a whole number of units, adds the integers, and rounds once to f32.
//! An f64 holds every term exactly.

use waveport_lift::ir::{DotAdder, Type};

use super::format::{Format, power_of_two};

/// The unit lies this many bits below the larger product's exponent, or further up if a term's leading bit needs it.
const PRODUCT_BITS: i32 = 24;
const TERM_BITS: i32 = 26;
/// The exponent of a term that is zero, which must not decide the unit.
const NO_EXPONENT: i32 = -400;
const MIN_F32_EXPONENT: i32 = -126;

const NAN_FROM_FACTOR: u32 = 0xffc0_0a3d;
const NAN_FROM_ARITHMETIC: u32 = 0xffc0_0000;

#[inline(never)]
pub fn dot2(adder: DotAdder, is_bfloat: bool, [a, b, addend]: [u32; 3]) -> u32 {
    let flush = |bits: u32| if adder == DotAdder::OnesComplement { Type::B32.flush(bits.into()) } else { bits.into() };
    let factor = |bits: u16| match is_bfloat {
        true => Type::B32.widen(flush(u32::from(bits) << 16)),
        false => Type::B16.widen(bits.into()),
    };
    let pairs = [0, 16].map(|shift| [a, b].map(|packed| factor((packed >> shift) as u16)));
    let products = pairs.map(|[x, y]| x * y);
    let c = Type::B32.widen(flush(addend));

    let plain_sum = products[0] + products[1] + c;
    if !plain_sum.is_finite() {
        return match () {
            () if pairs.as_flattened().iter().any(|factor| factor.is_nan()) => NAN_FROM_FACTOR,
            () if c.is_nan() && !(products[0] + products[1]).is_nan() => addend | Type::B32.quiet_bit() as u32,
            () if plain_sum.is_nan() => NAN_FROM_ARITHMETIC,
            () => (plain_sum as f32).to_bits(),
        };
    }

    // A subnormal factor counts with the smallest normal exponent of its format.
    let lowest = if is_bfloat { MIN_F32_EXPONENT } else { -14 };
    let scale =
        |[x, y]: [f64; 2]| if x * y == 0.0 { NO_EXPONENT } else { exponent(x).max(lowest) + exponent(y).max(lowest) };
    let product_unit = scale(pairs[0]).max(scale(pairs[1])) - PRODUCT_BITS;
    let sum = match adder {
        DotAdder::OnesComplement => add_in_ones_complement(products, c, product_unit),
        DotAdder::Flooring => add_floored(products, c, product_unit),
    };
    if sum == 0.0 { 0 } else { sum.to_bits() }
}

fn exponent(value: f64) -> i32 {
    if value == 0.0 { NO_EXPONENT } else { Type::B64.biased_exponent(value.to_bits()) - Type::B64.bias() }
}

/// A term whose sign is not the addend's counts one unit too many, even if it is zero. Subnormal results are flushed.
fn add_in_ones_complement([first, second]: [f64; 2], c: f64, product_unit: i32) -> f32 {
    let terms = [first, second, c];
    let unit = terms.map(|term| exponent(term) - TERM_BITS).into_iter().fold(product_unit, i32::max);
    let units = |term: f64| {
        let count = (term.abs() * power_of_two(-unit)) as i64;
        if term.is_sign_negative() == c.is_sign_negative() { count } else { !count }
    };
    let total: i64 = terms.map(units).iter().sum();
    let sum = f64::from(total as f32) * power_of_two(unit).copysign(c);
    if sum.abs() < f32::MIN_POSITIVE.into() { 0.0 } else { sum as f32 }
}

/// The products are added to each other first. An addend below one unit is dropped, unless the unit is itself tiny.
fn add_floored(products: [f64; 2], c: f64, product_unit: i32) -> f32 {
    let floor = |value: f64, unit: i32| (value * power_of_two(-unit)).floor() * power_of_two(unit);
    let unit = product_unit.max(exponent(c).max(MIN_F32_EXPONENT) - TERM_BITS);
    let is_dropped = unit > MIN_F32_EXPONENT && c.abs() < power_of_two(unit);
    let pair = floor(products[0], product_unit) + floor(products[1], product_unit);
    (floor(pair, unit) + if is_dropped { 0.0 } else { floor(c, unit) }) as f32
}
