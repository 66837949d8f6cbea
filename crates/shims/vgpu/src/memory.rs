//! The address space that all the virtual GPUs share. Each region is memory of this process that the emulator may
//! access.

#![expect(unsafe_code, reason = "lends memory that the program shares")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU64;

use rustix::io::{Errno, Result};
use waveport_emulate::{Device, settings};

use crate::stop::Stop;
use crate::view::View;

pub const PAGE: u64 = 4096;

/// Something that occupies these addresses on the GPU.
pub type Placed<T> = (Range<u64>, T);

struct Region {
    host: u64,
    size: u64,
    /// Keeps the pages mapped, unless they are the program's own.
    _view: Option<View>,
}

pub struct Memory {
    pub device: Device,
    /// By address on the GPU.
    regions: BTreeMap<u64, Region>,
}

/// Fails unless the process has every one of these pages.
pub fn check_mapped(host: u64, size: u64) -> Result<()> {
    // SAFETY: with this flag the call only looks the pages up.
    let status = unsafe { libc::msync(ptr::without_provenance_mut(host as usize), size as usize, libc::MS_ASYNC) };
    if status == 0 { Ok(()) } else { Err(Errno::FAULT) }
}

impl Memory {
    pub fn new() -> Self {
        let device = settings::SEED.get().and_then(Device::seeded_or_fastest);
        Self { device: device.unwrap_or_else(|error| Stop::failed(error).exit()), regions: BTreeMap::new() }
    }

    pub fn overlaps(&self, addresses: Range<u64>) -> bool {
        let last = self.regions.range(..addresses.end).next_back();
        last.is_some_and(|(start, region)| start + region.size > addresses.start)
    }

    /// Returns the addresses that the view now has on the GPU.
    pub fn lend_view(&mut self, address: u64, view: View, writable: bool) -> Result<Range<u64>> {
        // SAFETY: the region owns its pages.
        unsafe { self.lend(address, Region { host: view.start, size: view.size, _view: Some(view) }, writable) }
    }

    /// The same for the program's own pages at `host`.
    ///
    /// # Safety
    /// They stay mapped for as long as the GPU uses them.
    pub unsafe fn lend_host(&mut self, address: u64, host: u64, size: u64, writable: bool) -> Result<Range<u64>> {
        // SAFETY: as the caller promises.
        unsafe { self.lend(address, Region { host, size, _view: None }, writable) }
    }

    unsafe fn lend(&mut self, address: u64, region: Region, writable: bool) -> Result<Range<u64>> {
        let end = address.checked_add(region.size).filter(|&end| address != 0 && end != address).ok_or(Errno::INVAL)?;
        if self.overlaps(address..end) {
            return Err(Errno::INVAL);
        }
        let start = ptr::with_exposed_provenance_mut(region.host as usize);
        // SAFETY: the pages last until they are withdrawn. Only code objects are read as slices, and those do not change.
        unsafe { self.device.lend(address, ptr::slice_from_raw_parts_mut(start, region.size as usize), writable) };
        self.regions.insert(address, region);
        Ok(address..end)
    }

    /// Takes back the regions that start among these addresses.
    pub fn withdraw(&mut self, addresses: Range<u64>) {
        for (address, _region) in self.regions.extract_if(addresses, |_, _| true) {
            self.device.free(address);
        }
    }

    /// For `pieces`, in address order, that are lent as one region for each run of neighbours that `join`. It takes
    /// back the regions that a change to some addresses affects, and returns the runs to lend in their place.
    pub fn withdraw_runs<'a, T>(
        &mut self,
        changed: Range<u64>,
        pieces: &'a [Placed<T>],
        join: impl Fn(&T, &T) -> bool,
    ) -> Vec<Placed<&'a [Placed<T>]>> {
        let runs = pieces.chunk_by(|(low, first), (high, second)| low.end == high.start && join(first, second));
        let runs = runs.map(|run| (run[0].0.start..run[run.len() - 1].0.end, run));
        let runs: Vec<_> = runs.filter(|(run, _)| run.start <= changed.end && changed.start <= run.end).collect();
        self.withdraw(changed);
        runs.iter().for_each(|(addresses, _)| self.withdraw(addresses.clone()));
        runs
    }

    fn holder(&self, address: u64, bytes: u64) -> Option<(u64, &Region)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        ((address - start).checked_add(bytes)? <= region.size).then_some((start, region))
    }

    /// The start and the contents of the allocation that holds `address`.
    pub fn allocation(&self, address: u64) -> Option<(u64, &[u8])> {
        let (start, region) = self.holder(address, 1)?;
        Some((start, self.device.read(start, region.size as usize).ok()?))
    }

    /// A word of a queue or a signal, which the runtime's threads change too.
    pub fn word(&self, address: u64) -> std::result::Result<&AtomicU64, Stop> {
        let (start, region) = self.holder(address, 8).filter(|_| address.is_multiple_of(8)).ok_or_else(|| {
            Stop::failed(format_args!("a queue or signal at {address:#x} is not in the GPU's memory"))
        })?;
        // SAFETY: it is aligned, since regions start on a page, and the region outlives the borrow of `self`.
        Ok(unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut((region.host + address - start) as usize)) })
    }
}
