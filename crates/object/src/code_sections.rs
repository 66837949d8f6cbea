//! Lists a code object's executable sections and their symbols, for the disassembler.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_NOTYPE, STT_OBJECT, STT_SECTION};
use object::read::elf::Sym;

use crate::elf::Elf;
use crate::{Error, Section, SymbolKind};

pub struct CodeSection<'a> {
    pub section: Section<'a>,
    /// The name, address and kind of each of its symbols. A plain label's kind is `Other`.
    pub symbols: Vec<(&'a str, u64, SymbolKind)>,
}

/// This reads no metadata, which takes longer to decode than the code takes to print. So it also serves relocatable
/// objects, and those whose metadata is broken.
pub fn code_sections(bytes: &[u8]) -> Result<Vec<CodeSection<'_>>, Error> {
    let elf = Elf::parse(bytes)?;
    if elf.section_table.is_empty() {
        return Err(Error::Malformed("it has no section table".into()));
    }
    let executable = elf.sections()?.into_iter().enumerate().filter(|(_, section)| section.executable);
    let mut sections: BTreeMap<_, _> =
        executable.map(|(index, section)| (index, CodeSection { section, symbols: Vec::new() })).collect();
    let mut table = elf.section_table.symbols(LE, bytes, SHT_SYMTAB)?;
    if table.is_empty() {
        table = elf.section_table.symbols(LE, bytes, SHT_DYNSYM)?;
    }
    for (index, symbol) in table.enumerate() {
        let section = table.symbol_section(LE, symbol, index)?;
        let Some(section) = section.and_then(|section| sections.get_mut(&section.0)) else { continue };
        let kind = match symbol.st_type() {
            STT_SECTION => continue,
            STT_NOTYPE => SymbolKind::Other,
            STT_OBJECT => SymbolKind::Object,
            _ => SymbolKind::Function,
        };
        let name = elf.name(table.symbol_name(LE, symbol)?)?;
        section.symbols.extend((!name.is_empty()).then_some((name, symbol.st_value(LE), kind)));
    }
    Ok(sections.into_values().collect())
}
