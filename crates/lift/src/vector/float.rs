//! Lifts the vector ALU's float operations.

use std::f64::consts::LOG2_E;

use super::operands::{Valu, is_tiny};
use super::{Operation, SourceFields, convert, typed, uniform};
use crate::expr::Expr;
use crate::ir::{Float, Reg, Relations, Type};
use crate::number::{BF16, BIT, F32, F64, I32, Number, U32};

pub(super) fn resolve(stem: &str, number: Number) -> Option<Operation> {
    let unary = |op| uniform(number, move |[a, ..]| a.float(op, &[]));
    let fused = || uniform(number, |[a, b, c]| a.fma(b, c));
    let unfused = || uniform(number, multiply_then_add);
    let fused_zero_wins = || uniform(number, |[a, b, c]| either_is_zero(a, b).select(c, a.fma(b, c)));
    let unfused_zero_wins = || uniform(number, |[a, b, c]| flush(flush(mul_zero_wins(flush(a), flush(b))) + flush(c)));
    let fixup = || uniform(number, |[a, b, c]| a.float(Float::DivFixup, &[b, c]));
    let exponent = I32.with_type(number.ty.min(Type::B32));
    Some(match stem {
        "floor" => unary(Float::Floor),
        "ceil" => unary(Float::Ceil),
        "trunc" => unary(Float::Trunc),
        "rndne" => unary(Float::RoundEven),
        "fract" => unary(Float::Fract),
        "rcp" | "rcp_iflag" => unary(Float::Reciprocal),
        "rsq" => unary(Float::ReciprocalSqrt),
        "sqrt" => unary(Float::Sqrt),
        "exp" | "exp_legacy" => unary(Float::Exp2),
        "log" | "log_legacy" => unary(Float::Log2),
        "sin" => unary(Float::Sin),
        "cos" => unary(Float::Cos),
        "tanh" => uniform(number, move |[a, ..]| convert::convert(tanh(convert::convert(a, F32)), number)),
        "frexp_mant" => unary(Float::FrexpMantissa),
        "frexp_exp_i16" | "frexp_exp_i32" => {
            typed(&[number], move |v, [a, ..]| v.in_range(a.float_to(I32, Float::FrexpExponent, &[]).resize(exponent)))
        }
        "ldexp" => typed(&[number, exponent], |_, [a, b, _]| a.float(Float::Ldexp, &[b.resize(I32)])),
        "trig_preop" => typed(&[number, U32], |_, [a, b, _]| a.float(Float::TrigPreop, &[b])),

        "fma" => fused().keeping_other_half(),
        // For f32, `legacy` means that zero times anything is zero. For f16, it means an encoding without `op_sel`.
        "fma_legacy" | "fma_dx9_zero" if number == F32 => fused_zero_wins(),
        "fmac_legacy" | "fmac_dx9_zero" => fused_zero_wins().with_layout(SourceFields::Accumulator),
        "mad_legacy" if number == F32 => unfused_zero_wins(),
        "mac_legacy" => unfused_zero_wins().with_layout(SourceFields::Accumulator),
        "fma_legacy" => fused(),
        "fmac" => fused().with_layout(SourceFields::Accumulator),
        "fmamk" => fused().with_layout(SourceFields::ConstantSecond),
        "fmaak" => fused().with_layout(SourceFields::ConstantThird),
        "mad" => unfused().keeping_other_half(),
        "mad_legacy" => unfused(),
        "mac" => unfused().with_layout(SourceFields::Accumulator),
        "madmk" => unfused().with_layout(SourceFields::ConstantSecond),
        "madak" => unfused().with_layout(SourceFields::ConstantThird),
        "mul_legacy" | "mul_dx9_zero" => uniform(number, |[a, b, _]| mul_zero_wins(a, b)),
        "mullit" => uniform(number, lighting_product),

        "div_scale" => typed(&[number; 3], div_scale),
        "div_fmas" => typed(&[number; 3], |v, [a, b, c]| a.float(Float::DivFmas, &[b, c, vcc(v)])),
        "div_fixup" => fixup().keeping_other_half(),
        "div_fixup_legacy" => fixup(),

        "cubeid" => cube(|[x, y, z]| [signed_by(x, 0.0, 1.0), signed_by(y, 2.0, 3.0), signed_by(z, 4.0, 5.0)]),
        "cubesc" => cube(|[x, _, z]| [x.less(0.0).select(z, -z), x, z.less(0.0).select(-x, x)]),
        "cubetc" => cube(|[_, y, z]| [-y, y.less(0.0).select(-z, z), -y]),
        "cubema" => cube(|axes| axes.map(|axis| axis * 2.0)),
        "pack_b32" => uniform(number, |[a, b, _]| a.pack(b)),
        _ => return None,
    })
}

/// `mad` and `mac` have no denormals, whatever MODE says.
pub(super) fn flush(value: Expr<'_>) -> Expr<'_> {
    is_tiny(value).select(value & value.ty().sign_bit(), value)
}

pub(super) fn multiply_then_add([a, b, c]: [Expr<'_>; 3]) -> Expr<'_> {
    flush(flush(flush(a) * flush(b)) + flush(c))
}

fn either_is_zero<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    a.equals(0.0) | b.equals(0.0)
}

/// Zero times anything is +0, even an infinity or a NaN.
fn mul_zero_wins<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    either_is_zero(a, b).select(a.constant(0.0), a * b)
}

fn lighting_product([a, b, c]: [Expr<'_>; 3]) -> Expr<'_> {
    let lowest = f64::from(f32::MIN);
    (b.compare(Relations::GREATER, lowest) & c.compare(Relations::GREATER, 0.0)).select(mul_zero_wins(a, b), lowest)
}

fn div_scale<'a>(v: &Valu<'a>, [a, b, c]: [Expr<'a>; 3]) -> Expr<'a> {
    v.set_condition(a.float_to(BIT, Float::DivScaleFlag, &[b, c]));
    a.float(Float::DivScale, &[b, c])
}

fn vcc<'a>(v: &Valu<'a>) -> Expr<'a> {
    v.lane_bits(v.read_scalars(Reg::VCC, v.mask_number()))
}

/// Picks one of three results by the axis that has the greatest magnitude. On a tie, the later axis wins.
fn cube(by_axis: for<'a> fn([Expr<'a>; 3]) -> [Expr<'a>; 3]) -> Operation {
    uniform(F32, move |axes| {
        let ([x, y, z], [along_x, along_y, along_z]) = (axes.map(Expr::abs), by_axis(axes));
        (z.at_least(x) & z.at_least(y)).select(along_z, y.at_least(x).select(along_y, along_x))
    })
}

fn signed_by(value: Expr<'_>, positive: f64, negative: f64) -> Expr<'_> {
    value.less(0.0).select(value.constant(negative), positive)
}

/// Of an f32. The closed form cancels near zero, so the Taylor series takes over there.
fn tanh(x: Expr<'_>) -> Expr<'_> {
    const SERIES_LIMIT: f64 = 0.55;
    /// The coefficients of x^3, x^5 and so on.
    const SERIES: [f64; 7] = [
        -1.0 / 3.0,
        2.0 / 15.0,
        -17.0 / 315.0,
        62.0 / 2835.0,
        -1382.0 / 155_925.0,
        21_844.0 / 6_081_075.0,
        -929_569.0 / 638_512_875.0,
    ];
    let (size, square) = (x.abs(), x * x);
    let [rest @ .., last] = SERIES;
    let series = rest.into_iter().rfold(x.constant(last), |sum, coefficient| sum.fma(square, coefficient));
    let growth = (size * (2.0 * LOG2_E)).float(Float::Exp2, &[]);
    let closed = (growth + 1.0).float(Float::Reciprocal, &[]).fma(-2.0, 1.0);
    size.less(SERIES_LIMIT).select((series * square).fma(size, size), closed) | x & Type::B32.sign_bit()
}

/// Runs an operation in f32 for bf16 values. Rounding twice is harmless: f32 has over twice their precision.
pub(super) fn as_bfloat(single: Operation) -> Operation {
    typed(&[BF16; 3], move |v, sources| {
        convert::convert(single.evaluate(v, sources.map(|source| convert::convert(source, F32))), BF16)
    })
}

/// The exception to [`as_bfloat`]: rounding to f32 can make a tie, which the exact result then has to break.
pub(super) fn bfloat_fma() -> Operation {
    typed(&[BF16; 3], |v, sources| {
        let [a, b, c] = sources.map(|source| convert::convert(source, F32));
        let single = a.fma(b, c);
        let [a, b, c, rounded] = [a, b, c, single].map(|value| convert::convert(value, F64));
        let product = a * b;
        let sum = product + c;
        let share = sum - product;
        let error = (sum - rounded) + ((product - (sum - share)) + (c - share));
        let bits = single.unsigned();
        let is_false_tie = (bits & 0xffff).equals(0x8000) & error.differs(0.0);
        let nudged = (error.sign() ^ bits.sign()).select(bits - 1, bits + 1);
        convert::convert(v.modify(is_false_tie.select(nudged, bits).cast(F32)), BF16)
    })
}
