//! Works out what a block does to the wait counters, so that a run of it checks and updates them once.

use waveport_lift::ir::{Counter, Space};

use crate::program::{Prepared, Step};
use crate::waits::{HIGH_HALF, Halves, LOW_HALF, MAX_OUTSTANDING, Target, Waits};

const COUNTERS: usize = Counter::ALL.len();

/// What may still be outstanding on one counter, of the operations before the block.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Leftovers {
    /// The last so many ordered ones.
    ordered: u8,
    has_unordered: bool,
}

impl Default for Leftovers {
    fn default() -> Self {
        Self { ordered: MAX_OUTSTANDING as u8, has_unordered: true }
    }
}

#[derive(Clone, Copy)]
struct Write {
    target: Target,
    halves: Halves,
    /// The word of the workspace that holds its lanes, if it goes to a vector register.
    word: Option<u32>,
    /// Among the block's ordered operations, from 1.
    position: Option<u64>,
}

#[derive(Clone, Default)]
struct Queue {
    leftovers: Leftovers,
    issued: u64,
    writes: Vec<Write>,
}

impl Queue {
    fn wait(&mut self, remaining: u64) {
        self.leftovers.ordered = self.leftovers.ordered.min(remaining.saturating_sub(self.issued) as u8);
        self.leftovers.has_unordered &= remaining != 0;
        let done = self.issued.saturating_sub(remaining);
        self.writes.retain(|write| write.position.map_or(remaining != 0, |position| position > done));
    }
}

/// The counters after some instructions, relative to their state before the first.
#[derive(Default)]
pub struct Forecast {
    queues: [Queue; COUNTERS],
    requirements: Requirements,
}

/// What must not be outstanding when a block starts.
#[derive(Default)]
pub struct Requirements {
    /// For each half of each target, 0 if the block does not use it. Else its first use's position in `stages`, from 1.
    first_uses: Vec<[u16; 2]>,
    stages: Vec<[Leftovers; COUNTERS]>,
}

/// The counters that have changed on the way to one exit.
pub struct Aftermath(Vec<(Counter, Queue)>);

impl Forecast {
    /// Whether the instruction uses a register that an earlier one may still be loading.
    pub fn may_conflict(&self, prepared: &Prepared) -> bool {
        let mut writes = self.queues.iter().flat_map(|queue| &queue.writes);
        writes.any(|write| prepared.hazards.iter().any(|it| it.target == write.target && it.halves & write.halves != 0))
    }

    /// `word` will hold EXEC, if the instruction loads vector registers. A flat access must not reach LDS.
    pub fn step(&mut self, prepared: &Prepared, word: u32) {
        self.require(prepared);
        let mut bypasses_lds = false;
        for step in &prepared.steps {
            match *step {
                Step::Wait(counter, remaining) => self.queues[counter as usize].wait(remaining.into()),
                Step::Transfer(ref at, _) => bypasses_lds = at.space == Space::Flat,
                _ => {}
            }
        }
        let is_ordered = !prepared.counters.out_of_order;
        for counter in prepared.counters.iter() {
            let queue = &mut self.queues[counter as usize];
            queue.issued += u64::from(is_ordered);
            let position = is_ordered.then_some(queue.issued);
            let loaded = prepared.loaded.iter().filter(|_| !bypasses_lds || counter != Counter::Lds);
            queue.writes.extend(loaded.map(|&(target, halves)| Write {
                target,
                halves,
                word: target.is_vector().then_some(word),
                position,
            }));
            queue.wait(MAX_OUTSTANDING);
        }
    }

    fn require(&mut self, prepared: &Prepared) {
        let Requirements { first_uses, stages } = &mut self.requirements;
        let stage = self.queues.each_ref().map(|queue| queue.leftovers);
        stages.extend((stages.last() != Some(&stage)).then_some(stage));
        for hazard in &prepared.hazards {
            first_uses.resize(first_uses.len().max(hazard.target.index() + 1), [0; 2]);
            for (first_use, half) in first_uses[hazard.target.index()].iter_mut().zip([LOW_HALF, HIGH_HALF]) {
                if *first_use == 0 && hazard.halves & half != 0 {
                    *first_use = stages.len() as u16;
                }
            }
        }
    }

    pub fn aftermath(&self) -> Aftermath {
        let has_changed = |(_, queue): &(_, Queue)| queue.leftovers != Leftovers::default() || !queue.writes.is_empty();
        Aftermath(Counter::ALL.into_iter().zip(self.queues.clone()).filter(has_changed).collect())
    }

    pub fn requirements(self) -> Requirements {
        self.requirements
    }
}

impl Requirements {
    #[inline(always)]
    pub fn are_met(&self, waits: &Waits) -> bool {
        waits.all(|counter, target, halves, age| {
            let [low, high] = self.first_uses.get(target.index()).copied().unwrap_or_default();
            let is_done_by = |first_use: u16| {
                self.stages.get(usize::from(first_use).wrapping_sub(1)).is_none_or(|stage| {
                    let leftovers = stage[counter];
                    age.map_or(!leftovers.has_unordered, |age| age >= leftovers.ordered.into())
                })
            };
            (halves & LOW_HALF == 0 || is_done_by(low)) && (halves & HIGH_HALF == 0 || is_done_by(high))
        })
    }
}

impl Aftermath {
    /// `word` reads the workspace.
    #[inline(always)]
    pub fn apply(&self, waits: &mut Waits, word: impl Fn(u32) -> u64) {
        for &(counter, ref queue) in &self.0 {
            waits.retire(counter, queue.leftovers.ordered.into(), !queue.leftovers.has_unordered);
            let before = waits.count(counter, queue.issued) - queue.issued;
            for write in &queue.writes {
                let position = write.position.map(|position| before + position);
                waits.push(counter, position, write.target, write.halves, write.word.map_or(u64::MAX, &word));
            }
        }
    }
}
