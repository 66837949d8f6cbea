//! Tracks the runtime's handles to memory allocations, and the GPU addresses at which they are mapped.
//!
//! Most allocations keep one address until they are freed. With virtual memory management an allocation has none, and
//! the runtime maps parts of it at addresses of its choice, through a second handle.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustix::io::{Errno, Result};

use crate::buffer::{Buffer, Pool};
use crate::memory::{Memory, PAGE};
use crate::view::View;

pub enum Pages {
    Buffer(Arc<Buffer>),
    /// The program's own, at a host address that need not be their address on the GPU.
    Pinned {
        host: u64,
        size: u64,
    },
}

struct Allocation {
    pages: Pages,
    /// Its address on the GPU, or 0 if it has none.
    address: u64,
    writable: bool,
    /// Empty until the runtime asks for a GPU to reach it.
    lent: Range<u64>,
    host_view: Option<View>,
}

struct Mapping {
    buffer: Arc<Buffer>,
    offset: u64,
    size: u64,
    /// The runtime maps it once for each GPU that gets access.
    handles: Vec<u64>,
}

pub struct Allocations {
    pub pool: Pool,
    by_handle: BTreeMap<u64, Allocation>,
    last_handle: u64,
    /// By address on the GPU.
    mappings: BTreeMap<u64, Mapping>,
}

impl Allocations {
    pub fn new(pool: Pool) -> Self {
        Self { pool, by_handle: BTreeMap::new(), last_handle: 0, mappings: BTreeMap::new() }
    }

    /// Returns a new handle. The address 0 stands for none.
    pub fn add(&mut self, pages: Pages, address: u64, writable: bool) -> u64 {
        self.last_handle += 1;
        self.by_handle.insert(self.last_handle, Allocation { pages, address, writable, lent: 0..0, host_view: None });
        self.last_handle
    }

    /// Lets every GPU reach the allocation until it is freed.
    ///
    /// # Safety
    /// Pinned pages stay mapped for as long as the GPU uses them.
    #[expect(unsafe_code, reason = "lends the program's memory")]
    pub unsafe fn lend(&mut self, memory: &mut Memory, handle: u64) -> Result<()> {
        let Allocation { pages, address, writable, lent, .. } = self.by_handle.get_mut(&handle).ok_or(Errno::INVAL)?;
        if Range::is_empty(lent) && *address != 0 {
            *lent = match pages {
                Pages::Buffer(buffer) => memory.lend_view(*address, View::new(&[buffer.whole()])?, *writable),
                // SAFETY: as the caller promises.
                Pages::Pinned { host, size } => unsafe { memory.lend_host(*address, *host, *size, *writable) },
            }?;
        }
        Ok(())
    }

    pub fn address(&self, handle: u64) -> Result<u64> {
        Ok(self.by_handle.get(&handle).ok_or(Errno::INVAL)?.address)
    }

    pub fn buffer(&self, handle: u64) -> Result<Arc<Buffer>> {
        match self.by_handle.get(&handle) {
            Some(Allocation { pages: Pages::Buffer(buffer), .. }) => Ok(buffer.clone()),
            _ => Err(Errno::INVAL),
        }
    }

    /// The host's address of a mapping that lasts as long as the handle.
    pub fn map_for_host(&mut self, handle: u64) -> Result<u64> {
        let buffer = self.buffer(handle)?;
        match &mut self.by_handle.get_mut(&handle).ok_or(Errno::INVAL)?.host_view {
            Some(view) => Ok(view.start),
            none => Ok(none.insert(View::new(&[buffer.whole()])?).start),
        }
    }

    /// Returns the allocation's own addresses, which are gone.
    pub fn free(&mut self, memory: &mut Memory, handle: u64) -> Result<Range<u64>> {
        let addresses = self.by_handle.remove(&handle).ok_or(Errno::INVAL)?.lent;
        memory.withdraw(addresses.clone());
        let mapped = self.mappings.iter().filter(|(_, mapping)| mapping.handles.contains(&handle));
        for address in mapped.map(|(&address, _)| address).collect::<Vec<_>>() {
            self.unmap(memory, handle, address)?;
        }
        self.pool.release_unused();
        Ok(addresses)
    }

    pub fn map(&mut self, memory: &mut Memory, handle: u64, address: u64, offset: u64, size: u64) -> Result<()> {
        let buffer = self.buffer(handle)?;
        buffer.extent(offset, size)?;
        let is_same = |it: &&mut Mapping| Arc::ptr_eq(&it.buffer, &buffer) && (it.offset, it.size) == (offset, size);
        if let Some(mapping) = self.mappings.get_mut(&address).filter(is_same) {
            mapping.handles.push(handle);
            return Ok(());
        }
        let end = address.checked_add(size).filter(|_| address.is_multiple_of(PAGE)).ok_or(Errno::INVAL)?;
        if memory.overlaps(address..end) {
            return Err(Errno::INVAL);
        }
        self.mappings.insert(address, Mapping { buffer, offset, size, handles: vec![handle] });
        self.lend_again(memory, address..end)
    }

    pub fn unmap(&mut self, memory: &mut Memory, handle: u64, address: u64) -> Result<()> {
        let mapping = self.mappings.get_mut(&address).ok_or(Errno::NOENT)?;
        let position = mapping.handles.iter().position(|&other| other == handle).ok_or(Errno::NOENT)?;
        mapping.handles.swap_remove(position);
        if !mapping.handles.is_empty() {
            return Ok(());
        }
        let end = address + mapping.size;
        self.mappings.remove(&address);
        self.lend_again(memory, address..end)
    }

    /// Mappings that touch become one region, since an access may straddle them.
    fn lend_again(&self, memory: &mut Memory, changed: Range<u64>) -> Result<()> {
        let mappings: Vec<_> = self.mappings.iter().map(|(&start, it)| (start..start + it.size, it)).collect();
        for (addresses, run) in memory.withdraw_runs(changed, &mappings, |_, _| true) {
            let extents = run.iter().map(|(_, mapping)| mapping.buffer.extent(mapping.offset, mapping.size));
            memory.lend_view(addresses.start, View::new(&extents.collect::<Result<Vec<_>>>()?)?, true)?;
        }
        Ok(())
    }
}
