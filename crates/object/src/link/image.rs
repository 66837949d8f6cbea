//! Builds the *image*, the output's copy of the source's data sections.
//!
//! Code reaches data by PC-relative addresses, so the sections keep their offsets from each other. If any kernel takes
//! an address, the image also holds the source's code, which is never run.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{OutputFile, OutputRelocation, OutputSymbol, Part};
use super::{IMAGE_SYMBOL, LinkError};
use crate::{CodeObject, Relocation, RelocationKind, Section, Symbol, SymbolKind};

/// Of the part that the file holds. Gaps between sections count, so a small file could ask for any amount.
const MAX_STORED_BYTES: u64 = 1 << 31;
/// The loader's own tables, which no kernel reads.
const TABLES: [&str; 7] = [".note", ".dynsym", ".dynstr", ".hash", ".gnu.hash", ".rela", ".dynamic"];
/// Loaders align an object to a page, so no more can be promised.
const MAX_ALIGNMENT: u64 = 4096;

fn contents<'a>(source: &'a CodeObject<'a>) -> impl Iterator<Item = (usize, &'a Section<'a>)> {
    let is_content = |section: &Section<'_>| !TABLES.iter().any(|table| section.name.starts_with(table));
    source.sections().iter().enumerate().filter(move |(_, section)| section.allocated && is_content(section))
}

fn alignment(sections: &[&Section<'_>]) -> u64 {
    sections.iter().map(|section| section.align.min(MAX_ALIGNMENT)).max().unwrap_or(1)
}

fn aligned_start(sections: &[&Section<'_>]) -> u64 {
    let lowest = sections.iter().map(|section| section.address).min().unwrap_or(0);
    lowest - lowest % alignment(sections)
}

/// The source address at which a whole image starts.
pub fn image_start(source: &CodeObject<'_>) -> u64 {
    aligned_start(&contents(source).map(|(_, section)| section).collect::<Vec<_>>())
}

pub struct DataImage<'a> {
    source: &'a CodeObject<'a>,
    sections: Vec<&'a Section<'a>>,
    variables: Vec<&'a Symbol<'a>>,
    /// The source addresses whose bytes are stored. Zeros follow up to `end`.
    stored: Range<u64>,
    end: u64,
}

impl<'a> DataImage<'a> {
    pub fn new(source: &'a CodeObject<'a>, is_addressed: bool) -> Result<Self, LinkError> {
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
            return Err(LinkError(format!("its data is spread over more than {MAX_STORED_BYTES} bytes")));
        }
        if let Some(stray) = variables.iter().find(|it| it.address < start || it.address + it.size > end) {
            return Err(LinkError(format!("the variable `{}` lies outside its section", stray.name)));
        }
        Ok(Self { source, sections, variables, stored, end })
    }

    pub fn empty(source: &'a CodeObject<'a>) -> Self {
        Self { source, sections: Vec::new(), variables: Vec::new(), stored: 0..0, end: 0 }
    }

    /// The file must have its kernels' symbols already.
    pub fn add_to(&self, file: &mut OutputFile<'a>) -> Result<(), LinkError> {
        if self.sections.is_empty() {
            return Ok(());
        }
        let mut bytes = vec![0; (self.stored.end - self.stored.start) as usize];
        for section in self.sections.iter().filter(|section| !section.data.is_empty()) {
            bytes[(section.address - self.stored.start) as usize..][..section.data.len()].copy_from_slice(section.data);
        }
        file.set_image(bytes, self.end - self.stored.end, alignment(&self.sections));
        file.symbols.push(OutputSymbol::local(IMAGE_SYMBOL, Part::Data));
        for variable in &self.variables {
            let (part, offset) = match variable.address.checked_sub(self.stored.end) {
                Some(offset) => (Part::Zeros, offset),
                None => (Part::Data, variable.address - self.stored.start),
            };
            file.symbols.push(OutputSymbol::like(variable, Some((part, offset))));
        }
        self.add_relocations(file)
    }

    fn add_relocations(&self, file: &mut OutputFile<'a>) -> Result<(), LinkError> {
        let kernels = self.source.kernels().iter();
        let kernel_addresses: FxHashSet<u64> = kernels.flat_map(|it| [it.descriptor_address, it.entry]).collect();
        let is_kernel = |symbol: &Symbol<'_>| {
            kernel_addresses.contains(&symbol.address)
                && (symbol.kind == SymbolKind::Function || symbol.name.ends_with(".kd"))
        };
        let exported = file.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local());
        let mut by_name: FxHashMap<&str, usize> = exported.map(|(index, symbol)| (symbol.name, index)).collect();
        for &Relocation { address, kind, symbol, addend } in self.source.relocations() {
            let refused = || LinkError(format!("its relocation at {address:#x} is not supported"));
            if address < self.stored.start || address.saturating_add(8) > self.stored.end {
                return Err(refused());
            }
            let in_image = |base: u64| {
                (RelocationKind::Relative64, None, addend.wrapping_add(base.wrapping_sub(self.stored.start) as i64))
            };
            let (kind, symbol, addend) = match (kind, symbol) {
                (RelocationKind::Relative64, _) => in_image(0),
                (RelocationKind::Abs64, Some(symbol)) if symbol.section.is_some() && !is_kernel(&symbol) => {
                    in_image(symbol.address)
                }
                (RelocationKind::Abs64, Some(symbol)) => {
                    let index = by_name.entry(symbol.name).or_insert_with(|| {
                        file.symbols.push(OutputSymbol::like(&symbol, None));
                        file.symbols.len() - 1
                    });
                    (kind, Some(*index), addend)
                }
                _ => return Err(refused()),
            };
            let offset = address - self.stored.start;
            file.relocations.push(OutputRelocation { part: Part::Data, offset, kind, symbol, addend });
        }
        Ok(())
    }
}
