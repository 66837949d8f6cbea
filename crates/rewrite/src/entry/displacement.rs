//! Inserts the entry prefix into `.text` and shifts the code after it. Either every kernel that needs the prefix gets
//! it this way or none does, and no address outside `.text` changes.

use std::ops::Range;

use object::{LittleEndian as LE, elf, pod};

use super::stubs::STUB_SIZE as ENTRY_ALIGNMENT;
use crate::Error;
use crate::analysis::effects::Traits;
use crate::code::Code;
use crate::code::Flow;
use crate::encode::{ENTRY_PREFIX, NOP, Unary, retargeted};
use crate::kernels::Kernels;
use waveport_object::editor::{ElfEditor, Symbol, file_range, has_flag};

const PREFIX_SIZE: u64 = size_of_val(&ENTRY_PREFIX) as u64;
/// A file whose alignments ask for more padding than this gets stubs.
const LARGEST_ALIGNMENT: u64 = 1 << 16;

/// The entries that get the prefix, in order.
struct Insertions(Vec<u64>);

impl Insertions {
    /// Where a symbol or the target of a branch goes. An entry stays in front of its prefix.
    fn moved(&self, address: u64) -> u64 {
        address + PREFIX_SIZE * self.0.partition_point(|&entry| entry < address) as u64
    }

    fn moved_instruction(&self, address: u64) -> u64 {
        self.moved(address + 1) - 1
    }
}

/// Returns whether it changed the image, which must then be parsed again.
pub fn displace(image: &mut ElfEditor, kernels: &Kernels) -> Result<bool, Error> {
    let mut entries: Vec<_> = kernels.all.iter().filter(|it| it.prefix.is_none()).map(|it| it.entry()).collect();
    entries.dedup();
    let (insertions, text) = (Insertions(entries), image.text().addresses());
    let stays_aligned = |entry| text.contains(&entry) && insertions.moved(entry).is_multiple_of(ENTRY_ALIGNMENT);
    if insertions.0.is_empty() || !kernels.all.iter().all(|it| stays_aligned(it.entry())) || has_fixed_addresses(image)
    {
        return Ok(false);
    }
    let Some(growth) = growth(image, PREFIX_SIZE * insertions.0.len() as u64) else { return Ok(false) };
    let Some(branches) = changed_branches(image, &insertions) else { return Ok(false) };

    branches.into_iter().for_each(|(address, word)| image.write(address, [word]));
    for kernel in &kernels.all {
        kernel.store_entry(image, insertions.moved(kernel.entry()));
    }
    move_symbols(image, &insertions);
    insert(image, &insertions, growth as usize)?;
    Ok(true)
}

/// Whether anything holds addresses in `.text` that cannot be updated.
fn has_fixed_addresses(image: &ElfEditor) -> bool {
    let text = image.text();
    let describes_code = image.sections.iter().any(|section| {
        let is_relocations = matches!(section.sh_type.get(LE), elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR);
        let is_understood = section.sh_type.get(LE) == elf::SHT_RELA && has_flag(section, elf::SHF_ALLOC);
        [&b".debug"[..], b".zdebug", b".eh_frame"].iter().any(|it| image.section_name(section).starts_with(it))
            || is_relocations && !is_understood
    });
    let touches = |address| (text.address..=text.address + text.size).contains(&address);
    describes_code
        || !image.other_code().is_empty()
        || image.relocations().any(|it| [it.written, it.symbol, it.pointer].into_iter().any(touches))
        || image.symbols().any(|(_, symbol)| image.is_in_text(symbol) && symbol.st_type() == elf::STT_OBJECT)
}

/// By how much the file grows, which keeps all later parts aligned. `None` if `.text` has no room for that.
fn growth(image: &ElfEditor, inserted: u64) -> Option<u64> {
    let (text, own) = (image.text(), image.segment_of(image.text())?);
    let (end, file_end, segment) = (text.address + text.size, text.offset as u64 + text.size, &image.segments[own]);
    let is_last = [segment.p_filesz, segment.p_memsz].iter().all(|size| segment.p_vaddr.get(LE) + size.get(LE) == end);

    // Each as its offset, its alignment and its addresses.
    let span = |start: u64, size: u64| start..start.saturating_add(size);
    let sections = image.sections.iter().enumerate().filter(|&(index, _)| index != text.section).map(|(_, it)| {
        let size = if has_flag(it, elf::SHF_ALLOC) { it.sh_size.get(LE) } else { 0 };
        (it.sh_offset.get(LE), it.sh_addralign.get(LE), span(it.sh_addr.get(LE), size))
    });
    let segments = image
        .segments
        .iter()
        .enumerate()
        .filter(|&(index, _)| index != own)
        .map(|(_, it)| (it.p_offset.get(LE), it.p_align.get(LE), span(it.p_vaddr.get(LE), it.p_memsz.get(LE))));
    let others: Vec<(u64, u64, Range<u64>)> = sections.chain(segments).collect();
    let alignment = others.iter().filter(|(offset, ..)| *offset >= file_end).map(|it| it.1).fold(8, u64::max);
    if !is_last || !alignment.is_power_of_two() || alignment > LARGEST_ALIGNMENT {
        return None;
    }
    let growth = inserted.next_multiple_of(alignment);
    others.iter().all(|(.., it)| it.is_empty() || it.end <= text.address || it.start >= end + growth).then_some(growth)
}

/// The branches whose distance changes, with their new words. `None` if any code cannot move.
fn changed_branches(image: &ElfEditor, insertions: &Insertions) -> Option<Vec<(u64, u32)>> {
    let (code, text) = (Code::of(image), image.text().addresses());
    let (mut address, mut changed) = (text.start, Vec::new());
    while address < text.end {
        let word = code.word(address);
        // Zeros are the padding between functions.
        let inst = if word == 0 { None } else { Some(code.decode(address)?) };
        let end = address + inst.map_or(4, |inst| inst.size().into());
        let is_cut = insertions.moved_instruction(address) - address != insertions.moved(end) - end;
        if is_cut || Unary::AddPc.matches(word) || inst.is_some_and(|it| Traits::of(it.opcode()).has(Traits::READS_PC))
        {
            return None;
        }
        match code.flow(address, word) {
            Flow::Next | Flow::End => {}
            Flow::Jump(target) | Flow::Branch(target) if text.contains(&target) => {
                let moved = retargeted(word, insertions.moved_instruction(address), insertions.moved(target))?;
                changed.extend((moved != word).then_some((address, moved)));
            }
            _ => return None,
        }
        address = end;
    }
    Some(changed)
}

fn move_symbols(image: &mut ElfEditor, insertions: &Insertions) {
    let text = image.text();
    for table in image.symbol_tables().map(file_range).collect::<Vec<_>>() {
        for bytes in image.bytes[table].chunks_exact_mut(size_of::<Symbol>()) {
            let Ok((symbol, _)) = pod::from_bytes_mut::<Symbol>(bytes) else { continue };
            let (start, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
            if usize::from(symbol.st_shndx.get(LE)) == text.section && start.saturating_add(size) < 1 << 63 {
                symbol.st_value.set(LE, insertions.moved(start));
                symbol.st_size.set(LE, insertions.moved(start + size) - insertions.moved(start));
            }
        }
    }
}

fn insert(image: &mut ElfEditor, insertions: &Insertions, growth: usize) -> Result<(), Error> {
    let (text, size) = (image.text(), image.bytes.len());
    let (own, file_end) = (image.segment_of(text), text.offset + text.size as usize);
    image.resize(size + growth)?;
    image.bytes.copy_within(file_end..size, file_end + growth);
    image.bytes[file_end..file_end + growth].as_chunks_mut().0.fill(NOP.to_le_bytes());
    let mut end = file_end;
    for (earlier, &entry) in insertions.0.iter().enumerate().rev() {
        let (start, prefix) = (text.offset_of(entry), ENTRY_PREFIX.map(u32::to_le_bytes));
        let moved = start + earlier * PREFIX_SIZE as usize;
        image.bytes.copy_within(start..end, moved + PREFIX_SIZE as usize);
        image.bytes[moved..][..PREFIX_SIZE as usize].copy_from_slice(prefix.as_flattened());
        end = start;
    }

    let grow = |field: &mut object::U64<LE>| field.set(LE, field.get(LE).saturating_add(growth as u64));
    let sections = image.sections.iter_mut().map(|section| &mut section.sh_offset);
    let segments = image.segments.iter_mut().map(|segment| &mut segment.p_offset);
    let offsets = sections.chain(segments).chain([&mut image.header.e_phoff, &mut image.header.e_shoff]);
    offsets.filter(|offset| offset.get(LE) >= file_end as u64).for_each(grow);
    grow(&mut image.sections[text.section].sh_size);
    if let Some(segment) = own.map(|index| &mut image.segments[index]) {
        [&mut segment.p_filesz, &mut segment.p_memsz].into_iter().for_each(grow);
    }
    image.store_headers();
    Ok(())
}
