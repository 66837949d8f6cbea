//! Expands the instructions that name the high half of a register, or that work on the bits of one half.

use waveport_isa::src_mods::{ABS, DST_OP_SEL, NEG, OP_SEL_0};
use waveport_isa::{Field, Flag, Operand};

use super::sdwa::{self, DWORD, PRESERVE, WORD_0, WORD_1};
use super::table::Operation;
use crate::decline::Result;
use crate::instruction::{Draft, Facts, Kind, MODIFIERS, Source};
use crate::lower::{Writer, op};

pub fn names_high_half(facts: &Facts, draft: &Draft) -> bool {
    let selects = MODIFIERS.iter().any(|&field| draft.immediate(field) & (OP_SEL_0 | DST_OP_SEL) != 0);
    let has_other_meaning =
        facts.has(Flag::Vop3p) || matches!(facts.kind, Kind::Permlane | Kind::Dot) || facts.name().contains('8');
    selects && !has_other_meaning
}

/// Writes a dword from the low or the high half of each of two others.
pub fn join_halves(w: &mut Writer<'_>, destination: Operand, low: (Operand, bool), high: (Operand, bool)) -> Result {
    let selector = 0x0504_0100 + 0x0202 * i64::from(low.1) + 0x0202_0000 * i64::from(high.1);
    op!(w, "v_perm_b32", destination, high.0, low.0, selector)
}

pub fn lower(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let writes_high = draft.immediate(Field::Src0Modifiers) & DST_OP_SEL != 0;
    let reads_high = [0, 1, 2].map(|position| draft.source(position).is_some_and(|it| it.has(OP_SEL_0)));
    let mut low = draft.clone();
    MODIFIERS.into_iter().for_each(|field| low.set(field, draft.immediate(field) & !(OP_SEL_0 | DST_OP_SEL)));
    let accumulates = facts.name().contains("mac_");
    if !accumulates && let Some(with_sdwa) = with_sdwa(w, facts, &low, reads_high, writes_high) {
        return w.emit(with_sdwa);
    }
    for position in (0..3).filter(|&position| reads_high[position]) {
        let (source, shifted) = (low.source(position).expect("it is read"), w.vgpr()?);
        op!(w, "v_lshrrev_b32", shifted, 16, source.operand)?;
        low.set_source(position, Source { operand: shifted, ..source });
    }
    let Some(destination) = draft.operand(Field::Vdst).filter(|_| writes_high) else { return w.as_source(low) };
    let result = w.vgpr()?;
    if accumulates {
        op!(w, "v_lshrrev_b32", result, 16, destination)?;
    }
    w.as_source(low.with(Field::Vdst, result))?;
    join_halves(w, destination, (destination, false), (result, false))
}

/// The match of the instruction on low halves, with SDWA to select the others. `None` if the target has no such form.
fn with_sdwa(w: &Writer<'_>, facts: &Facts, low: &Draft, reads_high: [bool; 3], writes_high: bool) -> Option<Draft> {
    let word = |is_high| if is_high { WORD_1 } else { WORD_0 };
    let mut draft = sdwa::whole(w.counterpart(low).ok()?);
    for (field, _) in [Field::Src0Sel, Field::Src1Sel].into_iter().zip(reads_high).filter(|&(_, is_high)| is_high) {
        draft.set(field, WORD_1);
    }
    if draft.immediate(Field::DstSel) == DWORD && facts.inst.opcode().takes_half(Field::Vdst) {
        draft = draft.with(Field::DstSel, word(writes_high)).with(Field::DstUnused, PRESERVE);
    }
    w.pair.target.set.encode(&draft).map(|_| draft)
}

/// A move, a selection or a logical operation on low halves, by its 32-bit twin.
pub fn as_dword_operation(w: &mut Writer<'_>, it: &Operation) -> Result {
    let mut draft = it.draft.clone().named(it.name.replace("_b16", "_b32"));
    for position in 0..2 {
        if let Some(source) = draft.source(position).filter(|source| source.has(NEG | ABS)) {
            let signed = w.vgpr()?;
            op!(w, "v_and_b32", signed, if source.has(ABS) { 0x7fff } else { 0xffff }, source.operand)?;
            op!(w, "v_xor_b32", signed, if source.has(NEG) { 0x8000 } else { 0 }, signed)?;
            draft.set_source(position, signed.into());
        }
    }
    let with_sdwa = sdwa::whole(draft.clone()).with(Field::DstSel, WORD_0).with(Field::DstUnused, PRESERVE);
    if w.pair.target.set.encode(&with_sdwa).is_some() {
        return w.emit(with_sdwa);
    }
    let result = w.vgpr()?;
    w.emit(draft.with(Field::Vdst, result))?;
    join_halves(w, it.d, (result, false), (it.d, true))
}
