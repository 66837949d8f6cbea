//! Keeps the exact bounds of the program's buffers and device variables, and where it allocated and freed them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

const PAGE: u64 = 4096;
/// An address without memory is blamed on a buffer that lies at most this far away.
const NEIGHBOURHOOD: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllocationKind {
    /// Only kernels write to it, so it is known which bytes are unwritten.
    Device,
    /// Pinned or managed memory, which the host writes to unseen.
    HostVisible,
    Variable(String),
}

/// A call on the host's stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub file: PathBuf,
    /// In that file.
    pub address: u64,
}

#[derive(Debug)]
pub struct Allocation {
    pub bytes: Range<u64>,
    /// The end of the padding after it, which belongs to nothing else.
    pub limit: u64,
    pub kind: AllocationKind,
    pub allocated: Vec<Caller>,
    pub freed: Option<Vec<Caller>>,
}

/// What an access needs to know of the addresses around it.
#[derive(Clone, Default)]
pub struct Extent {
    /// With the padding. It is empty if no allocation is known there.
    pub owned: Range<u64>,
    /// It is empty after a free.
    pub valid: Range<u64>,
    pub starts_unwritten: bool,
}

#[derive(Default)]
pub struct Allocations {
    by_start: BTreeMap<u64, Allocation>,
}

impl Allocations {
    pub fn add(&mut self, allocation: Allocation) {
        self.forget(allocation.bytes.start..allocation.limit);
        self.by_start.insert(allocation.bytes.start, allocation);
    }

    /// Drops those that overlap these addresses.
    pub fn forget(&mut self, addresses: Range<u64>) {
        let first = self.holding(addresses.start).map_or(addresses.start, |it| it.bytes.start);
        self.by_start.extract_if(first..addresses.end, |_, _| true).for_each(drop);
    }

    pub fn starting_at(&mut self, address: u64) -> Option<&mut Allocation> {
        self.by_start.get_mut(&address)
    }

    pub fn holding(&self, address: u64) -> Option<&Allocation> {
        self.by_start.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.limit)
    }

    pub fn nearest(&self, address: u64) -> Option<&Allocation> {
        let neighbours =
            self.by_start.range(..=address).next_back().into_iter().chain(self.by_start.range(address..).next());
        let distance = |it: &&Allocation| address.abs_diff(address.clamp(it.bytes.start, it.bytes.end));
        self.holding(address)
            .or(neighbours.map(|(_, it)| it).min_by_key(distance).filter(|it| distance(it) < NEIGHBOURHOOD))
    }

    pub fn extent(&self, address: u64) -> Extent {
        self.holding(address).map_or_else(Extent::default, |it| Extent {
            owned: it.bytes.start..it.limit,
            valid: if it.freed.is_some() { 0..0 } else { it.bytes.clone() },
            starts_unwritten: it.kind == AllocationKind::Device,
        })
    }
}

/// The device variables of a code object that is loaded at `base`.
pub fn variables(object: &waveport_object::CodeObject<'_>, base: u64) -> Vec<Allocation> {
    /// clang adds a byte of this name to each translation unit, which nothing uses.
    const UNIT_MARK: &str = "__hip_cuid_";
    let is_writable =
        |symbol: &&waveport_object::Symbol<'_>| symbol.section.is_some_and(|index| object.sections()[index].writable);
    let symbols =
        object.symbols().iter().filter(is_writable).filter(|it| it.size != 0 && !it.name.starts_with(UNIT_MARK));
    let by_address = BTreeMap::from_iter(symbols.map(|symbol| (base.wrapping_add(symbol.address), symbol)));
    let variable = |(&start, symbol): (&u64, &&waveport_object::Symbol<'_>)| {
        let (end, section) = (start.checked_add(symbol.size)?, &object.sections()[symbol.section?]);
        let next = by_address.range(start + 1..).next().map_or(u64::MAX, |(&next, _)| next);
        // Without a symbol table, the rest of the section may hold variables that have no symbol.
        let is_whole = object.symbols().iter().any(|it| !it.dynamic)
            || symbol.address + symbol.size == section.address + section.size;
        let limit = if is_whole { end.checked_next_multiple_of(PAGE)?.min(next) } else { end };
        let kind = AllocationKind::Variable(waveport_object::demangled(symbol.name));
        (end <= next).then(|| Allocation { bytes: start..end, limit, kind, allocated: Vec::new(), freed: None })
    };
    by_address.iter().filter_map(variable).collect()
}
