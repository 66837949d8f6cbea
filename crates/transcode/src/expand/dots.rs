//! Expands dot products.

use waveport_isa::src_mods::{NEG, OP_SEL_0, OP_SEL_1, SEXT};
use waveport_isa::{Field, Operand};

use super::floats::{SIGNS, element, flush_packed, widen_bfloat};
use super::sdwa;
use super::table::Operation;
use crate::decline::{Result, require};
use crate::instruction::{Draft, Source};
use crate::lower::{VECTOR_ADD, Writer, op};
use crate::registers::overlap;

/// A register for partial sums: the destination, unless a factor lies there.
fn partial_sum(w: &mut Writer<'_>, it: &Operation) -> Result<Operand> {
    if overlap(it.d, it.a.operand) || overlap(it.d, it.b.operand) { w.vgpr() } else { Ok(it.d) }
}

fn addend(it: &Operation) -> Source {
    it.c.without(OP_SEL_1)
}

/// One half of a packed source, with `op_sel` set if it is the high one. That of a float constant is zero.
fn half(source: Source, is_high: bool) -> Source {
    match element(source, is_high) {
        (it @ Source { operand: Operand::InlineFloat(_), .. }, true) => Source { operand: Operand::InlineInt(0), ..it },
        (it, reads_high) => it.with(if reads_high { OP_SEL_0 } else { 0 }),
    }
}

/// Two fused multiply-adds, the low halves first.
pub fn of_halves(w: &mut Writer<'_>, it: &Operation) -> Result {
    if it.name != it.draft.name && w.pair.target.set.has(&it.name) {
        let long = w.pair.source.encode(&it.finish(it.name.clone(), &[it.a, it.b, it.c]));
        if let Some(found) = long.as_ref().ok().and_then(|long| w.pair.match_of(long)) {
            return w.push(found.facts.clone());
        }
    }
    let factors = |is_high| [it.a, it.b].map(|source| half(source, is_high).with(OP_SEL_1));
    let ([low, high], sum) = ([false, true].map(factors), partial_sum(w, it)?);
    op!(w, "v_fma_mix_f32", sum, low[0], low[1], addend(it))?;
    w.write(it.finish("v_fma_mix_f32", &[high[0], high[1], sum.into()]))
}

/// The products are added to each other first.
pub fn of_bfloats(w: &mut Writer<'_>, it: &Operation) -> Result {
    let mut factors = [it.a, it.b];
    require(
        factors.iter().all(|it| !matches!(it.operand, Operand::InlineFloat(_))),
        "no expansion is known for a bf16 constant",
    )?;
    if w.from().adds_dot_terms_in_ones_complement() {
        let signs = w.sgpr()?;
        op!(w, "s_mov_b32", signs, SIGNS)?;
        for factor in &mut factors {
            let flushed = w.vgpr()?;
            flush_packed(w, flushed, factor.operand, true, signs)?;
            factor.operand = flushed;
        }
    }
    let (sum, singles) = (w.vgpr()?, [w.vgpr()?, w.vgpr()?]);
    for is_high in [false, true] {
        let halves = factors.map(|factor| half(factor, is_high));
        singles.into_iter().zip(halves).try_for_each(|(single, half)| widen_bfloat(w, single, half))?;
        let [a, b] = [0, 1].map(|position| Source::from(singles[position]).with(halves[position].modifiers & NEG));
        if is_high { op!(w, "v_fma_f32", sum, a, b, sum)? } else { op!(w, "v_mul_f32", sum, a, b)? }
    }
    w.emit(it.finish("v_add_f32", &[sum.into(), addend(it)]))
}

pub fn of_shorts(w: &mut Writer<'_>, it: &Operation) -> Result {
    require(!it.clamps(), "no expansion is known for these modifiers")?;
    let (name, sum) = (it.name.replace("dot2", "mad"), partial_sum(w, it)?);
    let [a, b] = [it.a, it.b].map(|source| w.in_vgpr(source.operand).map(|operand| Source { operand, ..source }));
    let (a, b) = (a?, b?);
    op!(w, name.clone(), sum, half(a, false), half(b, false), addend(it))?;
    op!(w, name, it.d, half(a, true), half(b, true), sum)
}

/// Of bytes or of nibbles. In the `iu` forms, `neg_lo` makes a source's elements signed.
pub fn of_integers(w: &mut Writer<'_>, it: &Operation, bits: i64) -> Result {
    let (count, has_signed_sum) = (32 / bits, it.name.contains("_i32"));
    let is_signed = [it.a, it.b].map(|source| if it.name.contains("_iu") { source.has(NEG) } else { has_signed_sum });
    let [a, b, c] = [it.a, it.b, it.c].map(|source| Source::from(source.operand));
    let with_signs = |source: Source, is_signed| source.with(if is_signed { NEG } else { 0 });
    let (name, sources) = match is_signed {
        [x, y] if has_signed_sum && w.to().has_true16() => {
            (format!("v_dot{count}_i32_iu{bits}"), [with_signs(a, x), with_signs(b, y)])
        }
        [true, true] => (format!("v_dot{count}_i32_i{bits}"), [a, b].map(|it| with_signs(it, false))),
        [false, false] if !has_signed_sum || !it.clamps() => {
            (format!("v_dot{count}_u32_u{bits}"), [a, b].map(|it| with_signs(it, false)))
        }
        _ => (String::new(), [a, b]),
    };
    if w.pair.target.set.has(&name) {
        // Where a product of bytes has `op_sel_hi` bits, they are set.
        let [packed, plain] =
            [OP_SEL_1, 0].map(|bits| it.finish(name.clone(), &[sources[0], sources[1], c].map(|it| it.with(bits))));
        return w.emit(if w.pair.target.set.encode(&packed).is_some() { packed } else { plain });
    }

    // The products cannot overflow, so only the addend makes the sum saturate.
    let sum = if it.clamps() { w.vgpr()? } else { partial_sum(w, it)? };
    let products = [w.vgpr()?, w.vgpr()?];
    let mut so_far = if it.clamps() { 0.into() } else { c };
    for first in (0..count).step_by(2) {
        for (product, position) in products.into_iter().zip(first..) {
            w.scoped(|w| multiply_elements(w, product, [a, b], is_signed, position, bits))?;
        }
        let next = if first + 2 == count && !it.clamps() { it.d } else { sum };
        op!(w, "v_add3_u32", next, products[0], products[1], so_far)?;
        so_far = sum.into();
    }
    match it.clamps() {
        true => w.emit(it.finish(if has_signed_sum { "v_add_nc_i32|v_add_i32" } else { VECTOR_ADD }, &[so_far, c])),
        false => Ok(()),
    }
}

fn multiply_elements(
    w: &mut Writer<'_>,
    product: Operand,
    factors: [Source; 2],
    is_signed: [bool; 2],
    position: i64,
    bits: i64,
) -> Result {
    if bits == 8 {
        let sources = [0, 1].map(|side| factors[side].with(if is_signed[side] { SEXT } else { 0 }));
        let multiply = sdwa::whole(Draft::alu("v_mul_i32_i24", product, &sources));
        return w.emit(multiply.with(Field::Src0Sel, position).with(Field::Src1Sel, position));
    }
    let elements = [product, w.vgpr()?];
    for side in 0..2 {
        op!(
            w,
            if is_signed[side] { "v_bfe_i32" } else { "v_bfe_u32" },
            elements[side],
            factors[side],
            position * bits,
            bits
        )?;
    }
    op!(w, "v_mul_i32_i24", product, elements[0], elements[1])
}
