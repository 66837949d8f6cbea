//! Compares an access with the earlier ones of the same dword, and records it.

use crate::cells::{Cell, Record, Role};
use crate::order::{Gap, History, Viewer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Lds,
    Global,
    /// Global memory, on a processor where a relaxed atomic store is a plain store.
    GlobalWithoutStoreScopes,
}

pub struct Race {
    pub other: Record,
    pub gap: Gap,
}

/// Whether `access` may be meant to meet `other` without an order.
fn is_atomic(access: Record, other: Record, memory: Memory) -> bool {
    match access.role() {
        Role::Load => false,
        Role::Store => memory == Memory::GlobalWithoutStoreScopes && other.role() == Role::CoherentLoad,
        Role::NarrowAtomic => access.actor.group() == other.actor.group(),
        Role::CoherentLoad | Role::CoherentStore | Role::Atomic => true,
    }
}

/// `changes` is whether a store gives the bytes another value. Waves that all store one value do not race.
#[inline]
pub fn visit(
    cell: &mut Cell,
    access: Record,
    changes: bool,
    memory: Memory,
    viewer: &Viewer,
    history: &History,
) -> Option<Race> {
    let unordered = |other: Record| {
        let gap = (other.bytes() & access.bytes() != 0).then(|| history.gap(other, viewer, access.role()))??;
        (!is_atomic(access, other, memory) || !is_atomic(other, access, memory)).then_some(Race { other, gap })
    };
    if !access.role().writes() {
        let [last, kept] = cell.readers;
        if last.actor != access.actor && last.bytes() != 0 && history.gap(last, viewer, Role::Store).is_some() {
            let is_better = last.actor.group() != access.actor.group()
                || kept.bytes() == 0
                || history.gap(kept, viewer, Role::Store).is_none();
            cell.readers[1] = if is_better { last } else { kept };
        }
        cell.readers[0] = access;
        let earlier_write = || Some(kept).filter(|it| it.role().writes()).and_then(unordered);
        return unordered(cell.writer).filter(|_| !cell.is_agreed).or_else(earlier_write);
    }
    let with_writer = unordered(cell.writer);
    let is_store = |record: Record| matches!(record.role(), Role::Store | Role::CoherentStore);
    cell.is_agreed = !changes && is_store(access) && is_store(cell.writer) && (cell.is_agreed || with_writer.is_some());
    let race = if cell.is_agreed { None } else { with_writer.or_else(|| cell.readers.into_iter().find_map(unordered)) };
    // An atomic may hide a write that later accesses race with: a plain store, or another wave's atomic.
    let (last, kept) = (cell.writer, cell.readers[1]);
    if is_store(access) {
        cell.readers[1] = if kept.role().writes() { Record::default() } else { kept };
    } else if last.role() == Role::Store
        || last.actor != access.actor && last.bytes() != 0 && (kept.bytes() == 0 || kept.role() == Role::Atomic)
    {
        cell.readers[1] = last;
    }
    cell.writer = access;
    race
}
