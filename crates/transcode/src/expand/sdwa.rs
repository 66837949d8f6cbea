//! Expands SDWA, which selects a byte or a half of each operand.

use waveport_isa::src_mods::{DST_OP_SEL, OP_SEL_0, SEXT};
use waveport_isa::{Field, Operand};
use waveport_lift::ir;

use crate::decline::{Result, require};
use crate::instruction::{Draft, SOURCES, Source};
use crate::lower::{Writer, op};

pub const WORD_0: i64 = 4;
pub const WORD_1: i64 = 5;
pub const DWORD: i64 = 6;
/// What happens to the rest of the destination.
const PAD: i64 = 0;
const EXTEND_SIGN: i64 = 1;
pub const PRESERVE: i64 = 2;

const SOURCE_SELECTORS: [Field; 2] = [Field::Src0Sel, Field::Src1Sel];

/// The SDWA form of a draft, with every operand whole.
pub fn whole(mut draft: Draft) -> Draft {
    draft.form.has_sdwa = true;
    for (operand, selector) in
        [(Field::Src0, Field::Src0Sel), (Field::Src1, Field::Src1Sel), (Field::Vdst, Field::DstSel)]
    {
        if draft.operand(operand).is_some() {
            draft.set(selector, DWORD);
        }
    }
    draft
}

/// The offset and the width of the bits that a selector names.
fn bits(selector: i64) -> (i64, i64) {
    match selector {
        ..WORD_0 => (8 * selector, 8),
        WORD_0 | WORD_1 => (16 * (selector - WORD_0), 16),
        _ => (0, 32),
    }
}

pub fn lower(w: &mut Writer<'_>, draft: Draft) -> Result {
    let selectors = [Field::DstSel, Field::DstUnused, Field::Src0Sel, Field::Src1Sel];
    let mut plain = Draft { form: Default::default(), ..draft.clone() }.without(&selectors);
    for position in 0..2 {
        plain.source(position).into_iter().for_each(|source| plain.set_source(position, source.without(SEXT)));
    }
    // On a comparison, `clamp` only enables an exception, and not every long encoding has it.
    if plain.operand(Field::Vdst).is_none() {
        plain.set(Field::Clamp, 0);
    }
    // A target that names halves needs no shift for one.
    let on_target = w.counterpart(&plain).ok();
    let opcode = on_target.as_ref().and_then(|it| w.pair.target.set.opcodes(&it.name).last().copied());
    let takes_half = |field| opcode.is_some_and(|opcode| opcode.takes_half(field));
    let is_narrow = takes_half(Field::Vdst) || has_narrow_result(w, &plain)?;
    let is_matched = on_target.is_some();
    let write = |w: &mut Writer<'_>, draft| if is_matched { w.emit(draft) } else { w.as_source(draft) };
    let mut operation = on_target.unwrap_or(plain);

    for (position, selector) in SOURCE_SELECTORS.into_iter().enumerate() {
        let (Some(own), Some(source)) = (draft.source(position), operation.source(position)) else { continue };
        let is_vgpr = matches!(own.operand, Operand::Vgpr { .. });
        let selected = match draft.immediate(selector) {
            DWORD => source,
            WORD_0 if takes_half(SOURCES[position]) => source,
            WORD_1 if takes_half(SOURCES[position]) && is_vgpr => source.with(OP_SEL_0),
            selector => Source { operand: extract(w, own, selector)?, ..source },
        };
        operation.set_source(position, selected);
    }
    let Some(destination) = draft.operand(Field::Vdst) else { return write(w, operation) };
    let (selector, unused) = (draft.immediate(Field::DstSel), draft.immediate(Field::DstUnused));
    if selector == DWORD && !is_narrow {
        return write(w, operation);
    }
    if takes_half(Field::Vdst) && selector >= WORD_0 && (unused != EXTEND_SIGN || selector == DWORD) {
        let half = |is_high| if is_high { DST_OP_SEL } else { 0 };
        operation.set(Field::Src0Modifiers, operation.immediate(Field::Src0Modifiers) | half(selector == WORD_1));
        w.emit(operation)?;
        let clear_other = Draft::alu("v_mov_b16", destination, &[Source::from(0).with(half(selector != WORD_1))]);
        return if unused == PRESERVE && selector != DWORD { Ok(()) } else { w.emit(clear_other) };
    }
    let result = w.vgpr()?;
    write(w, operation.with(Field::Vdst, result))?;
    match selector {
        DWORD => op!(w, "v_and_b32", destination, 0xffff, result),
        _ => insert(w, destination, result, selector, unused),
    }
}

/// Whether the source's instruction yields 16 bits, and leaves the others alone or clears them.
fn has_narrow_result(w: &Writer<'_>, plain: &Draft) -> Result<bool> {
    Ok(w.pair.source.encode(plain)?.does(|kind| matches!(kind, ir::Kind::ReadKept(_))))
}

fn extract(w: &mut Writer<'_>, source: Source, selector: i64) -> Result<Operand> {
    require(!matches!(source.operand, Operand::InlineFloat(_)), "SDWA selects a part of a float constant")?;
    let ((offset, width), extracted) = (bits(selector), w.vgpr()?);
    op!(w, if source.has(SEXT) { "v_bfe_i32" } else { "v_bfe_u32" }, extracted, source.operand, offset, width)?;
    Ok(extracted)
}

fn insert(w: &mut Writer<'_>, destination: Operand, result: Operand, selector: i64, unused: i64) -> Result {
    const ZERO_BYTE: i64 = 12;
    let (offset, width) = bits(selector);
    if unused == EXTEND_SIGN {
        op!(w, "v_bfe_i32", result, result, 0, width)?;
        return op!(w, "v_lshlrev_b32", destination, offset, result);
    }
    let byte = |position: i64| match position - offset / 8 {
        inside if (0..width / 8).contains(&inside) => 4 + inside,
        _ if unused == PAD => ZERO_BYTE,
        _ => position,
    };
    let rest = if unused == PAD { result } else { destination };
    op!(
        w,
        "v_perm_b32",
        destination,
        result,
        rest,
        (0..4).map(|position| byte(position) << (8 * position)).sum::<i64>()
    )
}
