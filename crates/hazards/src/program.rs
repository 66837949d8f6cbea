//! Holds a kernel's instructions with their control flow, and the three ways in which rules traverse them.
//!
//! As in LLVM, each function stands alone: a call goes on to the next instruction, and its callee starts afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_isa::Inst;

use crate::facts::Facts;
use crate::rules::Findings;

/// One instruction of a [`Program`].
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub address: u64,
    /// The index of the node that it can jump to. A call, a return and a jump to an unknown address have none.
    pub target: Option<u32>,
    /// Whether control can go on to the next node.
    pub falls_through: bool,
    /// Whether a jump or a call leads here, or the kernel starts here.
    pub is_label: bool,
    pub(crate) facts: u32,
}

impl Node {
    pub(crate) fn new(address: u64, facts: u32) -> Self {
        Self { address, target: None, falls_through: true, is_label: false, facts }
    }
}

pub struct Program<'a> {
    /// In order of address.
    pub nodes: Vec<Node>,
    /// The kernel's first node. `None` if it has no body.
    pub entry: Option<usize>,
    /// The first node of each function that it may call.
    pub callees: Vec<usize>,
    /// The addresses that control reaches, but where no instruction starts.
    pub unreadable: Vec<u64>,
    facts: &'a [Facts],
    /// The nodes of each jump's target and of the jump, in order.
    arrivals: Vec<(usize, usize)>,
}

/// What a forward analysis knows at one point. The default is the state at the kernel's entry.
pub(crate) trait State: Clone + Default + PartialEq {
    /// Adds what holds on another path to the same point.
    fn join(&mut self, other: &Self);
}

impl<'a> Program<'a> {
    pub(crate) fn link(
        facts: &'a [Facts],
        nodes: Vec<Node>,
        entry: u64,
        callees: &[u64],
        jumps: &[(u64, u64)],
        unreadable: Vec<u64>,
    ) -> Self {
        let mut program = Self { nodes, entry: None, callees: Vec::new(), unreadable, facts, arrivals: Vec::new() };
        program.entry = program.label(entry);
        program.callees = callees.iter().filter_map(|&address| program.label(address)).collect();
        program.callees.sort_unstable();
        program.callees.dedup();
        for &(from, to) in jumps {
            if let (Ok(from), Some(to)) = (program.find(from), program.label(to)) {
                program.nodes[from].target = Some(to as u32);
                program.arrivals.push((to, from));
            }
        }
        program.arrivals.sort_unstable();
        program
    }

    fn find(&self, address: u64) -> Result<usize, usize> {
        self.nodes.binary_search_by_key(&address, |node| node.address)
    }

    /// Marks the node at an address that control reaches. An address inside an instruction is unreadable.
    fn label(&mut self, address: u64) -> Option<usize> {
        let found = self.find(address);
        match found {
            Ok(node) => self.nodes[node].is_label = true,
            Err(next) if next > 0 && address < self.end_of(next - 1) => self.unreadable.push(address),
            Err(_) => {}
        }
        found.ok()
    }

    pub fn inst(&self, node: usize) -> &'a Inst {
        &self.facts(node).inst
    }

    /// The address after a node's instruction.
    fn end_of(&self, node: usize) -> u64 {
        self.nodes[node].address + u64::from(self.inst(node).size())
    }

    #[inline]
    pub(crate) fn facts(&self, node: usize) -> &'a Facts {
        &self.facts[self.nodes[node].facts as usize]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &'a Facts)> {
        (0..self.nodes.len()).map(|node| (node, self.facts(node)))
    }

    /// Calls `test` once for each distinct instruction, and returns every node for which it gave something.
    pub(crate) fn find_each<T: Copy>(&self, mut test: impl FnMut(&Facts) -> Option<T>) -> Vec<(usize, T)> {
        let mut results = vec![None; self.facts.len()];
        let mut result = |node: &Node| {
            let index = node.facts as usize;
            *results[index].get_or_insert_with(|| test(&self.facts[index]))
        };
        self.nodes.iter().enumerate().filter_map(|(index, node)| Some((index, result(node)?))).collect()
    }

    /// The nodes that follow `node` without a jump.
    pub(crate) fn following(&self, node: usize) -> impl Iterator<Item = (usize, &'a Facts)> {
        (node + 1..self.nodes.len())
            .take_while(|next| self.nodes[next - 1].falls_through)
            .map(|it| (it, self.facts(it)))
    }

    /// The nodes that lead to `node` without a jump, nearest first.
    pub(crate) fn preceding(&self, node: usize) -> impl Iterator<Item = (usize, &'a Facts)> {
        (0..node).rev().take_while(|&earlier| self.nodes[earlier].falls_through).map(|it| (it, self.facts(it)))
    }

    /// Visits the instructions before `from` on every path, nearest first, for as long as `visit` returns true. Each
    /// path has its own copy of `state`.
    #[inline]
    pub(crate) fn look_back<S: Copy + Eq + Hash>(
        &self,
        from: usize,
        state: S,
        mut visit: impl FnMut(&mut S, usize, &'a Facts) -> bool,
    ) {
        let mut pending = Vec::new();
        let mut seen = FxHashSet::default();
        let (mut node, mut state) = (from, state);
        loop {
            if self.nodes[node].is_label {
                let arrivals = &self.arrivals[self.arrivals.partition_point(|&(to, _)| to < node)..];
                pending.extend(arrivals.iter().take_while(|&&(to, _)| to == node).map(|&(_, from)| (from, state)));
            }
            let mut next = (node > 0 && self.nodes[node - 1].falls_through).then(|| (node - 1, state));
            loop {
                let Some(step) = next.take().or_else(|| pending.pop()) else { return };
                (node, state) = step;
                let is_new = self.nodes[node].target.is_none() || seen.insert(step);
                if is_new && visit(&mut state, node, self.facts(node)) {
                    break;
                }
            }
        }
    }

    /// Like [`Self::look_back`], for the instructions after `from`.
    #[inline]
    pub(crate) fn look_ahead<S: Copy + Eq + Hash>(
        &self,
        from: usize,
        state: S,
        mut visit: impl FnMut(&mut S, usize, &'a Facts) -> bool,
    ) {
        let mut pending = Vec::new();
        let mut seen = FxHashSet::default();
        let (mut node, mut state) = (from, state);
        loop {
            pending.extend(self.nodes[node].target.map(|target| (target as usize, state)));
            let mut next = self.nodes[node].falls_through.then_some((node + 1, state));
            loop {
                let Some(step) = next.take().or_else(|| pending.pop()) else { return };
                (node, state) = step;
                let is_new = !self.nodes[node].is_label || seen.insert(step);
                if is_new && visit(&mut state, node, self.facts(node)) {
                    break;
                }
            }
        }
    }

    /// Runs `step` over the code until the state at each label is stable, and keeps what it finds in that state.
    pub(crate) fn analyse<S: State>(
        &self,
        in_callee: S,
        findings: &mut Findings,
        mut step: impl FnMut(&mut S, usize, &'a Facts, &mut Findings),
    ) {
        let mut states: FxHashMap<usize, S> = self.entry.map(|entry| (entry, S::default())).into_iter().collect();
        states.extend(self.callees.iter().map(|&callee| (callee, in_callee.clone())));
        let mut pending: BTreeSet<usize> = states.keys().copied().collect();
        let mut found_after = BTreeMap::new();
        let mut label = 0;
        // Whole sweeps in order of address keep nested loops from being analysed again for each outer change.
        while let Some(&next) = pending.range(label..).next().or_else(|| pending.first()) {
            label = next;
            pending.remove(&label);
            let mut state = states[&label].clone();
            let mut arrive = |node: usize, state: &S| {
                let before = states.get(&node).cloned();
                let joined = states.entry(node).and_modify(|known| known.join(state)).or_insert_with(|| state.clone());
                if before.as_ref() != Some(joined) {
                    pending.insert(node);
                }
            };
            let mut found = Findings::default();
            for node in label.. {
                step(&mut state, node, self.facts(node), &mut found);
                if let Some(target) = self.nodes[node].target {
                    arrive(target as usize, &state);
                }
                if !self.nodes[node].falls_through {
                    break;
                }
                if self.nodes[node + 1].is_label {
                    arrive(node + 1, &state);
                    break;
                }
            }
            if found.is_empty() {
                found_after.remove(&label);
            } else {
                found_after.insert(label, found);
            }
            label += 1;
        }
        found_after.into_values().for_each(|found| findings.append(found));
    }
}
