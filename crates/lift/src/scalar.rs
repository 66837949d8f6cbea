//! Lifts scalar ALU instructions. The float ones reuse the vector ALU's definitions.

use waveport_isa::{Field, Operand};

use crate::Unsupported;
use crate::context::{Context, Handler, dwords, handler};
use crate::expr::Expr;
use crate::ir::{Int, Kind, Reg, Shape};
use crate::number::{I16, I32, Number, U32, U64};
use crate::vector::{self, integer, relations};

type Binary = for<'a> fn(Expr<'a>, Expr<'a>) -> Expr<'a>;

pub(crate) fn resolve(name: &str) -> Option<Handler> {
    let (stem, number) = Number::split(name);
    if let Some((form @ ("cmp" | "cmpk"), predicate)) = stem.split_once('_') {
        return Some(compare(relations(predicate)?, number, form == "cmpk"));
    }
    if number.is_float() || stem.starts_with("cvt_") {
        return vector::resolve_scalar(name);
    }
    if let Some(stem) = stem.strip_suffix("_saveexec") {
        return Some(update_exec(logic(stem)?, number, true));
    }
    if let Some(stem) = stem.strip_suffix("_wrexec") {
        return Some(update_exec(logic(stem)?, number, false));
    }
    match logic(stem) {
        Some(logic) => Some(operation([number; 2], move |cx, [a, b]| tested(cx, logic(a, b)))),
        None => arithmetic(stem, number).or_else(|| bits(stem, number)).or_else(|| moves(stem, number)),
    }
}

fn logic(stem: &str) -> Option<Binary> {
    Some(match stem {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        "and_not0" | "andn1" => |a, b| !a & b,
        "and_not1" | "andn2" => |a, b| a & !b,
        "or_not0" | "orn1" => |a, b| !a | b,
        "or_not1" | "orn2" => |a, b| a | !b,
        _ => return None,
    })
}

fn arithmetic(stem: &str, number: Number) -> Option<Handler> {
    let both = [number; 2];
    Some(match stem {
        "add" | "add_co" => operation(both, |cx, [a, b]| add(cx, a, b)),
        "sub" | "sub_co" => operation(both, |cx, [a, b]| subtract(cx, a, b)),
        "addc" | "add_co_ci" => operation(both, |cx, [a, b]| flagged(cx, integer::add_carry(a, b, Some(cx.scc())))),
        "subb" | "sub_co_ci" => operation(both, |cx, [a, b]| flagged(cx, integer::sub_borrow(a, b, Some(cx.scc())))),
        "add_nc" => operation(both, |_, [a, b]| a + b),
        "sub_nc" => operation(both, |_, [a, b]| a - b),
        "mul" => operation(both, |_, [a, b]| a * b),
        "mul_hi" => operation(both, |_, [a, b]| a.mul_high(b)),
        "min" => operation(both, |cx, [a, b]| flagged(cx, (a.min(b), a.less(b)))),
        "max" => operation(both, |cx, [a, b]| flagged(cx, (a.max(b), a.at_least(b)))),
        "abs" => operation(both, |cx, [a, _]| tested(cx, a.abs())),
        "absdiff" => operation(both, |cx, [a, b]| tested(cx, (a - b).abs())),
        "lshl1_add" => shift_add(1),
        "lshl2_add" => shift_add(2),
        "lshl3_add" => shift_add(3),
        "lshl4_add" => shift_add(4),
        "addk" | "addk_co" => with_constant(add),
        "mulk" => with_constant(|_, old, constant| old * constant),
        _ => return None,
    })
}

fn bits(stem: &str, number: Number) -> Option<Handler> {
    let sources = [number, U32];
    Some(match stem {
        "not" => operation(sources, |cx, [a, _]| tested(cx, !a)),
        "lshl" => operation(sources, |cx, [a, b]| tested(cx, a << b)),
        "lshr" | "ashr" => operation(sources, |cx, [a, b]| tested(cx, a >> b)),
        "bfe" => operation(sources, |cx, [a, b]| tested(cx, extract(a, b))),
        "bfm" => operation([U32; 2], move |cx, [a, b]| cx.constant(number, 0).ones_below(a) << b),
        "brev" => operation(sources, |_, [a, _]| a.int(Int::ReverseBits, &[])),
        "bcnt0_i32" => operation(sources, |cx, [a, _]| tested(cx, (!a).int(Int::CountOnes, &[]).resize(U32))),
        "bcnt1_i32" => operation(sources, |cx, [a, _]| tested(cx, a.int(Int::CountOnes, &[]).resize(U32))),
        "ff0_i32" => operation(sources, |_, [a, _]| integer::first_one(!a, Int::TrailingZeros)),
        "ff1_i32" | "ctz_i32" => operation(sources, |_, [a, _]| integer::first_one(a, Int::TrailingZeros)),
        "flbit" | "flbit_i32" | "clz_i32" | "cls" | "cls_i32" => operation(sources, |_, [a, _]| integer::leading(a)),
        "sext_i32_i8" => operation(sources, |_, [a, _]| a.signed().field(0, 8)),
        "sext_i32" => operation([I32; 2], |_, [a, _]| a.field(0, 16)),
        "bitset0" => operation([U32; 2], move |cx, [a, _]| old(cx, number) & !(cx.constant(number, 1) << a)),
        "bitset1" => operation([U32; 2], move |cx, [a, _]| old(cx, number) | cx.constant(number, 1) << a),
        "bitcmp0" => handler(move |cx| cx.set_scc(!selected_bit(cx, number))),
        "bitcmp1" => handler(move |cx| cx.set_scc(selected_bit(cx, number))),
        "wqm" => operation(sources, |cx, [a, _]| tested(cx, any_in_quad(a) * 15)),
        "quadmask" => operation(sources, |cx, [a, _]| tested(cx, quad_mask(a))),
        "bitreplicate_b64" => operation(sources, |_, [a, _]| double_bits(a)),
        "pack_ll_b32" => operation([U32; 2], |_, [a, b]| a.low().pack(b.low())),
        "pack_lh_b32" => operation([U32; 2], |_, [a, b]| a.low().pack(b.high())),
        "pack_hl_b32" => operation([U32; 2], |_, [a, b]| a.high().pack(b.low())),
        "pack_hh_b32" => operation([U32; 2], |_, [a, b]| a.high().pack(b.high())),
        _ => return None,
    })
}

fn moves(stem: &str, number: Number) -> Option<Handler> {
    let both = [number; 2];
    Some(match stem {
        "mov" => operation(both, |_, [a, _]| a),
        "cmov" => operation(both, |cx, [a, _]| cx.scc().select(a, old(cx, a.number))),
        "cselect" => operation(both, |cx, [a, b]| cx.scc().select(a, b)),
        "movk" => with_constant(|_, _, constant| constant),
        "cmovk" => with_constant(|cx, old, constant| cx.scc().select(constant, old)),
        "movrels" => handler(move |cx| cx.set_scalar(Field::Sdst, read_relative(cx, number, cx.m0()))),
        "movreld" => handler(move |cx| write_relative(cx, cx.m0(), cx.scalar(Field::Src0, number))),
        "movrelsd_2" => {
            handler(|cx| write_relative(cx, cx.m0().field(16, 10), read_relative(cx, U32, cx.m0().field(0, 10))))
        }
        _ => return None,
    })
}

fn operation(
    [first, second]: [Number; 2],
    body: impl for<'a> Fn(&Context<'a>, [Expr<'a>; 2]) -> Expr<'a> + Send + Sync + 'static,
) -> Handler {
    handler(move |cx| {
        let a = cx.scalar(Field::Src0, first);
        let b = if cx.has(Field::Src1) { cx.scalar(Field::Src1, second) } else { a };
        cx.set_scalar(Field::Sdst, body(cx, [a, b]));
    })
}

/// Combines the destination with the signed 16-bit constant.
fn with_constant(body: for<'a> fn(&Context<'a>, Expr<'a>, Expr<'a>) -> Expr<'a>) -> Handler {
    handler(move |cx| cx.set_scalar(Field::Sdst, body(cx, old(cx, I32), short_constant(cx, I32))))
}

fn short_constant<'a>(cx: &Context<'a>, number: Number) -> Expr<'a> {
    cx.constant(number.with_type(I16.ty), cx.imm(Field::Simm16)).resize(number)
}

fn old<'a>(cx: &Context<'a>, number: Number) -> Expr<'a> {
    cx.scalar(Field::Sdst, number)
}

fn flagged<'a>(cx: &Context<'a>, (result, scc): (Expr<'a>, Expr<'a>)) -> Expr<'a> {
    cx.set_scc(scc);
    result
}

fn tested<'a>(cx: &Context<'a>, result: Expr<'a>) -> Expr<'a> {
    flagged(cx, (result, result.differs(0)))
}

fn compare(relations: u8, number: Number, has_constant: bool) -> Handler {
    handler(move |cx| {
        let source = |field| cx.scalar(field, number).resize(number);
        cx.set_scc(match has_constant {
            true => source(Field::Sdst).compare(relations, short_constant(cx, number)),
            false => source(Field::Src0).compare(relations, source(Field::Src1)),
        });
    })
}

fn update_exec(logic: Binary, number: Number, saves_old: bool) -> Handler {
    handler(move |cx| {
        let old = cx.read_scalars(Reg::EXEC, number);
        let new = tested(cx, logic(cx.scalar(Field::Src0, number), old));
        cx.write_scalars(Reg::EXEC, new);
        cx.set_scalar(Field::Sdst, if saves_old { old } else { new });
    })
}

/// SCC is the overflow of signed operands and the carry of unsigned ones.
fn add<'a>(cx: &Context<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    if !a.number.is_signed() {
        return flagged(cx, integer::add_carry(a, b, None));
    }
    let sum = a + b;
    flagged(cx, (sum, integer::overflowed(a, b, sum)))
}

fn subtract<'a>(cx: &Context<'a>, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    if !a.number.is_signed() {
        return flagged(cx, integer::sub_borrow(a, b, None));
    }
    let difference = a - b;
    flagged(cx, (difference, integer::overflowed(difference, b, a)))
}

/// The bits that are shifted out count as a carry.
fn shift_add(amount: u64) -> Handler {
    operation([U32; 2], move |cx, [a, b]| {
        let (sum, carry) = integer::add_carry(a << amount, b, None);
        flagged(cx, (sum, carry | (a >> (32 - amount)).differs(0)))
    })
}

fn extract<'a>(value: Expr<'a>, selector: Expr<'a>) -> Expr<'a> {
    let (offset, width) = (selector & (value.width() - 1), selector.field(16, 7));
    width.less(value.width()).select(value.variable_field(offset, width), value >> offset)
}

fn selected_bit<'a>(cx: &Context<'a>, number: Number) -> Expr<'a> {
    cx.scalar(Field::Src0, number).bit(cx.scalar(Field::Src1, U32))
}

/// Sets the lowest bit of each group of four that has any bit set.
fn any_in_quad(bits: Expr<'_>) -> Expr<'_> {
    let pairs = bits | bits >> 1;
    (pairs | pairs >> 2) & 0x1111_1111_1111_1111
}

fn quad_mask(bits: Expr<'_>) -> Expr<'_> {
    let quads = any_in_quad(bits);
    (0..bits.width() / 4).fold(bits.constant(0), |mask, quad| mask | quads >> (3 * quad) & 1 << quad)
}

fn double_bits(bits: Expr<'_>) -> Expr<'_> {
    // `u64::MAX / (2^n + 1)` has runs of n ones and n zeros in turn.
    let steps = [16_u64, 8, 4, 2, 1].into_iter();
    steps.fold(bits.resize(U64), |bits, step| (bits | bits << step) & (u64::MAX / ((1 << step) + 1))) * 3
}

/// Only ordinary SGPRs can be the base of an index.
fn base(cx: &Context<'_>, field: Field) -> u16 {
    let Some(Operand::Sgpr { index, .. }) = cx.inst.operand(field) else {
        cx.refuse(Unsupported::IllegalOperand);
        return 0;
    };
    index
}

fn read_relative<'a>(cx: &Context<'a>, number: Number, offset: Expr<'a>) -> Expr<'a> {
    let first = base(cx, Field::Src0);
    cx.join(number, |dword| cx.builder.op(Kind::ReadIndexed(Reg::Scalar(first + dword)), U32, Shape::Scalar, &[offset]))
}

fn write_relative<'a>(cx: &Context<'a>, offset: Expr<'a>, value: Expr<'a>) {
    let first = base(cx, Field::Sdst);
    for (dword, value) in dwords(value) {
        cx.builder.effect(Kind::WriteIndexed(Reg::Scalar(first + dword)), &[offset, value]);
    }
}
