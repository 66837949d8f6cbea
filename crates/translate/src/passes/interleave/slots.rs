//! Assigns a *slot*, a variable of the scheduling loop, to each value that passes from one segment to another.
//!
//! A source wave is at one segment at a time, so values share a slot unless one segment needs both. This keeps the
//! loop's register use near that of the segment with the most live values.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Type, Value};

use super::segments::Segments;
use crate::graph::{Graph, flood};
use crate::ssa::{Function, Op};

pub struct Slots {
    pub types: Vec<Type>,
    pub of: FxHashMap<Value, usize>,
    /// For each segment, the values that are in slots at its entry. Its leader's phis are among them.
    pub needed: Vec<Vec<Value>>,
}

/// Whether a value is made on the way into its segment, rather than inside it.
pub fn is_entry_phi(function: &Function, segments: &Segments, value: Value) -> bool {
    let node = &function[value];
    node.op == Op::Phi && segments.of(node.block).is_some_and(|segment| segments.leaders[segment] == node.block)
}

pub fn run(function: &Function, segments: &Segments) -> Slots {
    let count = segments.leaders.len();
    let mut slots = Slots { types: Vec::new(), of: FxHashMap::default(), needed: vec![Vec::new(); count] };
    let mut taken: Vec<Vec<bool>> = Vec::new();
    for (value, live) in live_segments(function, segments) {
        let ty = function[value].ty;
        let fits = |&slot: &usize| slots.types[slot] == ty && live.iter().all(|&segment| !taken[slot][segment]);
        let related = function[value].args.iter().filter_map(|arg| slots.of.get(arg).copied());
        let slot = related.chain(0..taken.len()).find(fits).unwrap_or(taken.len());
        if slot == taken.len() {
            taken.push(vec![false; count]);
            slots.types.push(ty);
        }
        for segment in live {
            taken[slot][segment] = true;
            slots.needed[segment].push(value);
        }
        slots.of.insert(value, slot);
    }
    slots
}

/// Each value of the region that some segment needs at its entry, with those segments.
fn live_segments(function: &Function, segments: &Segments) -> Vec<(Value, Vec<usize>)> {
    let graph = Graph::new(segments.departures.iter().map(|edges| edges.iter().map(|&(_, to)| to).collect()).collect());
    let home = |value: Value| segments.of(function[value].block).filter(|_| !function[value].is_leaf());
    let travels = |&(value, block): &(Value, usize)| home(value).is_some() && home(value) != segments.of(block);
    let entry_phis = segments.leaders[..segments.inner].iter().flat_map(|&leader| &function.blocks[leader].phis);
    let mut uses: Vec<(Value, usize)> = function.uses().filter(travels).collect();
    uses.extend(entry_phis.map(|&phi| (phi, function[phi].block)));
    uses.sort_unstable();

    let blocks = function.graph();
    let (mut marks, mut block_marks) = (vec![None; graph.len()], vec![None; blocks.len()]);
    let trace = |uses: &[(Value, usize)]| {
        let value = uses[0].0;
        let mut live = Vec::from_iter(home(value).filter(|_| is_entry_phi(function, segments, value)));
        let (mut users, mut outside) = (Vec::new(), Vec::new());
        for &(_, block) in uses {
            match segments.of(block) {
                Some(segment) => users.push(segment),
                None => outside.push(block),
            }
        }
        flood(&blocks.predecessors, outside, |block| {
            let is_new = segments.of(block).is_none() && block_marks[block].replace(value) != Some(value);
            users.extend(segments.exit_at(block).filter(|_| is_new));
            is_new
        });
        flood(&graph.predecessors, users, |segment| {
            let is_new = Some(segment) != home(value) && marks[segment].replace(value) != Some(value);
            live.extend(is_new.then_some(segment));
            is_new
        });
        (value, live)
    };
    uses.chunk_by(|a, b| a.0 == b.0).map(trace).collect()
}
