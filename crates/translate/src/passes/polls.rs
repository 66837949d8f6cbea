//! Finds polling loops, which may wait for another wave: their exit depends on memory that other waves can write.

use waveport_lift::ir::{Kind, Space, Value};

use super::bisections::is_bisection;
use crate::graph::{Dominators, Loop};
use crate::ssa::{Function, Op};

pub fn run<'a>(function: &Function, loops: &'a [Loop]) -> Vec<&'a Loop> {
    let dominators = Dominators::new(&function.graph(), 0);
    // A value is tainted while it holds the number of the loop under study.
    let mut taints = vec![usize::MAX; function.nodes.len()];
    loops
        .iter()
        .filter(|each| !is_bisection(function, each) && may_poll(function, &dominators, each, &mut taints))
        .collect()
}

fn may_poll(function: &Function, dominators: &Dominators, each: &Loop, taints: &mut [usize]) -> bool {
    let blocks = || each.blocks.iter().map(|&index| (index, &function.blocks[index]));
    let is_tainted = |taints: &[usize], value: Value| taints[value.index()] == each.header;
    let (mut reads_shared, mut steered, mut changed) = (false, false, true);
    while std::mem::take(&mut changed) {
        for (index, block) in blocks() {
            for &value in block.phis.iter().chain(&block.body) {
                let is_source = match function[value].op {
                    Op::Wave(Kind::Load(access)) if access.space == Space::Scratch => reads_shared,
                    Op::Wave(Kind::Load(_) | Kind::Atomic(..)) => true,
                    Op::Phi => steered && index != each.header,
                    _ => false,
                };
                let inherits = function[value].args.iter().any(|&arg| is_tainted(taints, arg));
                if (is_source || inherits) && !is_tainted(taints, value) {
                    taints[value.index()] = each.header;
                    (reads_shared, changed) = (true, true);
                }
            }
            if !steered && block.exit.condition().is_some_and(|condition| is_tainted(taints, condition)) {
                (steered, changed) = (true, true);
            }
        }
    }
    let mut exits = blocks().filter(|(_, block)| block.exit.targets().iter().any(|&target| !each.contains(target)));
    exits.any(|(index, block)| {
        block.exit.condition().is_some_and(|condition| is_tainted(taints, condition))
            || steered && !dominators.dominates(index, each.latch)
    })
}
