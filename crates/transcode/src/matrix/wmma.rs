//! Converts between the WMMA layouts of gfx11 and gfx12, in wave32.
//!
//! On gfx11 both halves of the wave hold all of A and B, as the ISA requires, and element `e` of half `g` is row
//! `2 * e + g` of the result. On gfx12 each half holds its own half of k, and that element is row `8 * g + e`. So the
//! rows of A change lanes, and the accumulators stay as they are.

use waveport_isa::src_mods::{DST_OP_SEL, NEG, NEG_HI, OP_SEL_0};
use waveport_isa::{Field, Operand};

use super::in_sgpr;
use super::prepared::Factor;
use crate::analysis::{Node, Reads};
use crate::decline::{Result, require};
use crate::expand::join_halves;
use crate::instruction::{Draft, Kind, MODIFIERS, Source};
use crate::lower::{Writer, op};
use crate::registers::{Span, dword, overlap, part, width};

/// The selectors of `v_permlane16_b32` that take A's rows to their lanes on gfx12, and back.
pub const TO_SHARED_ROWS: [i64; 2] = [0xeca8_6420, 0xfdb9_7531];
const TO_REPLICATED_ROWS: [i64; 2] = [0xb3a2_9180, 0xf7e6_d5c4];
const SAME_COLUMNS: [i64; 2] = [0x7654_3210, 0xfedc_ba98];
pub const UPPER_LANES: i64 = 0xffff_0000;
/// For DPP: each lane reads itself, and only the upper half writes.
const OWN_LANE: i64 = 0b11_10_01_00;
pub const UPPER_ROW: i64 = 0b1010;
/// How many instructions ahead a converted factor is looked for.
const MAX_LOOK_AHEAD: usize = 512;
const FACTORS: [Field; 2] = [Field::Src0, Field::Src1];

fn operands(w: &Writer<'_>, draft: &Draft) -> Result<[Operand; 4]> {
    let [a, b, c, d] = [Field::Src0, Field::Src1, Field::Src2, Field::Vdst].map(|field| draft.operand(field));
    let operands = [a, b, c, d].map(|operand| operand.ok_or_else(|| w.no_match()));
    let [a, b, c, d] = operands;
    Ok([a?, b?, c?, d?])
}

pub fn to_shared(w: &mut Writer<'_>, mut draft: Draft) -> Result {
    let [a, b, c, d] = operands(w, &draft)?;
    require([a, b].iter().all(|&it| !overlap(it, d) && !overlap(it, c)), "its accumulator overlaps a factor")?;
    let has_short_result = draft.name.starts_with("v_wmma_f16") || draft.name.starts_with("v_wmma_bf16");
    let uses_high_halves = has_short_result && draft.immediate(Field::Src2Modifiers) & OP_SEL_0 != 0;
    // Signs mean nothing on an integer accumulator, for which gfx12 has no such bits.
    for field in MODIFIERS {
        let kept = if field == Field::Src2Modifiers && draft.name.contains("_iu") { 0 } else { NEG | NEG_HI };
        draft.set(field, draft.immediate(field) & kept);
    }
    let spans = [a, b].map(|factor| Span::of(factor).unwrap_or_default());

    let is_ready = !has_short_result && spans.iter().all(|&span| w.place.prepared.find(span).is_some());
    w.in_all_lanes_if(!is_ready, |w| {
        for (field, factor) in FACTORS.into_iter().zip([a, b]) {
            let shared = share(w, factor, field, overlap(a, b))?;
            draft.set(field, shared);
        }
        if !has_short_result {
            return w.emit(draft);
        }
        let packed = w.vgprs(width(d) / 2)?;
        for at in 0..width(c) / 2 {
            join_halves(
                w,
                dword(packed, at),
                (dword(c, 2 * at), uses_high_halves),
                (dword(c, 2 * at + 1), uses_high_halves),
            )?;
        }
        w.emit(draft.with(Field::Src2, if width(c) == 0 { part(c, 0, 1) } else { packed }).with(Field::Vdst, packed))?;
        (0..width(d)).try_for_each(|at| {
            let halves = if at % 2 == 1 { OP_SEL_0 } else { 0 } | if uses_high_halves { DST_OP_SEL } else { 0 };
            op!(w, "v_mov_b16", dword(d, at), Source::from(dword(packed, at / 2)).with(halves))
        })
    })?;

    for (field, (factor, span)) in FACTORS.into_iter().zip([a, b].into_iter().zip(spans)) {
        let Some(prepared) = w.place.prepared.find(span).filter(|it| it.last_use == w.place.index) else { continue };
        w.place.prepared.remove(span);
        if prepared.is_needed_again {
            w.scoped(|w| restore(w, factor, field))?;
        }
    }
    Ok(())
}

/// The factor in gfx12's layout. It is converted in its own registers if later products share it, or nothing needs it.
fn share(w: &mut Writer<'_>, factor: Operand, field: Field, is_both_factors: bool) -> Result<Operand> {
    let (span, half) = (Span::of(factor).ok_or_else(|| w.no_match())?, width(factor) / 2);
    let (low, high) = (part(factor, 0, half), part(factor, half, half));
    if w.place.prepared.find(span).is_some() {
        return Ok(low);
    }
    let ahead = last_use(w.later_nodes(), span, field);
    let is_needed_again = w.analysis.program.indexes_vectors || w.live(ahead + 1, Reads::All).in_any_lane().meets(span);
    let shared = if is_both_factors || is_needed_again && ahead == 0 {
        let (copy, upper_lanes) = (w.vgprs(half)?, in_sgpr(w, UPPER_LANES)?);
        (0..half).try_for_each(|at| {
            op!(w, "v_cndmask_b32", dword(copy, at), dword(low, at), dword(high, at), upper_lanes)
        })?;
        copy
    } else {
        w.place.prepared.add(Factor { span, last_use: w.place.index + ahead, is_needed_again });
        let move_upper =
            |at| Draft::alu("v_mov_b32", dword(low, at), &[dword(high, at).into()]).with_dpp(OWN_LANE, UPPER_ROW);
        if is_needed_again {
            swap_upper_lanes(w, low, high)?
        } else {
            (0..half).try_for_each(|at| w.emit(move_upper(at)))?
        }
        low
    };
    if field == Field::Src0 {
        permute(w, "v_permlane16_b32", shared, shared, TO_SHARED_ROWS)?;
    }
    Ok(shared)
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

fn restore(w: &mut Writer<'_>, factor: Operand, field: Field) -> Result {
    let half = width(factor) / 2;
    let (low, high) = (part(factor, 0, half), part(factor, half, half));
    w.in_all_lanes(|w| {
        if field == Field::Src0 {
            permute(w, "v_permlane16_b32", low, low, TO_REPLICATED_ROWS)?;
        }
        swap_upper_lanes(w, low, high)
    })
}

fn swap_upper_lanes(w: &mut Writer<'_>, low: Operand, high: Operand) -> Result {
    w.keeping_exec(|w, _| {
        w.set_exec(UPPER_LANES)?;
        (0..width(low)).try_for_each(|at| op!(w, "v_swap_b32", dword(low, at), dword(high, at)))
    })
}

fn permute(w: &mut Writer<'_>, name: &'static str, to: Operand, from: Operand, [first, second]: [i64; 2]) -> Result {
    w.scoped(|w| {
        let first = in_sgpr(w, first)?;
        (0..width(to)).try_for_each(|at| op!(w, name, dword(to, at), dword(from, at), first, second))
    })
}

pub fn to_replicated(w: &mut Writer<'_>, mut draft: Draft) -> Result {
    let [a, b, _, d] = operands(w, &draft)?;
    let is_shared_shape = draft.name.contains("32_16x16x16") && w.pair.target.set.has(&draft.name) && width(d) == 8;
    require(is_shared_shape, "the target has no such matrix product")?;
    w.in_all_lanes(|w| {
        let upper_lanes = in_sgpr(w, UPPER_LANES)?;
        for (field, mut own) in FACTORS.into_iter().zip([a, b]) {
            let (half, whole) = (width(own), w.vgprs(2 * width(own))?);
            let (low, high) = (part(whole, 0, half), part(whole, half, half));
            w.scoped(|w| {
                if field == Field::Src0 {
                    let rows = w.vgprs(half)?;
                    permute(w, "v_permlane16_b32", rows, own, TO_REPLICATED_ROWS)?;
                    own = rows;
                }
                permute(w, "v_permlanex16_b32", high, own, SAME_COLUMNS)?;
                (0..half).try_for_each(|at| {
                    let [own, low, high] = [own, low, high].map(|operand| dword(operand, at));
                    op!(w, "v_cndmask_b32", low, own, high, upper_lanes)?;
                    op!(w, "v_cndmask_b32", high, high, own, upper_lanes)
                })
            })?;
            draft.set(field, whole);
        }
        w.emit(draft)
    })
}
