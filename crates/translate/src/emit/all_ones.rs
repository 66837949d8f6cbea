//! Keeps values that may be the constant -1 out of LLVM's ORs.
//!
//! When LLVM 22 learns only after instruction selection that `y` is -1, it folds `x | y` to `x`. A seal around a value
//! that LLVM can prove constant, such as `~(a ^ a)`, has just that effect. A constant has its value for any inputs, so
//! it is enough to evaluate the function once, with zero for everything that is unknown.

use waveport_lift::ir::{Float, Kind, Relations, Type, Value};

use super::{Emitter, Operand};
use crate::ssa::{Function, Op};

/// Each value's bits when all inputs, loads and float results are zero.
pub struct ValuesAtZero(Vec<u64>);

impl ValuesAtZero {
    pub fn new(function: &Function) -> Self {
        let mut values = vec![0; function.nodes.len()];
        for block in function.graph().reverse_postorder(0) {
            for &value in function.blocks[block].phis.iter().chain(&function.blocks[block].body) {
                let node = &function[value];
                let bits = |&arg: &Value| function.constant(arg).unwrap_or(values[arg.index()]);
                let args = [0, 1, 2].map(|at| node.args.get(at).map_or(0, bits));
                values[value.index()] = match node.op {
                    Op::Wave(Kind::Int(int)) => int.evaluate(node.ty, function[node.args[0]].ty, args),
                    Op::Wave(Kind::Float(Float::Compare(Relations(all)))) => u64::from(all & Relations::EQUAL != 0),
                    Op::Phi => node.args.iter().map(bits).max().unwrap_or(0),
                    _ => 0,
                };
            }
        }
        Self(values)
    }
}

impl Emitter<'_> {
    /// Whether LLVM may find late that one of the value's registers holds -1.
    pub(super) fn may_become_all_ones(&self, value: Value) -> bool {
        let (ty, bits) = (self.function[value].ty, self.values_at_zero.0[value.index()]);
        let is_full = |register: u64| register & 0xffff_ffff == ty.ones() & 0xffff_ffff;
        ty != Type::B1 && self.function.constant(value).is_none() && (is_full(bits) || is_full(bits >> 32))
    }

    /// `a | b`, as `a & ~b ^ b`.
    pub(super) fn or_in_disguise(&mut self, a: &Operand, b: &Operand) -> Operand {
        let inverse = self.with_constant("xor", b, -1);
        let inverse = self.seal(&inverse);
        let only_a = self.binary("and", a, &inverse);
        self.binary("xor", &only_a, b)
    }
}
