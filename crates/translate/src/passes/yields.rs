//! Finds the *regions* of a kernel in which two packed waves have to be interleaved.
//!
//! One source wave can wait for the other at a barrier that they reach separately, or in a polling loop or a sleep
//! during which the other could store. A region surrounds such a place. It starts where the two waves run together, and
//! ends at the barriers that bring them together again.

use waveport_lift::ir::{Kind, Type, Value};

use super::variance::Variances;
use crate::graph::{Dominators, Graph, Loop, flood};
use crate::ssa::{Function, Op};

/// A data-dependent loop is usually a short search, which the halves then finish side by side.
const ITERATIONS_PER_TURN: u32 = 32;
/// Without the analysis the aim is to test turns, so they are short.
const FORCED_ITERATIONS_PER_TURN: u32 = 2;

/// A part of the kernel in which every barrier, every sleep and every loop named here is a yield point.
pub struct Region {
    /// The `RegionStart` after which it starts. That is the only way in.
    pub start: Value,
    /// The blocks that lie just outside it.
    pub exits: Vec<usize>,
    /// The header of each loop that yields, and its iterations in one turn.
    pub loops: Vec<(usize, u32)>,
    pub sleeping_blocks: Vec<usize>,
}

struct Outline {
    start: usize,
    /// The blocks that it has to hold.
    waits: Vec<usize>,
    holds: Vec<bool>,
}

struct Analysis<'a> {
    function: &'a Function,
    variances: &'a Variances,
    graph: Graph,
    dominators: Dominators,
    /// A barrier is the first effect of its block.
    has_barrier: Vec<bool>,
    sleeps: Vec<bool>,
}

/// With `everywhere` nothing is analysed: the whole kernel is one region, and every loop yields.
pub fn run(
    function: &mut Function,
    variances: &Variances,
    loops: &[Loop],
    polls: &[&Loop],
    everywhere: bool,
) -> Vec<Region> {
    let graph = function.graph();
    let has_barrier = function.blocks.iter().map(|block| block.body.iter().any(|&it| function[it].op == Op::Barrier));
    let is_sleep = |&value: &Value| matches!(function[value].kind(), Some(Kind::Sleep(_)));
    let analysis = Analysis {
        sleeps: function.blocks.iter().map(|block| block.body.iter().any(is_sleep)).collect(),
        function,
        variances,
        dominators: Dominators::new(&graph, 0),
        graph,
        has_barrier: has_barrier.collect(),
    };
    let (outlines, yielding, iterations_per_turn) = if everywhere {
        let holds = (0..function.blocks.len()).map(|block| block != 0 && !variances.ending[block]).collect();
        (vec![Outline { start: 0, waits: Vec::new(), holds }], loops.iter().collect(), FORCED_ITERATIONS_PER_TURN)
    } else {
        (analysis.outlines(polls), polls.to_vec(), ITERATIONS_PER_TURN)
    };
    let (graph, sleeps) = (analysis.graph, analysis.sleeps);
    // A poll that gives up after a few slow iterations counts on other waves to have run meanwhile.
    let is_slow = |outer: &Loop| loops.iter().any(|inner| inner.header != outer.header && outer.contains(inner.header));
    let yielding: Vec<_> =
        yielding.iter().map(|&each| (each.header, if is_slow(each) { 1 } else { iterations_per_turn })).collect();
    let region = |Outline { start, holds, .. }| {
        let inner = (0..graph.len()).filter(|&block| holds[block] || block == start);
        Region {
            start: function.push(start, Op::RegionStart, Type::Void, &[]),
            exits: inner.flat_map(|block| graph.successors[block].clone()).filter(|&block| !holds[block]).collect(),
            loops: yielding.iter().copied().filter(|&(header, _)| holds[header]).collect(),
            sleeping_blocks: (0..graph.len()).filter(|&block| holds[block] && sleeps[block]).collect(),
        }
    };
    outlines.into_iter().map(region).collect()
}

impl Analysis<'_> {
    fn outlines(&self, polls: &[&Loop]) -> Vec<Outline> {
        let barriers = (0..self.graph.len()).filter(|&block| self.is_lone_barrier(block));
        let sleeps = (0..self.graph.len()).filter(|&block| self.sleeps[block]);
        let pauses = polls.iter().map(|poll| poll.header).chain(sleeps).filter(|&block| self.variances.apart[block]);
        let mut outlines: Vec<Outline> = Vec::new();
        for wait in barriers.chain(pauses) {
            let is_covered = outlines.iter().any(|outline| outline.holds[wait]);
            if is_covered || !self.has_barrier[wait] && !self.other_half_may_store(wait) {
                continue;
            }
            let mut outline = self.outline(wait, vec![wait]);
            while let Some(at) = outlines.iter().position(|other| other.overlaps(&outline)) {
                let other = outlines.swap_remove(at);
                let start = self.dominators.common(outline.start, other.start);
                outline = self.outline(start, [outline.waits, other.waits].concat());
            }
            outlines.push(outline);
        }
        outlines
    }

    fn is_lone_barrier(&self, block: usize) -> bool {
        self.has_barrier[block] && self.variances.apart[block]
    }

    /// Whether the other half could store before its next barrier, while this one is held up in `block`.
    fn other_half_may_store(&self, block: usize) -> bool {
        let (graph, apart) = (&self.graph, &self.variances.apart);
        let mut seen = vec![false; graph.len()];
        let mut partings = Vec::new();
        flood(&graph.predecessors, [block], |earlier| {
            let is_new = !std::mem::replace(&mut seen[earlier], true);
            partings.extend((is_new && !apart[earlier]).then_some(earlier));
            is_new && apart[earlier]
        });
        seen.fill(false);
        let mut stores = false;
        flood(&graph.successors, partings.iter().flat_map(|&parting| graph.successors[parting].clone()), |later| {
            let goes_on = !stores && !self.has_barrier[later] && !std::mem::replace(&mut seen[later], true);
            stores |=
                goes_on && self.function.blocks[later].body.iter().any(|&it| self.function[it].writes_shared_memory());
            goes_on
        });
        stores
    }

    /// The smallest region that holds `waits`, and starts at `start` or at a block that dominates it.
    fn outline(&self, mut start: usize, waits: Vec<usize>) -> Outline {
        let mut to_end = false;
        loop {
            match self.grow(start, &waits, to_end) {
                Ok(holds) if !to_end && self.meets_lone_barrier(start, &holds) => to_end = true,
                Ok(holds) => return Outline { start, waits, holds },
                Err(earlier) => start = earlier,
            }
        }
    }

    /// Halves that have passed a barrier apart may never be at the same one again.
    fn meets_lone_barrier(&self, start: usize, holds: &[bool]) -> bool {
        let is_inner = |&block: &usize| holds[block] || block == start;
        (0..holds.len()).any(|block| self.is_lone_barrier(block) && self.graph.predecessors[block].iter().any(is_inner))
    }

    /// Takes in all that leads from `start` to a block of the region, and all that follows one up to a barrier.
    /// If that cannot be done from `start`, the error is an earlier block to try.
    fn grow(&self, start: usize, waits: &[usize], to_end: bool) -> Result<Vec<bool>, usize> {
        let parent = self.dominators.parent(start).unwrap_or(start);
        if self.variances.apart[start] {
            return Err(parent);
        }
        let followers = |block: usize| {
            let is_inside = move |&next: &usize| !self.variances.ending[next] && (to_end || !self.has_barrier[next]);
            self.graph.successors[block].iter().copied().filter(is_inside)
        };
        let mut holds = vec![false; self.graph.len()];
        let mut stack: Vec<usize> = waits.iter().copied().chain(followers(start)).collect();
        while let Some(block) = stack.pop() {
            if block == start || !self.dominators.dominates(start, block) {
                return Err(self.dominators.common(parent, block));
            }
            if !std::mem::replace(&mut holds[block], true) {
                stack.extend(self.graph.predecessors[block].iter().filter(|&&earlier| earlier != start));
                stack.extend(followers(block));
            }
        }
        Ok(holds)
    }
}

impl Outline {
    fn overlaps(&self, other: &Self) -> bool {
        let shares_block = self.holds.iter().zip(&other.holds).any(|(&mine, &theirs)| mine && theirs);
        shares_block || self.start == other.start || self.holds[other.start] || other.holds[self.start]
    }
}
