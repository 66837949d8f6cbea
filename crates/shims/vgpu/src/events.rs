//! Emulates KFD events, on which the runtime's threads sleep until the GPU signals them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};

use crate::memory::Memory;

/// An event's id is also its slot in the runtime's page of mailboxes, which has this many.
const SLOTS: u32 = 4096;
/// ROCr's queues share one event, so one thread can take the wake-up that another needs. ROCr looks at its signals
/// again after any wait, and goes by its own clock, so ending a wait early is harmless.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// When several signals share an event, ROCr's handler thread waits with [`FIRST_AGE`] each time. That ends at once, so
/// the thread would spin on a core that the emulator needs.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const FIRST_AGE: u64 = 1;

struct Event {
    is_set: bool,
    resets_itself: bool,
    /// One more than the times that it was set.
    age: u64,
}

impl Event {
    fn set(&mut self, is_set: bool) {
        self.is_set = is_set;
        self.age += u64::from(is_set);
    }
}

pub struct Awaited {
    pub id: u32,
    /// The event's age when the waiter last saw it, or 0. Any other age ends the wait, whoever has reset the event.
    pub age: u64,
}

#[derive(Default)]
pub struct Events {
    table: Mutex<BTreeMap<u32, Event>>,
    changed: Condvar,
    /// The address of the page of mailboxes on the GPU.
    mailboxes: AtomicU64,
}

impl Events {
    fn table(&self) -> MutexGuard<'_, BTreeMap<u32, Event>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn create(&self, resets_itself: bool) -> Result<u32> {
        let mut table = self.table();
        let after_last = table.last_key_value().map_or(1, |(id, _)| id + 1);
        let id = (after_last..SLOTS).chain(1..SLOTS).find(|id| !table.contains_key(id)).ok_or(Errno::NOSPC)?;
        table.insert(id, Event { is_set: false, resets_itself, age: FIRST_AGE });
        Ok(id)
    }

    pub fn exists(&self, id: u32) -> bool {
        self.table().contains_key(&id)
    }

    pub fn use_mailboxes(&self, address: u64) {
        self.mailboxes.store(address, Ordering::Release);
    }

    /// A kernel writes to an event's mailbox, and then sends the id. Older code sends only its lowest byte.
    pub fn interrupt(&self, memory: &Memory, payload: u32) {
        let mailboxes = self.mailboxes.load(Ordering::Acquire);
        let take_mail = |id: u32| {
            memory.word(mailboxes + 8 * u64::from(id)).is_ok_and(|mailbox| mailbox.swap(0, Ordering::AcqRel) != 0)
        };
        for (_, event) in self.table().iter_mut().filter(|&(&id, _)| id as u8 == payload as u8 && take_mail(id)) {
            event.set(true);
        }
        self.changed.notify_all();
    }

    pub fn destroy(&self, id: u32) -> Result<()> {
        self.table().remove(&id).ok_or(Errno::INVAL)?;
        self.changed.notify_all();
        Ok(())
    }

    pub fn set(&self, id: u32, is_set: bool) -> Result<()> {
        self.table().get_mut(&id).ok_or(Errno::INVAL)?.set(is_set);
        self.changed.notify_all();
        Ok(())
    }

    /// Tells whether one of the events, or all if `needs_all`, was set in time. If so it updates the ages.
    pub fn wait(&self, awaited: &mut [Awaited], needs_all: bool, timeout: Duration) -> Result<bool> {
        let deadline = Instant::now() + timeout.min(LONGEST_WAIT);
        let mut table = self.table();
        if awaited.iter().any(|it| it.age == FIRST_AGE)
            && awaited.iter().all(|it| table.get(&it.id).is_some_and(|it| !it.is_set))
        {
            (table, _) =
                self.changed.wait_timeout(table, timeout.min(SHORTEST_WAIT)).unwrap_or_else(PoisonError::into_inner);
        }
        loop {
            let mut set = 0;
            for Awaited { id, age } in &*awaited {
                let event = table.get(id).ok_or(Errno::IO)?;
                set += usize::from(event.is_set || *age != 0 && *age != event.age);
            }
            if set == awaited.len() || set > 0 && !needs_all {
                for Awaited { id, age } in awaited {
                    let event = table.get_mut(id).ok_or(Errno::IO)?;
                    event.is_set &= !event.resets_itself;
                    if *age != 0 {
                        *age = event.age;
                    }
                }
                return Ok(true);
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
            (table, _) = self.changed.wait_timeout(table, left).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
