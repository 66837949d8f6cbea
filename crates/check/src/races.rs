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
        return unordered(cell.writer).filter(|_| !cell.is_agreed);
    }
    let with_writer = unordered(cell.writer);
    let is_store = |record: Record| matches!(record.role(), Role::Store | Role::CoherentStore);
    cell.is_agreed = !changes && is_store(access) && is_store(cell.writer) && (cell.is_agreed || with_writer.is_some());
    let race = if cell.is_agreed { None } else { with_writer.or_else(|| cell.readers.into_iter().find_map(unordered)) };
    // Later atomics do not race with this one, but may with the store before it.
    if cell.writer.role() == Role::Store && matches!(access.role(), Role::Atomic | Role::NarrowAtomic) {
        cell.readers[1] = cell.writer;
    }
    cell.writer = access;
    race
}
