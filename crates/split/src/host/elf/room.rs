//! Makes room for one more ELF program header, which is needed because cutting pages out of a segment splits it in two.
//!
//! The table must grow in place: GNU `strip` and `patchelf` expect it after the ELF header, and old Linux kernels
//! assume that the first segment maps it. The sections after it are only for the dynamic loader, which finds them
//! through headers. So they shift up by one entry. If no free space follows them, one of them moves next to the marker.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};

use super::{Elf, Section, Segment};
use crate::Problem;
use crate::error::Result;
use crate::host::Span;

pub(super) const ENTRY_SIZE: u64 = size_of::<Segment>() as u64;

/// `patchelf` grows the table too, and takes the sections in its way to be the first ones in the section table.
const PATCHELF_REACH: u64 = 8 * ENTRY_SIZE;

const DT_RELR: u32 = 36;

/// The dynamic entries that hold the address of a table.
pub(super) const TABLE_TAGS: [u32; 10] = [
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_VERSYM,
    elf::DT_VERDEF,
    elf::DT_VERNEED,
    elf::DT_RELA,
    elf::DT_JMPREL,
    DT_RELR,
];

pub(super) struct Room {
    /// The file range that slides up by one entry.
    pub slid: Range<u64>,
    /// The section that starts where `slid` ends, unless that place is free.
    pub evicted: Option<Span>,
}

pub(super) fn table_range(elf: &Elf<'_>) -> Range<u64> {
    let start = elf.header.e_phoff(LE);
    start..start + size_of_val(elf.segments) as u64
}

/// `None` if something that cannot move follows the table.
pub(super) fn find(elf: &Elf<'_>) -> Result<Option<Room>, Problem> {
    let table = table_range(elf);
    let mut ranges = elf.loads().map(|(_, load)| load.p_offset(LE)..load.p_offset(LE) + load.p_filesz(LE));
    let Some(load) = ranges.find(|load| load.contains(&table.start)) else { return Ok(None) };
    let mut following = Vec::new();
    for (_, section) in elf.loaded_sections().filter(|(_, section)| section.sh_type(LE) != elf::SHT_NOBITS) {
        let span = elf.span(section)?;
        if span.size > 0 && (table.end..load.end).contains(&span.offset) {
            following.push((span, section));
        }
    }
    following.sort_by_key(|(span, _)| span.offset);

    let (mut end, mut limit, mut evictable) = (table.end, load.end, Vec::new());
    for (span, section) in following {
        if span.offset >= end + ENTRY_SIZE {
            limit = span.offset;
            break;
        }
        let is_table = is_loader_table(elf, section)?;
        // Only `patchelf` puts it here, so the code does not know this address.
        let is_displaced = section.sh_type(LE) == elf::SHT_DYNAMIC && span.offset == table.end;
        if section.sh_addralign(LE) > 8 || !(is_table || is_displaced || is_note_or_interpreter(elf, section)) {
            limit = span.offset;
            break;
        }
        if is_table && span.size >= ENTRY_SIZE && stands_alone(elf, section)? {
            evictable.push(span);
        }
        end = end.max(span.offsets().end);
    }
    if limit >= end + ENTRY_SIZE {
        return Ok(Some(Room { slid: table.end..end, evicted: None }));
    }
    let evicted = evictable.into_iter().min_by_key(|span| (span.offset < table.end + PATCHELF_REACH, span.size));
    Ok(evicted.map(|span| Room { slid: table.end..span.offset, evicted: Some(span) }))
}

pub(super) fn is_loader_table(elf: &Elf<'_>, section: &Section) -> Result<bool, Problem> {
    let mut tables = elf.dynamic()?.iter().filter(|entry| entry.tag32(LE).is_some_and(|tag| TABLE_TAGS.contains(&tag)));
    Ok(tables.any(|entry| entry.d_val(LE) == section.sh_addr(LE)))
}

fn is_note_or_interpreter(elf: &Elf<'_>, section: &Section) -> bool {
    let is_its_header = |it: &Segment| it.p_type(LE) == elf::PT_INTERP && it.p_offset(LE) == section.sh_offset(LE);
    section.sh_type(LE) == elf::SHT_NOTE || elf.segments.iter().any(is_its_header)
}

/// Some linkers give the loader several relocation sections as one range, which must then stay whole.
fn stands_alone(elf: &Elf<'_>, section: &Section) -> Result<bool, Problem> {
    let dynamic = elf.dynamic()?;
    let value = |tag| dynamic.iter().find(|entry| entry.tag32(LE) == Some(tag)).map_or(0, |entry| entry.d_val(LE));
    let (start, size) = (value(elf::DT_RELA), value(elf::DT_RELASZ));
    Ok(section.sh_addr(LE).wrapping_sub(start) >= size || section.sh_size(LE) == size)
}
