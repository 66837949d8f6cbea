//! Stores what is known of each dword of memory: which bytes have been written, and its last accesses.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::sites::{SITE_BITS, Site};

/// A workgroup has at most 32 waves.
const WAVE_BITS: u32 = 5;
pub const MAX_GROUPS: u32 = 1 << (32 - WAVE_BITS);
const CELLS_PER_PAGE: usize = 256;
const PAGE_BYTES: u64 = 4 * CELLS_PER_PAGE as u64;

/// A wave, among all that the process has run. Workgroups count from 1, so 0 is no wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Actor(u32);

impl Actor {
    pub fn new(group: u32, wave: u32) -> Self {
        Self(group << WAVE_BITS | wave)
    }

    pub fn group(self) -> u32 {
        self.0 >> WAVE_BITS
    }

    pub fn wave(self) -> u32 {
        self.0 % (1 << WAVE_BITS)
    }
}

/// How an access takes part in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Load,
    /// An atomic or volatile load, which misses the workgroup's cache.
    CoherentLoad,
    Store,
    /// An atomic or volatile store, or one that the machine code does not tell from those.
    CoherentStore,
    Atomic,
    /// An atomic whose scope is its workgroup.
    NarrowAtomic,
}

impl Role {
    const ALL: [Self; 6] =
        [Self::Load, Self::CoherentLoad, Self::Store, Self::CoherentStore, Self::Atomic, Self::NarrowAtomic];

    pub fn writes(self) -> bool {
        !matches!(self, Self::Load | Self::CoherentLoad)
    }
}

/// One lane's access to some bytes of a dword. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    pub actor: Actor,
    pub time: u32,
    /// From the top: the site, 3 bits of role, 6 of lane and 4 for the bytes.
    details: u32,
}

impl Record {
    pub fn new(actor: Actor, time: u32, site: Site, role: Role, lane: usize) -> Self {
        Self { actor, time, details: site.0 << (32 - SITE_BITS) | (role as u32) << 10 | (lane as u32) << 4 }
    }

    pub fn of_bytes(self, bytes: u8) -> Self {
        Self { details: self.details | u32::from(bytes), ..self }
    }

    pub fn site(self) -> Site {
        Site(self.details >> (32 - SITE_BITS))
    }

    pub fn role(self) -> Role {
        Role::ALL[(self.details >> 10 & 7) as usize]
    }

    pub fn lane(self) -> usize {
        (self.details >> 4 & 63) as usize
    }

    pub fn bytes(self) -> u8 {
        self.details as u8 & 15
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub writer: Record,
    /// The last, and an earlier one that is not ordered before it. The second may also be a write before an atomic.
    pub readers: [Record; 2],
    /// A bit for each byte.
    pub written: u8,
    /// Whether waves that are not ordered have all stored its value.
    pub is_agreed: bool,
}

/// The cells of global memory. A page of them is made when a kernel first touches it.
#[derive(Default)]
pub struct Cells {
    pages: Vec<Box<[Cell; CELLS_PER_PAGE]>>,
    unused: Vec<usize>,
    by_number: FxHashMap<u64, usize>,
    last: Option<(u64, usize)>,
}

impl Cells {
    #[inline]
    pub fn at(&mut self, address: u64) -> &mut Cell {
        let number = address / PAGE_BYTES;
        let page = match self.last {
            Some((last, page)) if last == number => page,
            _ => self.page(number),
        };
        &mut self.pages[page][(address % PAGE_BYTES / 4) as usize]
    }

    fn page(&mut self, number: u64) -> usize {
        let page = *self.by_number.entry(number).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.pages.push(Box::new([Cell::default(); CELLS_PER_PAGE]));
                self.pages.len() - 1
            })
        });
        self.last.insert((number, page)).1
    }

    pub fn clear(&mut self, addresses: Range<u64>) {
        let numbers = addresses.start / PAGE_BYTES..addresses.end.div_ceil(PAGE_BYTES);
        let touched = match numbers.end - numbers.start < self.by_number.len() as u64 {
            true => Vec::from_iter(numbers.filter(|number| self.by_number.contains_key(number))),
            false => Vec::from_iter(self.by_number.keys().copied().filter(|number| numbers.contains(number))),
        };
        self.last = None;
        for number in touched {
            let (start, page) = (number * PAGE_BYTES, self.by_number[&number]);
            let [first, end] = [addresses.start, addresses.end]
                .map(|it| (it.clamp(start, start + PAGE_BYTES) - start).div_ceil(4) as usize);
            self.pages[page][first..end].fill(Cell::default());
            if end - first == CELLS_PER_PAGE {
                self.unused.extend(self.by_number.remove(&number));
            }
        }
    }

    /// Keeps only which bytes have been written.
    pub fn forget_accesses(&mut self) {
        self.pages
            .iter_mut()
            .flat_map(|page| page.iter_mut())
            .for_each(|cell| *cell = Cell { written: cell.written, ..Cell::default() });
    }
}
