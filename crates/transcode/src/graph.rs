//! Solves data-flow problems over a control-flow graph.

use std::collections::BTreeSet;

use smallvec::SmallVec;

/// Blocks by number, with their successors. Execution starts in block 0.
#[derive(Default)]
pub struct Graph {
    pub successors: Vec<SmallVec<[usize; 2]>>,
}

/// What an analysis knows at one point.
pub trait State: Clone {
    /// Adds what holds on another path to the same point, and returns whether that changed anything.
    fn join(&mut self, other: &Self) -> bool;
}

impl Graph {
    pub fn predecessors(&self) -> Self {
        let mut successors = vec![SmallVec::new(); self.successors.len()];
        for (from, targets) in self.successors.iter().enumerate() {
            targets.iter().for_each(|&to| successors[to].push(from));
        }
        Self { successors }
    }

    /// The state at the start of each block that can be reached. `step` takes a state through a block. Its last call
    /// for a block is with that block's final state.
    pub fn forward<S: State>(&self, entry: S, mut step: impl FnMut(usize, &mut S)) -> Vec<Option<S>> {
        let mut states: Vec<Option<S>> = vec![None; self.successors.len()];
        states[0] = Some(entry);
        let (mut pending, mut block) = (BTreeSet::from([0]), 0);
        // Whole sweeps in order keep an inner loop from being solved again for each change in an outer one.
        while let Some(&next) = pending.range(block..).next().or_else(|| pending.first()) {
            pending.remove(&next);
            let mut state = states[next].clone().expect("a pending block has been reached");
            step(next, &mut state);
            for &successor in &self.successors[next] {
                let has_changed = match &mut states[successor] {
                    Some(known) => known.join(&state),
                    unknown => unknown.replace(state.clone()).is_none(),
                };
                pending.extend(has_changed.then_some(successor));
            }
            block = next + 1;
        }
        states
    }

    /// The state at the end of each block. `step` takes a state backwards through a block.
    pub fn backward<S: State + Default>(&self, mut step: impl FnMut(usize, &mut S)) -> Vec<S> {
        let (predecessors, count) = (self.predecessors().successors, self.successors.len());
        let mut states = vec![S::default(); count];
        let (mut pending, mut block) = (BTreeSet::from_iter(0..count), count);
        while let Some(&next) = pending.range(..block).next_back().or_else(|| pending.last()) {
            pending.remove(&next);
            let mut state = states[next].clone();
            step(next, &mut state);
            pending.extend(predecessors[next].iter().filter(|&&predecessor| states[predecessor].join(&state)));
            block = next;
        }
        states
    }
}

impl State for bool {
    fn join(&mut self, other: &Self) -> bool {
        !std::mem::replace(self, *self || *other) && *other
    }
}
