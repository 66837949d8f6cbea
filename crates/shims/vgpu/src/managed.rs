//! Emulates managed memory, which the driver calls SVM: the program's own pages, at the same address on the GPU.
//!
//! XNACK is off, so a kernel can reach a page only after the runtime has given a GPU access to it, and until it is
//! unmapped. Pages never migrate, so memory advice is stored but has no effect.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rustix::io::{Errno, Result};

use crate::memory::Memory;
use crate::model;

/// `kfd_ioctl_svm_attr_type`.
const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

const HOST_ACCESS: u32 = 0x01;
const COHERENT: u32 = 0x02;
const READ_ONLY: u32 = 0x08;
const EXTENDED_COHERENT: u32 = 0x80;

const NOWHERE: u32 = u32::MAX;

#[repr(C)]
pub struct Attribute {
    kind: u32,
    value: u32,
}

#[derive(Clone, Copy)]
struct State {
    preferred: u32,
    prefetched: u32,
    /// These two have a bit for each GPU.
    access: u32,
    access_in_place: u32,
    flags: u32,
    granularity: u32,
}

impl State {
    const INITIAL: Self = Self {
        preferred: NOWHERE,
        prefetched: NOWHERE,
        access: 0,
        access_in_place: 0,
        flags: HOST_ACCESS | COHERENT,
        granularity: 9,
    };

    fn apply(mut self, &Attribute { kind, value }: &Attribute) -> Result<Self> {
        match kind {
            PREFERRED_LOCATION => self.preferred = value,
            PREFETCH_LOCATION => self.prefetched = value,
            ACCESS | ACCESS_IN_PLACE | NO_ACCESS => {
                let gpu = gpu_bit(value)?;
                self.access = self.access & !gpu | if kind == ACCESS { gpu } else { 0 };
                self.access_in_place = self.access_in_place & !gpu | if kind == ACCESS_IN_PLACE { gpu } else { 0 };
            }
            SET_FLAGS => self.flags |= value,
            CLEAR_FLAGS => self.flags &= !value,
            GRANULARITY => self.granularity = value,
            _ => return Err(Errno::INVAL),
        }
        Ok(self)
    }

    /// Whether kernels may write to the pages, if they reach them at all.
    fn writability(&self) -> Option<bool> {
        (self.access | self.access_in_place != 0).then_some(self.flags & READ_ONLY == 0)
    }
}

fn gpu_bit(id: u32) -> Result<u32> {
    Ok(1 << model::with_id(id).ok_or(Errno::INVAL)?.index)
}

/// The end and the state of each range, by its start.
#[derive(Default)]
struct Ranges(BTreeMap<u64, (u64, State)>);

impl Ranges {
    /// The parts of the ranges that lie among these addresses, last first.
    fn within(&self, addresses: Range<u64>) -> impl Iterator<Item = (Range<u64>, State)> {
        let ranges = self.0.range(..addresses.end).rev().take_while(move |(_, (end, _))| *end > addresses.start);
        ranges.map(move |(&start, &(end, state))| (start.max(addresses.start)..end.min(addresses.end), state))
    }

    /// The parts of these addresses that lie in no range.
    fn gaps(&self, addresses: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        let mut end = addresses.end;
        for (range, _) in self.within(addresses.clone()) {
            gaps.push(range.end..end);
            end = range.start;
        }
        gaps.push(addresses.start..end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    fn check_not_allocated(&self, memory: &Memory, addresses: Range<u64>) -> Result<()> {
        if self.gaps(addresses).into_iter().any(|gap| memory.overlaps(gap)) { Err(Errno::ADDRINUSE) } else { Ok(()) }
    }

    fn replace(&mut self, memory: &mut Memory, addresses: Range<u64>, parts: Vec<(Range<u64>, State)>) -> Result<()> {
        for cut in [addresses.start, addresses.end] {
            if let Some((_, (end, state))) = self.0.range_mut(..cut).next_back().filter(|(_, (end, _))| *end > cut) {
                let upper = (std::mem::replace(end, cut), *state);
                self.0.insert(cut, upper);
            }
        }
        self.0.extract_if(addresses.clone(), |_, _| true).for_each(drop);
        self.0.extend(parts.into_iter().map(|(range, state)| (range.start, (range.end, state))));

        let reached = self.0.iter().filter_map(|(&start, &(end, state))| Some((start..end, state.writability()?)));
        for (Range { start, end }, run) in memory.withdraw_runs(addresses, &reached.collect::<Vec<_>>(), bool::eq) {
            // SAFETY: `munmap` takes the pages back first.
            #[expect(unsafe_code, reason = "lends the program's memory")]
            unsafe { memory.lend_host(start, start, end - start, run[0].1) }?;
        }
        Ok(())
    }
}

/// Its lock is apart from the GPU's, so that the program's `mmap` and `munmap` seldom wait for a kernel.
#[derive(Default)]
pub struct Managed(Mutex<Ranges>);

thread_local! {
    /// The program's allocator may call `mmap` while this thread holds the lock.
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

impl Managed {
    fn with_ranges<T>(&self, body: impl FnOnce(&mut Ranges) -> T) -> T {
        HOLDS_LOCK.set(true);
        let result = body(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
        HOLDS_LOCK.set(false);
        result
    }

    pub fn overlaps(&self, addresses: Range<u64>) -> bool {
        !HOLDS_LOCK.get() && self.with_ranges(|ranges| ranges.within(addresses).next().is_some())
    }

    /// For pages that the program unmaps or replaces.
    pub fn forget(&self, memory: &mut Memory, addresses: Range<u64>) -> Result<()> {
        self.with_ranges(|ranges| {
            let parts: Vec<_> = ranges.within(addresses).collect();
            parts.into_iter().try_for_each(|(part, _)| ranges.replace(memory, part, Vec::new()))
        })
    }

    pub fn set(&self, memory: &mut Memory, addresses: Range<u64>, attributes: &[Attribute]) -> Result<()> {
        // ROCr pins pages with this call and never unpins them, so stray pointers to them would stop faulting. When
        // the call fails, it pins them as an allocation, which it later frees.
        if let [Attribute { value: COHERENT, .. }, Attribute { value: EXTENDED_COHERENT, .. }] = attributes {
            return Err(Errno::OPNOTSUPP);
        }
        self.with_ranges(|ranges| {
            if let Err(error) = ranges.check_not_allocated(memory, addresses.clone()) {
                // ROCr prefetches in a thread of its own, and asserts that this succeeds.
                return if let [Attribute { kind: PREFETCH_LOCATION, .. }] = attributes { Ok(()) } else { Err(error) };
            }
            let new = ranges.gaps(addresses.clone()).into_iter().map(|gap| (gap, State::INITIAL));
            let update = |(range, state)| Ok((range, attributes.iter().try_fold(state, State::apply)?));
            let parts = ranges.within(addresses.clone()).chain(new).map(update).collect::<Result<_>>()?;
            ranges.replace(memory, addresses, parts)
        })
    }

    /// Each answer is what all the pages have in common.
    pub fn get(&self, memory: &Memory, addresses: Range<u64>, attributes: &mut [Attribute]) -> Result<()> {
        let mut states: Vec<State> = self.with_ranges(|ranges| {
            ranges.check_not_allocated(memory, addresses.clone())?;
            Ok::<_, Errno>(ranges.within(addresses).map(|(_, state)| state).collect())
        })?;
        if states.is_empty() {
            states.push(State::INITIAL);
        }
        let common = |field: fn(&State) -> u32, merge: fn(u32, u32) -> u32| {
            states.iter().map(field).fold(field(&states[0]), merge)
        };
        let bits = |field| common(field, |first, second| first & second);
        let location = |field| common(field, |first, second| if first == second { first } else { NOWHERE });
        for Attribute { kind, value } in attributes {
            match *kind {
                PREFERRED_LOCATION => *value = location(|state| state.preferred),
                PREFETCH_LOCATION => *value = location(|state| state.prefetched),
                ACCESS if bits(|state| state.access) & gpu_bit(*value)? != 0 => {}
                ACCESS if bits(|state| state.access_in_place) & gpu_bit(*value)? != 0 => *kind = ACCESS_IN_PLACE,
                ACCESS => *kind = NO_ACCESS,
                SET_FLAGS => *value = bits(|state| state.flags),
                CLEAR_FLAGS => *value = bits(|state| !state.flags),
                GRANULARITY => *value = common(|state| state.granularity, u32::min),
                _ => return Err(Errno::INVAL),
            }
        }
        Ok(())
    }
}
