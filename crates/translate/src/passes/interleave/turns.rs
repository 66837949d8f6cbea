//! Builds the scheduling loop around the segments of an interleaved region.

use std::ops::Range;

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Int, Predicate, Type, Value};

use super::segments::Segments;
use super::slots::{Slots, is_entry_phi};
use super::with_constant;
use crate::ssa::{Exit, Function, Op};

/// Added to the number of a segment while the half waits for the barrier before it. It makes the number negative.
const WAITING: u32 = 1 << 31;
/// Added to the number of a segment until the end of the turn in which the half has slept.
const SLEEPING: u32 = 1 << 30;
/// Segments are offered in nested groups of this size, so that a turn skips most of them with few tests.
const GROUP_SIZE: usize = 6;

/// What a half carries: the contents of each slot, and last the number of the segment that it is due at.
type Carried = Vec<Value>;

struct Turns<'a> {
    function: &'a mut Function,
    segments: &'a Segments,
    slots: &'a Slots,
    /// The block that leads into each segment, and what is carried there.
    entries: Vec<(usize, Carried)>,
    /// The segment that each new block on an edge leads out of.
    edges: FxHashMap<usize, usize>,
}

/// `before` is the block that leads into the region.
pub fn run(function: &mut Function, before: usize, segments: &Segments, slots: &Slots) {
    let header = function.push_block(&[], Exit::End);
    link(function, before, Exit::Jump(header));
    let mut initial: Carried = slots.types.iter().map(|&ty| function.push(0, Op::Undefined, ty, &[])).collect();
    initial.push(function.push_constant(Type::B32, 0));
    let phis: Carried =
        initial.iter().map(|&value| function.push(header, Op::Phi, function[value].ty, &[value])).collect();

    let mut turns = Turns { function, segments, slots, entries: Vec::new(), edges: FxHashMap::default() };
    let (latch, carried) = turns.offer_each(0..segments.inner, header, phis.clone());
    turns.read_from_slots(&carried);

    let [stay, leave] = [(); 2].map(|()| function.push_block(&[], Exit::End));
    let mut due = carried[slots.types.len()];
    if segments.follows_sleep.contains(&true) {
        due = with_constant(function, latch, Int::And, due, !SLEEPING);
    }
    let stays = with_constant(function, latch, Int::Compare(Predicate::LessSigned), due, segments.inner as u32);
    link(function, latch, Exit::Branch { condition: stays, taken: stay, otherwise: leave });
    leave_by_exits(function, segments, leave, due);
    let (back, due) = if segments.follows_barrier.contains(&true) { meet(function, stay, due) } else { (stay, due) };
    link(function, back, Exit::Jump(header));
    let next = carried[..slots.types.len()].iter().chain([&due]);
    phis.iter().zip(next).for_each(|(&phi, &value)| function[phi].args.push(value));
}

fn link(function: &mut Function, block: usize, exit: Exit) {
    function.blocks[block].exit = exit;
    exit.targets().into_iter().for_each(|target| function.blocks[target].predecessors.push(block));
}

/// Runs the barrier if no half is still on its way there. Returns the block after that, and where the half is due.
fn meet(function: &mut Function, block: usize, due: Value) -> (usize, Value) {
    let [barrier, after] = [(); 2].map(|()| function.push_block(&[], Exit::End));
    let waits = with_constant(function, block, Int::Compare(Predicate::LessSigned), due, 0);
    let condition = function.push(block, Op::BothHalves, Type::B1, &[waits]);
    link(function, block, Exit::Branch { condition, taken: barrier, otherwise: after });
    function.push(barrier, Op::Barrier, Type::Void, &[]);
    let released = with_constant(function, barrier, Int::Sub, due, WAITING);
    link(function, barrier, Exit::Jump(after));
    (after, function.push(after, Op::Phi, Type::B32, &[due, released]))
}

fn leave_by_exits(function: &mut Function, segments: &Segments, mut block: usize, due: Value) {
    for (number, &exit) in segments.leaders.iter().enumerate().skip(segments.inner) {
        function.blocks[exit].predecessors.retain(|from| segments.of(*from).is_none());
        if number + 1 == segments.leaders.len() {
            return link(function, block, Exit::Jump(exit));
        }
        let condition = with_constant(function, block, Int::Compare(Predicate::Equal), due, number as u32);
        let otherwise = function.push_block(&[], Exit::End);
        link(function, block, Exit::Branch { condition, taken: exit, otherwise });
        block = otherwise;
    }
}

impl Turns<'_> {
    /// Continues `block` with the segments of `range`. Returns the last block, and what is carried there.
    fn offer_each(&mut self, range: Range<usize>, mut block: usize, mut carried: Carried) -> (usize, Carried) {
        let step = range.len().div_ceil(GROUP_SIZE);
        for first in range.clone().step_by(step) {
            let group = first..range.end.min(first + step);
            let due = carried[self.slots.types.len()];
            let position = with_constant(self.function, block, Int::Sub, due, first as u32);
            let is_below = Int::Compare(Predicate::LessUnsigned);
            let condition = with_constant(self.function, block, is_below, position, group.len() as u32);
            let [taken, join] = [(); 2].map(|()| self.function.push_block(&[], Exit::End));
            link(self.function, block, Exit::Branch { condition, taken, otherwise: join });
            let ways_out = match group.len() {
                1 => self.enter(first, taken, &carried),
                _ => vec![self.offer_each(group, taken, carried.clone())],
            };
            ways_out.iter().for_each(|&(from, _)| link(self.function, from, Exit::Jump(join)));
            for (slot, value) in carried.iter_mut().enumerate() {
                if ways_out.iter().any(|(_, after)| after[slot] != *value) {
                    let inputs: Vec<Value> = [*value].into_iter().chain(ways_out.iter().map(|it| it.1[slot])).collect();
                    *value = self.function.push(join, Op::Phi, self.function[*value].ty, &inputs);
                }
            }
            block = join;
        }
        (block, carried)
    }

    /// Leads from `block` into a segment. Returns a new block for each way out, and what is carried there.
    fn enter(&mut self, segment: usize, block: usize, carried: &Carried) -> Vec<(usize, Carried)> {
        self.function.blocks[block].exit = Exit::Jump(self.segments.leaders[segment]);
        self.entries.push((block, carried.clone()));
        let departures = &self.segments.departures[segment];
        let depart = |&(from, to): &(usize, usize)| {
            let (edge, leader) = (self.function.push_block(&[from], Exit::End), self.segments.leaders[to]);
            self.function.blocks[from].exit.retarget(|target| if target == leader { edge } else { target });
            self.edges.insert(edge, segment);
            (edge, self.carried_along(from, to, carried.clone()))
        };
        departures.iter().map(depart).collect()
    }

    fn carried_along(&mut self, from: usize, to: usize, mut carried: Carried) -> Carried {
        let (function, leader) = (&*self.function, self.segments.leaders[to]);
        let way_in = function.blocks[leader].predecessors.iter().position(|&block| block == from);
        for &value in &self.slots.needed[to] {
            let (node, is_phi) = (&function[value], is_entry_phi(function, self.segments, value));
            if is_phi && node.block == leader {
                carried[self.slots.of[&value]] =
                    node.args[way_in.expect("a leader keeps its predecessors until the end")];
            } else if !is_phi && self.segments.of(node.block) == self.segments.of(from) {
                carried[self.slots.of[&value]] = value;
            }
        }
        let waiting = if self.segments.follows_barrier[to] { WAITING } else { 0 };
        let sleeping = if self.segments.follows_sleep[to] { SLEEPING } else { 0 };
        carried[self.slots.types.len()] =
            self.function.push_constant(Type::B32, (to as u32 + waiting + sleeping).into());
        carried
    }

    /// Makes every use of a value from another segment read its slot. After the region, that is `at_latch`.
    fn read_from_slots(&mut self, at_latch: &Carried) {
        let (segments, slots) = (self.segments, self.slots);
        let made_inside = |(&value, _): (&Value, _)| {
            let segment = segments.of(self.function[value].block);
            (value, segment.filter(|_| !is_entry_phi(self.function, segments, value)))
        };
        let homes: FxHashMap<Value, Option<usize>> = slots.of.iter().map(made_inside).collect();
        for (&leader, &(entry, _)) in segments.leaders.iter().zip(&self.entries) {
            self.function.blocks[leader].phis.clear();
            self.function.blocks[leader].predecessors = [entry].as_slice().into();
        }
        self.function.rewrite_uses(|_, value, block| {
            let Some(&slot) = slots.of.get(&value) else { return value };
            match segments.of(block).or_else(|| self.edges.get(&block).copied()) {
                Some(segment) if homes[&value] == Some(segment) => value,
                Some(segment) => self.entries[segment].1[slot],
                None => at_latch[slot],
            }
        });
    }
}
