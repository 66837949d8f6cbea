//! Edits a linked code object in place, and appends code to it.
//!
//! [`CodeObject`](crate::CodeObject) decodes all metadata and fails if a required key is missing. The editor does
//! neither, and it records each field's offset in the file. New code goes into the *pool*, a new segment after all the
//! segments of the input.

mod grow;
mod metadata;

use std::collections::TryReserveError;
use std::ffi::CStr;
use std::ops::Range;

use object::elf::{self, FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, Pod, pod};
use waveport_target::Processor;

use crate::elf::Elf;
use crate::{Error, NameBudget};
pub use metadata::{Count, Edit, KernelEntry, MetadataFields};

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Invalid(#[from] Error),
    /// The object is sound, but cannot be changed in this way.
    #[error("{0}")]
    Impossible(&'static str),
    #[error(transparent)]
    OutOfMemory(#[from] TryReserveError),
}

fn malformed(problem: &str) -> Error {
    Error::Malformed(problem.into())
}

/// Where its name lies in the file, and its addresses.
pub type NewSymbol = (Range<usize>, Range<u64>);

pub type SectionHeader = SectionHeader64<LE>;
pub type Symbol = Sym64<LE>;

const PAGE: u64 = 4096;
/// No sum or difference of addresses below this overflows.
const ADDRESS_LIMIT: u64 = 1 << 60;

/// Bytes of the file that are loaded at an address.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub section: usize,
    pub address: u64,
    pub offset: usize,
    pub size: u64,
}

impl Extent {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    pub fn offset_of(&self, address: u64) -> usize {
        self.offset + (address - self.address) as usize
    }
}

/// The addresses that a relocation involves.
pub struct Relocation {
    pub written: u64,
    pub symbol: u64,
    /// The symbol plus the addend.
    pub pointer: u64,
}

pub struct ElfEditor {
    pub bytes: Vec<u8>,
    pub processor: Processor,
    pub header: FileHeader64<LE>,
    /// Each lies within the file, apart from the others.
    pub sections: Vec<SectionHeader>,
    pub segments: Vec<ProgramHeader64<LE>>,
    text: Extent,
    /// The other executable sections, in address order.
    other_code: Vec<Extent>,
    /// It is the end of `bytes` for as long as it grows.
    pool: Extent,
    input_size: usize,
}

pub fn has_flag(section: &SectionHeader, flag: u32) -> bool {
    section.sh_flags.get(LE) & u64::from(flag) != 0
}

/// Empty for a section that takes no room in the file.
pub fn file_range(section: &SectionHeader) -> Range<usize> {
    let offset = section.sh_offset.get(LE) as usize;
    match section.sh_type.get(LE) {
        elf::SHT_NOBITS | elf::SHT_NULL => 0..0,
        _ => offset..offset.saturating_add(section.sh_size.get(LE) as usize),
    }
}

impl ElfEditor {
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Error> {
        let parsed = Elf::parse_loadable(&bytes)?;
        let (header, processor) = (*parsed.header, crate::elf::target(parsed.header)?.processor);
        let sections = Vec::from_iter(parsed.section_table.iter().copied());
        let cut_short = |_| Error::CutShort { part: "program headers", size: bytes.len() };
        let segments = header.program_headers(LE, &*bytes).map_err(cut_short)?.to_vec();
        let unknown = Extent { section: sections.len(), address: 0, offset: 0, size: 0 };
        let (text, pool, other_code, input_size) = (unknown, unknown, Vec::new(), bytes.len());
        let mut editor = Self { bytes, processor, header, sections, segments, text, other_code, pool, input_size };
        editor.check_file_layout()?;
        editor.check_table_sizes()?;
        let names = NameBudget::for_file(input_size);
        editor.sections.iter().try_for_each(|section| names.spend(editor.section_name(section).len()))?;
        editor.pool.address = editor.end_address()?.next_multiple_of(PAGE);
        editor.pool.offset = input_size.next_multiple_of(PAGE as usize);
        editor.find_code()?;
        Ok(editor)
    }

    /// Parts that overlapped would change each other when one is rewritten.
    fn check_file_layout(&self) -> Result<(), Error> {
        let table = |offset: u64, size: usize| offset as usize..(offset as usize).saturating_add(size);
        let mut parts: Vec<_> = self.sections.iter().map(file_range).collect();
        parts.push(table(0, size_of_val(&self.header)));
        parts.push(table(self.header.e_phoff.get(LE), size_of_val(&self.segments[..])));
        parts.push(table(self.header.e_shoff.get(LE), size_of_val(&self.sections[..])));
        let segments = self.segments.iter().map(|it| table(it.p_offset.get(LE), it.p_filesz.get(LE) as usize));
        if parts.iter().cloned().chain(segments).any(|part| part.end > self.bytes.len()) {
            return Err(Error::CutShort { part: "sections and segments", size: self.bytes.len() });
        }
        parts.retain(|part| !part.is_empty());
        parts.sort_unstable_by_key(|part| part.start);
        match parts.windows(2).any(|pair| pair[0].end > pair[1].start) {
            true => Err(malformed("its sections or header tables overlap")),
            false => Ok(()),
        }
    }

    /// An entry that was added behind part of another would be read askew.
    fn check_table_sizes(&self) -> Result<(), Error> {
        let entry_size = |section: &SectionHeader| match section.sh_type.get(LE) {
            elf::SHT_DYNSYM | elf::SHT_SYMTAB => size_of::<Symbol>(),
            elf::SHT_RELA => size_of::<Rela64<LE>>(),
            _ => 1,
        };
        match self.sections.iter().all(|section| file_range(section).len().is_multiple_of(entry_size(section))) {
            true => Ok(()),
            false => Err(malformed("a table of symbols or relocations ends within an entry")),
        }
    }

    /// The end of all that is loaded.
    fn end_address(&self) -> Result<u64, Error> {
        let allocated = self.sections.iter().filter(|section| has_flag(section, elf::SHF_ALLOC));
        let sections = allocated.map(|section| section.sh_addr.get(LE).saturating_add(section.sh_size.get(LE)));
        let segments = self.loads().map(|segment| segment.p_vaddr.get(LE).saturating_add(segment.p_memsz.get(LE)));
        let end = sections.chain(segments).max().unwrap_or(0);
        if end < ADDRESS_LIMIT { Ok(end) } else { Err(malformed("a section or segment has an impossible address")) }
    }

    fn find_code(&mut self) -> Result<(), Error> {
        let text = self.sections.iter().position(|section| self.section_name(section) == b".text");
        let text = text.ok_or_else(|| malformed("it has no .text section"))?;
        let is_code =
            |index: &usize| [elf::SHF_ALLOC, elf::SHF_EXECINSTR].iter().all(|&it| has_flag(&self.sections[*index], it));
        let words = |index| {
            let extent = self.extent(index);
            Extent { size: extent.size & !3, ..extent }
        };
        let mut other_code: Vec<_> = (0..self.sections.len()).filter(is_code).map(words).collect();
        other_code.retain(|extent| extent.size != 0);
        other_code.sort_unstable_by_key(|extent| extent.address);
        if other_code.iter().any(|extent| extent.address % 4 != 0)
            || other_code.windows(2).any(|pair| pair[0].addresses().end > pair[1].address)
        {
            return Err(malformed("its executable sections overlap or are misaligned"));
        }
        other_code.retain(|extent| extent.section != text);
        let extent = words(text);
        if extent.size != 0 && (!is_code(&text) || self.segment_of(extent).is_none()) {
            return Err(malformed("its .text section is not loaded as code"));
        }
        (self.text, self.other_code) = (extent, other_code);
        Ok(())
    }

    /// An empty `.text` is valid only in an object of nothing but data.
    pub fn require_no_code(&self, has_kernels: bool) -> Result<(), Error> {
        let is_function =
            |symbol: &Symbol| symbol.st_type() == elf::STT_FUNC && symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
        match has_kernels || !self.other_code.is_empty() || self.symbols().any(|(_, symbol)| is_function(symbol)) {
            true => Err(malformed("its .text section is empty, but it has kernels, functions or other code")),
            false => Ok(()),
        }
    }

    pub fn extent(&self, section: usize) -> Extent {
        let range = file_range(&self.sections[section]);
        Extent {
            section,
            address: self.sections[section].sh_addr.get(LE),
            offset: range.start,
            size: range.len() as u64,
        }
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }

    /// The index of the `PT_LOAD` that puts all of the extent at its address.
    pub fn segment_of(&self, extent: Extent) -> Option<usize> {
        self.segments.iter().position(|segment| {
            let within = (extent.offset as u64).checked_sub(segment.p_offset.get(LE));
            segment.p_type.get(LE) == elf::PT_LOAD
                && within.is_some_and(|within| {
                    within + extent.size <= segment.p_filesz.get(LE)
                        && segment.p_vaddr.get(LE) + within == extent.address
                })
        })
    }

    pub fn text(&self) -> Extent {
        self.text
    }

    pub fn other_code(&self) -> &[Extent] {
        &self.other_code
    }

    /// Where a string lies in the file. It is empty if the table or the index is bad.
    fn string(&self, table: usize, index: u32) -> Range<usize> {
        let table = self.sections.get(table).map_or(0..0, file_range);
        let start = table.start + index as usize;
        let found = self.bytes.get(start..table.end).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        found.map_or(0..0, |string| start..start + string.count_bytes())
    }

    pub fn section_name(&self, section: &SectionHeader) -> &[u8] {
        &self.bytes[self.string(self.header.e_shstrndx.get(LE).into(), section.sh_name.get(LE))]
    }

    /// `table` is the section that holds the symbol.
    pub fn symbol_name(&self, table: &SectionHeader, symbol: &Symbol) -> Range<usize> {
        self.string(table.sh_link.get(LE) as usize, symbol.st_name.get(LE))
    }

    pub fn name_at(&self, range: Range<usize>) -> String {
        String::from_utf8_lossy(&self.bytes[range]).into_owned()
    }

    pub fn entries<T: Pod>(&self, section: &SectionHeader) -> &[T] {
        let data = &self.bytes[file_range(section)];
        pod::slice_from_bytes(data, data.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
    }

    pub fn symbol_tables(&self) -> impl Iterator<Item = &SectionHeader> {
        self.sections.iter().filter(|section| matches!(section.sh_type.get(LE), elf::SHT_DYNSYM | elf::SHT_SYMTAB))
    }

    /// Those of both tables, each with its table.
    pub fn symbols(&self) -> impl Iterator<Item = (&SectionHeader, &Symbol)> {
        self.symbol_tables().flat_map(|table| self.entries(table).iter().map(move |symbol| (table, symbol)))
    }

    pub fn is_in_text(&self, symbol: &Symbol) -> bool {
        usize::from(symbol.st_shndx.get(LE)) == self.text.section
    }

    /// Those that the loader applies.
    pub fn relocations(&self) -> impl Iterator<Item = Relocation> {
        let is_loaded = |it: &&SectionHeader| it.sh_type.get(LE) == elf::SHT_RELA && has_flag(it, elf::SHF_ALLOC);
        self.sections.iter().filter(is_loaded).flat_map(|section| {
            let table = self.sections.get(section.sh_link.get(LE) as usize);
            let symbols: &[Symbol] = table.map_or(&[], |table| self.entries(table));
            self.entries(section).iter().map(move |relocation: &Rela64<LE>| {
                let symbol = symbols.get(relocation.r_sym(LE, false) as usize).map_or(0, |it| it.st_value.get(LE));
                let pointer = symbol.wrapping_add_signed(relocation.r_addend.get(LE));
                Relocation { written: relocation.r_offset.get(LE), symbol, pointer }
            })
        })
    }

    /// Overwrites words of `.text` or the pool.
    pub fn write(&mut self, address: u64, words: impl IntoIterator<Item = u32>) {
        let extent =
            if address > self.text.addresses().end || self.pool().contains(&address) { self.pool } else { self.text };
        let room = self.bytes[extent.offset_of(address)..extent.offset + extent.size as usize].as_chunks_mut().0;
        words.into_iter().enumerate().for_each(|(index, word)| room[index] = word.to_le_bytes());
    }
}
