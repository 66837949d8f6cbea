//! Replaces each split barrier (`s_barrier_signal`, then `s_barrier_wait`) with one whole barrier.
//!
//! A barrier at the wait holds the other waves back during the code between the two, which is harmless unless this wave
//! waits for them there. A barrier at the signal holds this wave back, which is harmless unless the others wait for
//! what it stores there.

use waveport_lift::ir::Kind;

use crate::error::Refused;
use crate::graph::{Loop, reached};
use crate::ssa::{Function, Op};

pub fn run(function: &mut Function, polls: &[&Loop]) -> Result<(), Refused> {
    let windows = find_windows(function)?;
    let polls_in_window = polls.iter().any(|poll| windows.at_start[poll.header].is_some());
    let (kept, dropped) = match (polls_in_window, windows.store) {
        (false, _) => (Kind::BarrierWait, Kind::BarrierSignal),
        (true, None) => (Kind::BarrierSignal, Kind::BarrierWait),
        (true, Some(store)) => {
            let reason = "the kernel both stores and polls between a barrier's signal and its wait";
            return Err(Refused::at(store, format!("{reason}, and the target cannot split a barrier")));
        }
    };
    for block in &mut function.blocks {
        block.body.retain(|value| function.nodes[value.index()].kind() != Some(dropped));
    }
    function.nodes.iter_mut().filter(|node| node.kind() == Some(kept)).for_each(|node| node.op = Op::Barrier);
    Ok(())
}

struct Windows {
    /// For each block, the signal that is outstanding at its start.
    at_start: Vec<Option<u64>>,
    /// A store to shared memory inside a window.
    store: Option<u64>,
}

fn find_windows(function: &Function) -> Result<Windows, Refused> {
    let unpaired = |address| Refused::at(address, "barrier signals and waits do not alternate on every path");
    let is_barrier = |kind| matches!(kind, Some(Kind::BarrierSignal | Kind::BarrierWait));
    let with_barrier = function.values().filter(|&it| is_barrier(function[it].kind())).map(|it| function[it].block);
    let reaches_barrier = reached(&function.graph().predecessors, with_barrier);
    let mut at_start: Vec<Option<Option<u64>>> = vec![None; function.blocks.len()];
    let mut store = None;
    for (index, block) in function.blocks.iter().enumerate() {
        let mut signal = *at_start[index].get_or_insert(None);
        for node in block.body.iter().map(|&value| &function[value]) {
            match (node.kind(), signal) {
                (Some(Kind::BarrierSignal), None) => signal = Some(node.origin),
                (Some(Kind::BarrierWait), Some(_)) => signal = None,
                (kind, _) if is_barrier(kind) => return Err(unpaired(node.origin)),
                (_, Some(_)) if node.writes_shared_memory() => store = Some(node.origin),
                _ => {}
            }
        }
        for target in block.exit.targets() {
            let earlier = *at_start[target].get_or_insert(signal);
            if let Some(lone) = earlier.xor(signal).filter(|_| reaches_barrier[target]) {
                return Err(unpaired(lone));
            }
            at_start[target] = Some(earlier.or(signal));
        }
    }
    Ok(Windows { at_start: at_start.into_iter().map(Option::flatten).collect(), store })
}
