//! Tracks a wave's outstanding memory operations on the wait counters, so that a missing wait can be reported.
//!
//! The emulator completes each access at once, and only records what hardware might not have completed yet.

use waveport_lift::ir::{Counter, Counters, Reg};

/// No hardware counter holds more, so an operation is done once this many later ones have been issued.
pub const MAX_OUTSTANDING: u64 = 64;

/// What an outstanding operation has yet to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(u16);

impl Target {
    /// Memory that other waves can see.
    pub const SHARED_MEMORY: Self = Self(Reg::SCALARS + 2);
    const FIRST_VECTOR: u16 = Self::SHARED_MEMORY.0 + 1;
    pub const COUNT: usize = (Self::FIRST_VECTOR + Reg::VECTORS) as usize;

    /// The register must be one that the kernel has.
    pub fn of(register: Reg) -> Self {
        Self(match register {
            Reg::Scalar(index) => index,
            Reg::Scc => Reg::SCALARS,
            Reg::Mode => Reg::SCALARS + 1,
            Reg::Vector(index) => Self::FIRST_VECTOR + index,
        })
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.into()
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
    ordered: Vec<Write>,
    unordered: Vec<Write>,
}

pub struct Waits {
    queues: [Queue; Counter::ALL.len()],
    /// The number of writes in all queues, for each target.
    writes: Vec<u16>,
    total: u32,
}

impl Waits {
    pub fn new() -> Self {
        Self { queues: Default::default(), writes: vec![0; Target::COUNT], total: 0 }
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
            let position = (!counters.out_of_order).then_some(queue.issued);
            for (target, halves, lanes) in targets.clone().filter(|_| !bypasses_lds || counter != Counter::Lds) {
                self.push(counter, position, target, halves, lanes);
            }
            self.wait(counter, MAX_OUTSTANDING);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        Counter::ALL.into_iter().for_each(|counter| self.wait(counter, 0));
    }

    /// Counts ordered operations without their writes, and returns the position of the last one.
    #[inline(always)]
    pub fn count(&mut self, counter: Counter, operations: u64) -> u64 {
        self.queues[counter as usize].issued += operations;
        self.queues[counter as usize].issued
    }

    /// Adds a write of the ordered operation at `position`, or of an unordered one.
    #[inline(always)]
    pub fn push(&mut self, counter: Counter, position: Option<u64>, target: Target, halves: Halves, lanes: u64) {
        let (queue, count) = (&mut self.queues[counter as usize], &mut self.writes[target.index()]);
        let write = Write { target, halves, lanes, position: position.unwrap_or(0) };
        if position.is_some() {
            queue.ordered.push(write);
        } else if *count != 0
            && let Some(earlier) = queue.unordered.iter_mut().find(|earlier| earlier.target == target)
        {
            return (earlier.halves, earlier.lanes) = (earlier.halves | halves, earlier.lanes | lanes);
        } else {
            queue.unordered.push(write);
        }
        *count += 1;
        self.total += 1;
    }

    /// Whether `test` holds for each outstanding write. It gets the counter's number, and the ordered operations that have followed an ordered one.
    #[inline(always)]
    pub fn all(&self, test: impl Fn(usize, Target, Halves, Option<u64>) -> bool) -> bool {
        if self.total == 0 {
            return true;
        }
        let mut holds = true;
        for (index, queue) in self.queues.iter().enumerate() {
            for it in &queue.ordered {
                holds &= test(index, it.target, it.halves, Some(queue.issued - it.position));
            }
            for it in &queue.unordered {
                holds &= test(index, it.target, it.halves, None);
            }
        }
        holds
    }

    /// Retires what must be done once at most `remaining` operations are outstanding.
    #[inline]
    pub fn wait(&mut self, counter: Counter, remaining: u64) {
        self.retire(counter, remaining, remaining == 0);
    }

    /// Retires all ordered operations but the last `remaining`, and perhaps the unordered ones.
    #[inline(always)]
    pub fn retire(&mut self, counter: Counter, remaining: u64, with_unordered: bool) {
        if self.total == 0 {
            return;
        }
        let queue = &mut self.queues[counter as usize];
        let done = queue.issued.saturating_sub(remaining);
        let (writes, before) = (&mut self.writes[..], queue.ordered.len() + queue.unordered.len());
        let count = queue
            .ordered
            .iter()
            .take_while(|write| write.position <= done)
            .inspect(|write| writes[write.target.index()] -= 1)
            .count();
        match count {
            0 => {}
            _ if count == queue.ordered.len() => queue.ordered.clear(),
            _ => drop(queue.ordered.drain(..count)),
        }
        while with_unordered && let Some(write) = queue.unordered.pop() {
            writes[write.target.index()] -= 1;
        }
        self.total -= (before - queue.ordered.len() - queue.unordered.len()) as u32;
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
