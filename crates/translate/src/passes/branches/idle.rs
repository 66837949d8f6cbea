//! Proves that the *idle* lanes, those outside a mask, neither affect the blocks that run under the mask nor are
//! affected by them.

use rustc_hash::FxHashSet;
use waveport_lift::ir::{Int, Kind, Type, Value};

use super::{LaneBranch, inputs};
use crate::formula::Formula;
use crate::passes::demand::Demand;
use crate::ssa::{Function, Op};

pub struct IdleLanes<'a> {
    pub function: &'a mut Function,
    pub demand: &'a Demand,
    pub branch: &'a LaneBranch,
    /// The lanes that are not idle.
    pub mask: Formula,
}

impl IdleLanes<'_> {
    /// Whether they have no effect in a block, and no other lane looks at them.
    pub fn do_nothing_in(&mut self, block: usize) -> bool {
        (0..self.function.blocks[block].body.len()).all(|position| {
            let value = self.function.blocks[block].body[position];
            self.demand.of(value) == Formula::FALSE || self.take_no_part_in(value)
        })
    }

    fn take_no_part_in(&mut self, value: Value) -> bool {
        use Kind::*;
        let node = &self.function[value];
        let participants = match node.op {
            Op::Invariant { .. } | Op::Divide => return true,
            Op::Wave(Int(_) | Float(_) | Part(_) | LaneBits | Load(_)) => return true,
            // These concern the wave, which runs them if any of its lanes does.
            Op::Wave(Wait(..) | Fence(..) | Sleep(_) | Clock(_)) => return true,
            Op::Any | Op::Wave(Ballot | TrapIf | InterruptIf) => Some(self.function[node.args[0]].fact),
            Op::Wave(ReadLane) => self.function.first_lane_reads.get(&value).copied(),
            _ => node.mask().map(|mask| self.function[mask].fact),
        };
        participants.is_some_and(|lanes| self.function.formulas.implies(lanes, self.mask))
    }

    /// Whether a phi at the join of an `if` on `condition` gives them the same on either way, where they need it.
    pub fn get_the_same(&mut self, phi: Value, condition: Value) -> bool {
        let (direct, others) = inputs(self.function, self.branch, phi);
        let others: Vec<Value> = others.collect();
        let formulas = &mut self.function.formulas;
        let needing = formulas.and_not(self.demand.of(phi), self.mask);
        // Newer atoms may belong to a loop in the skipped blocks, and then only describe its last iteration.
        let needing = formulas.forget_from(needing, condition.0 + 1);
        let origin = self.origin_of(direct, needing);
        needing == Formula::FALSE || self.all_equal(others, origin, needing)
    }

    /// Whether a value that leaves a loop stays as it is in the iterations that they sit out.
    pub fn keep(&mut self, value: Value) -> bool {
        let (lanes, function) = (self.function.formulas.not(self.mask), &*self.function);
        let carries = |&&phi: &&Value| {
            let next = function[phi].args[1];
            next == value
                || function[value].ty == Type::B1
                    && function[next].ty == Type::B1
                    && function[next].fact == function[value].fact
        };
        let phis: Vec<Value> = function.blocks[self.branch.skipped[0]].phis.iter().filter(carries).copied().collect();
        phis.into_iter().any(|phi| self.all_equal(vec![value], phi, lanes))
    }

    /// Whether, in `lanes`, nothing but `origin` flows into `values`. An uninitialised register may stand for it.
    fn all_equal(&mut self, mut values: Vec<Value>, origin: Value, lanes: Formula) -> bool {
        let mut seen = FxHashSet::default();
        while let Some(value) = values.pop() {
            let value = self.origin_of(value, lanes);
            let is_known =
                value == origin || self.function[value].op == Op::Undefined || self.agree(value, origin, lanes);
            if is_known || !seen.insert(value) {
                continue;
            }
            let node = &self.function[value];
            let is_own_header =
                matches!(self.branch.shape, super::Shape::Loop { .. }) && node.block == self.branch.skipped[0];
            if node.op != Op::Phi || !self.branch.skips(node.block) || is_own_header {
                return false;
            }
            values.extend(&node.args);
        }
        true
    }

    /// Looks past the merges and the logic that these lanes decide.
    fn origin_of(&mut self, mut value: Value, lanes: Formula) -> Value {
        loop {
            let node = self.function[value].clone();
            let next = match node.kind() {
                Some(Kind::Int(Int::Select)) => {
                    let (mask, formulas) = (self.function[node.args[0]].fact, &mut self.function.formulas);
                    let arms = [(formulas.implies(lanes, mask), 1), (formulas.excludes(lanes, mask), 2)];
                    arms.into_iter().find(|arm| arm.0).map(|arm| node.args[arm.1])
                }
                Some(Kind::Int(Int::And | Int::Or | Int::Xor)) => {
                    node.args.iter().copied().find(|&arg| self.agree(value, arg, lanes))
                }
                _ => None,
            };
            let Some(next) = next else { return value };
            value = next;
        }
    }

    fn agree(&mut self, a: Value, b: Value, lanes: Formula) -> bool {
        let function = &mut *self.function;
        let is_mask = |value: Value| function[value].ty == Type::B1 && function[value].op != Op::Undefined;
        is_mask(a)
            && is_mask(b)
            && function.formulas.and(lanes, function[a].fact) == function.formulas.and(lanes, function[b].fact)
    }
}
