//! Detects deadlock, by proving that no resident wave can make progress.
//!
//! A wave that comes back to the same registers at the same instruction, while memory has not changed, will go round
//! that loop for ever. A long computation never repeats its state, so it is never mistaken for one.

use rustc_hash::FxHashMap;

use crate::wave::Wave;
use crate::workgroup::Workgroup;

/// Hashing a wave costs about as much as its turn, so only one quiet round in this many is sampled.
const SAMPLE_INTERVAL: u64 = 32;

/// Bounds the memory of a wave that computes for a long time. Samples from a loop repeat much sooner.
const MAX_SAMPLES: usize = 512;

#[derive(Default)]
struct History {
    /// The wave's turns at the last sample. One that has had none since repeats itself without being in a loop.
    turns: u64,
    /// The barrier's openings when each fingerprint was last seen.
    samples: FxHashMap<u64, u64>,
    /// The barrier's openings at the start of the last loop that the wave was seen to complete.
    loop_start: Option<u64>,
}

impl History {
    fn sample(&mut self, wave: &Wave, openings: u64) {
        if std::mem::replace(&mut self.turns, wave.turns) != wave.turns {
            if self.samples.len() == MAX_SAMPLES {
                self.samples.clear();
            }
            self.loop_start = self.samples.insert(wave.fingerprint(), openings).or(self.loop_start);
        }
    }
}

#[derive(Default)]
pub struct Watch {
    changes: u64,
    quiet_rounds: u64,
    /// By workgroup and wave, since the last change.
    histories: FxHashMap<([u32; 3], u32), History>,
}

impl Watch {
    /// Call it after each round. If all waves are stuck it names one, and a spinning one if there is any.
    pub fn find_stuck<'a>(&mut self, resident: &'a [Workgroup], changes: u64) -> Option<(&'a Workgroup, &'a Wave)> {
        if changes != self.changes {
            (self.changes, self.quiet_rounds) = (changes, 0);
            self.histories.clear();
        }
        self.quiet_rounds += 1;
        if !self.quiet_rounds.is_multiple_of(SAMPLE_INTERVAL) {
            return None;
        }
        let moving = resident.iter().filter(|workgroup| !self.is_stuck(workgroup)).count();
        let waves = resident.iter().flat_map(|workgroup| workgroup.running_waves().map(move |wave| (workgroup, wave)));
        waves.filter(|_| moving == 0).min_by_key(|(workgroup, wave)| wave.is_blocked(&workgroup.shared.barrier))
    }

    /// Either every wave loops, or every wave is blocked or has been round a loop without the barrier opening.
    fn is_stuck(&mut self, workgroup: &Workgroup) -> bool {
        let barrier = &workgroup.shared.barrier;
        let (mut all_loop, mut stays_shut) = (true, true);
        for wave in workgroup.running_waves() {
            let history = self.histories.entry((workgroup.shared.id, wave.id.index)).or_default();
            history.sample(wave, barrier.openings());
            all_loop &= history.loop_start.is_some();
            stays_shut &= wave.is_blocked(barrier) || history.loop_start == Some(barrier.openings());
        }
        all_loop || stays_shut
    }
}
