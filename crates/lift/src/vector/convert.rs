//! Lifts the `v_cvt` conversions. A mnemonic gives the result's type first, and then the source's.

use super::operands::Valu;
use super::{Operation, SourceFields, typed, uniform};
use crate::context::Wave;
use crate::expr::Expr;
use crate::ir::{Float, Kind, Reg, Type, mode};
use crate::number::{BF16, Class, F16, F32, F64, I16, I32, Number, U16, U32};

/// `stem` is what lies between `cvt_` and the source's type.
pub(super) fn resolve(stem: &str, from: Number) -> Option<Operation> {
    if let Some(to) = Number::parse(stem) {
        return Some(typed(&[from], move |v, [a, ..]| finished(v, convert(a, to))));
    }
    if let Some(byte) = stem.strip_prefix("f32_ubyte") {
        let offset = 8 * byte.parse::<u64>().ok()?;
        return Some(uniform(U32, move |[a, ..]| convert(a.field(offset, 8), F32)));
    }
    let single = |body: Conversion| typed(&[from], move |v, [a, ..]| finished(v, body(a)));
    let pair =
        |body: Conversion| typed(&[from; 2], move |v, [a, b, _]| finished(v, body(a)).pack(finished(v, body(b))));
    Some(match stem {
        "hi_f32" => uniform(U32, |[a, ..]| convert(a.high().cast(F16), F32)),
        "off_f32_i4" => uniform(I32, |[a, ..]| convert(a.field(0, 4), F32) * (1.0 / 16.0)),
        "flr_i32" | "floor_i32" => single(|a| rounded_integer(a, a.float(Float::Floor, &[]))),
        "rpi_i32" | "nearest_i32" => single(|a| rounded_integer(a, round_ties_up(a))),
        "norm_i16" => single(|a| normalize(a, I16)),
        "norm_u16" => single(|a| normalize(a, U16)),
        "pknorm_i16" | "pk_norm_i16" => pair(|a| normalize(a, I16)),
        "pknorm_u16" | "pk_norm_u16" => pair(|a| normalize(a, U16)),
        "pk_i16" => pair(|a| convert(a, I16)),
        "pk_u16" => pair(|a| convert(a, U16)),
        "pkrtz_f16" | "pk_rtz_f16" => pair(|a| a.float_to(F16, Float::ConvertTowardZero, &[])),
        "pk_f16" => typed(&[F32; 2], nearest_halves),
        "pk_bf16" => typed(&[F32; 2], |v, [a, b, _]| convert(v.modify(a), BF16).pack(convert(v.modify(b), BF16))),
        "pk_u8" => typed(&[F32, U32, U32], insert_byte),
        "pkaccum_u8" => typed(&[F32, U32, U32], insert_byte).with_layout(SourceFields::Accumulator),
        _ => return None,
    })
}

type Conversion = for<'a> fn(Expr<'a>) -> Expr<'a>;

/// On a conversion to an integer, `clamp` only enables an exception.
fn finished<'a>(v: &Valu<'a>, result: Expr<'a>) -> Expr<'a> {
    if result.number.is_float() { v.modify(result) } else { v.in_range(result) }
}

/// Integers saturate, and floats that become integers are truncated.
pub(crate) fn convert(value: Expr<'_>, to: Number) -> Expr<'_> {
    let op = |op| value.float_to(to, op, &[]);
    match (value.number.class, to.class) {
        _ if value.number == to => value,
        (Class::Bfloat, _) => value.constant(0).pack(value).cast(F32),
        (_, Class::Bfloat) => round_to_bfloat(value),
        (Class::Float, Class::Float) => op(Float::Convert),
        (Class::Signed, Class::Float) => op(Float::FromSigned),
        (Class::Unsigned, Class::Float) => op(Float::FromUnsigned),
        (Class::Float, Class::Signed) => value.float_to(I32, Float::ToSigned, &[]).saturate(to),
        (Class::Float, Class::Unsigned) => value.float_to(U32, Float::ToUnsigned, &[]).saturate(to),
        _ if to.ty > value.ty() => value.resize(to),
        _ => value.saturate(to),
    }
}

/// Adding 0.5 first would round twice.
fn round_ties_up(value: Expr<'_>) -> Expr<'_> {
    let floor = value.float(Float::Floor, &[]);
    (value - floor).at_least(0.5).select(floor + 1.0, floor)
}

/// Here a NaN saturates by its sign. The manuals say 0, but AMD's own emulator records this from gfx1201.
fn rounded_integer<'a>(value: Expr<'a>, rounded: Expr<'a>) -> Expr<'a> {
    value.unordered(value).select(value.signed() >> 31 ^ 0x7fff_ffff, convert(rounded, I32))
}

/// From an f32, to nearest even whatever MODE says.
fn round_to_bfloat(single: Expr<'_>) -> Expr<'_> {
    const QUIET: u64 = 1 << 22;
    let bits = single.unsigned();
    single.unordered(single).select(bits | QUIET, bits + 0x7fff + bits.field(16, 1)).high().cast(BF16)
}

/// Some instructions round to nearest even whatever MODE says, which no IR conversion does. So any other mode stops
/// the kernel.
pub(crate) fn require_nearest_halves(wave: &Wave<'_>) {
    wave.builder.effect(Kind::TrapIf, &[(wave.read(Reg::Mode) & 3_u64 << mode::rounding_shift(Type::B16)).differs(0)]);
}

fn nearest_halves<'a>(v: &Valu<'a>, [a, b, _]: [Expr<'a>; 3]) -> Expr<'a> {
    require_nearest_halves(v);
    v.modify(convert(a, F16)).pack(v.modify(convert(b, F16)))
}

/// Scales so that 1 is the greatest integer and -1 its negative. The product is exact in f64.
fn normalize(value: Expr<'_>, to: Number) -> Expr<'_> {
    let greatest = if to.is_signed() { i16::MAX as u64 } else { u16::MAX.into() };
    let scaled = (convert(convert(value, F32), F64) * greatest as f64).float(Float::RoundEven, &[]);
    match to.is_signed() {
        true => convert(scaled, I32).max(greatest.wrapping_neg()).min(greatest).resize(to),
        false => convert(scaled, to),
    }
}

/// Unlike the other conversions to integers, it rounds as MODE says. Adding 2^23 does that, into the lowest bits.
fn insert_byte<'a>(v: &Valu<'a>, [value, position, bytes]: [Expr<'a>; 3]) -> Expr<'a> {
    let (byte, offset) = ((value.max(0.0).min(255.0) + 8_388_608.0).unsigned() & 0xff, position << 3);
    v.in_range(bytes.blend(bytes.constant(0xff) << offset, byte << offset))
}
