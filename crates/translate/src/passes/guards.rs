//! Puts each run of consecutive operations that share a mask behind one *guard*, a branch on that mask.
//!
//! Arithmetic joins the run if only the run's lanes need its result. Otherwise it moves before or after the run.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Int, Kind, Type, Value};

use super::demand::Demand;
use super::variance::{Variance, Variances};
use super::waits::{self, Pending};
use crate::formula::Formula;
use crate::ssa::{Exit, Function, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Before,
    Inside,
    After,
}

/// Code for all lanes, and then a run under one mask.
#[derive(Default)]
struct Section {
    before: Vec<Value>,
    mask: Option<Value>,
    inside: Vec<Value>,
}

struct Scheduler<'a> {
    function: &'a mut Function,
    demand: &'a Demand,
    variances: &'a Variances,
    /// The lanes that run the block.
    running: Formula,
    places: Vec<Place>,
    done: Vec<Section>,
    open: Section,
    after: Vec<Value>,
    pending: Pending,
    /// What was outstanding before the open run, and so still is if no lane enters it.
    pending_before: Pending,
}

/// `pending` and `running` have an entry for each block.
pub fn run(function: &mut Function, demand: &Demand, variances: &Variances, pending: &[Pending], running: &[Formula]) {
    let mut use_counts = vec![0; function.nodes.len()];
    function.uses().for_each(|(value, _)| use_counts[value.index()] += 1);
    let mut scheduler = Scheduler {
        places: vec![Place::Before; function.nodes.len()],
        function,
        demand,
        variances,
        running: Formula::TRUE,
        done: Vec::new(),
        open: Section::default(),
        after: Vec::new(),
        pending: 0,
        pending_before: 0,
    };
    let mut guards = FxHashMap::default();
    let mut merges = Vec::new();
    for (block, &pending) in pending.iter().enumerate() {
        scheduler.running = running[block];
        let mut sections = scheduler.schedule(block, pending);
        sections.iter_mut().for_each(|section| sink_operands(scheduler.function, section, &use_counts));
        branch_around(scheduler.function, block, sections, &mut guards, &mut merges);
    }
    export_results(function, &guards);
    merges.into_iter().for_each(|merge| merge_by_phi(function, merge));
}

impl Scheduler<'_> {
    fn schedule(&mut self, block: usize, pending: Pending) -> Vec<Section> {
        self.pending = pending;
        for value in std::mem::take(&mut self.function.blocks[block].body) {
            self.place(value);
            self.pending |= waits::started_by(&self.function[value]);
        }
        self.close();
        self.done.push(std::mem::take(&mut self.open));
        std::mem::take(&mut self.done)
    }

    fn place(&mut self, value: Value) {
        let node = &self.function[value];
        let follows = |place| node.args.iter().any(|arg| self.places[arg.index()] == place);
        let (follows_inside, follows_after) = (follows(Place::Inside), follows(Place::After));
        let (op, is_ordered) =
            (node.op, node.has_effect() || matches!(node.kind(), Some(Kind::Load(_) | Kind::Clock(_))));
        let mask = node.mask().filter(|&mask| !self.function.formulas.implies(self.running, self.function[mask].fact));
        let guard = self.open.mask.map(|mask| self.function[mask].fact);
        let place = match (op, mask, guard) {
            (_, Some(mask), _) => {
                if follows_after || guard != Some(self.function[mask].fact) {
                    self.close();
                    (self.open.mask, self.pending_before) = (Some(mask), self.pending);
                }
                Place::Inside
            }
            (Op::Wave(Kind::Wait(counter, _)), ..) => self.place_wait(value, waits::bit(counter)),
            (.., None) => Place::Before,
            (Op::Wave(Kind::Part(_)), ..) if follows_inside => Place::Inside,
            _ if is_ordered => {
                self.close();
                Place::Before
            }
            _ if follows_after => Place::After,
            (Op::Wave(Kind::Int(_) | Kind::Float(_)) | Op::Divide, _, Some(guard))
                if follows_inside
                    && self.variances.of(value) == Variance::Lane
                    && self.only_matters_in(value, guard) =>
            {
                Place::Inside
            }
            _ if follows_inside => Place::After,
            _ => Place::Before,
        };
        self.places[value.index()] = place;
        match place {
            Place::Before => self.open.before.push(value),
            Place::Inside => self.open.inside.push(value),
            Place::After => self.after.push(value),
        }
    }

    fn only_matters_in(&mut self, value: Value, mask: Formula) -> bool {
        let lanes = self.function.formulas.and(self.demand.of(value), self.running);
        self.function.formulas.implies(lanes, mask)
    }

    /// A wait inside a run is repeated after it, if it also covers something from before.
    fn place_wait(&mut self, wait: Value, counter: Pending) -> Place {
        self.pending &= !counter;
        if self.open.mask.is_none() {
            return Place::Before;
        }
        if self.pending_before & counter != 0 {
            self.pending_before &= !counter;
            self.after.push(Value(self.function.nodes.len() as u32));
            self.function.nodes.push(self.function[wait].clone());
            self.places.push(Place::After);
        }
        Place::Inside
    }

    fn close(&mut self) {
        if self.open.mask.is_some() {
            let next = Section { before: std::mem::take(&mut self.after), ..Section::default() };
            self.open.inside.iter().chain(&next.before).for_each(|value| self.places[value.index()] = Place::Before);
            self.done.push(std::mem::replace(&mut self.open, next));
        }
    }
}

/// Moves into a run the arithmetic that only it uses. LLVM picks addressing modes within one block.
fn sink_operands(function: &Function, section: &mut Section, use_counts: &[u32]) {
    let mut inside_uses: FxHashMap<Value, u32> = FxHashMap::default();
    let count_uses = |uses: &mut FxHashMap<Value, u32>, user: Value| {
        function[user].args.iter().for_each(|&arg| *uses.entry(arg).or_default() += 1);
    };
    section.inside.iter().for_each(|&user| count_uses(&mut inside_uses, user));
    let masks: Vec<Value> = section.inside.iter().filter_map(|&value| function[value].mask()).collect();
    let (mut sunk, mut kept) = (Vec::new(), Vec::new());
    for &value in section.before.iter().rev() {
        let is_arithmetic = matches!(function[value].kind(), Some(Kind::Int(_) | Kind::Float(_)));
        let is_mask = function[value].ty == Type::B1 && masks.contains(&value);
        if is_arithmetic && !is_mask && inside_uses.get(&value) == Some(&use_counts[value.index()]) {
            count_uses(&mut inside_uses, value);
            sunk.push(value);
        } else {
            kept.push(value);
        }
    }
    section.before = kept.into_iter().rev().collect();
    section.inside.splice(0..0, sunk.into_iter().rev());
}

/// Makes blocks of the sections. `guards` maps each guarded block to the one after it.
fn branch_around(
    function: &mut Function,
    mut block: usize,
    sections: Vec<Section>,
    guards: &mut FxHashMap<usize, usize>,
    merges: &mut Vec<Value>,
) {
    let mut last_guard = None;
    for Section { before, mask, inside } in sections {
        function.set_body(block, before);
        if let Some((mask, guarded)) = last_guard {
            let is_merge = |value: &&Value| {
                function.matches(**value, Int::Select).is_some_and(|[chosen, new, old]| {
                    let is_earlier = function[old].block != guarded && function[old].block != block;
                    function[chosen].fact == function[mask].fact && function[new].block == guarded && is_earlier
                })
            };
            merges.extend(function.blocks[block].body.iter().filter(is_merge));
        }
        let Some(mask) = mask else { continue };
        let join = function.push_continuation(block, Vec::new());
        let guarded = function.push_block(&[block], Exit::Jump(join));
        function.set_body(guarded, inside);
        function.blocks[join].predecessors.extend([guarded, block]);
        function.blocks[block].exit = Exit::Branch { condition: mask, taken: guarded, otherwise: join };
        guards.insert(guarded, join);
        (block, last_guard) = (join, Some((mask, guarded)));
    }
}

/// A result leaves its run through a phi, as garbage for the lanes that stayed out.
fn export_results(function: &mut Function, guards: &FxHashMap<usize, usize>) {
    let mut exports = FxHashMap::default();
    function.rewrite_uses(|function, value, block| {
        let (home, ty) = (function[value].block, function[value].ty);
        let Some(&join) = guards.get(&home).filter(|_| home != block) else { return value };
        *exports.entry(value).or_insert_with(|| {
            let garbage = function.push(0, Op::Undefined, ty, &[]);
            function.push(join, Op::Phi, ty, &[value, garbage])
        })
    });
}

/// Turns the merge of a run's result with the old value into a phi, which costs no instruction.
fn merge_by_phi(function: &mut Function, merge: Value) {
    let (export, old, block) = (function[merge].args[1], function[merge].args[2], function[merge].block);
    if function[old].block != block {
        (function[merge].op, function[merge].args) = (Op::Phi, [function[export].args[0], old].as_slice().into());
        function.blocks[block].body.retain(|&value| value != merge);
        function.blocks[block].phis.push(merge);
    }
}
