//! Lifts gfx1250's dense WMMA instructions, and holds the operand handling that all WMMA and SWMMAC instructions share.

use waveport_isa::Field;
use waveport_isa::src_mods::{NEG, NEG_HI, OP_SEL_0};
use waveport_target::Wmma;

use super::{Dwords, Form, MODIFIERS, product, read, read_accumulator, write};
use crate::context::{Context, replace_half};
use crate::expr::Expr;
use crate::ir::{Element, Matrix, MatrixLayout, Type};
use crate::number::{Class, F32, U32};
use crate::vector::{convert, require_nearest_halves};

/// The accumulator's elements in each lane, for 16 rows.
pub(super) const TILE: usize = 8;

/// A or B.
pub(super) struct Factor<'a> {
    pub element: Element,
    pub dwords: Dwords<'a>,
}

/// `counts` are the elements in each lane. `neg_lo` makes integers signed.
pub(super) fn factors<'a>(cx: &Context<'a>, form: Form, counts: [usize; 2]) -> [Factor<'a>; 2] {
    let elements = form.elements(cx, [Field::MatrixAFmt, Field::MatrixBFmt]);
    [(0, Field::Src0, Field::Src0Modifiers), (1, Field::Src1, Field::Src1Modifiers)].map(|(side, field, modifiers)| {
        let [low, high] = [NEG, NEG_HI].map(|bit| u64::from(cx.imm(modifiers) as i64 & bit != 0));
        let (element, signs) = match elements[side] {
            Element::U8 if low != 0 => (Element::I8, 0),
            half if half.bits() == 16 => (half, low << 15 | high << 31),
            other => (other, low << 31),
        };
        cx.refuse_if(high != 0 && element.bits() != 16, MODIFIERS);
        let dwords = read(cx, field, (counts[side] * if form.has_nibbles { 4 } else { element.bits() }).div_ceil(32));
        Factor { element, dwords: dwords.into_iter().map(|dword| dword ^ signs).collect() }
    })
}

/// The elements of C, as f32 or integers. `neg_hi` takes a float's absolute value, and then `neg_lo` negates it.
/// Neither changes an integer, and Tensile's kernels set `neg_lo` there.
pub(super) fn addend<'a>(cx: &Context<'a>, form: Form, field: Field) -> Dwords<'a> {
    let (number, count) = (form.accumulator, usize::from(form.rows) * 16 / cx.lanes() as usize);
    let fills_registers = number.ty == Type::B16 && cx.machine.processor.wmma() == Some(Wmma::Replicated);
    let has = |bit| cx.imm(Field::Src2Modifiers) as i64 & bit != 0;
    let signs: u64 = match number.class {
        Class::Signed | Class::Unsigned => 0,
        _ if number.ty == Type::B16 => 0x8000_8000,
        _ => 1 << 31,
    };
    let (cleared, flipped) = (if has(NEG_HI) { signs } else { 0 }, if has(NEG) { signs } else { 0 });
    let dwords =
        read_accumulator(cx, field, number, count * if fills_registers { 32 } else { number.ty.bits() as usize } / 32);
    let dwords = dwords.into_iter().map(|dword| dword & !cleared ^ flipped);
    if number.ty != Type::B16 {
        return dwords.collect();
    }
    let halves: &[bool] = if fills_registers { &[uses_high_halves(cx)] } else { &[false, true] };
    dwords.flat_map(|dword| halves.iter().map(move |&high| convert(dword.half(high).cast(number), F32))).collect()
}

/// On gfx11, a 16-bit accumulator has a register for each element, and `op_sel` picks the half.
fn uses_high_halves(cx: &Context<'_>) -> bool {
    cx.imm(Field::Src2Modifiers) as i64 & OP_SEL_0 != 0
}

pub(super) fn primitive(a: Element, b: Element) -> Matrix {
    let k = match a.bits() {
        32 => 4,
        16 => 32,
        _ => 64,
    };
    Matrix { layout: MatrixLayout::Wmma, a, b, k }
}

/// Chains as many products as k needs. With `clamp`, only the addition of C saturates: the products cannot overflow.
pub(super) fn multiply<'a>(cx: &Context<'a>, a: &Factor<'a>, b: &Factor<'a>, c: Dwords<'a>) -> Dwords<'a> {
    let whole = |layout, lanes_in_row: u64| {
        let k = 32 * a.dwords.len() * lanes_in_row as usize / a.element.bits();
        Matrix { layout, a: a.element, b: b.element, k: k as u8 }
    };
    let matrix = match (cx.machine.processor.wmma(), cx.lanes()) {
        (Some(Wmma::Deep), _) => primitive(a.element, b.element),
        (Some(Wmma::Replicated), lanes) => whole(MatrixLayout::Gfx11 { lanes: lanes as u8 }, 1),
        (_, lanes) => whole(if lanes == 32 { MatrixLayout::Wmma } else { MatrixLayout::Wmma64 }, lanes / 16),
    };
    let steps = a.dwords.chunks(matrix.a_dwords()).zip(b.dwords.chunks(matrix.b_dwords()));
    let chain = |start: Dwords<'a>| steps.fold(start, |sum, (a, b)| product(cx, matrix, &[a, b, &sum]));
    if cx.imm(Field::Clamp) == 0 {
        return chain(c);
    }
    let sums = chain(vec![cx.constant(U32, 0); c.len()]);
    sums.into_iter().zip(c).map(|(sum, c)| sum.signed().saturating_add(c)).collect()
}

/// Writes the result. A 16-bit one is rounded once, to nearest even.
pub(super) fn finish<'a>(cx: &Context<'a>, form: Form, sums: Dwords<'a>) {
    if form.result.ty != Type::B16 {
        return write(cx, &sums);
    }
    if form.result.class == Class::Float {
        require_nearest_halves(cx);
    }
    let narrow = |sum: Expr<'a>| convert(sum.cast(F32), form.result);
    if cx.machine.processor.wmma() == Some(Wmma::Replicated) {
        let registers = cx.vector_register(Field::Vdst, sums.len() as u16)..;
        let merge = |(register, sum)| replace_half(cx.read_all_lanes(register), uses_high_halves(cx), narrow(sum));
        return write(cx, &registers.zip(sums).map(merge).collect::<Dwords<'a>>());
    }
    write(cx, &sums.chunks(2).map(|pair| narrow(pair[0]).pack(narrow(pair[1]))).collect::<Dwords<'a>>());
}
