//! Implements global memory as separate regions with unmapped space between them, so that a stray access faults.

#![expect(unsafe_code, reason = "shares memory between threads")]

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use crate::window::Window;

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
    /// A segment that kernels only read. It is copied if the host writes to it.
    Shared(Arc<Vec<u8>>),
    /// The host's own memory, which it may change at any time.
    Lent,
}

struct Region {
    address: u64,
    host: *mut u8,
    size: usize,
    writable: bool,
    storage: Storage,
}

// SAFETY: through a shared reference, the bytes change only by way of a `Window`, whose accesses may race.
unsafe impl Send for Region {}
// SAFETY: the same.
unsafe impl Sync for Region {}

impl Region {
    fn new(address: u64, mut storage: Storage, writable: bool) -> Self {
        let (host, size, writable) = match &mut storage {
            Storage::Owned(bytes) => (bytes.as_mut_ptr(), bytes.len(), writable),
            Storage::Shared(bytes) => (bytes.as_ptr().cast_mut(), bytes.len(), false),
            Storage::Lent => (std::ptr::dangling_mut(), 0, false),
        };
        Self { address, host, size, writable, storage }
    }

    #[inline]
    fn window(&self) -> Window<'_> {
        // SAFETY: the region keeps its bytes, and `Memory::bytes` excludes running kernels.
        unsafe { Window::new(self.address, self.host, self.size, self.writable) }
    }
}

pub struct Memory {
    /// Sorted by address.
    regions: Vec<Region>,
    next_address: u64,
}

pub fn zeroed(bytes: usize) -> Result<Vec<u8>, MemoryError> {
    // `vec!` leaves large zeroed pages untouched but aborts on failure, so this asks first.
    Vec::<u8>::new().try_reserve_exact(bytes).map_err(|_| MemoryError::Exhausted { bytes })?;
    Ok(vec![0; bytes])
}

impl Memory {
    pub fn new() -> Self {
        Self { regions: Vec::new(), next_address: FIRST_ADDRESS }
    }

    /// Memory with the same contents at the same addresses.
    pub fn duplicate(&self) -> Self {
        let copy = |region: &Region| {
            let storage = match &region.storage {
                Storage::Shared(bytes) => Storage::Shared(bytes.clone()),
                _ => Storage::Owned(region.window().to_vec()),
            };
            Region::new(region.address, storage, region.writable)
        };
        Self { regions: self.regions.iter().map(copy).collect(), next_address: self.next_address }
    }

    /// Sets aside addresses for [`map`](Self::map). They are never reused, so a stale pointer faults.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        let address = self.next_address;
        self.next_address += bytes.next_multiple_of(GAP) + GAP;
        address
    }

    pub fn map(&mut self, address: u64, bytes: Storage, writable: bool) {
        self.insert(Region::new(address, bytes, writable));
    }

    /// # Safety
    /// As for [`Device::lend`](crate::Device::lend).
    pub unsafe fn lend(&mut self, address: u64, bytes: *mut [u8], writable: bool) {
        self.insert(Region { address, host: bytes.cast(), size: bytes.len(), writable, storage: Storage::Lent });
    }

    fn insert(&mut self, region: Region) {
        let position = self.regions.partition_point(|other| other.address < region.address);
        self.regions.insert(position, region);
    }

    pub fn add(&mut self, bytes: Vec<u8>, writable: bool) -> u64 {
        let address = self.reserve(bytes.len() as u64);
        self.map(address, Storage::Owned(bytes), writable);
        address
    }

    pub fn remove_all(&mut self, addresses: Range<u64>) {
        self.regions.retain(|region| !addresses.contains(&region.address));
    }

    /// Removes the region that starts at `address`, if there is one, and returns its contents unless they were lent.
    pub fn remove(&mut self, address: u64) -> Option<Vec<u8>> {
        let position = self.regions.binary_search_by_key(&address, |region| region.address).ok()?;
        match self.regions.remove(position).storage {
            Storage::Owned(bytes) => Some(bytes),
            Storage::Shared(bytes) => Some(Arc::unwrap_or_clone(bytes)),
            Storage::Lent => None,
        }
    }

    /// # Safety
    /// Nothing writes to the bytes while the result lasts.
    pub unsafe fn bytes(&self, address: u64, bytes: usize) -> Result<&[u8], MemoryError> {
        let region = &self.regions[self.find(address, bytes)?];
        // SAFETY: they lie in the region.
        Ok(unsafe { slice::from_raw_parts(region.host.add((address - region.address) as usize), bytes) })
    }

    /// For the host's stores, which may set constants.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        let index = self.find(address, bytes.len())?;
        let region = &mut self.regions[index];
        if let Storage::Shared(shared) = &mut region.storage {
            region.host = Arc::make_mut(shared).as_mut_ptr();
        }
        // SAFETY: they lie in the region, and no kernel runs.
        unsafe { region.host.add((address - region.address) as usize).copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// The whole region that holds these bytes.
    pub fn window(&self, address: u64, bytes: usize) -> Result<Window<'_>, MemoryError> {
        Ok(self.regions[self.find(address, bytes)?].window())
    }

    fn find(&self, address: u64, bytes: usize) -> Result<usize, MemoryError> {
        let index = self.regions.partition_point(|region| region.address <= address).saturating_sub(1);
        if self.regions.get(index).is_some_and(|region| region.window().holds(address, bytes)) {
            return Ok(index);
        }
        let neighbours = self.regions.iter().skip(index).take(2);
        let extents = neighbours.map(|region| region.address..region.address + region.size as u64);
        let distance = |extent: &Range<u64>| address.abs_diff(address.clamp(extent.start, extent.end));
        let neighbour = extents.min_by_key(distance).filter(|extent| distance(extent) < GAP / 2);
        Err(MemoryError::Unmapped { address, bytes, neighbour })
    }
}
