//! Cuts a very long block into *stretches*, between which LLVM does not move code.
//!
//! Left alone, LLVM puts off the arithmetic on the results of hundreds of expanded matrix products until the block's
//! end. Thousands of values are then live, and its register allocator takes minutes.

use waveport_lift::ir::{Kind, Type, Value};

use super::Emitter;
use crate::passes::variance::Variance;

/// In nodes. A block up to this long stays whole.
const LONG_BLOCK: usize = 4096;
const STRETCH: usize = 256;

impl Emitter<'_> {
    pub(super) fn stretches(body: &[Value]) -> impl Iterator<Item = &[Value]> {
        body.chunks(if body.len() > LONG_BLOCK { STRETCH } else { LONG_BLOCK })
    }

    /// Empty assembly reads the last result of each chain of float arithmetic, which therefore has to be done by then.
    pub(super) fn end_stretch(&mut self, stretch: &[Value]) {
        let function = self.function;
        for (position, &value) in stretch.iter().enumerate() {
            let node = &function[value];
            let is_float = matches!(node.kind(), Some(Kind::Float(_))) && node.ty >= Type::B32;
            if is_float
                && self.context.variances.of(value) == Variance::Lane
                && !stretch[position..].iter().any(|&user| function[user].args.contains(&value))
            {
                let result = self.operand(value);
                self.line(format_args!("call void asm sideeffect \"\", \"v\"({result})"));
            }
        }
        self.line(format_args!("call void @llvm.amdgcn.sched.barrier(i32 0)"));
    }
}
