//! Defines the symbols with which a disassembly names addresses.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symbol<'a> {
    pub address: u64,
    pub name: &'a str,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    /// A symbol without a type. Branches to it are printed with its name.
    Label,
    Data,
    Function,
}
