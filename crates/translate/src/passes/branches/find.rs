//! Finds the `if`s and loops that lanes outside the controlling mask can skip.

use waveport_lift::ir::{Kind, Type, Value};

use super::idle::IdleLanes;
use super::{LaneBranch, Shape};
use crate::formula::Formula;
use crate::graph::{Dominators, Graph, Loop, flood};
use crate::passes::demand::Demand;
use crate::ssa::{Exit, Function, Op};

/// Blocks that are looked at for each block of the function. Only absurd nesting runs out.
const EFFORT: usize = 32;

struct Finder<'a> {
    function: &'a mut Function,
    demand: &'a Demand,
    graph: Graph,
    dominators: Dominators,
    /// The blocks from which a wave ends without an effect.
    ends: Vec<bool>,
}

/// Facts must still hold in all lanes, so merges must not have been dropped yet. Outer branches come first.
pub fn find(function: &mut Function, demand: &Demand, loops: &[Loop]) -> Vec<LaneBranch> {
    let graph = function.graph();
    let (dominators, ends) = (Dominators::new(&graph, 0), ends(function));
    let mut finder = Finder { function, demand, graph, dominators, ends };
    let mut effort = EFFORT * finder.graph.len();
    let mut branches = Vec::new();
    for block in 0..finder.graph.len() {
        branches.extend(finder.if_at(block, &mut effort));
    }
    branches.extend(loops.iter().filter_map(|each| finder.narrowing(each)));
    branches.sort_by_key(|branch| (branch.skipped[0], matches!(branch.shape, Shape::Loop { .. })));
    let leaving = finder.leaving_values(&branches);
    branches
        .into_iter()
        .zip(leaving)
        .filter(|(branch, leaving)| finder.is_safe(branch, leaving))
        .map(|it| it.0)
        .collect()
}

fn ends(function: &Function) -> Vec<bool> {
    let mut ends = vec![false; function.blocks.len()];
    let is_silent =
        |&value: &Value| !function[value].has_effect() || matches!(function[value].kind(), Some(Kind::Wait(..)));
    for (index, block) in function.blocks.iter().enumerate().rev() {
        let goes_to_end = block.exit == Exit::End || matches!(block.exit, Exit::Jump(next) if ends[next]);
        ends[index] = goes_to_end && block.body.iter().all(is_silent);
    }
    ends
}

impl Finder<'_> {
    /// The mask of a branch on `Any`, the block for a mask with a lane, and that for an empty one.
    fn test_at(&self, block: usize) -> Option<(Value, usize, usize)> {
        let Exit::Branch { condition, taken, otherwise } = self.function.blocks[block].exit else { return None };
        (self.function[condition].op == Op::Any).then(|| (self.function[condition].args[0], taken, otherwise))
    }

    fn if_at(&self, block: usize, effort: &mut usize) -> Option<LaneBranch> {
        let (_, first, join) = self.test_at(block).filter(|it| self.graph.predecessors[it.1].len() == 1)?;
        let (mut skipped, mut seen, mut rejoins) = (Vec::new(), rustc_hash::FxHashSet::default(), true);
        flood(&self.graph.successors, [first], |next| {
            if next == join || self.ends[join] && self.ends[next] && next != first {
                return false;
            }
            *effort = effort.saturating_sub(1);
            rejoins &= *effort > 0 && self.dominators.dominates(first, next);
            rejoins &= self.ends[join] || self.function.blocks[next].exit != Exit::End;
            let is_new = rejoins && seen.insert(next);
            skipped.extend(is_new.then_some(next));
            is_new
        });
        skipped.sort_unstable();
        rejoins.then_some(LaneBranch { block, skipped, shape: Shape::If })
    }

    /// A loop that only ends when its mask is empty, and whose mask only loses lanes.
    fn narrowing(&mut self, each: &Loop) -> Option<LaneBranch> {
        let &[block] = self.graph.predecessors[each.latch].as_slice() else { return None };
        let (mask, _, exit) = self.test_at(block).filter(|it| it.1 == each.latch && !each.contains(it.2))?;
        let stays = |from: usize, to: usize| {
            each.contains(to) || (from, to) == (block, exit) || self.function.blocks[to].exit == Exit::Trap
        };
        if !each.blocks.iter().all(|&from| self.graph.successors[from].iter().all(|&to| stays(from, to))) {
            return None;
        }
        let (next, function) = (self.function[mask].fact, &mut *self.function);
        let exec = function.blocks[each.header].iteration?.exec_at_header;
        let is_exec = |&&phi: &&Value| function[phi].ty == Type::B1 && function[phi].fact == exec;
        let &phi = function.blocks[each.header].phis.iter().find(is_exec)?;
        let [entry, at_latch] = [0, 1].map(|at| function[function[phi].args[at]].fact);
        let narrows = at_latch == next && function.formulas.implies(next, exec);
        narrows.then(|| LaneBranch { block, skipped: each.blocks.clone(), shape: Shape::Loop { exec, entry } })
    }

    /// The lanes that take part in the skipped blocks.
    fn mask_of(&self, branch: &LaneBranch) -> Formula {
        match (branch.shape, self.test_at(branch.block)) {
            (Shape::Loop { exec, .. }, _) => exec,
            (Shape::If, test) => self.function[test.expect("it was found by its test").0].fact,
        }
    }

    /// For each loop, the values from inside it that are needed outside.
    fn leaving_values(&self, branches: &[LaneBranch]) -> Vec<Vec<Value>> {
        let mut loops_around = vec![Vec::new(); self.graph.len()];
        for (index, branch) in branches.iter().enumerate().filter(|(_, it)| matches!(it.shape, Shape::Loop { .. })) {
            branch.skipped.iter().for_each(|&block| loops_around[block].push(index));
        }
        let mut leaving = vec![Vec::new(); branches.len()];
        for (value, block) in self.function.uses_by(|user| self.demand.of(user) != Formula::FALSE) {
            let left = loops_around[self.function[value].block].iter().filter(|&&at| !branches[at].skips(block));
            left.filter(|_| self.demand.of(value) != Formula::FALSE).for_each(|&at| leaving[at].push(value));
        }
        leaving
    }

    fn is_safe(&mut self, branch: &LaneBranch, leaving: &[Value]) -> bool {
        let (mask, exit) = (self.mask_of(branch), self.function.blocks[branch.block].exit);
        let mut idle = IdleLanes { function: self.function, demand: self.demand, branch, mask };
        branch.skipped.iter().all(|&block| idle.do_nothing_in(block))
            && match (branch.shape, exit) {
                (Shape::If, Exit::Branch { condition, otherwise: join, .. }) => {
                    idle.function.blocks[join].phis.clone().into_iter().all(|phi| idle.get_the_same(phi, condition))
                }
                _ => leaving.iter().all(|&value| idle.keep(value)),
            }
    }
}
