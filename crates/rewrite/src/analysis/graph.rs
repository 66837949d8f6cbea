//! Builds one function's control-flow graph, with a node for each instruction, and solves dataflow problems over it.
//!
//! The graph follows jumps out of the function, so that it includes the patch bodies of an earlier rewrite.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::functions::Function;
use super::survey::{Survey, mark};
use crate::code::{Code, Flow};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// A jump or branch.
    Control,
    Call,
    /// Control may go on in code that the graph does not have.
    Leaves,
    Undecodable,
}

pub struct Node {
    pub address: u64,
    pub kind: Kind,
    successors: [u32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Function,
    /// Code of which nothing is known leads here.
    Foreign,
}

pub struct Graph {
    pub nodes: Vec<Node>,
    roots: Vec<(u32, Root)>,
    addresses: Range<u64>,
    /// The node of each word of the function.
    inside: Vec<u32>,
    outside: FxHashMap<u64, u32>,
    /// Whether a jump could land on any of its instructions.
    pub jumps_anywhere: bool,
}

impl Graph {
    pub fn new(code: Code<'_>, survey: &Survey, function: &Function) -> Self {
        let addresses = function.addresses.clone();
        let inside = vec![NONE; ((addresses.end - addresses.start) / 4) as usize];
        let (nodes, roots, outside) = <_>::default();
        let mut graph = Self { nodes, roots, addresses, inside, outside, jumps_anywhere: false };
        for start in survey.marks.find(function.addresses.clone(), mark::FUNCTION) {
            let index = graph.explore(code, survey, function, start);
            graph.roots.push((index, Root::Function));
        }
        for arrival in survey.arrivals_in(function) {
            if arrival.source.is_none_or(|source| graph.index_of(source).is_none()) && arrival.target.is_multiple_of(4)
            {
                let index = graph.explore(code, survey, function, arrival.target);
                graph.roots.push((index, Root::Foreign));
            }
        }
        // Code that nothing reaches is patched too.
        for candidate in survey.marks.find(function.addresses.clone(), mark::CANDIDATE) {
            graph.explore(code, survey, function, candidate);
        }
        graph
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        let index = match self.addresses.contains(&address) {
            true => self.inside[((address - self.addresses.start) / 4) as usize],
            false => *self.outside.get(&address)?,
        };
        (index != NONE).then_some(index as usize)
    }

    /// The node at an address. A new one is also added to `pending`.
    fn node_at(&mut self, address: u64, pending: &mut Vec<u32>) -> u32 {
        let slot = match self.addresses.contains(&address) {
            true => &mut self.inside[((address - self.addresses.start) / 4) as usize],
            false => self.outside.entry(address).or_insert(NONE),
        };
        if *slot == NONE {
            *slot = self.nodes.len() as u32;
            pending.push(*slot);
            self.nodes.push(Node { address, kind: Kind::Plain, successors: [NONE; 2] });
        }
        *slot
    }

    /// Adds all that can be reached from `start`, and returns its node.
    fn explore(&mut self, code: Code<'_>, survey: &Survey, function: &Function, start: u64) -> u32 {
        let mut pending = Vec::new();
        let first = self.node_at(start, &mut pending);
        while let Some(index) = pending.pop() {
            let address = self.nodes[index as usize].address;
            let (word, inst) = (code.word(address), code.decode(address));
            let next = address + inst.map_or(4, |inst| inst.size().into());
            let (mut kind, targets) = match code.flow_through_long_jumps(address, word) {
                _ if inst.is_none() => (Kind::Undecodable, [None, self.addresses.contains(&next).then_some(next)]),
                Flow::Next => (Kind::Plain, [None, Some(next)]),
                Flow::Jump(target) => (Kind::Control, [Some(target), None]),
                Flow::Branch(target) => (Kind::Control, [Some(target), Some(next)]),
                Flow::Call(_) => (Kind::Call, [None, Some(next)]),
                Flow::End => (Kind::Plain, [None; 2]),
                Flow::Indirect => {
                    self.jumps_anywhere |= function.jumps_anywhere;
                    (Kind::Leaves, [None; 2])
                }
            };
            let mut successors = [NONE; 2];
            for (position, target) in targets.into_iter().enumerate().filter_map(|(at, target)| Some((at, target?))) {
                let falls_out = position == 1 && next == self.addresses.end;
                let is_own = self.addresses.contains(&target);
                if falls_out || code.bytes_at(target).is_empty() || !is_own && survey.marks.has(target, mark::FUNCTION)
                {
                    kind = if kind == Kind::Call { kind } else { Kind::Leaves };
                } else {
                    successors[position] = self.node_at(target, &mut pending);
                }
            }
            self.nodes[index as usize] = Node { address, kind, successors };
        }
        first
    }

    /// Whether every path is known, and has only instructions that are understood.
    pub fn is_closed(&self) -> bool {
        self.nodes.iter().all(|node| matches!(node.kind, Kind::Plain | Kind::Control))
    }

    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        self.nodes[index].successors.into_iter().filter(|&it| it != NONE).map(|it| it as usize)
    }

    /// The state before each node. `after` gives the state after a node from the one before it.
    pub fn forward<S: Copy + PartialEq>(
        &self,
        unreached: S,
        at_root: impl Fn(Root) -> S,
        after: impl Fn(usize, S) -> S,
        join: impl Fn(S, S) -> S,
    ) -> Vec<S> {
        let mut states = vec![unreached; self.nodes.len()];
        for &(index, root) in &self.roots {
            states[index as usize] = join(states[index as usize], at_root(root));
        }
        solve(states, (0..self.nodes.len() as u32).rev().collect(), |index| self.successors(index), after, join)
    }

    /// The state after each node. `before` gives the state before a node from the one after it.
    pub fn backward<S: Copy + PartialEq>(
        &self,
        empty: S,
        before: impl Fn(usize, S) -> S,
        join: impl Fn(S, S) -> S,
    ) -> Vec<S> {
        // Each node's predecessors, as a list that is linked through the edges.
        let (mut heads, mut edges) = (vec![NONE; self.nodes.len()], Vec::with_capacity(self.nodes.len()));
        for from in 0..self.nodes.len() {
            for to in self.successors(from) {
                edges.push((from as u32, std::mem::replace(&mut heads[to], edges.len() as u32)));
            }
        }
        let edge = |position: u32| edges.get(position as usize);
        let predecessors =
            |index: usize| std::iter::successors(edge(heads[index]), move |it| edge(it.1)).map(|it| it.0 as usize);
        solve(vec![empty; self.nodes.len()], (0..self.nodes.len() as u32).collect(), predecessors, before, join)
    }
}

/// Spreads states along the edges until none changes. `pending` has every node, with the first to visit last.
fn solve<S: Copy + PartialEq, I: Iterator<Item = usize>>(
    mut states: Vec<S>,
    mut pending: Vec<u32>,
    neighbours: impl Fn(usize) -> I,
    transfer: impl Fn(usize, S) -> S,
    join: impl Fn(S, S) -> S,
) -> Vec<S> {
    let mut is_pending = vec![true; states.len()];
    while let Some(index) = pending.pop().map(|index| index as usize) {
        is_pending[index] = false;
        let passed = transfer(index, states[index]);
        for neighbour in neighbours(index) {
            let joined = join(states[neighbour], passed);
            if joined != std::mem::replace(&mut states[neighbour], joined) && !is_pending[neighbour] {
                is_pending[neighbour] = true;
                pending.push(neighbour as u32);
            }
        }
    }
    states
}
