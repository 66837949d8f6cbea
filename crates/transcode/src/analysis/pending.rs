//! Tracks the memory operations that may not have finished.

use waveport_lift::ir::{self, Counter, Space};

use crate::graph::State;
use crate::instruction::{Facts, Kind, Unit};
use crate::registers::{Scalars, Vectors};

/// Only a wait for zero counts as finishing anything.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pending {
    /// For each of gfx12's counters, whether it may count an operation.
    counters: [bool; Counter::ALL.len()],
    /// The registers that may yet be written, by way of vector memory and of LDS.
    vectors: [Vectors; 2],
    pub scalars: Scalars,
    pub has_global_load: bool,
    pub has_global_write: bool,
}

impl State for Pending {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.counters = std::array::from_fn(|counter| self.counters[counter] || other.counters[counter]);
        self.vectors = [0, 1].map(|way| self.vectors[way] | other.vectors[way]);
        self.scalars |= other.scalars;
        self.has_global_load |= other.has_global_load;
        self.has_global_write |= other.has_global_write;
        before != *self
    }
}

impl Pending {
    /// The count that stands for no wait in a combined `s_waitcnt`.
    pub const NO_WAIT: u8 = 63;

    /// What must be assumed where nothing is known.
    pub const ANYTHING: Self = Self {
        counters: [true; _],
        vectors: [Vectors::ALL; 2],
        scalars: Scalars::MAX,
        has_global_load: true,
        has_global_write: true,
    };

    pub fn counts(&self, counter: Counter) -> bool {
        self.counters[counter as usize]
    }

    pub fn vectors(&self) -> Vectors {
        self.vectors[0] | self.vectors[1]
    }

    #[inline]
    pub fn step(&mut self, facts: &Facts, has_store_counter: bool, has_scalar_counter: bool) {
        if facts.kind == Kind::CounterWait {
            for op in &facts.lifted.ops {
                let ir::Kind::Wait(counter, 0) = op.kind else { continue };
                self.finish(counter);
                match counter {
                    Counter::Load if !has_store_counter => self.finish(Counter::Store),
                    Counter::Lds if !has_scalar_counter => self.finish(Counter::Scalar),
                    _ => {}
                }
            }
        } else if !facts.lifted.counters.is_empty() {
            self.start(facts);
        }
    }

    fn start(&mut self, facts: &Facts) {
        if matches!(facts.unit, Unit::Scalar | Unit::ScalarMemory) {
            self.counters[Counter::Scalar as usize] = true;
            self.scalars |= facts.scalar_writes;
            return;
        }
        for counter in facts.lifted.counters.iter() {
            self.counters[counter as usize] = true;
            facts.writes.iter().for_each(|&span| self.vectors[usize::from(counter == Counter::Lds)].insert(span));
        }
        let is_global = facts.access.is_some_and(|(access, _)| access.space != Space::Lds);
        self.has_global_load |= is_global && !facts.writes_global_memory();
        self.has_global_write |= facts.writes_global_memory();
    }

    fn finish(&mut self, counter: Counter) {
        self.counters[counter as usize] = false;
        match counter {
            Counter::Load => (self.vectors[0], self.has_global_load) = (Vectors::default(), false),
            Counter::Store => self.has_global_write = false,
            Counter::Lds => self.vectors[1] = Vectors::default(),
            Counter::Scalar => self.scalars = 0,
        }
    }
}
