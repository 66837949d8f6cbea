//! Analyses divergence: it finds the values that can differ between lanes or between two packed waves, and the blocks
//! in which those two waves can have diverged.

use waveport_lift::ir::{Input, Kind, Space, Value};
use waveport_object::Kernel;

use crate::graph::{Dominators, Edges, Graph, Loop, flood};
use crate::pairing::Pairing;
use crate::ssa::{Exit, Function, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variance {
    /// The same in both halves, whenever they are together.
    Uniform,
    /// The same in all lanes of a half.
    Half,
    Lane,
}

pub struct Variances {
    values: Vec<Variance>,
    /// The blocks that one half may run while the other, which has not ended, is elsewhere.
    pub apart: Vec<bool>,
    /// The blocks from which a wave ends without doing anything more.
    pub ending: Vec<bool>,
    /// Whether a target wave never holds a second source wave.
    pub one_half: bool,
}

impl Variances {
    /// A node that is newer than the analysis counts as differing between lanes.
    pub fn of(&self, value: Value) -> Variance {
        self.values.get(value.index()).copied().unwrap_or(Variance::Lane)
    }
}

struct Analysis<'a> {
    function: &'a Function,
    loops: &'a [Loop],
    /// Without the edges by which a half ends, since the other half need not wait for it.
    graph: Graph,
    post_dominators: Dominators,
    result: Variances,
    /// The blocks that the halves may enter by different ways.
    rejoins: Vec<bool>,
    diverges: Vec<bool>,
    /// That of the source's scalars.
    scalar: Variance,
}

/// The `private` values differ between lanes, whatever they are made of.
pub fn run(function: &Function, loops: &[Loop], private: &[Value], pairing: Pairing, kernel: &Kernel) -> Variances {
    let one_half = !pairing.packs() || kernel.max_workgroup_size <= pairing.wave.lanes();
    let scalar = if pairing.packs() { Variance::Half } else { Variance::Uniform };
    let count = function.blocks.len();
    let ending = ending_blocks(function);
    let graph = continuing_graph(function, &ending);
    let leaves = function.nodes.iter().map(|node| match node.op {
        Op::Wave(Kind::Input(Input::WorkitemId(_) | Input::LaneIndex | Input::Launched)) => Variance::Lane,
        Op::Wave(Kind::Input(Input::WaveIndex)) => scalar,
        _ => Variance::Uniform,
    });
    let mut analysis = Analysis {
        function,
        loops,
        post_dominators: post_dominators(&graph, loops),
        graph,
        result: Variances { values: leaves.collect(), apart: vec![false; count], ending, one_half },
        rejoins: vec![false; count],
        diverges: vec![one_half; count],
        scalar,
    };
    private.iter().for_each(|value| analysis.result.values[value.index()] = Variance::Lane);
    while analysis.sweep() {}
    analysis.result
}

fn ending_blocks(function: &Function) -> Vec<bool> {
    let mut ending = vec![false; function.blocks.len()];
    for (index, block) in function.blocks.iter().enumerate().rev() {
        let only_waits = block.body.iter().all(|&value| matches!(function[value].kind(), Some(Kind::Wait(..))));
        ending[index] =
            only_waits && block.exit.condition().is_none() && block.exit.targets().iter().all(|&to| ending[to]);
    }
    ending
}

fn continuing_graph(function: &Function, ending: &[bool]) -> Graph {
    let continuing = |exit: Exit| exit.targets().into_iter().filter(|&target| !ending[target]).collect();
    Graph::new(function.blocks.iter().map(|block| continuing(block.exit)).collect())
}

/// The root is one more node, after the last blocks and after the latch of each loop that leads to none.
fn post_dominators(graph: &Graph, loops: &[Loop]) -> Dominators {
    let root = graph.len();
    let mut successors = graph.successors.clone();
    let mut leads_out = vec![false; root];
    let mut latches: Vec<usize> = loops.iter().map(|each| each.latch).collect();
    latches.sort_unstable_by(|a, b| b.cmp(a));
    for last in (0..root).filter(|&block| graph.successors[block].is_empty()).chain(latches) {
        if !leads_out[last] {
            successors[last].push(root);
            flood(&graph.predecessors, [last], |block| !std::mem::replace(&mut leads_out[block], true));
        }
    }
    successors.push(Edges::new());
    Dominators::new(&Graph::new(successors).reversed(), root)
}

impl Analysis<'_> {
    /// Tells whether anything rose.
    fn sweep(&mut self) -> bool {
        let mut changed = false;
        for (index, block) in self.function.blocks.iter().enumerate() {
            for &value in block.phis.iter().chain(&block.body) {
                let variance = self.variance(value);
                changed |= variance > self.result.of(value);
                self.result.values[value.index()] = variance.max(self.result.of(value));
            }
            let differs = block.exit.condition().is_some_and(|it| self.result.of(it) != Variance::Uniform);
            if differs && self.graph.successors[index].len() == 2 && !std::mem::replace(&mut self.diverges[index], true)
            {
                self.part_at(index);
                changed = true;
            }
        }
        changed
    }

    fn variance(&self, value: Value) -> Variance {
        let node = &self.function[value];
        let of = |index: usize| self.result.of(node.args[index]);
        let of_all = node.args.iter().map(|&arg| self.result.of(arg)).max().unwrap_or(Variance::Uniform);
        let half_if = |condition: bool| if condition { Variance::Half } else { Variance::Uniform };
        let apart = half_if(self.result.apart[node.block]);
        match node.op {
            Op::Phi => of_all.max(apart).max(half_if(self.rejoins[node.block])),
            Op::Any if node.args.len() > 1 && of(1) < Variance::Lane => of(1).max(of(2)),
            Op::Any | Op::Wave(Kind::Ballot | Kind::ReadLane) => of(0).min(self.scalar),
            Op::Wave(Kind::Load(access)) if access.space == Space::Constant => of(1).max(apart),
            Op::Wave(Kind::Load(_)) if self.function.certain_loads.contains(&value) => of(1).max(apart),
            Op::Wave(Kind::Clock(_)) => apart,
            Op::Wave(Kind::LaneBits | Kind::Matrix(_)) => Variance::Lane,
            _ if node.mask().is_some() => Variance::Lane,
            _ => of_all,
        }
    }

    /// Marks the blocks between a divergent branch and the place where the halves are together again.
    ///
    /// LLVM has the halves wait for each other within an iteration. If they can pass the latch apart, they are
    /// out of step for the rest of the loop.
    fn part_at(&mut self, branch: usize) {
        let mut region = vec![false; self.graph.len()];
        let mut starts = self.graph.successors[branch].to_vec();
        let mut meeting = self.post_dominators.parent(branch);
        loop {
            flood(&self.graph.successors, starts, |block| {
                self.result.apart[block] |= Some(block) != meeting;
                Some(block) != meeting && !std::mem::replace(&mut region[block], true)
            });
            let Some(block) = meeting.filter(|&block| block < self.graph.len()) else { return };
            if !self.loops.iter().any(|each| region[each.latch] && each.contains(block)) {
                self.rejoins[block] = true;
                return;
            }
            (starts, meeting) = (vec![block], self.post_dominators.parent(block));
        }
    }
}
