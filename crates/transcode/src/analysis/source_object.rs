//! Answers questions about the layout of the code object that holds the source's kernels.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use waveport_object::link::image_start;
use waveport_object::{CodeObject, Kernel, Relocation, RelocationKind, SymbolKind};

pub struct SourceObject<'a> {
    pub object: &'a CodeObject<'a>,
    /// The address at which the image of its data starts.
    pub image_start: u64,
    /// The address after its last section.
    pub image_end: u64,
    /// Whether the loader writes into its code.
    pub has_relocations_in_code: bool,
    /// The start and the end of each function symbol, in order.
    functions: Vec<(u64, u64)>,
    code_pointers: OnceLock<CodePointers>,
}

struct CodePointers {
    in_got: FxHashMap<u64, u64>,
    are_in_data: bool,
}

impl<'a> SourceObject<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        let symbols = object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function && symbol.defined);
        let mut functions = Vec::from_iter(symbols.map(|it| (it.address, it.address.saturating_add(it.size))));
        functions.sort_unstable();
        let loaded = object.sections().iter().filter(|section| section.allocated);
        let image_end = loaded.map(|section| section.address.saturating_add(section.size)).max().unwrap_or(0);
        let has_relocations_in_code =
            object.relocations().iter().any(|it| object.code_at(it.address).is_some_and(|code| !code.is_empty()));
        Self {
            object,
            image_start: image_start(object),
            image_end,
            has_relocations_in_code,
            functions,
            code_pointers: OnceLock::new(),
        }
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.object.code_at(address).is_some_and(|code| !code.is_empty())
    }

    /// A kernel without a body lies at the end of its section, or at the start of the next function.
    pub fn has_body(&self, kernel: &Kernel) -> bool {
        let is_shared = || self.last_function_from(kernel.entry).is_some_and(|(_, end)| end > kernel.entry);
        self.is_code(kernel.entry) && (kernel.code_size != 0 || !is_shared())
    }

    /// Control never runs past this address, though code after a trap or a call may seem to.
    pub fn end_of_function(&self, address: u64) -> u64 {
        let next = self.functions.get(self.functions.partition_point(|&(start, _)| start <= address));
        let end_of_section = address.saturating_add(self.object.code_at(address).map_or(0, <[u8]>::len) as u64);
        end_of_section.min(match self.last_function_from(address) {
            Some((_, end)) if end > address => end,
            _ => next.map_or(u64::MAX, |&(start, _)| start),
        })
    }

    /// The last function that starts at or before the address.
    fn last_function_from(&self, address: u64) -> Option<(u64, u64)> {
        self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last().copied()
    }

    /// The code that an entry of the GOT points to.
    pub fn code_in_got(&self, entry: u64) -> Option<u64> {
        self.code_pointers().in_got.get(&entry).copied()
    }

    /// Whether any variable starts out as a pointer to code.
    pub fn has_code_pointers_in_data(&self) -> bool {
        self.code_pointers().are_in_data
    }

    fn code_pointers(&self) -> &CodePointers {
        self.code_pointers.get_or_init(|| {
            let pointee = |it: &Relocation<'_>| match (it.kind, it.symbol) {
                (RelocationKind::Relative64, _) => Some(it.addend as u64),
                (_, symbol) => {
                    symbol.filter(|it| it.defined).map(|symbol| symbol.address.wrapping_add_signed(it.addend))
                }
            };
            let pointers = self.object.relocations().iter().filter_map(|it| Some((it.address, pointee(it)?)));
            let is_got = |address| self.object.section_at(address).is_some_and(|section| section.name == ".got");
            let (in_got, in_data): (FxHashMap<_, _>, _) =
                pointers.filter(|&(_, pointee)| self.is_code(pointee)).partition(|&(address, _)| is_got(address));
            CodePointers { in_got, are_in_data: !in_data.is_empty() }
        })
    }
}
