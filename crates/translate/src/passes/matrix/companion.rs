//! Keeps a packed wave that has no work-items running as a *companion*, since the other wave's MFMAs need its lanes.
//!
//! The companion follows the other wave at every branch, and touches no memory but what that wave reads anyway.

use rustc_hash::FxHashSet;
use waveport_lift::ir::{Int, Kind, Type, Value};

use crate::passes::variance::{Variance, Variances};
use crate::ssa::{Exit, Function, Op};

/// `shared_loads` are those that serve the other half.
pub fn run(function: &mut Function, variances: &Variances, shared_loads: &FxHashSet<Value>) {
    let has_work = function.push(0, Op::Any, Type::B1, &[Function::LAUNCHED]);
    function[has_work].fact = function.formulas.or(function[has_work].fact, function[Function::LAUNCHED].fact);
    function.blocks[0].body.rotate_right(1);
    for block in 0..function.blocks.len() {
        for value in std::mem::take(&mut function.blocks[block].body) {
            let node = &function[value];
            let is_shared =
                node.args.iter().all(|&arg| function.constant(arg).is_some() || variances.of(arg) == Variance::Uniform);
            let must_stay_out = match node.kind() {
                Some(Kind::Load(_) | Kind::TrapIf) => !is_shared && !shared_loads.contains(&value),
                kind => matches!(kind, Some(Kind::Store(_) | Kind::Atomic(..) | Kind::InterruptIf)),
            };
            let is_grid_barrier = node.kind() == Some(Kind::GridBarrier);
            if must_stay_out || is_grid_barrier {
                let mask = usize::from(is_grid_barrier);
                function[value].args[mask] = and(function, block, has_work, function[value].args[mask]);
            }
            function.blocks[block].body.push(value);
        }
        if let Exit::Branch { condition, taken, otherwise } = function.blocks[block].exit
            && variances.of(condition) != Variance::Uniform
        {
            let condition = own_or_others(function, block, has_work, condition);
            function.blocks[block].exit = Exit::Branch { condition, taken, otherwise };
        }
    }
}

fn and(function: &mut Function, block: usize, has_work: Value, mask: Value) -> Value {
    let fact = function.formulas.and(function[has_work].fact, function[mask].fact);
    [mask, has_work].into_iter().find(|&same| function[same].fact == fact).unwrap_or_else(|| {
        let both = function.push(block, Op::Wave(Kind::Int(Int::And)), Type::B1, &[has_work, mask]);
        function[both].fact = fact;
        both
    })
}

fn own_or_others(function: &mut Function, block: usize, has_work: Value, condition: Value) -> Value {
    let (select, yes) = (Op::Wave(Kind::Int(Int::Select)), function.push_constant(Type::B1, 1));
    let vote = function.push(block, select, Type::B1, &[has_work, condition, yes]);
    let others = function.push(block, Op::BothHalves, Type::B1, &[vote]);
    function.push(block, select, Type::B1, &[has_work, condition, others])
}
