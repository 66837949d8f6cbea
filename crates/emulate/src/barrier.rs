//! Implements the workgroup barrier, and the dispatch-wide barrier of global wave sync (GWS).

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Waves are bits of a mask, by their position in the workgroup.
#[derive(Default)]
pub struct Barrier {
    running: u64,
    arrived: u64,
    openings: u64,
}

/// Names the opening that a wave has arrived for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    /// For a wave that has not arrived. The barrier cannot open without it.
    pub const NONE: Self = Self(u64::MAX);
}

impl Barrier {
    pub fn new(waves: u32) -> Self {
        Self { running: (1 << waves) - 1, arrived: 0, openings: 0 }
    }

    pub fn arrive(&mut self, wave: u32) -> Ticket {
        let ticket = Ticket(self.openings);
        self.arrived |= 1 << wave;
        self.open_if_complete();
        ticket
    }

    /// A wave that has ended no longer holds up the others.
    pub fn leave(&mut self, wave: u32) {
        self.running &= !(1 << wave);
        self.open_if_complete();
    }

    pub fn has_opened(&self, ticket: Ticket) -> bool {
        self.openings > ticket.0
    }

    pub fn is_deserted(&self) -> bool {
        self.running == 0
    }

    pub fn openings(&self) -> u64 {
        self.openings
    }

    fn open_if_complete(&mut self) {
        if self.running & !self.arrived == 0 {
            self.arrived = 0;
            self.openings += 1;
        }
    }
}

/// The counter of the global wave sync unit.
#[derive(Default)]
pub struct GridBarrier(Mutex<GridCounts>);

#[derive(Default)]
struct GridCounts {
    waiting: u64,
    openings: u64,
}

impl GridBarrier {
    fn counts(&self) -> MutexGuard<'_, GridCounts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It opens if `others` waves wait there already.
    pub fn arrive(&self, others: u64) -> Ticket {
        let GridCounts { waiting, openings } = &mut *self.counts();
        let (ticket, opens) = (Ticket(*openings), *waiting >= others);
        *waiting = if opens { 0 } else { *waiting + 1 };
        *openings += u64::from(opens);
        ticket
    }

    pub fn has_opened(&self, ticket: Ticket) -> bool {
        self.counts().openings > ticket.0
    }
}
