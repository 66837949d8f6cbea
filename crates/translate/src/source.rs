//! Holds what all kernels of the source code object share: the lifter, function boundaries and constant pointers.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::{Lifter, Unsupported};
use waveport_object::{CodeObject, Kernel, RelocationKind, Section, SymbolKind};
use waveport_target::WaveSize;

/// Written by the loader alone, although they are marked writable.
const LOADER_SECTIONS: [&str; 2] = [".got", ".data.rel.ro"];

pub struct SourceObject<'a> {
    pub object: &'a CodeObject<'a>,
    /// Whether its kernels' LDS moves to the [pool](crate::lds_pool).
    pub lds_in_memory: bool,
    /// For the processor's usual wave size.
    pub lifter: Lifter,
    /// The address at which a whole copy of the object's code and data starts.
    pub image_start: u64,
    /// Where functions end and kernels start. Code never falls through to one of these.
    boundaries: FxHashSet<u64>,
    sized_functions: FxHashSet<u64>,
    /// The functions that are not kernels, in order.
    pub callable: Vec<u64>,
    /// Those of them that a pointer from memory may lead to, once a kernel has needed that.
    pub escaping_functions: OnceLock<BTreeSet<u64>>,
    constant_pointers: FxHashMap<u64, u64>,
}

impl<'a> SourceObject<'a> {
    pub fn new(object: &'a CodeObject<'a>, lds_in_memory: bool) -> Result<Self, Unsupported> {
        let lifter = Lifter::new(object.target(), object.target().processor.default_wave_size())?;
        let functions = || object.symbols().iter().filter(|it| it.kind == SymbolKind::Function && it.size > 0);
        let entries: FxHashSet<u64> = object.entry_points().iter().copied().collect();
        let callable: BTreeSet<u64> = functions().map(|it| it.address).filter(|it| !entries.contains(it)).collect();
        let is_constant = |section: &Section<'_>| !section.writable || LOADER_SECTIONS.contains(&section.name);
        let pointers = object.relocations().iter().filter_map(|relocation| {
            object.section_at(relocation.address).filter(|section| is_constant(section))?;
            let base = match relocation.kind {
                RelocationKind::Relative64 => 0,
                RelocationKind::Abs64 => relocation.symbol.filter(|symbol| symbol.defined)?.address,
                _ => return None,
            };
            Some((relocation.address, base.wrapping_add_signed(relocation.addend)))
        });
        Ok(Self {
            object,
            lds_in_memory,
            lifter,
            image_start: waveport_object::link::image_start(object),
            boundaries: functions().map(|function| function.address + function.size).chain(entries).collect(),
            sized_functions: functions().map(|function| function.address).collect(),
            constant_pointers: pointers.collect(),
            escaping_functions: OnceLock::new(),
            callable: callable.into_iter().collect(),
        })
    }

    pub fn lifter_for(&self, wave: WaveSize) -> Result<Lifter, Unsupported> {
        Lifter::new(self.object.target(), wave)
    }

    pub fn has_instruction_at(&self, address: u64) -> bool {
        address.is_multiple_of(4) && self.object.code_at(address).is_some()
    }

    /// Whether a function that is no kernel starts there.
    pub fn is_function(&self, address: u64) -> bool {
        self.callable.binary_search(&address).is_ok()
    }

    /// The start of the last such function that starts at or before `address`.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        self.callable[..self.callable.partition_point(|&start| start <= address)].last().copied()
    }

    pub fn is_boundary(&self, address: u64) -> bool {
        self.boundaries.contains(&address)
    }

    /// Whether the kernel is empty, so that the code at its entry belongs to the function after it.
    pub fn starts_in_another_function(&self, kernel: &Kernel) -> bool {
        kernel.code_size == 0 && self.sized_functions.contains(&kernel.entry)
    }

    /// The address in the object that the pointer at `address` always holds.
    pub fn constant_pointer(&self, address: u64) -> Option<u64> {
        self.constant_pointers.get(&address).copied()
    }
}
