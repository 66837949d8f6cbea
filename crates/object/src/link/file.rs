//! Writes the ELF shared object that holds a translation, with the tables and the three segments that `ld.lld` makes.

use object::write::StringId;
use object::write::elf::{FileHeader, ProgramHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};
use waveport_target::TargetId;

use super::{BARRIER_SECTION, LinkError};
use crate::elf::ELFOSABI_AMDGPU_HSA;
use crate::{Binding, RelocationKind, Symbol, Visibility};

const PAGE: u64 = 4096;
const SEGMENTS: u32 = 5;
const DYNAMIC_ENTRIES: usize = 9;
const DYNAMIC_BYTES: u64 = 16 * DYNAMIC_ENTRIES as u64;
const SYMBOL_BYTES: u64 = 24;
const RELOCATION_BYTES: u64 = 24;

/// The sections that symbols and relocations can lie in, in the order of their addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Descriptors,
    Text,
    Got,
    Barrier,
    /// The stored bytes of the image.
    Data,
    /// The zeros that end the image.
    Zeros,
}

impl Part {
    const ALL: [Self; 6] = [Self::Descriptors, Self::Text, Self::Got, Self::Barrier, Self::Data, Self::Zeros];

    fn name(self) -> &'static str {
        [".rodata", ".text", ".got", BARRIER_SECTION, ".data", ".bss"][self as usize]
    }

    fn flags(self) -> u32 {
        match self {
            Self::Descriptors => elf::SHF_ALLOC,
            Self::Text => elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            _ => elf::SHF_ALLOC | elf::SHF_WRITE,
        }
    }

    /// Each segment lies a page further from its place in the file, so that no two share a page.
    fn displacement(self) -> u64 {
        PAGE * (self as u64).min(2)
    }
}

pub struct OutputSymbol<'a> {
    pub name: &'a str,
    /// `None` if the loader defines it.
    place: Option<(Part, u64)>,
    size: u64,
    binding: u8,
    visibility: u8,
}

impl<'a> OutputSymbol<'a> {
    pub fn exported(name: &'a str, part: Part, offset: u64, size: u64) -> Self {
        Self { name, place: Some((part, offset)), size, binding: elf::STB_GLOBAL, visibility: elf::STV_PROTECTED }
    }

    pub fn local(name: &'a str, part: Part) -> Self {
        Self { name, place: Some((part, 0)), size: 0, binding: elf::STB_LOCAL, visibility: elf::STV_HIDDEN }
    }

    /// With the name, size and linkage of one of the source's.
    pub fn like(symbol: &Symbol<'a>, place: Option<(Part, u64)>) -> Self {
        let is_protected = symbol.visibility == Visibility::Protected && place.is_some();
        Self {
            name: symbol.name,
            place,
            size: if place.is_some() { symbol.size } else { 0 },
            binding: if symbol.binding == Binding::Weak { elf::STB_WEAK } else { elf::STB_GLOBAL },
            visibility: if is_protected { elf::STV_PROTECTED } else { elf::STV_DEFAULT },
        }
    }

    pub fn is_local(&self) -> bool {
        self.binding == elf::STB_LOCAL
    }
}

pub struct OutputRelocation {
    pub part: Part,
    pub offset: u64,
    pub kind: RelocationKind,
    /// A position among the file's symbols. Without one, `addend` counts from the start of the image.
    pub symbol: Option<usize>,
    pub addend: i64,
}

pub struct OutputFile<'a> {
    target: TargetId,
    version: u32,
    note: Vec<u8>,
    contents: [Vec<u8>; Part::ALL.len()],
    zeros: u64,
    image_alignment: u64,
    pub symbols: Vec<OutputSymbol<'a>>,
    pub relocations: Vec<OutputRelocation>,
}

/// Where everything lies in the file. The tables before the descriptors are loaded at these same addresses.
#[derive(Default)]
pub struct Layout {
    note: u64,
    symbols: u64,
    hash: u64,
    strings: u64,
    string_bytes: u64,
    relocations: u64,
    dynamic: u64,
    parts: [u64; Part::ALL.len()],
}

impl Layout {
    pub fn address(&self, part: Part) -> u64 {
        self.parts[part as usize] + part.displacement()
    }
}

/// What the writer has handed out.
struct Reserved {
    layout: Layout,
    /// For the note, the relocations and each part that the file has.
    note_name: StringId,
    relocations_name: Option<StringId>,
    parts: [Option<(StringId, SectionIndex)>; Part::ALL.len()],
    /// For each symbol: its name in `.symtab`, and unless it is local, its name and number in `.dynsym`.
    symbols: Vec<(StringId, Option<(StringId, u32)>)>,
}

impl<'a> OutputFile<'a> {
    pub fn new(target: TargetId, version: u32, note: Vec<u8>) -> Self {
        let (contents, symbols, relocations) = Default::default();
        Self { target, version, note, contents, zeros: 0, image_alignment: 1, symbols, relocations }
    }

    pub fn set(&mut self, part: Part, bytes: Vec<u8>) {
        self.contents[part as usize] = bytes;
    }

    pub fn set_image(&mut self, bytes: Vec<u8>, zeros: u64, alignment: u64) {
        self.set(Part::Data, bytes);
        (self.zeros, self.image_alignment) = (zeros, alignment);
    }

    pub fn put(&mut self, part: Part, offset: usize, bytes: &[u8]) {
        self.contents[part as usize][offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Adds a symbol for the loader to define, and returns its position.
    pub fn import(&mut self, name: &'a str) -> usize {
        let (binding, visibility) = (elf::STB_GLOBAL, elf::STV_DEFAULT);
        self.symbols.push(OutputSymbol { name, place: None, size: 0, binding, visibility });
        self.symbols.len() - 1
    }

    /// It holds for as long as no size changes.
    pub fn lay_out(&self) -> Layout {
        self.reserve(&mut Writer::new(Endianness::Little, true, &mut Vec::new())).layout
    }

    fn size(&self, part: Part) -> u64 {
        if part == Part::Zeros { self.zeros } else { self.contents[part as usize].len() as u64 }
    }

    fn alignment(&self, part: Part) -> u64 {
        [64, 256, 8, 4, self.image_alignment, 1][part as usize]
    }

    fn exported_count(&self) -> u32 {
        self.symbols.iter().filter(|symbol| !symbol.is_local()).count() as u32
    }

    fn reserve<'w>(&'w self, writer: &mut Writer<'w>) -> Reserved {
        writer.reserve_file_header();
        writer.reserve_program_headers(SEGMENTS);
        let section = |writer: &mut Writer<'w>, name: &'static str| {
            (writer.add_section_name(name.as_bytes()), writer.reserve_section_index())
        };
        writer.reserve_null_section_index();
        let note_name = section(writer, ".note").0;
        writer.reserve_dynsym_section_index();
        writer.reserve_hash_section_index();
        writer.reserve_dynstr_section_index();
        let relocations_name = (!self.relocations.is_empty()).then(|| section(writer, ".rela.dyn").0);
        let parts = Part::ALL.map(|part| {
            if part == Part::Got {
                writer.reserve_dynamic_section_index();
            }
            let has_symbol = self.symbols.iter().any(|symbol| symbol.place.is_some_and(|place| place.0 == part));
            (self.size(part) != 0 || has_symbol).then(|| section(writer, part.name()))
        });
        writer.reserve_symtab_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_strtab_section_index();

        writer.reserve_null_dynamic_symbol_index();
        writer.reserve_null_symbol_index();
        writer.require_dynstr();
        writer.require_strtab();
        let symbols = self.symbols.iter().map(|symbol| {
            let name = symbol.name.as_bytes();
            writer.reserve_symbol_index(None);
            let dynamic = (!symbol.is_local())
                .then(|| (writer.add_dynamic_string(name), writer.reserve_dynamic_symbol_index().0));
            (writer.add_string(name), dynamic)
        });
        let symbols = symbols.collect();

        let chains = self.exported_count() + 1;
        let mut layout = Layout {
            note: writer.reserve(self.note.len(), 4) as u64,
            symbols: writer.reserve_dynsym() as u64,
            hash: writer.reserve_hash(chains, chains) as u64,
            strings: writer.reserve_dynstr() as u64,
            string_bytes: writer.dynstr_len() as u64,
            relocations: writer.reserve_relocations(self.relocations.len(), true) as u64,
            ..Layout::default()
        };
        for part in Part::ALL {
            if part == Part::Got {
                layout.dynamic = writer.reserve_dynamic(DYNAMIC_ENTRIES) as u64;
            }
            let stored = self.contents[part as usize].len();
            layout.parts[part as usize] = writer.reserve(stored, self.alignment(part) as usize) as u64;
        }
        writer.reserve_symtab();
        writer.reserve_shstrtab();
        writer.reserve_strtab();
        writer.reserve_section_headers();
        Reserved { layout, note_name, relocations_name, parts, symbols }
    }

    pub fn write(&self, layout: &Layout) -> Result<Vec<u8>, LinkError> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(Endianness::Little, true, &mut bytes);
        let reserved = self.reserve(&mut writer);
        let header = FileHeader {
            os_abi: ELFOSABI_AMDGPU_HSA,
            abi_version: self.version as u8 - 2,
            e_type: elf::ET_DYN,
            e_machine: elf::EM_AMDGPU,
            e_entry: 0,
            e_flags: self.target.elf_flags(),
        };
        writer.write_file_header(&header).map_err(|error| LinkError(error.to_string()))?;
        self.write_segments(&mut writer, layout);
        writer.pad_until(layout.note as usize);
        writer.write(&self.note);
        self.write_loader_tables(&mut writer, &reserved);
        for part in Part::ALL {
            if part == Part::Got {
                self.write_dynamic(&mut writer, layout);
            }
            writer.pad_until(layout.parts[part as usize] as usize);
            writer.write(&self.contents[part as usize]);
        }

        let locals = self.symbols.iter().zip(&reserved.symbols).filter(|(symbol, _)| symbol.is_local());
        let others = self.symbols.iter().zip(&reserved.symbols).filter(|(symbol, _)| !symbol.is_local());
        writer.write_null_symbol();
        locals.chain(others).for_each(|(symbol, &(name, _))| writer.write_symbol(&entry(symbol, name, &reserved)));
        writer.write_shstrtab();
        writer.write_strtab();
        self.write_section_headers(&mut writer, &reserved);
        Ok(bytes)
    }

    fn write_segments(&self, writer: &mut Writer<'_>, layout: &Layout) {
        let start = |part: Part| layout.parts[part as usize];
        let end = |part: Part| start(part) + self.size(part);
        let (read, write, writable) = (elf::PF_R, elf::PF_R | elf::PF_W, Part::Data.displacement());
        let segments: [_; SEGMENTS as usize] = [
            (elf::PT_LOAD, read, 0..end(Part::Descriptors), 0, 0),
            (elf::PT_LOAD, read | elf::PF_X, start(Part::Text)..end(Part::Text), Part::Text.displacement(), 0),
            (elf::PT_LOAD, write, layout.dynamic..end(Part::Data), writable, self.zeros),
            (elf::PT_DYNAMIC, write, layout.dynamic..layout.dynamic + DYNAMIC_BYTES, writable, 0),
            (elf::PT_NOTE, read, layout.note..layout.note + self.note.len() as u64, 0, 0),
        ];
        writer.write_align_program_headers();
        for (p_type, p_flags, stored, displacement, zeros) in segments {
            let (p_offset, p_filesz) = (stored.start, stored.end - stored.start);
            let (p_vaddr, p_memsz) = (p_offset + displacement, p_filesz + zeros);
            let p_align = [(elf::PT_LOAD, PAGE), (elf::PT_DYNAMIC, 8)].into_iter().find(|it| it.0 == p_type);
            let (p_paddr, p_align) = (p_vaddr, p_align.map_or(4, |it| it.1));
            let header = ProgramHeader { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align };
            writer.write_program_header(&header);
        }
    }

    fn write_loader_tables(&self, writer: &mut Writer<'_>, reserved: &Reserved) {
        let layout = &reserved.layout;
        let exported = self.symbols.iter().zip(&reserved.symbols).filter_map(|(it, ids)| Some((it, ids.1?.0)));
        let exported = Vec::from_iter(exported);
        writer.write_null_dynamic_symbol();
        exported.iter().for_each(|&(symbol, name)| writer.write_dynamic_symbol(&entry(symbol, name, reserved)));
        let chains = exported.len() as u32 + 1;
        let hash = |index: u32| Some(elf::hash(exported[index.checked_sub(1)? as usize].0.name.as_bytes()));
        writer.write_hash(chains, chains, hash);
        writer.write_dynstr();
        writer.write_align_relocation();
        for &OutputRelocation { part, offset, kind, symbol, addend } in &self.relocations {
            let (r_sym, r_addend) = match symbol.and_then(|symbol| reserved.symbols[symbol].1) {
                Some((_, number)) => (number, addend),
                None => (0, addend.wrapping_add_unsigned(layout.address(Part::Data))),
            };
            let r_offset = layout.address(part) + offset;
            writer.write_relocation(true, &Rel { r_offset, r_sym, r_type: kind.to_elf(), r_addend });
        }
    }

    fn write_dynamic(&self, writer: &mut Writer<'_>, layout: &Layout) {
        let tables = [
            (elf::DT_SYMTAB, layout.symbols),
            (elf::DT_SYMENT, SYMBOL_BYTES),
            (elf::DT_STRTAB, layout.strings),
            (elf::DT_STRSZ, layout.string_bytes),
            (elf::DT_HASH, layout.hash),
        ];
        let relocations = [
            (elf::DT_RELA, layout.relocations),
            (elf::DT_RELASZ, RELOCATION_BYTES * self.relocations.len() as u64),
            (elf::DT_RELAENT, RELOCATION_BYTES),
        ];
        let relocations = relocations.into_iter().filter(|_| !self.relocations.is_empty());
        let entries = tables.into_iter().chain(relocations).chain(std::iter::repeat((elf::DT_NULL, 0)));
        writer.write_align_dynamic();
        entries.take(DYNAMIC_ENTRIES).for_each(|(tag, value)| writer.write_dynamic(tag, value));
    }

    fn write_section_headers(&self, writer: &mut Writer<'_>, reserved: &Reserved) {
        let layout = &reserved.layout;
        let header = |name, sh_type, flags: u32, sh_addr, sh_offset, sh_size, sh_addralign| SectionHeader {
            name: Some(name),
            sh_type,
            sh_flags: flags.into(),
            sh_addr,
            sh_offset,
            sh_size,
            sh_link: 0,
            sh_info: 0,
            sh_addralign,
            sh_entsize: 0,
        };
        let loaded = |name, kind, at, size, alignment| header(name, kind, elf::SHF_ALLOC, at, at, size, alignment);
        writer.write_null_section_header();
        writer.write_section_header(&loaded(reserved.note_name, elf::SHT_NOTE, layout.note, self.note.len() as u64, 4));
        writer.write_dynsym_section_header(layout.symbols, 1);
        writer.write_hash_section_header(layout.hash);
        writer.write_dynstr_section_header(layout.strings);
        if let Some(name) = reserved.relocations_name {
            let (size, sh_link) = (RELOCATION_BYTES * self.relocations.len() as u64, writer.dynsym_index().0);
            let table = loaded(name, elf::SHT_RELA, layout.relocations, size, 8);
            writer.write_section_header(&SectionHeader { sh_link, sh_entsize: RELOCATION_BYTES, ..table });
        }
        for part in Part::ALL {
            if part == Part::Got {
                writer.write_dynamic_section_header(layout.dynamic + part.displacement());
            }
            let Some((name, _)) = reserved.parts[part as usize] else { continue };
            let kind = if part == Part::Zeros { elf::SHT_NOBITS } else { elf::SHT_PROGBITS };
            let (address, offset, size) = (layout.address(part), layout.parts[part as usize], self.size(part));
            writer.write_section_header(&header(name, kind, part.flags(), address, offset, size, self.alignment(part)));
        }
        writer.write_symtab_section_header(1 + self.symbols.len() as u32 - self.exported_count());
        writer.write_shstrtab_section_header();
        writer.write_strtab_section_header();
    }
}

fn entry(symbol: &OutputSymbol<'_>, name: StringId, reserved: &Reserved) -> Sym {
    let kind = match symbol.place {
        None => elf::STT_NOTYPE,
        Some((Part::Text, _)) => elf::STT_FUNC,
        Some(_) => elf::STT_OBJECT,
    };
    Sym {
        name: Some(name),
        section: symbol.place.and_then(|(part, _)| Some(reserved.parts[part as usize]?.1)),
        st_info: symbol.binding << 4 | kind,
        st_other: symbol.visibility,
        st_shndx: elf::SHN_UNDEF,
        st_value: symbol.place.map_or(0, |(part, offset)| reserved.layout.address(part) + offset),
        st_size: symbol.size,
    }
}
