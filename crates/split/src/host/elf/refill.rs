//! Puts offload bundles back at the addresses that a split freed, by growing the segment that holds the marker.

use std::ops::Range;

use object::read::elf::{ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U64, elf};

use super::{BUNDLE_SECTION, Elf, MARKER_SECTION, Segment, headers, room};
use crate::Problem;
use crate::error::Result;
use crate::host::edit::Piece;
use crate::host::{Edit, Span};

pub(super) struct Gap<'a> {
    pub addresses: Range<u64>,
    marker: Span,
    load: &'a Segment,
    /// The next section of the program.
    next: Span,
    /// How many bytes the file gains before that section.
    growth: u64,
}

impl<'a> Gap<'a> {
    pub fn find(elf: &Elf<'a>, marker: Span) -> Result<Self, Problem> {
        let no_gap = || Problem::Refused("only `waveport split` leaves room for the GPU code to return to".into());
        elf.check_segments()?;
        let load_of = |address: u64| {
            let mut loads = elf.loads().map(|(_, load)| load);
            loads.find(|load| address.wrapping_sub(load.p_vaddr(LE)) < load.p_memsz(LE)).ok_or_else(no_gap)
        };
        let (mut guests, mut others) = (Vec::new(), Vec::new());
        for (_, section) in elf.loaded_sections().filter(|(_, section)| section.sh_addr(LE) > marker.address) {
            let size = if section.sh_type(LE) == elf::SHT_NOBITS { 0 } else { section.sh_size(LE) };
            let span = Span::checked(elf.bytes, section.sh_offset(LE), section.sh_addr(LE), size)?;
            if room::is_loader_table(elf, section)? { &mut guests } else { &mut others }.push(span);
        }
        let next = others.into_iter().min_by_key(|span| span.address).ok_or_else(no_gap)?;
        let (load, next_load) = (load_of(marker.address)?, load_of(next.address)?);

        let guests = guests.iter().map(Span::offsets).chain([room::table_range(elf)]);
        let guests = guests.filter(|guest| (marker.offset..next.offset).contains(&guest.start));
        let start = marker.address + guests.map(|guest| guest.end - marker.offset).max().unwrap_or(0);
        // A page that two segments share has the second one's permissions.
        let page = if load.p_flags(LE) == next_load.p_flags(LE) { 1 } else { next_load.p_align(LE).max(1) };
        let in_file = next.offset.checked_sub(marker.offset);
        let growth = in_file.and_then(|in_file| (next.address - marker.address).checked_sub(in_file));
        let keeps_alignment = |growth: &u64| {
            let mut later = elf.loads().filter(|(_, it)| it.p_offset(LE) >= next.offset);
            later.all(|(_, it)| growth.is_multiple_of(it.p_align(LE).max(1)))
        };
        let growth = growth.filter(keeps_alignment).ok_or_else(no_gap)?;
        Ok(Self { addresses: start..next.address / page * page, marker, load, next, growth })
    }

    /// `bundles` lie at `address`, within the gap.
    pub fn fill(&self, elf: &Elf<'a>, edit: &mut Edit<'a>, address: u64, bundles: Vec<u8>) -> Result<(), Problem> {
        let offset_of = |address: u64| self.marker.offset + (address - self.marker.address);
        let extent = Span { offset: offset_of(address), address, size: bundles.len() as u64 };
        let end = address + extent.size;
        let place = |offset: u64| offset.wrapping_add(if offset >= self.next.offset { self.growth } else { 0 });
        headers::update_sections(elf, edit, [MARKER_SECTION, BUNDLE_SECTION], extent, |offset, at| {
            (place(offset), at)
        })?;
        edit.set(&elf.header.e_phoff, U64::new(LE, place(room::table_range(elf).start)));
        for segment in elf.segments {
            edit.set(&segment.p_offset, U64::new(LE, place(segment.p_offset(LE))));
        }
        for size in [&self.load.p_filesz, &self.load.p_memsz] {
            edit.set(size, U64::new(LE, size.get(LE).max(end - self.load.p_vaddr(LE))));
        }
        let (before, after) = (address - self.addresses.start, self.next.address - end);
        let replaced = offset_of(self.addresses.start)..self.next.offset;
        edit.splice(replaced, vec![Piece::Zeros(before), Piece::Bytes(bundles), Piece::Zeros(after)])
    }
}
