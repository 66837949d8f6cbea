//! Tracks a wave's outstanding memory operations on the wait counters, so that a missing wait can be reported.
//!
//! The emulator completes each access at once, and only records what hardware might not have completed yet.

use std::collections::VecDeque;

use waveport_lift::ir::{Counter, Counters, Reg};

/// No hardware counter holds more, so an operation is done once this many later ones have been issued.
const MAX_OUTSTANDING: u64 = 64;

/// What an outstanding operation has yet to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(u16);

impl Target {
    /// Memory that other waves can see.
    pub const SHARED_MEMORY: Self = Self(Reg::SCALARS + 2);
    const FIRST_VECTOR: u16 = Self::SHARED_MEMORY.0 + 1;
    const COUNT: usize = (Self::FIRST_VECTOR + Reg::VECTORS) as usize;

    /// The register must be one that the kernel has.
    pub fn of(register: Reg) -> Self {
        Self(match register {
            Reg::Scalar(index) => index,
            Reg::Scc => Reg::SCALARS,
            Reg::Mode => Reg::SCALARS + 1,
            Reg::Vector(index) => Self::FIRST_VECTOR + index,
        })
    }

    pub fn is_vector(self) -> bool {
        self.0 >= Self::FIRST_VECTOR
    }
}

/// A set of the two halves of a dword. A 16-bit load may be outstanding while the register's other half is in use.
pub type Halves = u8;
pub const LOW_HALF: Halves = 1;
pub const HIGH_HALF: Halves = 2;
pub const WHOLE: Halves = LOW_HALF | HIGH_HALF;

struct Write {
    target: Target,
    halves: Halves,
    lanes: u64,
    /// The position of its operation among the counter's ordered ones, from 1.
    position: u64,
}

#[derive(Default)]
struct Queue {
    issued: u64,
    ordered: VecDeque<Write>,
    unordered: Vec<Write>,
}

pub struct Waits {
    queues: [Queue; Counter::ALL.len()],
    /// The number of writes in all queues, for each target.
    writes: Vec<u16>,
}

impl Waits {
    pub fn new() -> Self {
        Self { queues: Default::default(), writes: vec![0; Target::COUNT] }
    }

    /// Counts one operation, which writes these lanes of these targets. A flat access that bypasses LDS counts there
    /// too, but its data comes only by way of memory.
    pub fn issue(
        &mut self,
        counters: Counters,
        bypasses_lds: bool,
        targets: impl Iterator<Item = (Target, Halves, u64)> + Clone,
    ) {
        for counter in counters.iter() {
            let queue = &mut self.queues[counter as usize];
            queue.issued += u64::from(!counters.out_of_order);
            for (target, halves, lanes) in targets.clone().filter(|_| !bypasses_lds || counter != Counter::Lds) {
                let (write, count) =
                    (Write { target, halves, lanes, position: queue.issued }, &mut self.writes[target.0 as usize]);
                if !counters.out_of_order {
                    queue.ordered.push_back(write);
                } else if let Some(earlier) = queue.unordered.iter_mut().find(|earlier| earlier.target == target) {
                    (earlier.halves, earlier.lanes) = (earlier.halves | halves, earlier.lanes | lanes);
                    continue;
                } else {
                    queue.unordered.push(write);
                }
                *count += 1;
            }
            self.wait(counter, MAX_OUTSTANDING);
        }
    }

    /// Retires what must be done once at most `remaining` operations are outstanding.
    #[inline]
    pub fn wait(&mut self, counter: Counter, remaining: u64) {
        let queue = &mut self.queues[counter as usize];
        let done = queue.issued.saturating_sub(remaining);
        while let Some(write) = queue.ordered.pop_front_if(|write| write.position <= done) {
            self.writes[write.target.0 as usize] -= 1;
        }
        if remaining == 0 {
            queue.unordered.drain(..).for_each(|write| self.writes[write.target.0 as usize] -= 1);
        }
    }

    /// The lanes of the target that may not have been written yet.
    #[inline]
    pub fn outstanding(&self, target: Target, halves: Halves) -> u64 {
        if self.writes[target.0 as usize] == 0 { 0 } else { self.search(target, halves) }
    }

    #[cold]
    fn search(&self, target: Target, halves: Halves) -> u64 {
        let writes = self.queues.iter().flat_map(|queue| queue.ordered.iter().chain(&queue.unordered));
        writes
            .filter(|write| write.target == target && write.halves & halves != 0)
            .fold(0, |lanes, write| lanes | write.lanes)
    }
}
