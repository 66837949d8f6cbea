//! Holds the state that all waves of a dispatch share, and the counts of executed instructions.

use crate::dispatch::Dispatch;
use crate::garbage::Garbage;
use crate::memory::Memory;
use crate::{Jitter, Module, Probe};

const CYCLES_PER_INSTRUCTION: u64 = 4;

/// Machine instructions executed, summed over waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub instructions: u64,
    /// Those that load, store or update memory of any kind.
    pub memory: u64,
    /// Those that move a value between lanes, or between one lane and a scalar.
    pub cross_lane: u64,
}

impl std::ops::AddAssign for Stats {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.memory += other.memory;
        self.cross_lane += other.cross_lane;
    }
}

/// What all waves of a dispatch share.
pub struct Machine<'a> {
    pub module: &'a Module,
    pub dispatch: &'a Dispatch,
    pub memory: &'a mut Memory,
    pub garbage: &'a mut Garbage,
    pub probe: Option<&'a mut dyn Probe>,
    pub jitter: Option<Jitter>,
    pub stats: Stats,
    /// Cycles slept, or spent in earlier launches.
    pub idle_cycles: u64,
    /// Counts whatever could let a spinning wave leave its loop.
    pub changes: u64,
}

impl Machine<'_> {
    pub fn cycles(&self) -> u64 {
        self.idle_cycles + CYCLES_PER_INSTRUCTION * self.stats.instructions
    }
}
