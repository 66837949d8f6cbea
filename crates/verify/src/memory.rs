//! Supplies the global memory of one launch through the emulator's `Probe`, and records what the kernel does with it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use waveport_emulate::{FIRST_ADDRESS, Observer, Probe, WaveId};

use crate::coverage::Coverage;
use crate::fill::mix;
use crate::input::Input;
use crate::pointers::{Areas, Holder};
use crate::variables::Variables;
use crate::written::Written;

/// Results in the source's data are recorded at its own addresses plus this.
pub const DATA: u64 = FIRST_ADDRESS;
/// Those in data that only the output has lie here.
const OTHER_DATA: u64 = 2 * DATA;

/// What the loads of one instruction have read in one area.
struct Site {
    offset: i64,
    /// The greatest common divisor of their distances.
    stride: u64,
    size: usize,
    time: u64,
}

/// What a launch did.
#[derive(Default)]
pub struct Trace {
    pub written: Written,
    pub coverage: Coverage,
    pub instructions: u64,
    /// By area: whether the kernel followed its pointer.
    pub is_followed: Vec<bool>,
    /// By instruction and area, if they are wanted.
    sites: Option<FxHashMap<(u64, usize), Site>>,
}

impl Trace {
    pub fn with_sites() -> Self {
        Self { sites: Some(FxHashMap::default()), ..Self::default() }
    }

    /// The cells that were loaded whole, the latest first.
    pub fn loaded_cells(&self) -> Vec<Holder> {
        let mut sites: Vec<_> = self.sites.iter().flatten().filter(|(_, site)| site.stride % 8 == 0).collect();
        sites.sort_by_key(|&(&key, site)| (std::cmp::Reverse(site.time), key));
        let cells = sites.into_iter().flat_map(|(&(_, area), &Site { offset, stride, size, .. })| {
            let offsets = (offset..=offset + size as i64 - 8).filter(|offset| offset % 8 == 0);
            offsets.map(move |offset| Holder::Cells {
                area,
                offset: offset.checked_rem_euclid(stride as i64).unwrap_or(offset),
                stride,
            })
        });
        cells.collect()
    }
}

pub struct Memory<'a> {
    pub input: &'a Input,
    pub areas: &'a Areas,
    pub variables: &'a Variables,
    /// The loaded code object.
    pub image: Range<u64>,
    /// The memory that a translation uses for LDS and for a grid-wide barrier.
    pub workspace: [Range<u64>; 2],
    /// What has been stored there. That is no result.
    pub in_workspace: Written,
    pub trace: Trace,
    pub instruction: u64,
    pub wave: u8,
}

/// What a cell of an area starts as.
#[inline]
pub fn initial_cell(input: &Input, areas: &Areas, area: usize, offset: i64) -> u64 {
    let pointer = areas.pointer_at(area, offset, input.shift);
    pointer.unwrap_or_else(|| input.fill(area).cell(mix(input.seed, area as u64), offset as u64))
}

impl Memory<'_> {
    /// The address at which both objects' results are recorded. Seeded variables are the first areas.
    #[cold]
    fn shared_address(&self, address: u64) -> Option<u64> {
        let own = self.image.contains(&address).then(|| address - self.image.start)?;
        let Some(address) = self.variables.in_source(own) else { return Some(OTHER_DATA + own) };
        let mut seeded = self.variables.seeded.iter().enumerate();
        Some(match seeded.find(|(_, variable)| variable.addresses.contains(&address)) {
            Some((area, variable)) => Areas::base(area, self.input.shift) + (address - variable.addresses.start),
            None => DATA.wrapping_add(address),
        })
    }

    /// A wide load can span several variables, so this goes byte by byte.
    fn read_device(&mut self, address: u64, bytes: &mut [u8]) {
        for (byte, address) in bytes.chunks_mut(1).zip(address..) {
            match self.shared_address(address) {
                Some(shared @ ..DATA) => _ = self.read_area(shared, byte),
                Some(shared) => self.trace.written.overlay(shared, byte),
                None => return,
            }
        }
        if let Some(place) = self.shared_address(address).and_then(|it| self.areas.locate(it, self.input.shift)) {
            self.note_site(place, bytes.len());
        }
    }

    #[inline]
    fn follow(&mut self, address: u64) -> Option<(usize, i64)> {
        let (area, offset) = self.areas.locate(address, self.input.shift)?;
        self.trace.is_followed[area] |= Areas::is_near_base(offset);
        Some((area, offset))
    }

    #[inline]
    fn read_area(&mut self, address: u64, bytes: &mut [u8]) -> Option<(usize, i64)> {
        let (area, offset) = self.follow(address)?;
        let (skipped, mut cells) = (offset as usize % 8, [[0; 8]; 9]);
        for (cell, offset) in cells[..(skipped + bytes.len()).div_ceil(8)].iter_mut().zip((offset & !7..).step_by(8)) {
            *cell = initial_cell(self.input, self.areas, area, offset).to_le_bytes();
        }
        bytes.copy_from_slice(&cells.as_flattened()[skipped..][..bytes.len()]);
        self.trace.written.overlay(address, bytes);
        Some((area, offset))
    }

    #[inline]
    fn note_site(&mut self, (area, offset): (usize, i64), size: usize) {
        if let Some(sites) = self.trace.sites.as_mut().filter(|_| size >= 8) {
            let site = sites.entry((self.instruction, area)).or_insert(Site { offset, stride: 0, size, time: 0 });
            let mut distance = offset.abs_diff(site.offset);
            while distance != 0 {
                (site.stride, distance) = (distance, site.stride % distance);
            }
            site.time = self.trace.instructions;
        }
    }
}

impl Observer for Memory<'_> {
    fn instruction(&mut self, wave: WaveId, address: u64, exec: u64) {
        (self.instruction, self.wave) = (address, wave.number as u8);
        self.trace.instructions += 1;
        if exec != 0 {
            self.trace.coverage.insert(address);
        }
    }

    fn wants_accesses(&self) -> bool {
        false
    }
}

impl Probe for Memory<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        if self.workspace.iter().any(|range| range.contains(&address)) {
            self.in_workspace.overlay(address, bytes);
            return true;
        }
        if address >= FIRST_ADDRESS {
            self.read_device(address, bytes);
            return true;
        }
        self.read_area(address, bytes).map(|place| self.note_site(place, bytes.len())).is_some()
    }

    fn write(&mut self, address: u64, bytes: &[u8], is_atomic: bool) -> Option<bool> {
        if self.workspace.iter().any(|range| range.contains(&address)) {
            return Some(self.in_workspace.store(address, bytes, self.wave, is_atomic));
        }
        if address >= FIRST_ADDRESS {
            return bytes.chunks(1).zip(address..).try_fold(false, |is_new, (byte, address)| {
                let shared = self.shared_address(address)?;
                Some(self.trace.written.store(shared, byte, self.wave, is_atomic) | is_new)
            });
        }
        let (area, _) = self.follow(address).filter(|_| !self.trace.written.is_full())?;
        Some(self.input.muted != Some(area) && self.trace.written.store(address, bytes, self.wave, is_atomic))
    }
}
