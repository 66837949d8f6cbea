//! Finds the registers whose values are still needed.
//!
//! A vector instruction writes only the active lanes. So a VGPR can be free in those, and still needed in the others.

use waveport_isa::Field;

use super::program::{Exit, Node};
use crate::graph::State;
use crate::instruction::Kind;
use crate::registers::{Scalars, Vectors};

/// Which reads keep a register live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    All,
    /// All but those of the factors of MFMA instructions on 16-bit floats.
    ApartFromFactors,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Live {
    pub scalars: Scalars,
    /// The vector registers that are needed in the lanes that are active here.
    pub in_active_lanes: Vectors,
    /// Those that may be needed in the other lanes.
    pub in_other_lanes: Vectors,
}

impl State for Live {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.scalars |= other.scalars;
        self.in_active_lanes |= other.in_active_lanes;
        self.in_other_lanes |= other.in_other_lanes;
        before != *self
    }
}

impl Live {
    pub fn in_any_lane(&self) -> Vectors {
        self.in_active_lanes | self.in_other_lanes
    }

    /// Whether a node computes only parts of an address that nothing needs, if this is what is live after it.
    pub fn has_no_use_for(&self, node: &Node) -> bool {
        node.forms_address && node.facts.scalar_writes & self.scalars == 0
    }

    /// Turns what is live after a node into what is live before it.
    #[inline]
    pub fn step_back(&mut self, node: &Node, runs_in_all_lanes: bool, may_be_skipped: bool, reads: Reads) {
        let facts = &*node.facts;
        if self.has_no_use_for(node) {
            return;
        }
        let has_known_target = matches!(node.exit, Exit::Jump(_) | Exit::Call(_));
        self.scalars = self.scalars & !facts.scalar_writes | if has_known_target { 0 } else { facts.scalar_reads };
        if facts.writes_exec() {
            let any = self.in_any_lane();
            (self.in_active_lanes, self.in_other_lanes) =
                (any, if runs_in_all_lanes { Vectors::default() } else { any });
        }
        let is_matrix = matches!(facts.kind, Kind::Mfma | Kind::Wmma);
        for &span in facts.writes.iter().filter(|_| !may_be_skipped && facts.kind != Kind::WriteLane) {
            self.in_active_lanes.remove(span);
            if runs_in_all_lanes || is_matrix {
                self.in_other_lanes.remove(span);
            }
        }
        let has_ignored_factors = reads == Reads::ApartFromFactors
            && facts.kind == Kind::Mfma
            && facts.matrix.is_some_and(|matrix| matrix.a.bits() == 16);
        for &(field, span) in &facts.reads {
            if has_ignored_factors && matches!(field, Field::Src0 | Field::Src1) {
                continue;
            }
            self.in_active_lanes.insert(span);
            if (facts.reads_all_lanes || facts.kind == Kind::ReadFirstLane) && !runs_in_all_lanes {
                self.in_other_lanes.insert(span);
            }
        }
    }
}
