//! Gives the code its addresses: it keeps branches in range, rebuilds hard clauses, and writes the bytes.

mod clauses;
mod far_branches;

use waveport_isa::Field;
use waveport_object::link::{Addressing, Data, Fixup, Import};

use crate::code::{Block, Code, Note};
use crate::decline::{Decline, Result, require};
use crate::instruction::{Draft, Kind, Pair};
pub use clauses::rebuild as rebuild_clauses;
pub use far_branches::shorten as shorten_branches;

/// Firmware that has preloaded a kernel's arguments starts it so many bytes in.
const PRELOADED_ENTRY: usize = 256;
/// gfx10.1 gets a branch by this many words wrong.
const FAULTY_DISTANCE: i64 = 0x3f;

/// The address of each block, and last the size of all.
fn addresses(code: &Code) -> Vec<usize> {
    let mut addresses = vec![0];
    for (position, block) in code.blocks.iter().enumerate() {
        let is_before_entry =
            code.blocks.get(position + 1).is_some_and(|next| Some(next.label) == code.preloaded_entry);
        addresses.push((addresses[position] + block.size()).max(if is_before_entry { PRELOADED_ENTRY } else { 0 }));
    }
    addresses
}

/// For each block that ends in a branch or a call: its position, and how many words that goes.
fn distances<'a>(code: &'a Code, addresses: &'a [usize]) -> impl Iterator<Item = (usize, i64)> + 'a {
    let positions = code.positions();
    code.blocks.iter().enumerate().filter_map(move |(position, block): (usize, &Block)| {
        let (from, to) = (addresses[position] + block.size(), addresses[positions[block.target?.0]]);
        Some((position, (to as i64 - from as i64) / 4))
    })
}

pub fn assemble(mut code: Code, pair: &Pair, data: Data) -> Result<(Vec<u8>, Vec<Fixup>)> {
    let (target, nop) = (&pair.target, pair.target.control("s_nop", 0)?);
    let mut starts = addresses(&code);
    while target.processor.has_rdna1_errata() {
        let faulty = Vec::from_iter(distances(&code, &starts).filter(|&(_, distance)| distance == FAULTY_DISTANCE));
        if faulty.is_empty() {
            break;
        }
        faulty.into_iter().for_each(|(position, _)| code.blocks[position + 1].lines.insert(0, nop.clone().into()));
        starts = addresses(&code);
    }
    let mut distances = distances(&code, &starts).peekable();
    let (mut bytes, mut fixups, mut last_pc) = (Vec::with_capacity(starts[code.blocks.len()]), Vec::new(), 0);
    for (position, block) in code.blocks.iter().enumerate() {
        bytes.extend(
            (bytes.len()..starts[position]).step_by(4).flat_map(|_| nop.inst.words()).flat_map(u32::to_le_bytes),
        );
        require(
            Some(block.label) != code.preloaded_entry || bytes.len() == PRELOADED_ENTRY,
            "its prologue is too long",
        )?;
        for (index, line) in block.lines.iter().enumerate() {
            let mut inst = line.facts.inst;
            if let Some((_, distance)) = distances.next_if(|&(at, _)| at == position && index + 1 == block.lines.len())
            {
                let distance = i16::try_from(distance).map_err(|_| Decline::new("a branch is out of range"))?;
                let draft = Draft::of(&inst).with(Field::Simm16, i64::from(distance as u16));
                inst = target.set.encode(&draft).ok_or_else(|| Decline::new("a branch cannot be encoded"))?;
            }
            inst.words().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
            if line.facts.kind == Kind::GetPc {
                last_pc = bytes.len();
            }
            if let Note::Image { offset, is_high } = line.note {
                let literal = bytes.len() - 4;
                let (addressing, addend) = match data {
                    Data::Own => (Addressing::Relative, offset + (literal - last_pc) as i64),
                    Data::Imported => (Addressing::Absolute, offset),
                };
                fixups.push(Fixup { offset: literal as u32, import: Import::Image, addressing, is_high, addend });
            }
        }
    }
    Ok((bytes, fixups))
}
