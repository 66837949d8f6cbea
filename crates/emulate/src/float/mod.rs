//! Evaluates the float operations of wave IR, with the same result bits on every host.
//!
//! An operation on NaNs gives the first of them, quieted. Everything is inlined, so that a loop over lanes with a
//! constant operation and types compiles to vector code.

mod division;
mod dot;
mod exact;
mod format;
mod mode;
#[cfg(test)]
mod tests;
mod trig;

use waveport_lift::ir::mode::{DX10_CLAMP, IEEE};
use waveport_lift::ir::{Float, Relations, Type};

use format::nearest_half_of_single;
pub use format::{Format, power_of_two};
pub use mode::Mode;
use mode::Rounding;

/// [`evaluate`], for an operation that is known only when it runs.
#[inline(never)]
pub fn evaluate_any(op: Float, ty: Type, from: Type, mode: Mode, args: [u64; 4]) -> u64 {
    evaluate(op, ty, from, mode, args)
}

/// `ty` is the result's type and `from` the first argument's. Values are zero-extended, in and out.
#[inline(always)]
pub fn evaluate(op: Float, ty: Type, from: Type, mode: Mode, [a, b, c, flag]: [u64; 4]) -> u64 {
    let (x, y, z) = (mode.input(from, a), mode.input(from, b), mode.input(from, c));
    let (rounding, env) = (mode.rounding(ty), Env { ty, mode });
    match op {
        Float::Negate => a ^ ty.sign_bit(),
        Float::Absolute => ty.magnitude(a),
        Float::Add => env.finish(add(ty, rounding, x, y), [x, y]),
        Float::Mul => env.finish(multiply(ty, rounding, x, y), [x, y]),
        Float::Fma => env.finish(fma(ty, rounding, x, y, z), [x, y, z]),
        Float::MinIeee | Float::MaxIeee if mode.has(IEEE) & ty.is_signalling(x) => x | ty.quiet_bit(),
        Float::MinIeee | Float::MaxIeee if mode.has(IEEE) & ty.is_signalling(y) => y | ty.quiet_bit(),
        Float::Minimum | Float::Maximum if ty.is_nan(x) | ty.is_nan(y) => first_nan(ty, [x, y]),
        Float::MinNumber | Float::MinIeee | Float::Minimum => env.choose(x, y, ty.rank(x) < ty.rank(y)),
        Float::MaxNumber | Float::MaxIeee | Float::Maximum => env.choose(x, y, ty.rank(x) > ty.rank(y)),
        Float::Clamp if ty.is_nan(x) & !mode.has(DX10_CLAMP) => x | ty.quiet_bit(),
        Float::Clamp if x > ty.infinity() => 0,
        Float::Clamp => mode.output(ty, x.min(ty.one())),
        Float::Floor => env.nearest(x, f64::floor),
        Float::Ceil => env.nearest(x, f64::ceil),
        Float::Trunc => env.nearest(x, f64::trunc),
        Float::RoundEven => env.nearest(x, f64::round_ties_even),
        Float::Fract => {
            let fraction = add(ty, rounding, x, env.nearest(x, |x| -x.floor()));
            env.finish(if ty.is_nan(fraction) { fraction } else { ty.magnitude(fraction).min(ty.one() - 1) }, [x])
        }
        Float::Reciprocal => env.approximate(x, f64::recip),
        Float::ReciprocalSqrt => env.approximate(x, |x| x.sqrt().recip()),
        Float::Sqrt => env.approximate(x, f64::sqrt),
        // The limit keeps an overflow apart from an infinite input.
        Float::Exp2 => env.approximate(x, |x| if x.is_finite() { x.min(1000.0) } else { x }.exp2()),
        Float::Log2 => env.approximate(x, f64::log2),
        Float::Sin => env.nearest(x, trig::sin),
        Float::Cos => env.nearest(x, trig::cos),
        Float::Ldexp => env.finish(ldexp(ty, rounding, x, b as i32), [x]),
        Float::FrexpMantissa => env.finish(ldexp(ty, Rounding::NearestEven, x, -frexp_exponent(ty, x)), [x]),
        Float::FrexpExponent => frexp_exponent(from, x) as u64 & ty.ones(),
        Float::DivScale if ty.is_zero(y) | ty.is_zero(z) => ty.default_nan(),
        Float::DivScale => env.finish(ldexp(ty, rounding, x, division::scale(ty, x, y, z).0), [x]),
        Float::DivScaleFlag => division::scale(from, x, y, z).1.into(),
        // Its inputs are never flushed: compilers turn flushing back on before it, while the residual may be denormal.
        Float::DivFmas if flag == 0 => env.finish(fma(ty, rounding, a, b, c), [a, b, c]),
        Float::DivFmas => {
            let direction = if ty.biased_exponent(c) > ty.bias() { 1 } else { -1 };
            env.finish(exact::scaled_fma(ty, rounding, [a, b, c], direction * division::scale_step(ty)), [a, b, c])
        }
        Float::DivFixup => {
            let is_finite = ty.is_finite(z) & !ty.is_zero(y);
            mode.rounded(ty, division::fixup(ty, rounding, x, y, z), is_finite)
        }
        Float::TrigPreop => mode.output(ty, trig::preop(x, b)),
        Float::Dot2 { adder, is_bfloat } => dot::dot2(adder, is_bfloat, [a, b, c].map(|it| it as u32)).into(),
        Float::Compare(relations) => compare(relations, from.widen(x), from.widen(y)).into(),
        Float::Class => u64::from(b & class(from, a) != 0),
        Float::Convert => env.convert(from, x, rounding),
        Float::ConvertTowardZero => env.convert(from, x, Rounding::TowardZero),
        Float::ToSigned => u64::from(from.widen(x) as i32 as u32) & ty.ones(),
        Float::ToUnsigned => u64::from(from.widen(x) as u32) & ty.ones(),
        Float::FromSigned => mode.rounded(ty, ty.narrow((from.sign_extend(a) as i32).into(), rounding), true),
        Float::FromUnsigned => mode.rounded(ty, ty.narrow((a as u32).into(), rounding), true),
    }
}

/// A result's type, and the mode that it is finished in.
#[derive(Clone, Copy)]
struct Env {
    ty: Type,
    mode: Mode,
}

impl Env {
    #[inline(always)]
    fn finish<const N: usize>(self, result: u64, inputs: [u64; N]) -> u64 {
        let is_finite = inputs.iter().fold(true, |all, &input| all & self.ty.is_finite(input));
        if self.ty.is_nan(result) { first_nan(self.ty, inputs) } else { self.mode.rounded(self.ty, result, is_finite) }
    }

    /// The minimum or maximum, where a NaN counts as missing.
    #[inline(always)]
    fn choose(self, x: u64, y: u64, prefers_x: bool) -> u64 {
        let Self { ty, mode } = self;
        let chosen = if ty.is_nan(y) | !ty.is_nan(x) & prefers_x { x } else { y };
        if ty.is_nan(chosen) { chosen | ty.quiet_bit() } else { mode.output(ty, chosen) }
    }

    #[inline(always)]
    fn nearest(self, x: u64, function: impl Fn(f64) -> f64) -> u64 {
        let Self { ty, mode } = self;
        let value = function(ty.widen(x));
        let result = mode.rounded(ty, ty.narrow(value, Rounding::NearestEven), value.is_finite());
        if value.is_nan() { first_nan(ty, [x]) } else { result }
    }

    #[inline(always)]
    fn approximate(self, x: u64, function: impl Fn(f64) -> f64) -> u64 {
        let ty = self.ty;
        if ty == Type::B32 { ty.flush(self.nearest(ty.flush(x), function)) } else { self.nearest(x, function) }
    }

    #[inline(always)]
    fn convert(self, from: Type, x: u64, rounding: Rounding) -> u64 {
        let Self { ty, mode } = self;
        if from.is_nan(x) {
            let (fraction, sign) =
                (x & (from.smallest_normal() - 1), if from.sign(x) == 0 { 0 } else { ty.sign_bit() });
            let payload = match ty.fraction_bits().checked_sub(from.fraction_bits()) {
                Some(growth) => fraction << growth,
                None => fraction >> (from.fraction_bits() - ty.fraction_bits()),
            };
            sign | ty.infinity() | ty.quiet_bit() | payload
        } else if (from, ty, rounding) == (Type::B32, Type::B16, Rounding::NearestEven) {
            mode.rounded(ty, nearest_half_of_single(single(x)), from.is_finite(x))
        } else {
            mode.rounded(ty, ty.narrow(from.widen(x), rounding), from.is_finite(x))
        }
    }
}

#[inline(always)]
fn first_nan<const N: usize>(ty: Type, inputs: [u64; N]) -> u64 {
    inputs.iter().rfold(ty.default_nan(), |later, &input| if ty.is_nan(input) { input } else { later }) | ty.quiet_bit()
}

#[inline(always)]
fn single(x: u64) -> f32 {
    f32::from_bits(x as u32)
}

#[inline(always)]
fn add(ty: Type, rounding: Rounding, x: u64, y: u64) -> u64 {
    match (ty, rounding) {
        (Type::B32, Rounding::NearestEven) => (single(x) + single(y)).to_bits().into(),
        // An f32 has over twice an f16's precision, so rounding the sum twice gives the same as rounding it once.
        (Type::B16, Rounding::NearestEven) => nearest_half_of_single(ty.widen(x) as f32 + ty.widen(y) as f32),
        (_, Rounding::NearestEven) => ty.narrow(ty.widen(x) + ty.widen(y), rounding),
        _ => exact::scaled_fma(ty, rounding, [x, ty.one(), y], 0),
    }
}

#[inline(always)]
fn multiply(ty: Type, rounding: Rounding, x: u64, y: u64) -> u64 {
    match (ty, rounding) {
        (Type::B32, Rounding::NearestEven) => (single(x) * single(y)).to_bits().into(),
        (Type::B16, Rounding::NearestEven) => nearest_half_of_single(ty.widen(x) as f32 * ty.widen(y) as f32),
        (Type::B16 | Type::B32, _) | (_, Rounding::NearestEven) => ty.narrow(ty.widen(x) * ty.widen(y), rounding),
        _ => exact::scaled_product(ty, rounding, x, y, 0),
    }
}

#[inline(always)]
fn fma(ty: Type, rounding: Rounding, x: u64, y: u64, z: u64) -> u64 {
    match (ty, rounding) {
        // An f64 holds this exactly whenever it lies near a tie between two f16 values.
        (Type::B16, Rounding::NearestEven) => ty.narrow(ty.widen(x) * ty.widen(y) + ty.widen(z), rounding),
        (Type::B32, Rounding::NearestEven) => single(x).mul_add(single(y), single(z)).to_bits().into(),
        (_, Rounding::NearestEven) => ty.widen(x).mul_add(ty.widen(y), ty.widen(z)).to_bits(),
        _ => exact::scaled_fma(ty, rounding, [x, y, z], 0),
    }
}

#[inline(always)]
fn ldexp(ty: Type, rounding: Rounding, x: u64, exponent: i32) -> u64 {
    // A step this large takes any value out of range, yet keeps the exact result within an f64, or else an f128.
    let limit = if ty == Type::B64 { 4096 } else { 512 };
    let exponent = exponent.clamp(-limit, limit);
    if ty != Type::B64 || rounding == Rounding::NearestEven && exponent.abs() < 1023 {
        ty.narrow(ty.widen(x) * power_of_two(exponent), rounding)
    } else {
        exact::scaled_product(ty, rounding, x, ty.one(), exponent)
    }
}

#[inline(always)]
fn frexp_exponent(ty: Type, x: u64) -> i32 {
    if ty.is_zero(x) || !ty.is_finite(x) {
        return 0;
    }
    let missing_bits = ty.fraction_bits().saturating_sub(ty.magnitude(x).ilog2());
    ty.biased_exponent(x).max(1) - missing_bits as i32 - ty.bias() + 1
}

#[inline(always)]
fn compare(Relations(wanted): Relations, x: f64, y: f64) -> bool {
    let wants = |relation| wanted & relation != 0;
    wants(Relations::LESS) & (x < y)
        | wants(Relations::EQUAL) & (x == y)
        | wants(Relations::GREATER) & (x > y)
        | wants(Relations::UNORDERED) & (x.is_nan() | y.is_nan())
}

/// One bit: the two kinds of NaN, and then from negative infinity up to positive infinity.
#[inline(always)]
fn class(ty: Type, x: u64) -> u64 {
    let signed = |negative: u32, positive: u32| if ty.sign(x) == 0 { 1 << positive } else { 1 << negative };
    match ty.magnitude(x) {
        _ if ty.is_signalling(x) => 1,
        _ if ty.is_nan(x) => 2,
        _ if ty.is_infinite(x) => signed(2, 9),
        0 => signed(5, 6),
        magnitude if magnitude < ty.smallest_normal() => signed(4, 7),
        _ => signed(3, 8),
    }
}
