//! Loads a code object into device memory, and looks up its code and its device variables.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_object::{Binding, CodeObject, Kernel, Relocation, RelocationKind, Segment, SymbolKind};
use waveport_target::{Processor, TargetId};

use crate::MemoryError;
use crate::memory::{Memory, Storage, zeroed};

/// A file's size does not bound its zero-filled data, so this does.
const MAX_IMAGE_SIZE: u64 = 4 << 30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("its segments reach beyond the emulator's limit of {} GiB", MAX_IMAGE_SIZE >> 30)]
    TooLarge,
    #[error("its segments overlap")]
    OverlappingSegments,
    #[error("it needs the symbol `{0}`, which it does not define")]
    UndefinedSymbol(String),
    #[error("it has a dynamic relocation of the unknown type {0}")]
    UnknownRelocation(u32),
    #[error("its relocation at {0:#x} lies outside its segments")]
    StrayRelocation(u64),
    #[error("it is for {0}, and only gfx1250 has an A0 stepping")]
    NoSteppings(Processor),
    #[error(transparent)]
    Memory(#[from] MemoryError),
}

/// A device variable, at its loaded address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub size: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
}

#[derive(Debug)]
pub struct CodeSection {
    pub name: String,
    pub address: u64,
    /// It lies in this range of a segment, which memory may share.
    segment: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl CodeSection {
    pub fn new(name: &str, address: u64, bytes: &[u8]) -> Self {
        Self { name: name.to_owned(), address, segment: Arc::new(bytes.to_vec()), range: 0..bytes.len() }
    }

    pub(crate) fn code_at(&self, address: u64) -> Option<(&Self, &[u8])> {
        let rest = self.segment[self.range.clone()].get(usize::try_from(address.checked_sub(self.address)?).ok()?..)?;
        (address.is_multiple_of(4) && !rest.is_empty()).then_some((self, rest))
    }
}

#[derive(Debug)]
pub struct Module {
    pub(crate) target: TargetId,
    /// What loading adds to the object's own addresses.
    pub(crate) base: u64,
    pub(crate) is_on_a0: bool,
    code: Vec<CodeSection>,
    function_ends: FxHashSet<u64>,
    /// Functions of size 0 at the address of another function, whose code they would run.
    bodiless: FxHashMap<String, u64>,
    variables: FxHashMap<String, Variable>,
}

impl Module {
    pub(crate) fn load(
        object: &CodeObject<'_>,
        imports: &[(&str, u64)],
        memory: &mut Memory,
    ) -> Result<Self, LoadError> {
        let mut image = UnmappedSegments::new(object.segments())?;
        let base = memory.reserve(image.size);
        object.relocations().iter().try_for_each(|relocation| image.relocate(relocation, base, imports))?;

        let of_kind = |kind| object.symbols().iter().filter(move |symbol| symbol.defined && symbol.kind == kind);
        let functions: Vec<_> = of_kind(SymbolKind::Function)
            .map(|it| Function { name: it.name, address: it.address, size: it.size })
            .collect();
        // In reverse, so that a dynamic symbol replaces a local one of the same name.
        let variables = of_kind(SymbolKind::Object).rev().filter_map(|symbol| {
            let size = image.bytes(symbol.address, symbol.size)?.len();
            Some((symbol.name.to_owned(), Variable { address: base + symbol.address, size }))
        });
        let variables = variables.collect();
        let mut code = Vec::new();
        for LoadedSegment { address, bytes, writable } in image.segments {
            let segment = Arc::new(bytes);
            code.extend(object.sections().iter().filter(|section| section.executable).filter_map(|section| {
                let start = usize::try_from(section.address.checked_sub(address)?).ok()?;
                let range = Some(start..start.checked_add(section.data.len())?).filter(|it| it.end <= segment.len())?;
                Some(CodeSection {
                    name: section.name.to_owned(),
                    address: section.address,
                    segment: segment.clone(),
                    range,
                })
            }));
            let storage =
                if writable { Storage::Owned(Arc::unwrap_or_clone(segment)) } else { Storage::Shared(segment) };
            memory.map(base + address, storage, writable);
        }
        Ok(Self { variables, ..Self::resident(object.target(), base, code, &functions) })
    }

    /// Code that another loader has put at `base` plus its own addresses.
    pub fn resident(target: TargetId, base: u64, code: Vec<CodeSection>, functions: &[Function<'_>]) -> Self {
        let with_body = || functions.iter().filter(|function| function.size != 0);
        let starts: FxHashSet<_> = with_body().map(|function| function.address).collect();
        let bodiless = functions.iter().filter(|it| it.size == 0 && starts.contains(&it.address));
        Self {
            target,
            base,
            is_on_a0: false,
            code,
            function_ends: with_body().map(|function| function.address.wrapping_add(function.size)).collect(),
            bodiless: bodiless.map(|function| (function.name.to_owned(), function.address)).collect(),
            variables: FxHashMap::default(),
        }
    }

    /// `None` also for a symbol that does not lie within a segment.
    pub fn variable(&self, name: &str) -> Option<Variable> {
        self.variables.get(name).copied()
    }

    /// What loading has added to the object's own addresses.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The section with an instruction at `address`, and its bytes from there on.
    pub(crate) fn code_at(&self, address: u64) -> Option<(&CodeSection, &[u8])> {
        self.code.iter().find_map(|section| section.code_at(address))
    }

    /// Whether a wave that reaches `address` without a jump has left its function.
    pub(crate) fn ends_function(&self, address: u64) -> bool {
        self.function_ends.contains(&address)
    }

    pub(crate) fn has_body(&self, kernel: &Kernel) -> bool {
        self.code_at(kernel.entry).is_some() && self.bodiless.get(&kernel.name) != Some(&kernel.entry)
    }
}

struct LoadedSegment {
    address: u64,
    bytes: Vec<u8>,
    writable: bool,
}

/// The segments, before they are mapped.
struct UnmappedSegments {
    segments: Vec<LoadedSegment>,
    size: u64,
}

impl UnmappedSegments {
    fn new(segments: &[Segment<'_>]) -> Result<Self, LoadError> {
        let mut sorted: Vec<_> = segments.iter().filter(|segment| segment.memory_size != 0).collect();
        sorted.sort_by_key(|segment| segment.address);
        let mut image = Self { segments: Vec::new(), size: 0 };
        for segment in sorted {
            if segment.address < image.size {
                return Err(LoadError::OverlappingSegments);
            }
            let end = segment.address.checked_add(segment.memory_size);
            image.size = end.filter(|&end| end <= MAX_IMAGE_SIZE).ok_or(LoadError::TooLarge)?;
            let mut bytes = zeroed(usize::try_from(segment.memory_size).map_err(|_| LoadError::TooLarge)?)?;
            bytes[..segment.data.len()].copy_from_slice(segment.data);
            image.segments.push(LoadedSegment { address: segment.address, bytes, writable: segment.writable });
        }
        Ok(image)
    }

    fn bytes(&mut self, address: u64, size: u64) -> Option<&mut [u8]> {
        self.segments.iter_mut().find_map(|segment| {
            let start = usize::try_from(address.checked_sub(segment.address)?).ok()?;
            segment.bytes.get_mut(start..)?.get_mut(..usize::try_from(size).ok()?)
        })
    }

    fn relocate(&mut self, relocation: &Relocation<'_>, base: u64, imports: &[(&str, u64)]) -> Result<(), LoadError> {
        let symbol = match relocation.symbol {
            Some(symbol) if symbol.section.is_some() => base.wrapping_add(symbol.address),
            Some(symbol) if symbol.defined => symbol.address,
            Some(symbol) if let Some(&(_, address)) = imports.iter().find(|(name, _)| *name == symbol.name) => address,
            Some(symbol) if symbol.binding != Binding::Weak => {
                return Err(LoadError::UndefinedSymbol(symbol.name.to_owned()));
            }
            _ => 0,
        };
        let target = symbol.wrapping_add_signed(relocation.addend);
        let (value, size) = match relocation.kind {
            RelocationKind::Abs32 | RelocationKind::Abs32Lo => (target, 4),
            RelocationKind::Abs32Hi => (target >> 32, 4),
            RelocationKind::Abs64 => (target, 8),
            RelocationKind::Relative64 => (base.wrapping_add_signed(relocation.addend), 8),
            RelocationKind::Other(0) => return Ok(()),
            RelocationKind::Other(kind) => return Err(LoadError::UnknownRelocation(kind)),
        };
        let field = self.bytes(relocation.address, size).ok_or(LoadError::StrayRelocation(relocation.address))?;
        field.copy_from_slice(&value.to_le_bytes()[..size as usize]);
        Ok(())
    }
}
