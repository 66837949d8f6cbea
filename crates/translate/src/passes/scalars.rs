//! Removes cross-lane operations and masks from values that are uniform across a source wave.

use waveport_lift::ir::{Int, Kind, Type};

use super::prune;
use super::variance::{Variance, Variances};
use crate::ssa::{Function, Op};

pub fn run(function: &mut Function, variances: &Variances) {
    let (mut replacements, all) = (Vec::new(), function.push_constant(Type::B1, 1));
    for value in function.values().collect::<Vec<_>>() {
        let node = &function[value];
        let is_scalar = |index: usize| node.args.get(index).is_some_and(|&arg| variances.of(arg) < Variance::Lane);
        match node.op {
            Op::Any if is_scalar(1) && function.constant(node.args[2]) == Some(1) => {
                replacements.push((value, node.args[1]));
            }
            Op::Any if is_scalar(1) => {
                function[value].op = Op::Wave(Kind::Int(Int::And));
                function[value].args = function[value].args[1..3].into();
            }
            Op::Any | Op::Wave(Kind::ReadLane) if is_scalar(0) => replacements.push((value, node.args[0])),
            Op::Any => function[value].args.truncate(1),
            Op::Wave(Kind::Ballot) if is_scalar(0) => function[value].op = Op::Wave(Kind::Int(Int::SignExtend)),
            // If one lane is certain to load from an address, all can.
            Op::Wave(Kind::Load(_)) if is_scalar(1) && function.certain_loads.contains(&value) => {
                function[value].args[0] = all;
            }
            _ => {}
        }
    }
    prune::run(function, &replacements);
}
