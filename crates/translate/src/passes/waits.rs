//! Keeps the source's counter waits (`s_waitcnt` and the like) that can order memory, and drops those that only protect
//! a register.
//!
//! In machine code, waits are all that is left of a fence. LLVM adds its own waits before the use of a load's result.

use waveport_lift::ir::{Counter, Kind, Space};

use crate::ssa::{Block, Function, Node};

/// A set of counters.
pub type Pending = u8;

pub const fn bit(counter: Counter) -> Pending {
    1 << counter as u8
}

/// The counters on which a node is outstanding, if other waves could tell when it finishes.
pub fn started_by(node: &Node) -> Pending {
    let (access, vector) = match node.kind() {
        Some(Kind::Load(access)) => (access, bit(Counter::Load)),
        Some(Kind::Store(access)) => (access, bit(Counter::Store)),
        Some(Kind::Atomic(_, access)) => (access, bit(Counter::Load) | bit(Counter::Store)),
        Some(Kind::Fence(..)) => return bit(Counter::Load) | bit(Counter::Store),
        _ => return 0,
    };
    match access.space {
        Space::Global => vector,
        Space::Flat => vector | bit(Counter::Lds),
        Space::Lds => bit(Counter::Lds),
        Space::Constant => bit(Counter::Scalar),
        Space::Scratch => 0,
    }
}

/// Every wait that stays is one for zero. Returns what may be outstanding at the start of each block.
pub fn run(function: &mut Function) -> Vec<Pending> {
    let mut at_start = vec![0; function.blocks.len()];
    let started_in =
        |block: &Block| block.body.iter().fold(0, |started, &value| started | started_by(&function[value]));
    let started: Vec<Pending> = function.blocks.iter().map(started_in).collect();
    for (index, block) in function.blocks.iter_mut().enumerate() {
        if block.iteration.is_some() {
            // A loop's blocks lie between its header and its latch.
            at_start[index] |= started[index..=block.predecessors[1]].iter().fold(0, |all, &more| all | more);
        }
        let mut pending = at_start[index];
        block.body.retain(|value| {
            let node = &function.nodes[value.index()];
            pending |= started_by(node);
            let Some(Kind::Wait(counter, allowed)) = node.kind() else { return true };
            let orders = pending & bit(counter) != 0 && (allowed == 0 || counter == Counter::Store);
            pending &= !if orders { bit(counter) } else { 0 };
            orders
        });
        block.exit.targets().into_iter().for_each(|target| at_start[target] |= pending);
    }
    at_start
}
