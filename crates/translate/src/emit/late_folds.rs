//! Hides the operands of an AND or an OR that LLVM 22 would fold wrongly after it has removed the seals.
//!
//! - If it learns only then that `y` is -1, it folds `x | y` to `x`. That happens in `x | ~x`, in `x | ~(a ^ a)`, and
//!   in `x | (a | 0xff)` where only the low byte is used. In each case, some bits of the result are always one.
//! - If it learns only then that two scalars are the same, it folds `x & x & y` to `y`, and likewise with OR.
//!
//! What LLVM can prove holds for any inputs, so evaluating the function on a few finds all such cases, and some others.

use waveport_lift::ir::{Float, Input, Kind, Relations, Type, Value};

use super::{Context, Emitter, Operand};
use crate::ssa::{Function, Op};

const TRIALS: usize = 12;
/// In the first trials the inputs are small, to be within any range that LLVM knows of.
const SMALL_TRIALS: usize = 8;

/// Each computed value's bits, for a few sets of inputs.
pub struct Trials(Vec<[u64; TRIALS]>);

/// What stands for a load or a float result.
fn unknown(value: Value, trial: usize) -> u64 {
    let bits = ((value.index() + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(trial as u64));
    if trial < SMALL_TRIALS { bits >> 56 } else { bits ^ bits >> 32 }
}

/// Whether the phi gets itself plus a constant, so that LLVM never finds it to be constant.
fn is_counter(function: &Function, phi: Value) -> bool {
    function[phi].args.iter().any(|&arg| matches!(function.split_offset(arg), (base, 1..) if base == phi))
}

/// The largest value of a launch input that LLVM can know of, or 0 if it may find the input to be constant.
fn largest(input: Input, context: &Context<'_>) -> u64 {
    let (kernel, lanes) = (context.kernel, context.pairing.wave.lanes());
    let threads = kernel.required_workgroup_size.unwrap_or([kernel.max_workgroup_size; 3]);
    let count = match input {
        Input::WorkitemId(axis) => threads[usize::from(axis)],
        Input::LaneIndex => lanes.min(threads[0]),
        Input::WaveIndex => threads[0] / lanes,
        Input::WorkgroupId(_) => u16::MAX.into(),
        _ => 0,
    };
    count.saturating_sub(1).into()
}

impl Trials {
    pub fn new(function: &Function, context: &Context<'_>) -> Self {
        let start = |value: Value| {
            let Some(Kind::Input(input)) = function[value].kind() else { return [0; TRIALS] };
            let largest = largest(input, context);
            std::array::from_fn(|trial| match trial {
                ..SMALL_TRIALS => 0,
                SMALL_TRIALS => largest,
                _ => unknown(value, trial) % (largest + 1),
            })
        };
        let mut trials: Vec<_> = (0..function.nodes.len() as u32).map(Value).map(start).collect();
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
                        Op::Phi if !is_counter(function, value) => node.args.iter().map(bits).max().unwrap_or(0),
                        _ => unknown(value, trial) & node.ty.ones(),
                    }
                });
            }
        }
        Self(trials)
    }

    fn constant_ones(&self, value: Value) -> u64 {
        self.0[value.index()][..SMALL_TRIALS].iter().fold(u64::MAX, |ones, bits| ones & bits)
    }

    fn are_twins(&self, a: Value, b: Value) -> bool {
        self.0[a.index()] == self.0[b.index()]
    }

    fn is_steady(&self, value: Value) -> bool {
        self.0[value.index()].iter().all(|&bits| bits == self.0[value.index()][0])
    }
}

impl Emitter<'_> {
    /// Whether it may be the constant -1 as a lane mask, of which every bit is used.
    pub(super) fn may_be_all_ones(&self, value: Value) -> bool {
        self.trials.constant_ones(value) as u32 == u32::MAX
    }

    /// `operation` is `and` or `or`.
    pub(super) fn and_or(&mut self, operation: &str, value: Value, args: &[Operand]) -> Operand {
        let (node, is_scalar) = (&self.function[value], self.is_target_scalar(value));
        let has_constant = node.args.iter().any(|&arg| self.function.constant(arg).is_some());
        let has_constant_ones = operation == "or" && self.trials.constant_ones(value) != 0;
        let has_twins =
            (is_scalar || self.trials.is_steady(value)) && self.trials.are_twins(node.args[0], node.args[1]);
        if node.ty == Type::B1 || has_constant || !has_constant_ones && !has_twins {
            return self.binary(operation, &args[0], &args[1]);
        }
        // Either operand may become -1 by itself. Hiding one is enough to hide how the two are related.
        let [first, second] = [0, 1].map(|at| self.trials.constant_ones(node.args[at]) != 0);
        let a = if first || !second { self.hide(&args[0], "") } else { args[0].clone() };
        let b = if second { self.hide(&args[1], "") } else { args[1].clone() };
        let result = self.binary(operation, &a, &b);
        if is_scalar { self.call(result.ty, "amdgcn.readfirstlane", &[&result]) } else { result }
    }
}
