//! Hides the operands of an OR from LLVM if some bits of its result are always one.
//!
//! When LLVM 22 learns only after instruction selection that `y` is -1, it folds `x | y` to `x`. Seals lead to that: in
//! `x | ~x`, in `x | ~(a ^ a)`, and in `x | (a | 0xff)` where only the low byte is used. In each case the bits that
//! matter are one for any inputs, so evaluating the function on a few inputs finds all such ORs, and some others.

use waveport_lift::ir::{Float, Kind, Relations, Type, Value};

use super::{Emitter, Operand};
use crate::ssa::{Function, Op};

const TRIALS: usize = 8;

/// For each computed value, the bits that are one in every trial.
pub struct ConstantOnes(Vec<u64>);

/// What stands for an input, a load or a float result. It is small, to be within any range that LLVM knows of.
fn unknown(value: Value, trial: usize) -> u64 {
    ((value.index() + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(trial as u64)) >> 56
}

impl ConstantOnes {
    pub fn new(function: &Function) -> Self {
        let mut trials = vec![[0; TRIALS]; function.nodes.len()];
        for block in function.graph().reverse_postorder(0) {
            let values = function.blocks[block].phis.iter().chain(&function.blocks[block].body);
            for &value in values.filter(|&&value| function.constant(value).is_none()) {
                let node = &function[value];
                trials[value.index()] = std::array::from_fn(|trial| {
                    let bits = |&arg: &Value| function.constant(arg).unwrap_or(trials[arg.index()][trial]);
                    let args = [0, 1, 2].map(|at| node.args.get(at).map_or(0, bits));
                    match node.op {
                        Op::Wave(Kind::Int(int)) => int.evaluate(node.ty, function[node.args[0]].ty, args),
                        Op::Wave(Kind::Float(Float::Compare(Relations(all)))) => u64::from(all & Relations::EQUAL != 0),
                        Op::Phi => node.args.iter().map(bits).max().unwrap_or(0),
                        _ => unknown(value, trial) & node.ty.ones(),
                    }
                });
            }
        }
        Self(trials.iter().map(|all| all.iter().fold(u64::MAX, |ones, bits| ones & bits)).collect())
    }
}

impl Emitter<'_> {
    /// Whether it may be the constant -1 as a lane mask, of which every bit is used.
    pub(super) fn may_be_all_ones(&self, value: Value) -> bool {
        self.constant_ones.0[value.index()] as u32 == u32::MAX
    }

    pub(super) fn or(&mut self, value: Value, args: &[Operand]) -> Operand {
        let node = &self.function[value];
        let has_constant = node.args.iter().any(|&arg| self.function.constant(arg).is_some());
        if node.ty == Type::B1 || has_constant || self.constant_ones.0[value.index()] == 0 {
            return self.binary("or", &args[0], &args[1]);
        }
        let [a, b] = [0, 1].map(|at| self.hide(&args[at], ""));
        let both = self.binary("or", &a, &b);
        if self.is_target_scalar(value) { self.call(both.ty, "amdgcn.readfirstlane", &[&both]) } else { both }
    }
}
