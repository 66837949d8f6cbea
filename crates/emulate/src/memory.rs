//! Implements global memory as separate regions with unmapped space between them, so that a stray access faults.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

/// Where a device's own buffers start. Above 4 GiB, so that a pointer that loses its high half faults.
pub const FIRST_ADDRESS: u64 = 0x7000_0000_0000;

/// Reservations lie at least this far apart, so that a stray index seldom lands in a neighbour.
const GAP: u64 = 1 << 28;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("{bytes} bytes at {address:#x} lie outside every buffer{}", nearest(*.address, .neighbour))]
    Unmapped {
        address: u64,
        bytes: usize,
        /// The region that the address just missed.
        neighbour: Option<Range<u64>>,
    },
    #[error("{address:#x} is read-only")]
    ReadOnly { address: u64 },
    #[error("there is not enough memory for {bytes} bytes")]
    Exhausted { bytes: usize },
}

fn nearest(address: u64, neighbour: &Option<Range<u64>>) -> String {
    neighbour.as_ref().map_or_else(String::new, |Range { start, end }| {
        format!(": at offset {} of one of {} bytes", address.wrapping_sub(*start) as i64, end - start)
    })
}

pub enum Storage {
    Owned(Vec<u8>),
    /// A segment that kernels only read. It is copied if anything else writes to it.
    Shared(Arc<Vec<u8>>),
    /// The host's own memory, which it may change between any two instructions.
    Lent(&'static mut [u8]),
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Lent(bytes) => bytes,
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Shared(bytes) => Arc::make_mut(bytes).as_mut_slice(),
            Self::Owned(bytes) => bytes,
            Self::Lent(bytes) => bytes,
        }
    }
}

struct Region {
    address: u64,
    bytes: Storage,
    writable: bool,
}

impl Region {
    #[inline]
    fn range(&self, address: u64, bytes: usize) -> Option<Range<usize>> {
        let start = usize::try_from(address.wrapping_sub(self.address)).ok()?;
        let end = start.checked_add(bytes)?;
        (end <= self.bytes.len()).then_some(start..end)
    }
}

/// Stores the second number in 4 or 8 bytes if they still hold the first, and tells whether they did.
pub type Exchange = fn(&mut [u8], u64, u64) -> bool;

pub struct Memory {
    /// The payloads that kernels have sent to the host, and that it has not taken yet.
    pub interrupts: BTreeSet<u32>,
    /// How every atomic stores.
    pub exchange: Exchange,
    /// Sorted by address.
    regions: Vec<Region>,
    next_address: u64,
    last_used: Cell<usize>,
}

pub fn zeroed(bytes: usize) -> Result<Vec<u8>, MemoryError> {
    // `vec!` leaves large zeroed pages untouched but aborts on failure, so this asks first.
    Vec::<u8>::new().try_reserve_exact(bytes).map_err(|_| MemoryError::Exhausted { bytes })?;
    Ok(vec![0; bytes])
}

impl Memory {
    pub fn new() -> Self {
        Self {
            interrupts: BTreeSet::new(),
            exchange: |bytes, _, new| {
                bytes.copy_from_slice(&new.to_le_bytes()[..bytes.len()]);
                true
            },
            regions: Vec::new(),
            next_address: FIRST_ADDRESS,
            last_used: Cell::new(0),
        }
    }

    /// Memory with the same contents at the same addresses.
    pub fn duplicate(&self) -> Self {
        let copy = |region: &Region| match &region.bytes {
            Storage::Shared(bytes) => Region { bytes: Storage::Shared(bytes.clone()), ..*region },
            bytes => Region { bytes: Storage::Owned(bytes.to_vec()), ..*region },
        };
        Self { regions: self.regions.iter().map(copy).collect(), next_address: self.next_address, ..Self::new() }
    }

    /// Sets aside addresses for [`map`](Self::map). They are never reused, so a stale pointer faults.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        let address = self.next_address;
        self.next_address += bytes.next_multiple_of(GAP) + GAP;
        address
    }

    pub fn map(&mut self, address: u64, bytes: Storage, writable: bool) {
        let position = self.regions.partition_point(|region| region.address < address);
        self.regions.insert(position, Region { address, bytes, writable });
    }

    pub fn add(&mut self, bytes: Vec<u8>, writable: bool) -> u64 {
        let address = self.reserve(bytes.len() as u64);
        self.map(address, Storage::Owned(bytes), writable);
        address
    }

    /// Removes the region that starts at `address`, if there is one, and returns its contents unless they were lent.
    pub fn remove(&mut self, address: u64) -> Option<Vec<u8>> {
        let position = self.regions.binary_search_by_key(&address, |region| region.address).ok()?;
        match self.regions.remove(position).bytes {
            Storage::Owned(bytes) => Some(bytes),
            Storage::Shared(bytes) => Some(Arc::unwrap_or_clone(bytes)),
            Storage::Lent(_) => None,
        }
    }

    #[inline]
    pub fn bytes(&self, address: u64, bytes: usize) -> Result<&[u8], MemoryError> {
        let (index, range) = self.find(address, bytes)?;
        Ok(&self.regions[index].bytes[range])
    }

    /// For a kernel's stores, which respect read-only regions.
    #[inline]
    pub fn writable_bytes(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], MemoryError> {
        let (index, range) = self.find(address, bytes)?;
        let region = &mut self.regions[index];
        if region.writable { Ok(&mut region.bytes[range]) } else { Err(MemoryError::ReadOnly { address }) }
    }

    /// For the host's stores, which may set constants.
    pub fn bytes_mut(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], MemoryError> {
        let (index, range) = self.find(address, bytes)?;
        Ok(&mut self.regions[index].bytes[range])
    }

    /// The start and contents of the whole region that holds these bytes.
    #[inline]
    pub fn region(&self, address: u64, bytes: usize) -> Result<(u64, &[u8]), MemoryError> {
        let region = &self.regions[self.find(address, bytes)?.0];
        Ok((region.address, &region.bytes))
    }

    #[inline]
    fn find(&self, address: u64, bytes: usize) -> Result<(usize, Range<usize>), MemoryError> {
        let index = self.last_used.get();
        match self.regions.get(index).and_then(|region| region.range(address, bytes)) {
            Some(range) => Ok((index, range)),
            None => self.search(address, bytes),
        }
    }

    fn search(&self, address: u64, bytes: usize) -> Result<(usize, Range<usize>), MemoryError> {
        let index = self.regions.partition_point(|region| region.address <= address).saturating_sub(1);
        if let Some(range) = self.regions.get(index).and_then(|region| region.range(address, bytes)) {
            self.last_used.set(index);
            return Ok((index, range));
        }
        let extents = self.regions.iter().map(|region| region.address..region.address + region.bytes.len() as u64);
        let distance = |extent: &Range<u64>| address.abs_diff(address.clamp(extent.start, extent.end));
        let neighbour = extents.min_by_key(distance).filter(|extent| distance(extent) < GAP / 2);
        Err(MemoryError::Unmapped { address, bytes, neighbour })
    }
}
