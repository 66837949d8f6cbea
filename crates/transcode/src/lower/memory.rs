//! Expands the memory instructions that have no match: it mends offsets, alignment, and loads of less than a dword.

use std::rc::Rc;

use waveport_isa::{Field, Flag, Operand};
use waveport_lift::ir::{self, Counter};

use super::control::{ADD, ADD_CARRY};
use super::parts;
use super::scratch::{self, VECTOR_ADD};
use super::writer::{Writer, op};
use crate::decline::Result;
use crate::instruction::{Draft, Facts, Kind, Unit, offset_range};
use crate::registers::{self, NULL, Span, dword, part};

pub fn lower(w: &mut Writer<'_>, facts: &Rc<Facts>) -> Result {
    let draft = Draft::of(&facts.inst);
    let is_misaligned = |span: Span| w.to().aligns_vgpr_tuples() && span.len() > 1 && span.first % 2 == 1;
    let has_constant_offset =
        matches!(draft.operand(Field::Soffset), Some(Operand::InlineInt(..=-1 | 1..) | Operand::InlineFloat(_)));
    match facts.unit {
        Unit::ScalarMemory => scalar(w, facts, draft),
        _ if facts.spans().any(is_misaligned) => align(w, facts, draft),
        _ if facts.kind == Kind::HalfLoad && keeps_otherwise(w, facts) => half(w, facts, draft),
        Unit::Lds if facts.name() == "ds_bpermute_b32" && w.from().has_split_permutes() => {
            permute_within_half(w, draft)
        }
        _ if facts.has(Flag::FlatScratch) => scratch::lower_access(w, facts),
        _ if has_constant_offset && w.to().restricts_scalar_offsets() => {
            let (constant, copy) = (draft.operand(Field::Soffset).expect("it is a constant"), w.sgpr()?);
            op!(w, "s_mov_b32", copy, constant)?;
            w.as_source(draft.with(Field::Soffset, copy))
        }
        Unit::VectorMemory if !offset_range(facts, w.to()).contains(&draft.immediate(Field::Offset)) => {
            move_offset(w, facts, draft)
        }
        _ => Err(w.no_match()),
    }
}

/// Adds what the target's offset field cannot hold to the address.
fn move_offset(w: &mut Writer<'_>, facts: &Facts, mut draft: Draft) -> Result {
    let (offset, range) = (draft.immediate(Field::Offset), offset_range(facts, w.to()));
    let kept = offset.rem_euclid(range.end);
    let (excess, sign) = (offset - kept, offset >> 63);
    draft.set(Field::Offset, kept);
    if facts.form.loads_into_lds || facts.form.has_index {
        return Err(w.no_match());
    }
    if !facts.has(Flag::Flat) {
        let sum = w.vgpr()?;
        op!(w, VECTOR_ADD, sum, excess, draft.operand(Field::Vaddr).unwrap_or(Operand::InlineInt(0)))?;
        draft.form.has_lane_offset = true;
        return w.as_source(draft.with(Field::Vaddr, sum));
    }
    if let Some(base) = draft.operand(Field::Saddr) {
        let sum = w.sgprs(2)?;
        w.keeping_scc(|w| {
            op!(w, ADD, dword(sum, 0), dword(base, 0), excess)?;
            op!(w, ADD_CARRY, dword(sum, 1), dword(base, 1), sign)
        })?;
        return w.as_source(draft.with(Field::Saddr, sum));
    }
    let (base, sum, carry) = (draft.operand(Field::Vaddr).ok_or_else(|| w.no_match())?, w.vgprs(2)?, w.mask()?);
    w.emit(
        Draft::alu("v_add_co_u32", dword(sum, 0), &[excess.into(), dword(base, 0).into()]).with(Field::Sdst, carry),
    )?;
    let high =
        Draft::alu("v_add_co_ci_u32|v_addc_co_u32", dword(sum, 1), &[sign.into(), dword(base, 1).into(), carry.into()]);
    w.emit(high.with(Field::Sdst, carry))?;
    w.as_source(draft.with(Field::Vaddr, sum))
}

/// Puts operands of several registers at even ones.
fn align(w: &mut Writer<'_>, facts: &Facts, mut draft: Draft) -> Result {
    let is_misaligned = |operand| Span::of(operand).is_some_and(|span| span.len() > 1 && span.first % 2 == 1);
    let result = [Field::Vdst, Field::Vdata].into_iter().find(|&field| facts.writes.contains(&facts.span(field)));
    let result = result.filter(|&field| draft.operand(field).is_some_and(is_misaligned));
    if result.is_some() && parts::can_split(facts) {
        return parts::split(w, facts);
    }
    let own = Draft::of(&facts.inst);
    for (field, operand) in own.operands().filter(|&(_, operand)| is_misaligned(operand)) {
        let copy = w.vgprs(registers::width(operand))?;
        if facts.reads.iter().any(|&(read, _)| read == field) {
            w.copy(copy, operand)?;
        }
        draft.set(field, copy);
    }
    let moved = result.and_then(|field| own.operand(field).zip(draft.operand(field)));
    w.as_source(draft)?;
    moved.map_or(Ok(()), |(to, from)| w.wait_for_result(facts).and_then(|()| w.copy(to, from)))
}

/// With SRAM ECC, a 16-bit load clears the other half of its register.
fn keeps_otherwise(w: &Writer<'_>, facts: &Facts) -> bool {
    w.pair.target.facts(facts.inst).is_ok_and(|on_target| !facts.keeps_as_much_as(&on_target))
}

fn half(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let field = if draft.operand(Field::Vdst).is_some() { Field::Vdst } else { Field::Vdata };
    let (destination, loaded) = (draft.operand(field).ok_or_else(|| w.no_match())?, w.vgpr()?);
    let mask = if facts.name().ends_with("_hi") { 0xffff_0000 } else { 0xffff };
    w.emit(draft.with(field, loaded))?;
    // Another load may still be on its way into the other half.
    w.wait(&[(Counter::Load, 0), (Counter::Lds, 0)])?;
    match facts.does(|kind| matches!(kind, ir::Kind::ReadKept(_))) {
        true => op!(w, "v_bfi_b32", destination, mask, loaded, destination),
        false => op!(w, "v_and_b32", destination, mask, loaded),
    }
}

/// Before gfx12, a lane of a wave64 reads only from its own half.
fn permute_within_half(w: &mut Writer<'_>, draft: Draft) -> Result {
    let (address, own) = (w.vgpr()?, w.vgpr()?);
    op!(
        w,
        VECTOR_ADD,
        address,
        draft.immediate(Field::Offset),
        draft.operand(Field::Addr).ok_or_else(|| w.no_match())?
    )?;
    w.lane_numbers(own)?;
    op!(w, "v_lshlrev_b32", own, 2, own)?;
    op!(w, "v_bfi_b32", address, 0x7f, address, own)?;
    w.emit(draft.with(Field::Addr, address).with(Field::Offset, 0))
}

fn scalar(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let destination = draft.operand(Field::Sdst).ok_or_else(|| w.no_match())?;
    let is_load = facts.name().starts_with("s_load");
    let overwrites = |field| facts.scalars_in(field) & facts.scalar_writes != 0;
    match facts.name() {
        "s_memrealtime" => {
            w.emit(Draft::new("s_sendmsg_rtn_b64").with(Field::Sdst, destination).with(Field::Src0, 0x83))
        }
        "s_load_u8" | "s_load_i8" | "s_load_u16" | "s_load_i16" => narrow_scalar(w, facts, draft),
        _ if is_load && (overwrites(Field::Sbase) || overwrites(Field::Soffset)) => {
            let mut draft = draft;
            for (field, name, dwords) in [(Field::Sbase, "s_mov_b64", 2), (Field::Soffset, "s_mov_b32", 1)] {
                if let Some(operand) = draft.operand(field).filter(|_| overwrites(field)) {
                    let copy = w.sgprs(dwords)?;
                    op!(w, name, copy, operand)?;
                    draft.set(field, copy);
                }
            }
            w.as_source(draft)
        }
        "s_load_b96" => {
            let offset = draft.immediate(Field::Offset);
            w.as_source(draft.clone().named("s_load_b64").with(Field::Sdst, part(destination, 0, 2)))?;
            w.as_source(
                draft.named("s_load_b32").with(Field::Sdst, dword(destination, 2)).with(Field::Offset, offset + 8),
            )
        }
        _ => Err(w.no_match()),
    }
}

/// Loads the dword that holds the bytes, and picks them out.
fn narrow_scalar(w: &mut Writer<'_>, facts: &Facts, draft: Draft) -> Result {
    let [base, destination] = [Field::Sbase, Field::Sdst].map(|field| draft.operand(field).expect("a load has both"));
    let (offset, bits) = (draft.immediate(Field::Offset), if facts.name().ends_with('8') { 8 } else { 16 });
    let (address, selector) = (w.sgprs(2)?, w.sgpr()?);
    let [low, high] = [0, 1].map(|half| dword(address, half));
    w.keeping_scc(|w| {
        op!(w, ADD, low, dword(base, 0), offset)?;
        op!(w, ADD_CARRY, high, dword(base, 1), offset >> 63)?;
        if let Some(more) = draft.operand(Field::Soffset).filter(|&it| it != NULL) {
            op!(w, ADD, low, low, more)?;
            op!(w, ADD_CARRY, high, high, 0)?;
        }
        op!(w, "s_lshl_b32", selector, low, 3)?;
        op!(w, "s_and_b32", selector, selector, 32 - bits)?;
        op!(w, "s_or_b32", selector, selector, bits << 16)?;
        op!(w, "s_and_b32", low, low, -4)?;
        let load = Draft::new("s_load_b32").with(Field::Sdst, destination).with(Field::Sbase, address);
        w.as_source(load.with(Field::Cpol, draft.immediate(Field::Cpol)))?;
        w.wait(&[(Counter::Scalar, 0)])?;
        op!(w, if facts.name().contains("_i") { "s_bfe_i32" } else { "s_bfe_u32" }, destination, destination, selector)
    })
}
