//! Turns the source's EXEC-masked regions back into ordinary per-lane branches.
//!
//! The source skips a region, or leaves a loop, when no lane of the wave is in a mask. If the lanes outside the mask do
//! nothing there, each lane can branch on its own bit. Such a branch needs no ballot, and the mask is known to be true
//! inside it, which removes guards and merges.
//!
//! The kernel gives the same results either way, so the passes between [`find`] and [`run`] see only the wave-wide
//! form.

mod find;
mod idle;

use rustc_hash::FxHashSet;
use waveport_lift::ir::{Int, Kind, Type, Value};

use super::prune;
use super::yields::Region;
use crate::formula::Formula;
use crate::ssa::{Exit, Function, Op};
pub use find::find;

/// A branch on `Any` of a mask that may be one on the mask itself.
pub struct LaneBranch {
    block: usize,
    /// The blocks that lanes outside the mask then leave out, in ascending order.
    skipped: Vec<usize>,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    If,
    /// `exec` holds in the lanes that are still in the loop, and `entry` in those that start there.
    Loop {
        exec: Formula,
        entry: Formula,
    },
}

impl LaneBranch {
    fn skips(&self, block: usize) -> bool {
        self.skipped.binary_search(&block).is_ok()
    }
}

/// The values that lanes bring from ways that they no longer take together. Scalar or not, they may differ.
pub fn results(function: &Function, branches: &[LaneBranch]) -> Vec<Value> {
    let mut innermost_loop = vec![None; function.blocks.len()];
    let mut results = Vec::new();
    for branch in branches {
        match (branch.shape, function.blocks[branch.block].exit) {
            (Shape::If, Exit::Branch { otherwise: join, .. }) => {
                let differs = |&phi: &Value| {
                    let (direct, mut others) = inputs(function, branch, phi);
                    others.any(|input| input != direct)
                };
                results.extend(function.blocks[join].phis.iter().copied().filter(differs));
            }
            _ => branch.skipped.iter().for_each(|&block| innermost_loop[block] = Some(branch)),
        }
    }
    let leaves_loop =
        |&(value, block): &(Value, usize)| innermost_loop[function[value].block].is_some_and(|it| !it.skips(block));
    results.extend(function.uses().filter(leaves_loop).map(|(value, _)| value));
    results
}

/// `running` is the lanes that the hardware runs. Returns those that run each block.
pub fn run(function: &mut Function, branches: &[LaneBranch], regions: &[Region], running: Formula) -> Vec<Formula> {
    let mut needs_all_lanes: FxHashSet<usize> = regions.iter().flat_map(|it| &it.loops).map(|it| it.0).collect();
    needs_all_lanes.extend(regions.iter().flat_map(|it| &it.sleeping_blocks));
    needs_all_lanes.extend(function.values().filter(|&it| is_lowered(function[it].op)).map(|it| function[it].block));
    let mut running = vec![running; function.blocks.len()];
    for branch in branches {
        let Exit::Branch { condition, taken, otherwise } = function.blocks[branch.block].exit else { continue };
        if function[condition].op != Op::Any || branch.skipped.iter().any(|block| needs_all_lanes.contains(block)) {
            continue;
        }
        let mask = function[condition].args[0];
        function.blocks[branch.block].exit = Exit::Branch { condition: mask, taken, otherwise };
        let inside = match branch.shape {
            Shape::If => function[mask].fact,
            Shape::Loop { exec, entry } if function.formulas.implies(running[branch.skipped[0]], entry) => exec,
            Shape::Loop { .. } => continue,
        };
        branch.skipped.iter().for_each(|&block| running[block] = function.formulas.and(running[block], inside));
    }
    simplify(function, &running);
    running
}

/// Whether a later pass than [`find`] made it, for lanes that must all be there.
fn is_lowered(op: Op) -> bool {
    !matches!(op, Op::Wave(_) | Op::Phi | Op::Any | Op::Invariant { .. } | Op::Divide)
}

/// Replaces each mask that the running lanes agree on with a constant, and folds the logic and merges that use it.
fn simplify(function: &mut Function, running: &[Formula]) {
    let constants = [0, 1].map(|bit| function.push_constant(Type::B1, bit));
    function.rewrite_uses(|function, value, block| {
        let (ty, fact, lanes) = (function[value].ty, function[value].fact, running[block]);
        match ty {
            Type::B1 if function[value].op == Op::Undefined => value,
            Type::B1 if function.formulas.implies(lanes, fact) => constants[1],
            Type::B1 if function.formulas.excludes(lanes, fact) => constants[0],
            _ => value,
        }
    });
    let replacements: Vec<_> = function.values().filter_map(|value| Some((value, fold(function, value)?))).collect();
    prune::run(function, &replacements);
}

fn fold(function: &Function, value: Value) -> Option<Value> {
    let node = &function[value];
    let bit = |arg: Value| function.constant(arg).filter(|_| function[arg].ty == Type::B1);
    match (node.op, node.args.as_slice()) {
        (Op::Wave(Kind::Int(Int::Select)), &[mask, a, b]) => Some(if bit(mask)? == 1 { a } else { b }),
        (Op::Wave(Kind::Int(int @ (Int::And | Int::Or | Int::Xor))), &[a, b]) => {
            let neutral = Some(u64::from(int == Int::And));
            [(a, b), (b, a)].into_iter().find(|&(known, _)| bit(known) == neutral).map(|(_, other)| other)
        }
        (Op::Any, &[mask]) => bit(mask).map(|_| mask),
        _ => None,
    }
}

/// What a phi at the join of an `if` gets straight from the branch, and what it gets from the skipped blocks.
fn inputs(function: &Function, branch: &LaneBranch, phi: Value) -> (Value, impl Iterator<Item = Value>) {
    let edges = || function.blocks[function[phi].block].predecessors.iter().zip(&function[phi].args);
    let (_, &direct) = edges().find(|&(&from, _)| from == branch.block).expect("the branch leads to its join");
    (direct, edges().filter(|&(&from, _)| branch.skips(from)).map(|(_, &input)| input))
}
