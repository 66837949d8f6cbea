//! Lowers an MFMA to the target's of the same shape, or of twice or half its depth.

use waveport_isa::{Field, Operand};
use waveport_lift::ir::{Element, Matrix, MatrixLayout, Minifloat};

use super::in_sgpr;
use super::prepared::Factor;
use crate::analysis::Reads;
use crate::decline::{Result, require};
use crate::expand::{SIGNS, flush_packed, minifloats};
use crate::instruction::{Draft, Facts};
use crate::lower::{Writer, op};
use crate::registers::{Span, dword, overlap, part, width};

const FACTORS: [Field; 2] = [Field::Src0, Field::Src1];
/// The bits of an f32 that count in an xf32 product.
const XF32_BITS: i64 = 0xffff_e000;

/// Whether the source reads denormal 16-bit factors as zero, and the target does not.
pub fn must_flush(w: &Writer<'_>) -> bool {
    w.from().flushes_matrix_inputs() && !w.to().flushes_matrix_inputs()
}

pub fn has_short_floats(facts: &Facts) -> bool {
    facts.matrix.is_some_and(|matrix| matches!(matrix.a, Element::F16 | Element::Bf16))
}

/// The spellings of a product's mnemonic from gfx942 on, and before.
fn names(matrix: Matrix) -> Option<String> {
    let MatrixLayout::Mfma { size, blocks } = matrix.layout else { return None };
    let (result, element) = match matrix.a {
        Element::F16 => ("f32", "f16"),
        Element::Bf16 => ("f32", "bf16"),
        Element::F32 => ("f32", "f32"),
        Element::I8 => ("i32", "i8"),
        _ => return None,
    };
    let stem = format!("v_mfma_{result}_{size}x{size}x{}", matrix.k);
    let blocks = if blocks == 1 { String::new() } else { format!("_{blocks}b") };
    let suffix = if matrix.a == Element::Bf16 && matrix.b_elements() == 4 { "_1k" } else { "" };
    Some(format!("{stem}{blocks}_{element}|{stem}{element}{suffix}"))
}

pub fn lower(w: &mut Writer<'_>, facts: &Facts, mut draft: Draft) -> Result {
    let own = facts.matrix.ok_or_else(|| w.no_match())?;
    let would_flush = w.to().flushes_matrix_inputs()
        && !w.from().flushes_matrix_inputs()
        && (has_short_floats(facts) || own.a.minifloat().is_some());
    require(!would_flush, "the target's matrix products read denormals as zero")?;
    let element = match own.a {
        Element::Xf32 => Element::F32,
        Element::Fp8Fnuz | Element::Bf8Fnuz => Element::F16,
        same => same,
    };
    let depths = [own.k, own.k.saturating_mul(2), own.k / 2].map(|k| Matrix { a: element, b: element, k, ..own });
    let is_there = |matrix: &Matrix| {
        let opcode = names(*matrix).and_then(|names| w.pair.target.set.opcodes(&names).first().copied());
        opcode.is_some_and(|opcode| opcode.dwords(Field::Src0) == Some(matrix.a_dwords() as u8))
    };
    let matrix = depths.into_iter().find(is_there).ok_or_else(|| w.no_match())?;
    draft.name = names(matrix).unwrap_or_default().into();
    let result = draft.operand(Field::Vdst).expect("a product has a result");

    w.in_all_lanes_if(!is_ready(w, facts, own, matrix), |w| {
        for (field, element) in FACTORS.into_iter().zip([own.a, own.b]) {
            let factor = facts.inst.operand(field).expect("a product has factors");
            let prepared = match element.minifloat() {
                Some(format) => widen(w, factor, format)?,
                None => prepare(w, facts, factor, own, matrix)?,
            };
            draft.set(field, prepared);
        }
        if w.to().has_mfma_constant_bug() && facts.span(Field::Src2).is_empty() {
            let constant = draft.operand(Field::Src2).expect("a product has an addend");
            require(
                FACTORS.iter().all(|&it| !facts.span(it).overlaps(facts.span(Field::Vdst))),
                "its result overlaps a factor",
            )?;
            (0..width(result)).try_for_each(|at| op!(w, "v_accvgpr_write_b32", dword(result, at), constant))?;
            draft.set(Field::Src2, result);
        }
        Ok(())
    })?;
    let (dwords, factors) = (matrix.a_dwords() as u8, FACTORS.map(|field| draft.operand(field).expect("it was set")));
    for first in (0..width(factors[0])).step_by(dwords.into()) {
        require(first == 0 || factors.iter().all(|&it| !overlap(it, result)), "its result overlaps a factor")?;
        FACTORS.into_iter().zip(factors).for_each(|(field, factor)| draft.set(field, part(factor, first, dwords)));
        let step = w.pair.target.encode(&draft)?;
        require(step.matrix == Some(matrix), "the target's product of this name is another")?;
        w.push(step)?;
        draft.set(Field::Src2, result);
    }
    Ok(())
}

/// Whether the product needs no instruction before it.
fn is_ready(w: &Writer<'_>, facts: &Facts, own: Matrix, matrix: Matrix) -> bool {
    let is_flushed = FACTORS.iter().all(|&field| w.place.prepared.find(facts.span(field)).is_some());
    own == matrix && is_flushed && !w.to().has_mfma_constant_bug()
}

/// A factor in the form that the target's product takes: without denormals, cut to xf32, or padded with zeros.
fn prepare(w: &mut Writer<'_>, facts: &Facts, factor: Operand, own: Matrix, matrix: Matrix) -> Result<Operand> {
    let span = Span::of(factor).ok_or_else(|| w.no_match())?;
    let (mut flushes, is_bfloat) = (must_flush(w) && has_short_floats(facts), own.a == Element::Bf16);
    if flushes && w.place.prepared.find(span).is_some() {
        flushes = false;
    } else if flushes && is_only_a_factor(w, facts, span) {
        let signs = in_sgpr(w, SIGNS)?;
        (0..width(factor))
            .try_for_each(|at| flush_packed(w, dword(factor, at), dword(factor, at), is_bfloat, signs))?;
        w.place.prepared.add(Factor { span, last_use: usize::MAX, is_needed_again: false });
        flushes = false;
    }
    let dwords = width(factor).max(matrix.a_dwords() as u8);
    if !flushes && own.a != Element::Xf32 && dwords == width(factor) {
        return Ok(factor);
    }
    let copy = w.vgprs(dwords)?;
    for at in 0..dwords {
        let (to, mut from) = (dword(copy, at), dword(factor, at));
        if at >= width(factor) {
            op!(w, "v_mov_b32", to, 0)?;
            continue;
        }
        if span.is_accumulator() {
            op!(w, "v_accvgpr_read_b32", to, from)?;
            from = to;
        }
        match () {
            () if flushes => {
                w.scoped(|w| in_sgpr(w, SIGNS).and_then(|signs| flush_packed(w, to, from, is_bfloat, signs)))?
            }
            () if own.a == Element::Xf32 => op!(w, "v_and_b32", to, XF32_BITS, from)?,
            () => w.copy(to, from)?,
        }
    }
    Ok(copy)
}

/// A factor of 8-bit floats as one of f16s.
fn widen(w: &mut Writer<'_>, factor: Operand, format: Minifloat) -> Result<Operand> {
    let (dwords, halves) = (width(factor), w.vgprs(2 * width(factor))?);
    let mut bytes = factor;
    if matches!(factor, Operand::Agpr { .. }) {
        bytes = part(halves, dwords, dwords);
        (0..dwords).try_for_each(|at| op!(w, "v_accvgpr_read_b32", dword(bytes, at), dword(factor, at)))?;
    }
    // Both factors get the same order of k, which is all that a product needs.
    let pair = |at: u8| (dword(halves, at), dword(bytes, at % dwords), if at < dwords { [0, 1] } else { [2, 3] });
    minifloats::to_halves(w, format, &Vec::from_iter((0..2 * dwords).map(pair))).map(|()| halves)
}

/// Whether every later read of these VGPRs would flush them too.
fn is_only_a_factor(w: &mut Writer<'_>, facts: &Facts, span: Span) -> bool {
    let program = &w.analysis.program;
    let may_be_read_unseen = program.indexes_vectors || program.multiplies_halves && program.multiplies_bfloats;
    let is_read_otherwise =
        facts.span(Field::Src2).overlaps(span) || w.live(1, Reads::ApartFromFactors).in_any_lane().meets(span);
    !(span.is_accumulator() || may_be_read_unseen || is_read_otherwise)
}
