//! Builds the *image*, the output's copy of the source's data sections.
//!
//! Code reaches data by PC-relative addresses, so the sections keep their offsets from each other. If any kernel takes
//! an address, the image also holds the source's code, which is never run.

use std::ops::Range;

use object::write::{Object, Relocation as NewRelocation, SectionId, Symbol as NewSymbol, SymbolId, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, FileFlags, RelocationFlags, SectionFlags, SectionKind};
use object::{SymbolFlags, SymbolScope, elf};
use rustc_hash::FxHashSet;
use waveport_object::{Binding, CodeObject, Relocation, RelocationKind, Section, Symbol, SymbolKind, Visibility};
use waveport_target::TargetId;

use crate::Error;
use crate::image::{IMAGE_SYMBOL, aligned_start, alignment, contents};

/// Of the part that the file holds. Gaps between sections count, so a small file could ask for any amount.
const MAX_STORED_BYTES: u64 = 1 << 31;
const E_MACHINE: Range<usize> = 18..20;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const R_AMDGPU_ABS64: u32 = 3;

pub struct DataImage<'a> {
    source: &'a CodeObject<'a>,
    sections: Vec<&'a Section<'a>>,
    variables: Vec<&'a Symbol<'a>>,
    kernel_symbols: FxHashSet<u64>,
    /// The source addresses whose bytes are stored. Zeros follow up to `end`.
    stored: Range<u64>,
    end: u64,
}

impl<'a> DataImage<'a> {
    pub fn new(source: &'a CodeObject<'a>, is_addressed: bool) -> Result<Self, Error> {
        let descriptors: FxHashSet<u64> = source.kernels().iter().map(|kernel| kernel.descriptor_address).collect();
        let is_descriptor = |symbol: &Symbol<'_>| descriptors.contains(&symbol.address) && symbol.name.ends_with(".kd");
        let holders: FxHashSet<usize> = contents(source).filter(|it| !it.1.executable).map(|it| it.0).collect();
        let is_variable = |symbol: &&Symbol<'_>| {
            symbol.dynamic && !is_descriptor(symbol) && symbol.section.is_some_and(|index| holders.contains(&index))
        };
        let variables: Vec<&Symbol<'_>> = source.symbols().iter().filter(is_variable).collect();
        let is_whole = is_addressed || !source.relocations().is_empty();
        let is_needed = |index| is_whole || variables.iter().any(|variable| variable.section == Some(index));
        let sections: Vec<&Section<'_>> = contents(source).filter(|it| is_needed(it.0)).map(|it| it.1).collect();

        let start = aligned_start(&sections);
        let filled = sections.iter().filter(|section| !section.data.is_empty());
        let stored = start..filled.map(|it| it.address.saturating_add(it.data.len() as u64)).max().unwrap_or(start);
        let end = sections.iter().map(|it| it.address.saturating_add(it.size)).fold(stored.end, u64::max);
        if stored.end - start > MAX_STORED_BYTES || end - start > u64::from(u32::MAX) * 256 {
            return Err(Error::Refused(format!("its data is spread over more than {MAX_STORED_BYTES} bytes")));
        }
        if let Some(stray) = variables.iter().find(|it| it.address < start || it.address + it.size > end) {
            return Err(Error::Refused(format!("the variable `{}` lies outside its section", stray.name)));
        }
        let kernel_symbols = descriptors.iter().copied().chain(source.kernels().iter().map(|it| it.entry)).collect();
        Ok(Self { source, sections, variables, kernel_symbols, stored, end })
    }

    pub fn empty(source: &'a CodeObject<'a>) -> Self {
        let (sections, variables, kernel_symbols) = Default::default();
        Self { source, sections, variables, kernel_symbols, stored: 0..0, end: 0 }
    }

    /// A relocatable object with the image and the metadata note.
    pub fn object(&self, target: TargetId, note: Vec<u8>) -> Result<Vec<u8>, Error> {
        // The writer does not know AMDGPU. This architecture has the same layout, and the machine is set afterwards.
        let mut file = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let abi_version = super::version(self.source, target) as u8 - 2;
        file.flags = FileFlags::Elf { os_abi: ELFOSABI_AMDGPU_HSA, abi_version, e_flags: target.elf_flags() };
        let notes = file.add_section(Vec::new(), b".note".to_vec(), SectionKind::Note);
        file.section_mut(notes).flags = SectionFlags::Elf { sh_flags: elf::SHF_ALLOC.into() };
        file.set_section_data(notes, note, 4);
        if !self.sections.is_empty() {
            self.add_data(&mut file)?;
        }
        let mut bytes = file.write().map_err(Error::unusable)?;
        bytes[E_MACHINE].copy_from_slice(&elf::EM_AMDGPU.to_le_bytes());
        Ok(bytes)
    }

    fn add_data(&self, file: &mut Object<'_>) -> Result<(), Error> {
        let mut bytes = vec![0; (self.stored.end - self.stored.start) as usize];
        for section in self.sections.iter().filter(|section| !section.data.is_empty()) {
            bytes[(section.address - self.stored.start) as usize..][..section.data.len()].copy_from_slice(section.data);
        }
        let data = file.add_section(Vec::new(), b".data".to_vec(), SectionKind::Data);
        file.set_section_data(data, bytes, alignment(self.sections.iter().copied()));
        let zeros = file.add_section(Vec::new(), b".bss".to_vec(), SectionKind::UninitializedData);
        file.append_section_bss(zeros, self.end - self.stored.end, 1);

        let hidden = (elf::STB_GLOBAL, elf::STV_HIDDEN);
        let image = add_symbol(file, IMAGE_SYMBOL, Some((data, 0)), 0, hidden);
        for variable in &self.variables {
            let place = match variable.address.checked_sub(self.stored.end) {
                Some(offset) => (zeros, offset),
                None => (data, variable.address - self.stored.start),
            };
            add_symbol(file, variable.name, Some(place), variable.size, linkage(variable));
        }
        self.source.relocations().iter().try_for_each(|relocation| self.add_relocation(file, data, image, relocation))
    }

    fn add_relocation(
        &self,
        file: &mut Object<'_>,
        data: SectionId,
        image: SymbolId,
        old: &Relocation<'_>,
    ) -> Result<(), Error> {
        let refused = || Error::Refused(format!("its relocation at {:#x} is not supported", old.address));
        let is_kernel = |symbol: &Symbol<'_>| {
            self.kernel_symbols.contains(&symbol.address)
                && (symbol.kind == SymbolKind::Function || symbol.name.ends_with(".kd"))
        };
        let in_image = |address: u64| (image, old.addend.wrapping_add(address.wrapping_sub(self.stored.start) as i64));
        let (symbol, addend) = match (old.kind, old.symbol) {
            (RelocationKind::Relative64, _) => in_image(0),
            (RelocationKind::Abs64, Some(symbol)) if symbol.section.is_some() && !is_kernel(&symbol) => {
                in_image(symbol.address)
            }
            (RelocationKind::Abs64, Some(symbol)) => {
                let known = file.symbol_id(symbol.name.as_bytes());
                (known.unwrap_or_else(|| add_symbol(file, symbol.name, None, 0, linkage(&symbol))), old.addend)
            }
            _ => return Err(refused()),
        };
        if old.address < self.stored.start || old.address.saturating_add(8) > self.stored.end {
            return Err(refused());
        }
        let (offset, flags) = (old.address - self.stored.start, RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 });
        file.add_relocation(data, NewRelocation { offset, symbol, addend, flags }).map_err(Error::unusable)
    }

    /// The linker places the image's two parts, so see that it left no gap and put nothing else there.
    pub fn check(&self, output: &CodeObject<'_>) -> Result<(), Error> {
        let extent =
            |name| output.sections().iter().find(|section| section.name == name).map(|it| (it.address, it.size));
        let zeros = self.end - self.stored.end;
        let expected = extent(".data").map(|(image, _)| (image + (self.stored.end - self.stored.start), zeros));
        if zeros == 0 || extent(".bss") == expected { Ok(()) } else { Err(Error::unusable("its data has a gap")) }
    }
}

fn linkage(symbol: &Symbol<'_>) -> (u8, u8) {
    let binding = if symbol.binding == Binding::Weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
    (binding, if symbol.visibility == Visibility::Protected { elf::STV_PROTECTED } else { elf::STV_DEFAULT })
}

fn add_symbol(
    file: &mut Object<'_>,
    name: &str,
    place: Option<(SectionId, u64)>,
    size: u64,
    linkage: (u8, u8),
) -> SymbolId {
    let kind = if place.is_some() { elf::STT_OBJECT } else { elf::STT_NOTYPE };
    file.add_symbol(NewSymbol {
        name: name.into(),
        value: place.map_or(0, |(_, offset)| offset),
        size,
        kind: object::SymbolKind::Data,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: place.map_or(SymbolSection::Undefined, |(section, _)| SymbolSection::Section(section)),
        flags: SymbolFlags::Elf { st_info: linkage.0 << 4 | kind, st_other: linkage.1 },
    })
}
