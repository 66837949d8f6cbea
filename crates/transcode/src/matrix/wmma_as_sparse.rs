//! Computes gfx11's WMMA with gfx12's sparse product, SWMMAC, in wave32.
//!
//! On gfx11 each half `g` of the wave multiplies its own copies of A and B, and its element `e` is row `2 * e + g`. The
//! manual wants the copies equal, but rocWMMA's have different orders of k, so both must be kept.
//!
//! A sparse product has twice the depth, and each row of its A picks two of every four elements of B. So the halves of
//! the wave exchange every second pair of B's elements, and each row picks the pairs that came from its own half.
//! Element `e` of half `g` is row `8 * g + e` on gfx12, so the rows of A change lanes and the accumulators stay.

use waveport_isa::src_mods::{ABS, DST_OP_SEL, NEG, NEG_HI, OP_SEL_0};
use waveport_isa::{Field, Operand};

use super::prepared::Factor;
use super::{SAME_LANES, in_sgpr, permute};
use crate::analysis::{Node, Reads};
use crate::decline::{Result, require};
use crate::expand::join_halves;
use crate::instruction::{Draft, Kind, Source};
use crate::lower::{Writer, op};
use crate::registers::{Span, dword, overlap, part, width};

/// The selectors that take A's rows to their lanes on gfx12.
const TO_ROWS: [i64; 2] = [0xeca8_6420, 0xfdb9_7531];
/// The lanes whose row of A belongs to the other half of the wave.
const CROSSING_LANES: i64 = 0x00ff_ff00;
pub const CONSTANTS: [i64; 3] = [TO_ROWS[0], SAME_LANES[0], CROSSING_LANES];
/// The indices with which a row picks the first two of every four elements, or the last two.
const FIRST_PAIRS: i64 = 0x4444;
const SECOND_PAIRS: i64 = 0xeeee;
/// For `v_perm_b32`: the low halves of two registers, their high halves, and the first's high over the second's low.
const LOW_HALVES: i64 = 0x0504_0100;
const HIGH_HALVES: i64 = 0x0706_0302;
const HIGH_OVER_LOW: i64 = 0x0706_0100;
/// How many instructions ahead a converted factor is looked for.
const MAX_LOOK_AHEAD: usize = 512;

pub fn lower(w: &mut Writer<'_>, draft: Draft) -> Result {
    let [a, b, c] = [0, 1, 2].map(|position| draft.source(position).expect("a product has three sources"));
    let d = draft.operand(Field::Vdst).expect("a product has a result");
    let is_apart = |factor: &Source| !overlap(factor.operand, d) && !overlap(factor.operand, c.operand);
    require([a, b].iter().all(is_apart), "its accumulator overlaps a factor")?;
    require(d == c.operand || !overlap(d, c.operand), "its result overlaps its addend")?;
    let is_integer = draft.name.contains("_iu");
    require(is_integer || !c.has(NEG | ABS), "no expansion is known for these modifiers")?;
    let has_short_result = draft.name.starts_with("v_wmma_f16") || draft.name.starts_with("v_wmma_bf16");
    let uses_high_halves = has_short_result && c.has(OP_SEL_0);
    require(
        !c.is_constant() || is_integer || c.operand == Operand::InlineInt(0) || draft.name.starts_with("v_wmma_f32"),
        "a constant has no place here",
    )?;

    let spans = [a, b].map(|factor| Span::of(factor.operand).unwrap_or_default());
    let is_converted = spans.iter().all(|&span| w.place.prepared.find(span).is_some());
    w.in_all_lanes_if(!is_converted || has_short_result || d != c.operand, |w| {
        let (sparse, indices) = convert_a(w, a.operand, overlap(a.operand, b.operand))?;
        if w.place.prepared.find(spans[1]).is_none() {
            let ahead =
                if overlap(a.operand, b.operand) { 0 } else { last_use(w.later_nodes(), spans[1], Field::Src1) };
            let is_needed_again = is_needed_after(w, spans[1], ahead);
            w.place.prepared.add(Factor { span: spans[1], last_use: w.place.index + ahead, is_needed_again });
            exchange_pairs(w, b.operand)?;
        }
        let sums = if has_short_result { w.vgprs(width(d) / 2)? } else { d };
        for at in 0..width(sums) {
            let half = |at| (dword(c.operand, at), uses_high_halves);
            match () {
                () if c.is_constant() => op!(w, "v_mov_b32", dword(sums, at), c.operand)?,
                () if has_short_result => join_halves(w, dword(sums, at), half(2 * at), half(2 * at + 1))?,
                () => w.copy(dword(sums, at), dword(c.operand, at))?,
            }
        }
        let name = draft.name.replace("v_wmma", "v_swmmac").replace("16x16x16", "16x16x32");
        let signs = |operand, of: Source| Source { operand, modifiers: of.modifiers & (NEG | NEG_HI) };
        w.emit(
            Draft::alu(name, sums, &[signs(sparse, a), signs(b.operand, b), indices.into()]).with_output_of(&draft),
        )?;
        (0..if has_short_result { width(d) } else { 0 }).try_for_each(|at| {
            let halves = if at % 2 == 1 { OP_SEL_0 } else { 0 } | if uses_high_halves { DST_OP_SEL } else { 0 };
            op!(w, "v_mov_b16", dword(d, at), Source::from(dword(sums, at / 2)).with(halves))
        })
    })?;

    for span in spans {
        let Some(prepared) = w.place.prepared.find(span).filter(|it| it.last_use == w.place.index) else { continue };
        w.place.prepared.remove(span);
        if prepared.is_needed_again {
            w.scoped(|w| w.in_all_lanes(|w| exchange_pairs(w, b.operand)))?;
        }
    }
    Ok(())
}

fn is_needed_after(w: &mut Writer<'_>, span: Span, ahead: usize) -> bool {
    w.analysis.program.indexes_vectors || w.live(ahead + 1, Reads::All).in_any_lane().meets(span)
}

/// The sparse A and its indices. They take A's own registers if only products need those, and then serve them all.
fn convert_a(w: &mut Writer<'_>, a: Operand, is_also_b: bool) -> Result<(Operand, Operand)> {
    let (span, half) = (Span::of(a).ok_or_else(|| w.no_match())?, width(a) / 2);
    let in_place = (part(a, 0, half), dword(a, half));
    if w.place.prepared.find(span).is_some() {
        return Ok(in_place);
    }
    let ahead = last_use(w.later_nodes(), span, Field::Src0);
    let is_in_place = !is_also_b && !is_needed_after(w, span, ahead);
    let (sparse, indices) = if is_in_place { in_place } else { (w.vgprs(half)?, w.vgpr()?) };
    if is_in_place {
        w.place.prepared.add(Factor { span, last_use: w.place.index + ahead, is_needed_again: false });
    }
    w.scoped(|w| {
        let (crossing_lanes, rows) = (in_sgpr(w, CROSSING_LANES)?, in_sgpr(w, TO_ROWS[0])?);
        let bytes = if has_bytes(a) && is_in_place { w.vgpr()? } else { indices };
        for at in 0..half {
            let (mut own, mut crossing) = (dword(a, 2 * at), dword(a, 2 * at + 1));
            let (result, other) = (dword(sparse, at), if is_in_place && !has_bytes(a) { crossing } else { bytes });
            if has_bytes(a) {
                op!(w, "v_perm_b32", other, crossing, own, HIGH_HALVES)?;
                op!(w, "v_perm_b32", result, crossing, own, LOW_HALVES)?;
                (own, crossing) = (result, other);
            }
            op!(w, "v_permlane16_b32", result, own, rows, TO_ROWS[1])?;
            op!(w, "v_permlanex16_b32", other, crossing, rows, TO_ROWS[1])?;
            op!(w, "v_cndmask_b32", result, result, other, crossing_lanes)?;
        }
        op!(w, "v_mov_b32", indices, SECOND_PAIRS)?;
        op!(w, "v_cndmask_b32", indices, FIRST_PAIRS, indices, crossing_lanes)
    })?;
    Ok((sparse, indices))
}

/// The halves of the wave exchange the second pair of every four elements. Doing it again undoes it.
fn exchange_pairs(w: &mut Writer<'_>, b: Operand) -> Result {
    w.scoped(|w| {
        if !has_bytes(b) {
            let lanes = in_sgpr(w, SAME_LANES[0])?;
            let mut seconds = (1..width(b)).step_by(2).map(|at| dword(b, at));
            return seconds.try_for_each(|pair| op!(w, "v_permlanex16_b32", pair, pair, lanes, SAME_LANES[1]));
        }
        let other = w.vgpr()?;
        (0..width(b)).map(|at| dword(b, at)).try_for_each(|own| {
            permute(w, "v_permlanex16_b32", other, own, SAME_LANES)?;
            op!(w, "v_perm_b32", own, other, own, HIGH_OVER_LOW)
        })
    })
}

fn has_bytes(factor: Operand) -> bool {
    width(factor) == 4
}

/// How many nodes ahead the last product lies that takes these registers as this factor, before anything else uses them.
fn last_use(later: &[Node], span: Span, field: Field) -> usize {
    let uses = (1..)
        .zip(later.iter().take(MAX_LOOK_AHEAD))
        .filter(|(_, node)| node.facts.indexes_vectors || node.facts.spans().any(|it| it.overlaps(span)));
    let is_same_factor = |(_, node): &(usize, &Node)| {
        let facts = &node.facts;
        facts.kind == Kind::Wmma
            && facts.span(field) == span
            && facts.spans().filter(|it| it.overlaps(span)).count() == 1
    };
    uses.take_while(is_same_factor).last().map_or(0, |(ahead, _)| ahead)
}
