//! Replaces an ELF file's bundles with the marker, and cuts the pages that this frees out of the file.
//!
//! Their addresses are left as a gap between two segments. The result looks like a linker's work: every segment holds
//! sections, and no loaded section follows one that is not.

use object::elf;
use object::read::elf::{Dyn, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U64};

use super::room::{self, ENTRY_SIZE, Room, TABLE_TAGS};
use super::{BUNDLE_SECTION, Elf, MARKER_SECTION, Segment, headers};
use crate::Problem;
use crate::error::Result;
use crate::host::edit::Piece;
use crate::host::{Edit, Span};

const MIN_PAGE_SIZE: u64 = 4096;

pub(super) fn run<'a>(elf: &Elf<'a>, edit: &mut Edit<'a>, bundles: Span, marker: Vec<u8>) -> Result<(), Problem> {
    let layout = FilePlan::choose(elf, edit, bundles, marker.len() as u64)?;
    let (names, extent) = ([BUNDLE_SECTION, MARKER_SECTION], Span { size: layout.marker_size, ..bundles });
    headers::update_sections(elf, edit, names, extent, |offset, address| layout.place(offset, address))?;
    update_dynamic(elf, edit, &layout)?;
    update_symbols(elf, edit, &layout)?;
    let table = segments(elf, &layout);
    edit.set(&elf.header.e_phnum, object::U16::new(LE, table.len() as u16));
    move_contents(elf, edit, &layout, marker, object::bytes_of_slice(&table).to_vec())
}

struct FilePlan {
    bundles: Span,
    /// The index of the segment that holds the bundles.
    load: usize,
    /// The address of the section that follows them in that segment.
    next_address: Option<u64>,
    marker_size: u64,
    /// For the program header table's new entry, if it needs one.
    room: Option<Room>,
    /// The size of the evicted section, which joins the marker.
    guest_size: u64,
    /// How many bytes leave the file.
    cut: u64,
}

impl FilePlan {
    fn choose(elf: &Elf<'_>, edit: &mut Edit<'_>, bundles: Span, marker_size: u64) -> Result<Self, Problem> {
        elf.check_segments()?;
        let end = bundles.address + bundles.size;
        let maps_bundles = |it: &Segment| {
            bundles.address.checked_sub(it.p_vaddr(LE)).is_some_and(|start| {
                it.p_offset(LE) + start == bundles.offset && start + bundles.size <= it.p_filesz(LE).min(it.p_memsz(LE))
            })
        };
        let found = elf.loads().find(|(_, segment)| maps_bundles(segment));
        let (load, segment) = found.ok_or_else(|| Problem::damaged("no segment maps its GPU code"))?;
        let rest = end..segment.p_vaddr(LE) + segment.p_memsz(LE);
        let addresses = elf.loaded_sections().map(|(_, section)| section.sh_addr(LE));
        let next_address = addresses.filter(|address| rest.contains(address)).min();
        let uncut = Self { bundles, load, next_address, marker_size, room: None, guest_size: 0, cut: 0 };

        let room = if next_address.is_some() { room::find(elf)? } else { None };
        if next_address.is_some() && room.is_none() {
            // GNU `strip` breaks a file whose table has moved.
            edit.warning = Some("it has no room for another program header, so its GPU code is zeroed and not cut out");
            return Ok(uncut);
        }
        let guest_size = room.as_ref().and_then(|room| room.evicted).map_or(0, |section| section.size);
        let mut layout = Self { room, guest_size, ..uncut };
        // Each later segment's offset must stay congruent to its address.
        let later = elf.loads().filter(|&(index, it)| index == load || it.p_offset(LE) > bundles.offset);
        let page = later.map(|(_, it)| it.p_align(LE)).fold(MIN_PAGE_SIZE, u64::max);
        layout.cut = bundles.size.saturating_sub(layout.kept_size()) / page * page;
        // Such as a range that is made read-only after relocation, which must have no gap.
        let is_shared = elf.segments.iter().enumerate().any(|(index, it)| {
            index != load && it.p_vaddr(LE) < end && bundles.address < it.p_vaddr(LE) + it.p_memsz(LE)
        });
        Ok(if layout.cut == 0 || is_shared { uncut } else { layout })
    }

    /// From the start of the marker.
    fn guest_start(&self) -> u64 {
        (self.bundles.address + self.marker_size).next_multiple_of(8) - self.bundles.address
    }

    fn kept_size(&self) -> u64 {
        if self.guest_size == 0 { self.marker_size } else { self.guest_start() + self.guest_size }
    }

    fn guest_place(&self) -> (u64, u64) {
        (self.bundles.offset + self.guest_start(), self.bundles.address + self.guest_start())
    }

    /// The new offset and address of what starts at this offset and address.
    fn place(&self, offset: u64, address: u64) -> (u64, u64) {
        let slide = match &self.room {
            Some(room) if room.evicted.is_some_and(|it| it.offset == offset) => return self.guest_place(),
            Some(room) if room.slid.contains(&offset) => ENTRY_SIZE,
            _ => 0,
        };
        let cut = if offset >= self.bundles.offsets().end { self.cut } else { 0 };
        (offset + slide - cut, address.wrapping_add(slide))
    }
}

fn update_dynamic<'a>(elf: &Elf<'a>, edit: &mut Edit<'a>, layout: &FilePlan) -> Result<(), Problem> {
    for entry in elf.dynamic()?.iter().filter(|entry| entry.tag32(LE).is_some_and(|tag| TABLE_TAGS.contains(&tag))) {
        if let Some((_, table)) = elf.loaded_sections().find(|(_, section)| section.sh_addr(LE) == entry.d_val(LE)) {
            edit.set(&entry.d_val, U64::new(LE, layout.place(table.sh_offset(LE), table.sh_addr(LE)).1));
        }
    }
    Ok(())
}

/// Symbols follow their sections, and those of bundles now name the marker.
fn update_symbols<'a>(elf: &Elf<'a>, edit: &mut Edit<'a>, layout: &FilePlan) -> Result<(), Problem> {
    let sections = elf.sections.iter().as_slice();
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        for symbol in elf.sections.symbols(LE, elf.bytes, kind)?.iter() {
            let Some(section) = sections.get(usize::from(symbol.st_shndx.get(LE))) else { continue };
            let (offset, address, value) = (section.sh_offset(LE), section.sh_addr(LE), symbol.st_value.get(LE));
            let moved_by = layout.place(offset, address).1.wrapping_sub(address);
            if (offset, address) == (layout.bundles.offset, layout.bundles.address) {
                edit.set(&symbol.st_value, U64::new(LE, address));
                edit.set(&symbol.st_size, U64::new(LE, 0));
            } else if moved_by != 0 {
                edit.set(&symbol.st_value, U64::new(LE, value.wrapping_add(moved_by)));
            }
        }
    }
    Ok(())
}

fn segments(elf: &Elf<'_>, layout: &FilePlan) -> Vec<Segment> {
    let placed = |segment: &Segment, (offset, address): (u64, u64)| Segment {
        p_offset: U64::new(LE, offset),
        p_vaddr: U64::new(LE, address),
        p_paddr: U64::new(LE, segment.p_paddr(LE).wrapping_add(address).wrapping_sub(segment.p_vaddr(LE))),
        ..*segment
    };
    let sized = |segment, in_file, in_memory| Segment {
        p_filesz: U64::new(LE, in_file),
        p_memsz: U64::new(LE, in_memory),
        ..segment
    };
    let mut table = Vec::new();
    for (index, segment) in elf.segments.iter().enumerate() {
        let (offset, address) = (segment.p_offset(LE), segment.p_vaddr(LE));
        let moved = placed(segment, layout.place(offset, address));
        let grown = size_of_val(elf.segments) as u64 + ENTRY_SIZE;
        if index == layout.load && layout.cut > 0 {
            let head = layout.bundles.address - address + layout.kept_size();
            table.push(sized(*segment, head, head));
            table.extend(layout.next_address.map(|next| {
                let skipped = next - address;
                let tail = placed(segment, (offset + skipped - layout.cut, next));
                sized(tail, segment.p_filesz(LE).saturating_sub(skipped), segment.p_memsz(LE) - skipped)
            }));
        } else {
            let is_table = segment.p_type(LE) == elf::PT_PHDR && layout.room.is_some();
            table.push(if is_table { sized(moved, grown, grown) } else { moved });
        }
    }
    table
}

fn move_contents<'a>(
    elf: &Elf<'a>,
    edit: &mut Edit<'a>,
    layout: &FilePlan,
    marker: Vec<u8>,
    table: Vec<u8>,
) -> Result<(), Problem> {
    let old_table = room::table_range(elf);
    edit.splice(old_table.clone(), vec![Piece::Bytes(table)])?;
    let mut guest = None;
    if let Some(Room { slid, evicted }) = &layout.room {
        let freed = evicted.map_or(ENTRY_SIZE, |section| section.size);
        edit.splice(slid.end..slid.end + freed, vec![Piece::Zeros(freed - ENTRY_SIZE)])?;
        guest = evicted.map(|section| Piece::Input(section.offsets()));
    }
    edit.set(&elf.header.e_phoff, U64::new(LE, layout.place(old_table.start, 0).0));

    let mut pieces = vec![Piece::Bytes(marker)];
    if let Some(guest) = guest {
        pieces.extend([Piece::Zeros(layout.guest_start() - layout.marker_size), guest]);
    }
    pieces.push(Piece::Zeros(layout.bundles.size - layout.kept_size() - layout.cut));
    edit.splice(layout.bundles.offsets(), pieces)
}
