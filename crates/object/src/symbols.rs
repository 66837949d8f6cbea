//! Reads a code object's ELF symbols and dynamic relocations.

use object::read::elf::{Rela, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};
use rustc_hash::FxHashSet;

use crate::Error;
use crate::elf::{Elf, Header};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    /// A valid index into [`CodeObject::sections`](crate::CodeObject::sections); `None` if undefined or absolute.
    pub section: Option<usize>,
    pub binding: Binding,
    pub visibility: Visibility,
    pub defined: bool,
    /// Whether it is in `.dynsym`, where the runtime can look it up.
    pub dynamic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Object,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Default,
    Internal,
    Hidden,
    Protected,
}

/// A value that the loader writes at `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation<'a> {
    pub address: u64,
    pub kind: RelocationKind,
    pub symbol: Option<Symbol<'a>>,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// The low 32 bits of symbol + addend.
    Abs32Lo,
    /// The high 32 bits of symbol + addend.
    Abs32Hi,
    Abs64,
    Abs32,
    /// Load address + addend.
    Relative64,
    Other(u32),
}

impl RelocationKind {
    const NUMBERS: [(Self, u32); 5] =
        [(Self::Abs32Lo, 1), (Self::Abs32Hi, 2), (Self::Abs64, 3), (Self::Abs32, 6), (Self::Relative64, 13)];

    fn from_elf(r_type: u32) -> Self {
        Self::NUMBERS.into_iter().find(|it| it.1 == r_type).map_or(Self::Other(r_type), |it| it.0)
    }

    pub(crate) fn to_elf(self) -> u32 {
        match self {
            Self::Other(r_type) => r_type,
            _ => Self::NUMBERS.into_iter().find(|it| it.0 == self).map_or(0, |it| it.1),
        }
    }
}

impl<'a> Elf<'a> {
    /// The symbols of `.dynsym`, then those that only `.symtab` has.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>, Error> {
        let mut symbols = Vec::new();
        let mut seen = FxHashSet::default();
        for table_type in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
            let table = self.section_table.symbols(LE, self.bytes, table_type)?;
            for index in 1..table.len() {
                let symbol = self.symbol(&table, SymbolIndex(index), table_type == elf::SHT_DYNSYM)?;
                if seen.insert((symbol.name, symbol.address)) {
                    symbols.push(symbol);
                }
            }
        }
        Ok(symbols)
    }

    fn symbol(&self, table: &SymbolTable<'a, Header>, index: SymbolIndex, dynamic: bool) -> Result<Symbol<'a>, Error> {
        let symbol = table.symbol(index)?;
        let name = self.name(table.symbol_name(LE, symbol)?)?;
        let (address, size) = (symbol.st_value(LE), symbol.st_size(LE));
        let section = table.symbol_section(LE, symbol, index)?.map(|section| section.0);
        if address.checked_add(size).is_none() || section.is_some_and(|index| index >= self.section_table.len()) {
            return Err(Error::Malformed(format!("symbol `{name}` has an impossible size or section")));
        }
        Ok(Symbol {
            name,
            address,
            size,
            kind: match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Object,
                _ => SymbolKind::Other,
            },
            section,
            binding: match symbol.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            },
            visibility: match symbol.st_visibility() {
                elf::STV_INTERNAL => Visibility::Internal,
                elf::STV_HIDDEN => Visibility::Hidden,
                elf::STV_PROTECTED => Visibility::Protected,
                _ => Visibility::Default,
            },
            defined: !symbol.is_undefined(LE),
            dynamic,
        })
    }

    pub fn dynamic_relocations(&self) -> Result<Vec<Relocation<'a>>, Error> {
        let table = self.section_table.symbols(LE, self.bytes, elf::SHT_DYNSYM)?;
        let mut relocations = Vec::new();
        for section in self.section_table.iter().filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0)
        {
            if matches!(section.sh_type(LE), elf::SHT_REL | elf::SHT_RELR) {
                return Err(Error::Malformed("its dynamic relocations are not in RELA form".into()));
            }
            let Some((entries, _)) = section.rela(LE, self.bytes)? else { continue };
            for entry in entries {
                relocations.push(Relocation {
                    address: entry.r_offset(LE),
                    kind: RelocationKind::from_elf(entry.r_type(LE, false)),
                    symbol: entry.symbol(LE, false).map(|index| self.symbol(&table, index, true)).transpose()?,
                    addend: entry.r_addend(LE),
                });
            }
        }
        Ok(relocations)
    }
}
