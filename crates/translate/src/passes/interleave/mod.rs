//! Makes two packed waves alternate within a region that `yields` has chosen.
//!
//! The region is cut at its yield points into *segments*, and becomes a scheduling loop. Each iteration, a *turn*, goes
//! through the segments in order and runs each for the source waves that have reached it. A forward jump continues in
//! the same iteration. A backward jump or a sleep waits for the next. The loop's latch runs the one hardware barrier,
//! once every source wave that is still in the region waits for it.
//!
//! Jumping straight to where a source wave left off would be simpler, but LLVM takes quadratic time to structurise
//! that.

mod segments;
mod slots;
mod turns;

use rustc_hash::FxHashSet;
use waveport_lift::ir::{Int, Kind, Predicate, Type, Value};

use super::prune;
use super::yields::Region;
use crate::graph::flood;
use crate::ssa::{Exit, Function, Op};
use segments::Segments;

pub fn run(function: &mut Function, region: &Region) {
    let (before, first) = cut(function, region.start);
    let limit = |&(header, iterations): &(usize, u32)| limit_iterations(function, header, iterations);
    let loop_entries: Vec<usize> = region.loops.iter().map(limit).collect();

    let mut exits = region.exits.clone();
    let (mut after_barriers, mut after_sleeps) = (Vec::new(), Vec::new());
    for block in blocks_of(function, first, &exits) {
        let yields = |&value: &Value| matches!(function[value].op, Op::Barrier | Op::Wave(Kind::Sleep(_)));
        let points: Vec<Value> = function.blocks[block].body.iter().copied().filter(yields).collect();
        let mut last = block;
        for point in points {
            let (head, tail) = cut(function, point);
            if function[point].op == Op::Barrier {
                after_barriers.push(tail);
            } else {
                function.blocks[head].body.push(point);
                after_sleeps.push(tail);
            }
            last = tail;
        }
        // LLVM holds back what lies outside the loop until both halves have left it, so even the end is an exit.
        if let end @ (Exit::End | Exit::Trap) = function.blocks[last].exit {
            exits.push(function.push_block(&[last], end));
            function.blocks[last].exit = Exit::Jump(function.blocks.len() - 1);
        }
    }
    let segments = Segments::new(function, first, &loop_entries, &after_barriers, &after_sleeps, exits);
    let slots = slots::run(function, &segments);
    turns::run(function, before, &segments, &slots);
    prune::run(function, &[]);
}

fn blocks_of(function: &Function, first: usize, exits: &[usize]) -> Vec<usize> {
    let mut seen: FxHashSet<usize> = exits.iter().copied().collect();
    let mut blocks = Vec::new();
    flood(&function.graph().successors, [first], |block| {
        let is_new = seen.insert(block);
        blocks.extend(is_new.then_some(block));
        is_new
    });
    blocks
}

/// An operation on a `B32` and a constant.
fn with_constant(function: &mut Function, block: usize, int: Int, value: Value, constant: u32) -> Value {
    let ty = if let Int::Compare(_) = int { Type::B1 } else { Type::B32 };
    let constant = function.push_constant(Type::B32, constant.into());
    function.push(block, Op::Wave(Kind::Int(int)), ty, &[value, constant])
}

/// After `iterations` in a row, the loop is left and entered anew, through the block that is returned.
fn limit_iterations(function: &mut Function, header: usize, iterations: u32) -> usize {
    let [preheader, latch] = [0, 1].map(|at| function.blocks[header].predecessors[at]);
    let entry = function.push_block(&[preheader, latch], Exit::Jump(header));
    function.blocks[header].predecessors[0] = entry;
    function.blocks[preheader].exit = Exit::Jump(entry);
    for phi in function.blocks[header].phis.clone() {
        let inputs = function[phi].args.clone();
        function[phi].args[0] = function.push(entry, Op::Phi, function[phi].ty, &inputs);
    }
    let zero = function.push_constant(Type::B32, 0);
    let count = function.push(header, Op::Phi, Type::B32, &[zero]);
    let next = with_constant(function, latch, Int::Add, count, 1);
    function[count].args.push(next);
    let condition = with_constant(function, latch, Int::Compare(Predicate::Equal), next, iterations);
    function.blocks[latch].exit = Exit::Branch { condition, taken: entry, otherwise: header };
    entry
}

/// Replaces a node with a jump to the rest of its block. Returns the two blocks.
fn cut(function: &mut Function, point: Value) -> (usize, usize) {
    let block = function[point].block;
    let body = &mut function.blocks[block].body;
    let position = body.iter().position(|&value| value == point).expect("a node is listed in its block");
    let rest = body.drain(position..).skip(1).collect();
    let tail = function.push_continuation(block, rest);
    function.blocks[tail].predecessors.push(block);
    function.blocks[block].exit = Exit::Jump(tail);
    (block, tail)
}
