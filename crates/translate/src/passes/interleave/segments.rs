//! Divides an interleaved region into segments, each of which has one entry and no yield point inside.

use crate::graph::{Dominators, Edges, Graph};
use crate::ssa::Function;

/// The segments are numbered in reverse postorder. The region's exits follow, as segments without blocks.
pub struct Segments {
    /// The block at which each is entered.
    pub leaders: Vec<usize>,
    /// How many lie inside the region.
    pub inner: usize,
    /// Whether a half waits for the barrier before it enters each.
    pub follows_barrier: Vec<bool>,
    /// Whether a half lets the rest of the turn pass before it enters each.
    pub follows_sleep: Vec<bool>,
    /// For each block of the region, and for each exit.
    owners: Vec<Option<usize>>,
    /// For each, the edges that lead to a leader, as a block and a segment.
    pub departures: Vec<Vec<(usize, usize)>>,
}

impl Segments {
    pub fn new(
        function: &Function,
        first: usize,
        loop_entries: &[usize],
        after_barriers: &[usize],
        after_sleeps: &[usize],
        mut exits: Vec<usize>,
    ) -> Self {
        exits.sort_unstable();
        exits.dedup();
        let is_inside = |block: &usize| exits.binary_search(block).is_err();
        let inner_edges =
            function.blocks.iter().map(|block| block.exit.targets().into_iter().filter(is_inside).collect());
        let mut successors: Vec<Edges> = inner_edges.collect();
        let order = Graph::new(successors.clone()).reverse_postorder(first);

        // Below a root that leads to every place where a half resumes, each segment is a tree of dominators.
        let root = successors.len();
        successors.push([&[first], loop_entries, after_barriers, after_sleeps].concat().into());
        let dominators = Dominators::new(&Graph::new(successors), root);
        let (mut leaders, mut owners) = (Vec::new(), vec![None; root]);
        for &block in &order {
            owners[block] = dominators.parent(block).filter(|&parent| parent != root).and_then(|parent| owners[parent]);
            if owners[block].is_none() {
                owners[block] = Some(leaders.len());
                leaders.push(block);
            }
        }
        let inner = leaders.len();
        for exit in exits {
            owners[exit] = Some(leaders.len());
            leaders.push(exit);
        }

        let [follows_barrier, follows_sleep] = [after_barriers, after_sleeps].map(|blocks| {
            let mut follows = vec![false; leaders.len()];
            blocks.iter().filter_map(|&block| owners[block]).for_each(|segment| follows[segment] = true);
            follows
        });
        let mut departures = vec![Vec::new(); leaders.len()];
        for &block in &order {
            for target in function.blocks[block].exit.targets() {
                if let (Some(from), Some(to)) = (owners[block], owners[target].filter(|&to| leaders[to] == target)) {
                    departures[from].push((block, to));
                }
            }
        }
        Self { leaders, inner, follows_barrier, follows_sleep, owners, departures }
    }

    pub fn exit_at(&self, block: usize) -> Option<usize> {
        self.owners[block].filter(|&segment| segment >= self.inner)
    }

    /// The segment of a block inside the region.
    pub fn of(&self, block: usize) -> Option<usize> {
        self.owners.get(block).copied().flatten().filter(|&segment| segment < self.inner)
    }
}
