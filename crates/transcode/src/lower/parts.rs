//! Splits a wide load or store into one for each dword, or a pair of LDS accesses into its two.

use waveport_isa::{Field, Operand};
use waveport_lift::ir::Scope;

use super::scratch::VECTOR_ADD;
use super::writer::{Writer, op};
use crate::decline::{Result, require};
use crate::instruction::{Draft, Facts, Unit, offset_range};
use crate::registers::{self, overlap, part};

const MAX_LDS_OFFSET: i64 = 0xffff;
const MAX_PAIR_OFFSET: i64 = 0xff;

/// Whether it is a plain load or store. An access with a scope may be an atomic one, which must stay whole.
pub fn can_split(facts: &Facts) -> bool {
    let is_plain = facts.access.is_none_or(|(access, _)| access.scope == Scope::Workgroup);
    let moves_dwords = facts.unit == Unit::Lds || facts.name().contains("dwordx") || facts.name().contains("_b");
    is_plain && moves_dwords && !facts.name().contains("format") && facts.atomic.is_none()
}

/// gfx10.1 in WGP mode gets a wide access to LDS wrong unless it is aligned.
pub fn split_for_lds(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let is_pair = facts.access.is_some_and(|(access, _)| access.bytes == 8);
    let may_be_atomic = is_pair && w.analysis.program.has_wide_lds_atomics;
    require(can_split(facts) && !may_be_atomic, "a wide access to LDS can neither be split nor run in CU mode")?;
    w.nested(|w| split(w, facts))
}

/// One access of a pair, or a whole access: its data, and its offset in bytes.
pub struct Piece {
    pub data: Operand,
    pub offset: i64,
}

/// The one or two accesses of a load or a store.
pub fn pieces(facts: &Facts) -> Vec<Piece> {
    let operand = |field| facts.inst.operand(field);
    let Some(data) = [Field::Vdst, Field::Vdata, Field::Data0].into_iter().find_map(operand) else { return Vec::new() };
    if !facts.inst.opcode().has_field(Field::Offset1) {
        return vec![Piece { data, offset: facts.immediate(Field::Offset) }];
    }
    let dwords = if facts.name().ends_with("b64") { 2 } else { 1 };
    let stride =
        4 * i64::from(dwords) * if facts.name().contains("st64") || facts.name().contains("stride64") { 64 } else { 1 };
    let second = operand(Field::Data1).unwrap_or(part(data, dwords, dwords));
    let mut pieces = Vec::from_iter(
        [(part(data, 0, dwords), Field::Offset0), (second, Field::Offset1)]
            .map(|(data, field)| Piece { data, offset: stride * facts.immediate(field) }),
    );
    // With equal offsets, only the first value is stored.
    pieces.truncate(if facts.writes.is_empty() && pieces[0].offset == pieces[1].offset { 1 } else { 2 });
    pieces
}

/// The source's load or store of one or two dwords of LDS, which adds to the address what its offset cannot hold.
pub fn lds_access(w: &mut Writer<'_>, is_load: bool, mut address: Operand, mut piece: Piece) -> Result {
    if piece.offset > MAX_LDS_OFFSET {
        let sum = w.vgpr()?;
        op!(w, VECTOR_ADD, sum, piece.offset, address)?;
        (address, piece.offset) = (sum, 0);
    }
    let bits = 32 * u32::from(registers::width(piece.data));
    let (name, field) = match is_load {
        true => (format!("ds_read_b{bits}|ds_load_b{bits}"), Field::Vdst),
        false => (format!("ds_write_b{bits}|ds_store_b{bits}"), Field::Data0),
    };
    w.as_source(Draft::new(name).with(field, piece.data).with(Field::Addr, address).with(Field::Offset, piece.offset))
}

pub fn split(w: &mut Writer<'_>, facts: &Facts) -> Result {
    let (mut draft, is_load) = (Draft::of(&facts.inst), !facts.writes.is_empty());
    let address_field = if facts.unit == Unit::Lds { Field::Addr } else { Field::Vaddr };
    let pieces = pieces(facts);
    if let Some(address) = draft.operand(address_field)
        && is_load
        && pieces.iter().any(|piece| overlap(piece.data, address))
    {
        let copy = w.vgprs(registers::width(address))?;
        w.copy(copy, address)?;
        draft.set(address_field, copy);
    }
    for Piece { data, offset } in pieces {
        let mut done = 0;
        while done < registers::width(data) {
            let piece =
                Piece { data: part(data, done, registers::width(data) - done), offset: offset + 4 * i64::from(done) };
            done += w.scoped(|w| {
                if facts.unit == Unit::Lds {
                    start_of_lds(w, &draft, is_load, piece)
                } else {
                    start_of(w, facts, &draft, piece)
                }
            })?;
        }
    }
    Ok(())
}

/// Accesses the first dword of the piece, or its first two as a pair. Returns how many.
fn start_of_lds(w: &mut Writer<'_>, whole: &Draft, is_load: bool, Piece { data, offset }: Piece) -> Result<u8> {
    let address = whole.operand(Field::Addr).ok_or_else(|| w.no_match())?;
    let can_pair =
        registers::width(data) >= 2 && offset % 4 == 0 && offset / 4 < MAX_PAIR_OFFSET && !w.to().aligns_vgpr_tuples();
    if !can_pair {
        return lds_access(w, is_load, address, Piece { data: part(data, 0, 1), offset }).map(|()| 1);
    }
    let pair = match is_load {
        true => Draft::new("ds_read2_b32|ds_load_2addr_b32").with(Field::Vdst, part(data, 0, 2)),
        false => Draft::new("ds_write2_b32|ds_store_2addr_b32")
            .with(Field::Data0, part(data, 0, 1))
            .with(Field::Data1, part(data, 1, 1)),
    };
    w.as_source(pair.with(Field::Addr, address).with(Field::Offset0, offset / 4).with(Field::Offset1, offset / 4 + 1))
        .map(|()| 2)
}

/// Accesses the first dword of the piece.
fn start_of(w: &mut Writer<'_>, facts: &Facts, whole: &Draft, Piece { data, offset }: Piece) -> Result<u8> {
    let stem = facts.name().rsplit_once('_').map_or("", |(stem, _)| stem);
    let field = if whole.operand(Field::Vdst).is_some() { Field::Vdst } else { Field::Vdata };
    require(offset_range(facts, w.from()).contains(&offset), "the offset of a part of this access is out of range")?;
    let draft = whole.clone().named(format!("{stem}_dword|{stem}_b32"));
    w.as_source(draft.with(field, part(data, 0, 1)).with(Field::Offset, offset)).map(|()| 1)
}
