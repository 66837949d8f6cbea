//! Decides which workgroups are resident, and which wave runs next.
//!
//! Each round gives every resident wave a turn. In a seeded launch, the turns have random lengths and a random order. Few
//! workgroups are resident at first. While none ends, more are admitted, since the resident ones may be waiting for them.

use std::ops::Range;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use crate::deadlock::Watch;
use crate::dispatch::Dispatch;
use crate::machine::Machine;
use crate::program::Program;
use crate::registers::{Block, RegisterFile};
use crate::wave::Wave;
use crate::workgroup::{Stop, Workgroup};
use crate::{Execution, FaultKind};

const FIRST_RESIDENT_WORKGROUPS: usize = 4;
/// More than any supported processor holds at once.
const MAX_RESIDENT_WAVES: usize = 16 * 1024;
const MAX_RESIDENT_BYTES: usize = 1 << 30;

/// The rounds without an ended workgroup after which twice as many may be resident. More of them miss the cache more.
const PATIENCE: u32 = 1024;

/// A round in which memory does not change looks like waiting, and counts as this many.
const QUIET_ROUND_WEIGHT: u32 = 16;

/// A turn's length is below a random power of two up to this, so that short turns are common but take little time.
const MAX_TURN_BITS: u32 = 10;

/// A wave that keeps in step gives way long before this, unless it computes or spins.
const TURN_IN_STEP: u32 = 1 << 14;

/// Workgroups of fewer instructions are taken several at a time, since threads slow each other as they take one.
const SHORT_WORKGROUP: u64 = 1024;
const BATCH: u64 = 16;

/// How a dispatch stands after a share of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Finished,
    Working,
    /// Its waves spin on memory that only the host or another dispatch can change.
    Waiting,
}

pub struct Schedule {
    resident: Vec<Workgroup>,
    /// Whether waves run in random order, and start with fresh garbage.
    is_random: bool,
    /// Otherwise, new workgroups take over the storage of these, which have ended.
    spare: Vec<Workgroup>,
    /// The workgroups that fit at once, and that may be resident now.
    capacity: usize,
    limit: usize,
    /// The workgroups that it has taken and not started, and the machine's instructions when it started the last.
    taken: Range<u64>,
    last_start: u64,
    stalled_rounds: u32,
    watch: Watch,
    /// The length of every turn, if that is not random.
    pub turn: Option<u32>,
}

impl Schedule {
    pub fn new(dispatch: &Dispatch, layout: RegisterFile, execution: Execution) -> Self {
        let capacity = capacity(dispatch, layout).div_ceil(execution.threads.get());
        let is_reference = execution.threads.get() == 1 && execution.host_code.is_none();
        Self {
            resident: Vec::new(),
            is_random: is_reference,
            spare: Vec::new(),
            capacity,
            // One workgroup at a time suits the caches, and leaves the others to other threads.
            limit: if is_reference { FIRST_RESIDENT_WORKGROUPS.min(capacity) } else { 1 },
            taken: 0..0,
            last_start: u64::MAX,
            stalled_rounds: 0,
            watch: Watch::default(),
            turn: dispatch
                .launch
                .keep_waves_in_step
                .then_some(TURN_IN_STEP)
                .or((!is_reference).then_some(1 << MAX_TURN_BITS)),
        }
    }

    /// Runs whole rounds until it has no workgroup left, the machine has executed `budget` instructions, or the
    /// dispatch is paused.
    pub fn run(
        &mut self,
        machine: &mut Machine<'_>,
        program: &mut Program,
        order: &mut SmallRng,
        budget: u64,
    ) -> Result<Progress, Stop> {
        let (mut turns, is_in_step) = (Vec::new(), machine.dispatch.launch.keep_waves_in_step);
        while machine.stats.instructions < budget && (turns.is_empty() || !machine.dispatch.is_paused()) {
            while self.resident.len() < self.limit
                && let Some(position) = self.next_workgroup(machine)
            {
                let mut workgroup = self.spare.pop().unwrap_or_default();
                workgroup.start(position, program.layout, machine);
                self.resident.push(workgroup);
                machine.changes += 1;
            }
            if self.resident.is_empty() {
                return Ok(Progress::Finished);
            }

            let changes = machine.changes;
            turns.clear();
            for (position, workgroup) in self.resident.iter().enumerate() {
                // Waves that keep in step all leave a barrier in the same round.
                let sits_out =
                    |wave: &Wave| wave.has_ended() || is_in_step && wave.is_blocked(&workgroup.shared.barrier);
                let waves = workgroup.waves.iter().enumerate().filter(|(_, wave)| !sits_out(wave));
                turns.extend(waves.map(|(wave, _)| (position, wave)));
            }
            if self.is_random {
                turns.shuffle(order);
            }
            for &(position, wave) in &turns {
                take_turn(&mut self.resident[position], wave, machine, program, || {
                    self.turn.unwrap_or_else(|| random_turn(order))
                })?;
            }
            self.end_round(machine.dispatch, machine.changes, machine.changes == changes)?;
        }
        Ok(Progress::Working)
    }

    fn next_workgroup(&mut self, machine: &Machine<'_>) -> Option<u64> {
        let now = machine.stats.instructions;
        let was_short =
            now.checked_sub(std::mem::replace(&mut self.last_start, now)).is_some_and(|it| it < SHORT_WORKGROUP);
        if self.taken.is_empty() {
            let is_batched = was_short && self.limit == 1 && machine.dispatch.unstarted() > u128::from(BATCH * BATCH);
            self.taken = machine.dispatch.take_workgroups(if is_batched { BATCH } else { 1 });
        }
        self.taken.next()
    }

    fn end_round(&mut self, dispatch: &Dispatch, changes: u64, was_quiet: bool) -> Result<(), Stop> {
        let before = self.resident.len();
        for ended in self.resident.extract_if(.., |workgroup| workgroup.shared.barrier.is_deserted()) {
            self.spare.extend((!self.is_random).then_some(ended));
        }
        if self.resident.is_empty() {
            self.stalled_rounds = 0;
        } else if self.limit < self.capacity && (!self.taken.is_empty() || dispatch.unstarted() > 0) {
            let weight = if was_quiet { QUIET_ROUND_WEIGHT } else { 1 };
            self.stalled_rounds = if self.resident.len() < before { 0 } else { self.stalled_rounds + weight };
            if self.stalled_rounds >= PATIENCE {
                (self.limit, self.stalled_rounds) = (self.capacity.min(2 * self.limit), 0);
            }
        } else if let Some((workgroup, wave)) = self.watch.find_stuck(&self.resident, changes) {
            let is_blocked = wave.is_blocked(&workgroup.shared.barrier);
            let spinning = FaultKind::SpinDeadlock { unstarted: dispatch.unstarted() };
            return Err(workgroup.stop(wave, if is_blocked { FaultKind::BarrierDeadlock } else { spinning }));
        }
        Ok(())
    }
}

fn take_turn(
    workgroup: &mut Workgroup,
    wave: usize,
    machine: &mut Machine<'_>,
    program: &mut Program,
    length: impl FnOnce() -> u32,
) -> Result<(), Stop> {
    if workgroup.waves[wave].is_blocked(&workgroup.shared.barrier) {
        return Ok(());
    }
    let outcome = workgroup.waves[wave].run(length(), program, &mut workgroup.shared, machine);
    outcome.map_err(|kind| workgroup.stop(&workgroup.waves[wave], kind))
}

fn random_turn(order: &mut SmallRng) -> u32 {
    let longest = 1 << order.random_range(0..=MAX_TURN_BITS);
    order.random_range(1..=longest)
}

/// How many workgroups can be resident at once.
fn capacity(dispatch: &Dispatch, layout: RegisterFile) -> usize {
    let waves = dispatch.workgroup_size().div_ceil(layout.lanes()) as usize;
    let registers = layout.first_temporary().0 as usize * size_of::<Block>();
    let bytes = dispatch.lds_size as usize + waves * (registers + (layout.lanes() * dispatch.scratch_size) as usize);
    (MAX_RESIDENT_WAVES / waves).min(MAX_RESIDENT_BYTES / bytes).max(2)
}
