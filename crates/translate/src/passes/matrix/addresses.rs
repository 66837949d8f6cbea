//! Rearranges the LDS addresses of matrix operands, so that a loop does not pass them between lanes again and again.
//!
//! Such an address is typically a sum of terms that are fixed for each lane, and of a buffer's offset that changes in
//! each iteration but is the same in all lanes. Only the former have to move, and that can happen before the loop.

use smallvec::SmallVec;
use waveport_lift::ir::{Args, Input, Int, Kind, Type, Value};

use super::Lowering;
use crate::passes::variance::Variance;
use crate::ssa::{Function, Op};

/// How many operations to look through for the terms of a sum.
const MAX_SUM_DEPTH: u32 = 6;
/// And for the lane's number.
const MAX_PATTERN_DEPTH: u32 = 10;

/// An address as a sum that wraps at 32 bits.
#[derive(Default)]
pub struct Terms {
    /// Those that are the same in all 64 lanes.
    pub shared: SmallVec<[Value; 2]>,
    pub own: SmallVec<[Value; 4]>,
    pub offset: u64,
}

/// Whether it depends only on the lane's number in its source wave, and so is the same in both halves.
pub fn is_lane_pattern(function: &Function, value: Value) -> bool {
    fn within(function: &Function, value: Value, depth: u32) -> bool {
        match function[value].kind() {
            Some(Kind::Const(_) | Kind::Input(Input::LaneIndex)) => true,
            Some(Kind::Int(_)) => depth > 0 && function[value].args.iter().all(|&it| within(function, it, depth - 1)),
            _ => false,
        }
    }
    within(function, value, MAX_PATTERN_DEPTH)
}

impl Lowering<'_> {
    pub(super) fn terms(&mut self, address: Value) -> Terms {
        let mut terms = Terms::default();
        self.add_terms(&mut terms, address, MAX_SUM_DEPTH);
        terms
    }

    fn add_terms(&mut self, terms: &mut Terms, value: Value, depth: u32) {
        let (op, args) = (self.function[value].op, self.function[value].args.clone());
        match op {
            Op::Wave(Kind::Const(bits)) => terms.offset = (terms.offset + bits) & Type::B32.ones(),
            _ if self.variances.of(value) == Variance::Uniform => terms.shared.push(value),
            _ if is_lane_pattern(self.function, value) => terms.own.push(self.at_entry(value)),
            _ if depth == 0 || !self.full[self.function[value].block] => terms.own.push(value),
            Op::Wave(Kind::Int(Int::Add)) => args.into_iter().for_each(|arg| self.add_terms(terms, arg, depth - 1)),
            Op::Wave(Kind::Gather)
                if self.function.constant(args[0]) == Some(1) && is_lane_pattern(self.function, args[2]) =>
            {
                let others = std::mem::take(&mut terms.own);
                self.add_terms(terms, args[1], depth - 1);
                let sent = std::mem::replace(&mut terms.own, others);
                let moved = [args[0], self.sum(&sent), self.at_entry(args[2])];
                terms.own.push(self.early(op, &moved));
            }
            _ => terms.own.push(value),
        }
    }

    /// The earliest terms are added first.
    pub(super) fn sum(&mut self, terms: &[Value]) -> Value {
        let mut terms = terms.to_vec();
        terms.sort_unstable_by_key(|&term| (self.function[term].block, term));
        let sum = terms.into_iter().reduce(|sum, term| self.early(Op::Wave(Kind::Int(Int::Add)), &[sum, term]));
        sum.unwrap_or_else(|| self.constant(Type::B32, 0))
    }

    /// An operation on dwords, in the block of its latest operand.
    pub(super) fn early(&mut self, op: Op, args: &[Value]) -> Value {
        self.after_operands(args, |this| this.word(op, args))
    }

    /// A lane pattern, computed in the first block.
    fn at_entry(&mut self, pattern: Value) -> Value {
        if self.function[pattern].block == 0 {
            return pattern;
        }
        let args: Args = self.function[pattern].args.clone().into_iter().map(|arg| self.at_entry(arg)).collect();
        self.after_operands(&args, |this| this.redo(pattern, &args))
    }
}
