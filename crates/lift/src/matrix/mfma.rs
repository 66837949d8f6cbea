//! Lifts the MFMA and SMFMAC instructions of gfx908 to gfx950. Each becomes one IR matrix product.

use waveport_isa::Field;
use waveport_isa::src_mods::{OP_SEL_0, OP_SEL_1};

use super::packed_floats::PackedFloats;
use super::sparse::without_absent_terms;
use super::{Form, MODIFIERS, from_lane, product, read, read_accumulator, write};
use crate::context::Context;
use crate::expr::Expr;
use crate::ir::{Element, Matrix, MatrixLayout};

const FORMATS: [Field; 2] = [Field::Cbsz, Field::Blgp];

/// Before gfx940, a name such as `f32_32x32x4bf16_1k` leaves out the blocks, which are as many as fill the wave.
pub(super) fn with_current_spelling(name: &str) -> Option<String> {
    let (result, rest) = name.split_once('_')?;
    let (shape, element) = rest.split_at(rest.find(['b', 'f', 'i'])?);
    let mut sizes = shape.split('x').map(|size| size.parse::<u32>().ok());
    let (rows, k) = (sizes.next()??, sizes.nth(1)??);
    let per_lane = match element {
        "f32" | "f64" => 1,
        "bf16" => 2,
        _ => 4,
    };
    Some(format!("{result}_{shape}_{}b_{}", 64 * per_lane / (rows * k), element.trim_end_matches("_1k")))
}

pub(super) fn dense(cx: &Context<'_>, form: Form) {
    let ([a, b], size) = (form.elements(cx, FORMATS), form.rows);
    let is_scaled = form.scale_block.is_some();
    let layout =
        if is_scaled { MatrixLayout::MfmaScaled { size } } else { MatrixLayout::Mfma { size, blocks: form.blocks } };
    let matrix = Matrix { layout, a, b, k: form.k };
    let mut a = read(cx, Field::Src0, matrix.a_dwords());
    let mut b = read(cx, Field::Src1, matrix.b_dwords());
    let mut c = read_accumulator(cx, Field::Src2, form.accumulator, matrix.accumulator_dwords());
    if form.elements.is_some() {
        broadcast_block(cx, matrix, &mut a);
        match matrix.a {
            Element::F64 => negate_doubles(cx, [&mut a, &mut b, &mut c]),
            _ => permute_lanes(cx, matrix, &mut b),
        }
    }
    if let Some(floats) = PackedFloats::of(matrix.a).filter(|_| cx.machine.processor.flushes_matrix_inputs()) {
        a.iter_mut().chain(&mut b).for_each(|dword| *dword = floats.flush(*dword));
    }
    let fields = [(Field::ScaleSrc0, Field::Src0Modifiers), (Field::ScaleSrc1, Field::Src1Modifiers)];
    let scales: Vec<_> = fields[..matrix.extra_dwords()].iter().map(|&(it, byte)| scale(cx, it, byte)).collect();
    write(cx, &product(cx, matrix, &[&a, &b, &c, &scales]));
}

/// In each group of 2^`cbsz` blocks, all take A from the one that `abid` names.
fn broadcast_block<'a>(cx: &Context<'a>, matrix: Matrix, a: &mut [Expr<'a>]) {
    let (group, chosen, size) = (1 << cx.imm(Field::Cbsz), cx.imm(Field::Abid), matrix.size() as u64);
    let most = if matrix.a == Element::F64 { 1 } else { matrix.blocks() as u64 };
    cx.refuse_if(group > most || chosen >= group, MODIFIERS);
    if group > 1 {
        let lane = cx.lane() & !((group - 1) * size) | (chosen * size);
        a.iter_mut().for_each(|dword| *dword = from_lane(cx, *dword, lane));
    }
}

/// `blgp` broadcasts a half or a quarter of B's lanes, or rotates them by a quarter.
fn permute_lanes<'a>(cx: &Context<'a>, matrix: Matrix, b: &mut [Expr<'a>]) {
    let lane = match cx.imm(Field::Blgp) {
        0 => return,
        half @ 1..3 => cx.lane() & 31 | (32 * (half - 1)),
        3 => (cx.lane() + 16) & 63,
        quarter => cx.lane() & 15 | (16 * (quarter & 3)),
    };
    cx.refuse_if(
        cx.machine.processor.negates_with_blgp() && matrix.blocks() == 1 && matrix.a != Element::F32,
        MODIFIERS,
    );
    b.iter_mut().for_each(|dword| *dword = from_lane(cx, *dword, lane));
}

/// With f64, from gfx940 on, the bits of `blgp` negate A, B and C.
fn negate_doubles(cx: &Context<'_>, operands: [&mut [Expr<'_>]; 3]) {
    cx.refuse_if(cx.imm(Field::Blgp) != 0 && !cx.machine.processor.negates_with_blgp(), MODIFIERS);
    for (position, dwords) in operands.into_iter().enumerate() {
        let sign = (cx.imm(Field::Blgp) >> position & 1) << 31;
        dwords.iter_mut().skip(1).step_by(2).for_each(|high| *high = *high ^ sign);
    }
}

/// `op_sel` and `op_sel_hi` are the two bits of the byte's number.
fn scale<'a>(cx: &Context<'a>, field: Field, modifiers: Field) -> Expr<'a> {
    let has = |bit| u64::from(cx.imm(modifiers) as i64 & bit != 0);
    read(cx, field, 1)[0] >> (8 * has(OP_SEL_0) + 16 * has(OP_SEL_1))
}

/// The destination is also C. A register may hold several sets of positions: `abid` picks one unless `cbsz` is set.
pub(super) fn sparse(cx: &Context<'_>, form: Form) {
    let [a, b] = form.elements(cx, FORMATS);
    let matrix = Matrix { layout: MatrixLayout::MfmaSparse { size: form.rows }, a, b, k: form.k };
    let set = if cx.imm(Field::Cbsz) & 3 == 0 { cx.imm(Field::Abid) } else { 0 };
    let positions = read(cx, Field::Idx, 1)[0] >> (set * 2 * matrix.a_elements() as u64 % 32);
    let (a, b) = (read(cx, Field::Src0, matrix.a_dwords()), read(cx, Field::Src1, matrix.b_dwords()));
    let c = read(cx, Field::Vdst, matrix.accumulator_dwords());
    let multiply = |a: &[_], b: &[_], c: Vec<_>| product(cx, matrix, &[a, b, &c, &[positions]]);
    write(cx, &without_absent_terms([matrix.a, matrix.b], &a, &b, c, multiply));
}
