//! Finds each value's *demand*, the lanes in which it is used, and removes the merges that none of those lanes can see.
//!
//! After this pass a value is right in the lanes that demand it, and undefined in the others.

use waveport_lift::ir::{Int, Kind, Type, Value};

use super::prune;
use crate::formula::Formula;
use crate::ssa::{Function, Op};

pub struct Demand(Vec<Formula>);

impl Demand {
    /// A node that is newer than the analysis counts as needed everywhere.
    pub fn of(&self, value: Value) -> Formula {
        self.0.get(value.index()).copied().unwrap_or(Formula::TRUE)
    }
}

struct Analysis<'a> {
    function: &'a mut Function,
    lanes: Vec<Formula>,
    /// Whose demand has grown since it was last passed on.
    grown: Vec<bool>,
}

pub fn solve(function: &mut Function) -> Demand {
    let count = function.nodes.len();
    let mut analysis = Analysis { function, lanes: vec![Formula::FALSE; count], grown: vec![false; count] };
    analysis.solve();
    Demand(analysis.lanes)
}

pub fn drop_unseen(function: &mut Function, demand: Demand) -> Demand {
    let mut analysis = Analysis { function, lanes: demand.0, grown: Vec::new() };
    let replacements = analysis.replacements();
    prune::run(analysis.function, &replacements);
    Demand(analysis.lanes)
}

impl Analysis<'_> {
    fn solve(&mut self) {
        let function = &*self.function;
        let values: Vec<Value> = function.values().collect();
        let conditions = function.blocks.iter().filter_map(|block| block.exit.condition());
        let roots: Vec<Value> =
            values.iter().copied().filter(|&it| function[it].has_effect()).chain(conditions).collect();
        roots.into_iter().for_each(|root| self.add(root, Formula::TRUE));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &value in values.iter().rev() {
                if std::mem::take(&mut self.grown[value.index()]) {
                    self.pass_on(value);
                    changed = true;
                }
            }
        }
    }

    fn add(&mut self, value: Value, more: Formula) {
        let (lanes, formulas) = (&mut self.lanes[value.index()], &mut self.function.formulas);
        let sum = formulas.or(*lanes, more);
        if sum != *lanes {
            *lanes = formulas.widen(sum);
            self.grown[value.index()] = true;
        }
    }

    fn pass_on(&mut self, value: Value) {
        let lanes = self.lanes[value.index()];
        if let Some(same) = self.equal_argument(value) {
            let needed = if self.hides_garbage(value) { self.needed_of_argument(value, 1) } else { lanes };
            return self.add(same, needed);
        }
        for index in 0..self.function[value].args.len() {
            let needed = self.needed_of_argument(value, index);
            self.add(self.function[value].args[index], needed);
        }
    }

    fn needed_of_argument(&mut self, value: Value, index: usize) -> Formula {
        let (lanes, node) = (self.lanes[value.index()], &self.function[value]);
        let (op, is_masked, is_logic) = (node.op, node.mask().is_some(), node.ty == Type::B1);
        let (first, is_mode) = (self.function[node.args[0]].fact, node.has_mode() && index + 1 == node.args.len());
        let formulas = &mut self.function.formulas;
        match (op, index) {
            (Op::Phi, _) => self.needed_on_edge(value, index),
            (Op::Wave(Kind::Int(Int::Select)), 1) => formulas.and(lanes, first),
            (Op::Wave(Kind::Int(Int::Select)), 2) => formulas.and_not(lanes, first),
            (Op::Wave(Kind::Int(Int::And)), 1) if is_logic => formulas.and(lanes, first),
            (Op::Wave(Kind::Int(Int::Or)), 1) if is_logic => formulas.and_not(lanes, first),
            // The hardware has one mode for all lanes.
            (Op::Wave(Kind::Float(_)), _) if is_mode => Formula::TRUE,
            (Op::Wave(Kind::Int(_) | Kind::Float(_) | Kind::Part(_) | Kind::LaneBits) | Op::Divide, _) => lanes,
            (_, 1..) if is_masked => first,
            (Op::Any, 1) => self.function[self.function[value].args[3]].fact,
            _ => Formula::TRUE,
        }
    }

    fn needed_on_edge(&mut self, phi: Value, index: usize) -> Formula {
        let (lanes, block) = (self.lanes[phi.index()], &self.function.blocks[self.function[phi].block]);
        // A branch on `Any` may become one on its mask, which sends more lanes straight to the join.
        let tested = self.function.blocks[block.predecessors[0]].exit.condition().map(|it| &self.function[it]);
        let mask = tested.filter(|node| node.op == Op::Any).map(|node| (node.fact, self.function[node.args[0]].fact));
        let formulas = &mut self.function.formulas;
        match (block.iteration, block.came_from_first, index) {
            (Some(iteration), _, 1) => {
                let lasting = formulas.forget_from(lanes, iteration.first_atom);
                let only_running = formulas.implies(lanes, iteration.exec_at_header);
                if only_running { formulas.and(lasting, iteration.exec_at_latch) } else { lasting }
            }
            (_, Some(first), 0) => match mask {
                Some((any, mask)) if formulas.excludes(first, any) => formulas.and_not(lanes, mask),
                _ => formulas.and(lanes, first),
            },
            (_, Some(first), _) => formulas.and_not(lanes, first),
            _ => lanes,
        }
    }

    /// Whether it is a merge with garbage, which says in which lanes its value matters and does nothing else.
    fn hides_garbage(&self, value: Value) -> bool {
        self.function.matches(value, Int::Select).is_some_and(|[_, _, old]| self.function[old].op == Op::Undefined)
    }

    /// An argument that has the node's value in all the lanes that demand it.
    fn equal_argument(&mut self, value: Value) -> Option<Value> {
        if self.hides_garbage(value) {
            return Some(self.function[value].args[1]);
        }
        let (lanes, function) = (self.lanes[value.index()], &mut *self.function);
        if let Some([mask, new, old]) = function.matches(value, Int::Select) {
            let mask = function[mask].fact;
            let formulas = &mut function.formulas;
            return if formulas.implies(lanes, mask) {
                Some(new)
            } else {
                formulas.excludes(lanes, mask).then_some(old)
            };
        }
        let is_logic = function[value].ty == Type::B1 && lanes != Formula::TRUE;
        let args: [Value; 2] =
            function.matches(value, Int::And).or(function.matches(value, Int::Or)).filter(|_| is_logic)?;
        let wanted = function.formulas.and(lanes, function[value].fact);
        args.into_iter().find(|&arg| function.formulas.and(lanes, function[arg].fact) == wanted)
    }

    fn replacements(&mut self) -> Vec<(Value, Value)> {
        let mut replacements = Vec::new();
        let types = [Type::Void, Type::B1, Type::B16, Type::B32, Type::B64];
        let garbage = types.map(|ty| self.function.push(0, Op::Undefined, ty, &[]));
        for value in self.function.values().collect::<Vec<_>>() {
            let garbage = garbage[self.function[value].ty as usize];
            if self.lanes[value.index()] == Formula::FALSE {
                replacements.push((value, garbage));
            } else if self.function[value].op == Op::Phi {
                for index in 0..self.function[value].args.len() {
                    if self.needed_on_edge(value, index) == Formula::FALSE {
                        self.function[value].args[index] = garbage;
                    }
                }
            } else {
                replacements.extend(self.equal_argument(value).map(|same| (value, same)));
            }
        }
        replacements
    }
}
