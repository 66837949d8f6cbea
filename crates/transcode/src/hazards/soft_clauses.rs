//! Breaks up the *soft clauses* that cannot be replayed. Adjacent loads form one, and after a page fault all of it is
//! issued again, so its sources must survive.

use std::rc::Rc;

use waveport_isa::Flag;

use super::{Hazards, Needs};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{Scalars, Vectors};

/// The registers of the clause that the last instruction has left open.
#[derive(Clone, Default, PartialEq)]
pub struct SoftClause {
    /// For scalar and for vector memory.
    is_open: [bool; 2],
    has_results: bool,
    overwrites_itself: bool,
    scalar_reads: Scalars,
    scalar_writes: Scalars,
    reads: Vectors,
    writes: Vectors,
}

impl State for SoftClause {
    fn join(&mut self, other: &Self) -> bool {
        if other.is_open == [false; 2] {
            return false;
        }
        let before = self.clone();
        self.is_open = [0, 1].map(|unit| self.is_open[unit] || other.is_open[unit]);
        self.has_results |= other.has_results;
        self.overwrites_itself |= other.overwrites_itself;
        (self.scalar_reads, self.scalar_writes) =
            (self.scalar_reads | other.scalar_reads, self.scalar_writes | other.scalar_writes);
        (self.reads, self.writes) = (self.reads | other.reads, self.writes | other.writes);
        before != *self
    }
}

/// Which sort of clause the instruction can be in. After gfx9, vector memory forms none.
fn sort(facts: &Facts, pair: &Pair) -> Option<usize> {
    match facts.unit {
        _ if !pair.target.may_replay => None,
        Unit::ScalarMemory => Some(0),
        Unit::VectorMemory if pair.target.processor.counts_wait_states() => Some(1),
        _ => None,
    }
}

impl SoftClause {
    /// Whether, with this instruction, it would overwrite one of its sources. A 16-bit load reads its destination
    /// unless SRAM ECC is on.
    fn would_overwrite(&self, facts: &Facts) -> bool {
        self.overwrites_itself
            || (self.scalar_reads | facts.scalar_reads) & (self.scalar_writes | facts.scalar_writes) != 0
            || facts.reads_result_of(facts)
            || facts.kind == Kind::HalfLoad
            || facts.reads.iter().any(|&(_, span)| self.writes.meets(span))
            || facts.writes.iter().any(|&span| self.reads.meets(span))
    }
}

impl Hazards for SoftClause {
    #[inline]
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs) {
        let joins = sort(facts, pair).is_some_and(|sort| self.is_open[sort]);
        if joins && self.has_results && (facts.has(Flag::MayStore) || self.would_overwrite(facts)) {
            needs.wait_states = needs.wait_states.max(1);
        }
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        let sort = sort(facts, pair);
        if self.is_open != [false; 2] && sort.is_none_or(|sort| !self.is_open[sort]) {
            *self = Self::default();
        }
        let Some(sort) = sort else { return };
        self.is_open = [sort == 0, sort == 1];
        self.overwrites_itself = self.would_overwrite(facts);
        self.has_results |= facts.scalar_writes != 0 || !facts.writes.is_empty();
        (self.scalar_reads, self.scalar_writes) =
            (self.scalar_reads | facts.scalar_reads, self.scalar_writes | facts.scalar_writes);
        facts.reads.iter().for_each(|&(_, span)| self.reads.insert(span));
        facts.writes.iter().for_each(|&span| self.writes.insert(span));
    }
}
