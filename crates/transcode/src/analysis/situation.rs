//! Tracks what a wave has set in motion: its memory operations, its EXEC mask, and gfx9's two switches.

use waveport_isa::{Field, Operand};
use waveport_target::Processor;

use super::pending::Pending;
use crate::graph::State;
use crate::instruction::{Facts, Kind, Unit};
use crate::registers::{EXEC, SGPRS, Scalars, scalars};

#[derive(Clone, Copy)]
pub struct Situation {
    processor: Processor,
    pub pending: Pending,
    /// The scalar registers that hold a lane mask with every lane that has a work-item.
    full_masks: Scalars,
    /// Whether `s_setvskip` or register indexing may be on.
    pub is_switched: bool,
}

impl State for Situation {
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.full_masks, self.is_switched);
        self.full_masks &= other.full_masks;
        self.is_switched |= other.is_switched;
        self.pending.join(&other.pending) || before != (self.full_masks, self.is_switched)
    }
}

impl Situation {
    pub fn at_entry(processor: Processor) -> Self {
        Self { processor, pending: Pending::default(), full_masks: EXEC, is_switched: false }
    }

    pub fn unknown(processor: Processor) -> Self {
        Self { processor, pending: Pending::ANYTHING, full_masks: 0, is_switched: false }
    }

    /// Whether every lane that has a work-item is active.
    pub fn has_all_lanes(&self) -> bool {
        self.full_masks & EXEC == EXEC
    }

    #[inline]
    pub fn step(&mut self, facts: &Facts) {
        self.pending.step(facts, self.processor.has_store_counter(), self.processor.has_split_wait_counters());
        if facts.kind == Kind::Switch {
            let indexing = facts.lifted.indexing;
            let turns_off = matches!(facts.name(), "s_set_gpr_idx_off" | "s_setvskip");
            self.is_switched = indexing.relative != 0 || indexing.may_skip || self.is_switched && !turns_off;
        }
        if facts.indexes_scalars {
            self.full_masks &= !SGPRS;
        }
        if facts.scalar_writes != 0 {
            let filled = if facts.unit == Unit::Scalar { self.filled_by(facts) } else { 0 };
            self.full_masks = self.full_masks & !facts.scalar_writes | filled;
        }
    }

    /// The registers that a scalar instruction gives a full mask.
    fn filled_by(&self, facts: &Facts) -> Scalars {
        let suffix = if facts.inst.is_wave64() { "_b64" } else { "_b32" };
        let Some(name) = facts.name().strip_suffix(suffix) else { return 0 };
        let is_full = |field| match facts.inst.operand(field) {
            Some(Operand::InlineInt(-1)) => true,
            operand => operand.map(scalars).is_some_and(|mask| mask != 0 && mask & !self.full_masks == 0),
        };
        let only = |condition: bool, registers: Scalars| if condition { registers } else { 0 };
        let destination = facts.scalars_in(Field::Sdst);
        match name {
            "s_mov" | "s_or" => only(is_full(Field::Src0) || is_full(Field::Src1), destination),
            _ if name.ends_with("_saveexec") => {
                let fills_exec = name == "s_or_saveexec" && (is_full(Field::Src0) || self.has_all_lanes());
                only(self.has_all_lanes(), destination & !EXEC) | only(fills_exec, facts.scalar_writes & EXEC)
            }
            _ => 0,
        }
    }
}
