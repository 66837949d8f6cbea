//! Loads matrix operands from LDS straight into the lanes that need them. The two packed waves exchange the addresses,
//! which many loads share, instead of the loaded data.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Access, Args, Dpp, Int, Kind, Space, Type, Value};

use super::{Lowering, Pair};
use crate::ssa::{Function, Op};
use crate::widen::Nodes;

/// How many operations may lie between the loads and the product. A transposing load has up to this many.
const MAX_DEPTH: u32 = 8;

#[derive(Default)]
pub struct Loads {
    /// The pairs of loads to redo, under the later of the two.
    planned: FxHashMap<Value, Vec<Pair>>,
    /// For each pair that has been redone, the load for each half.
    redone: FxHashMap<Pair, Pair>,
    /// The operands that come from such pairs.
    sources: FxHashMap<Pair, bool>,
    /// For each node, how many writes and barriers come before it, and then how many nodes.
    places: FxHashMap<Value, (usize, usize)>,
}

impl Loads {
    pub fn find(function: &mut Function, products: &[Value], full: &[bool]) -> Self {
        let (mut loads, mut writes) = (Self::default(), 0);
        for (position, value) in function.values().enumerate() {
            writes += usize::from(function[value].op == Op::Barrier || function[value].writes_shared_memory());
            loads.places.insert(value, (writes, position));
        }
        for &product in products {
            let (Some(Kind::Matrix(matrix)), args) = (function[product].kind(), function[product].args.clone()) else {
                continue;
            };
            let [a, b, ..] = matrix.split(&args);
            for pair in halves_of(a).chain(halves_of(b)).filter(|_| full[function[product].block]).collect::<Vec<_>>() {
                loads.plan(function, full, pair, MAX_DEPTH);
            }
        }
        loads
    }

    /// Tells whether the pair comes from loads that can be redone.
    fn plan(&mut self, function: &mut Function, full: &[bool], pair: Pair, depth: u32) -> bool {
        if let Some(&known) = self.sources.get(&pair) {
            return known;
        }
        let from_loads = if let Some(Kind::Load(_)) = function[pair[0]].kind() {
            let [first, second] = pair.map(|load| self.places[&load]);
            let is_redone = full[function[pair[0]].block] && first.0 == second.0 && are_alike_loads(function, pair);
            self.planned.entry(pair[usize::from(first < second)]).or_default().extend(is_redone.then_some(pair));
            is_redone
        } else {
            let operands = commuting_operands(function, pair).filter(|_| depth > 0).unwrap_or_default();
            operands.into_iter().filter(|&operands| self.plan(function, full, operands, depth - 1)).count() > 0
        };
        self.sources.insert(pair, from_loads);
        from_loads
    }

    pub fn redone(&self) -> impl Iterator<Item = Value> {
        self.redone.values().flatten().copied()
    }
}

/// Each dword of an operand's first half, with its counterpart in the second.
pub fn halves_of(dwords: &[Value]) -> impl Iterator<Item = Pair> {
    let (first, second) = dwords.split_at(dwords.len() / 2);
    first.iter().zip(second).map(|(&a, &b)| [a, b])
}

fn are_alike_loads(function: &mut Function, [a, b]: Pair) -> bool {
    let is_from_lds = matches!(function[a].kind(), Some(Kind::Load(Access { space: Space::Lds, .. })));
    let is_alike = is_from_lds && function[a].op == function[b].op && function[a].block == function[b].block;
    let launched = function[Function::LAUNCHED].fact;
    is_alike
        && [a, b].into_iter().all(|load| function.formulas.implies(launched, function[function[load].args[0]].fact))
}

/// The operands of two nodes side by side, if they are one operation that gives the same before or after an exchange.
fn commuting_operands(function: &Function, pair: Pair) -> Option<Vec<Pair>> {
    let [a, b] = pair.map(|value| &function[value]);
    let operands: Vec<Pair> = a.args.iter().zip(&b.args).map(|(&a, &b)| [a, b]).collect();
    let commutes = match a.kind().filter(|_| a.op == b.op)? {
        Kind::Part(_) => true,
        Kind::Swizzle(_) | Kind::Dpp(Dpp(..=0xff)) => {
            operands[0].iter().all(|&mask| function.constant(mask) == Some(1))
        }
        Kind::Int(_) => operands.iter().flatten().all(|&operand| function[operand].ty == Type::B32),
        _ => false,
    };
    commutes.then_some(operands)
}

impl Lowering<'_> {
    /// Redoes the pairs whose later load is `load`.
    pub(super) fn redo_loads(&mut self, load: Value) {
        for pair in self.loads.planned.remove(&load).unwrap_or_default() {
            let [mut first, mut second] = pair.map(|load| self.terms(self.function[load].args[1]));
            if first.shared != second.shared {
                for terms in [&mut first, &mut second] {
                    terms.own.extend(terms.shared.drain(..));
                }
            }
            // A lane without a work-item has garbage for an address, and now loads too.
            let [zero, distance] =
                [0, second.offset.wrapping_sub(first.offset)].map(|it| self.constant(Type::B32, it & Type::B32.ones()));
            let [lower, upper] = [&first, &second].map(|terms| {
                let base = self.sum(&terms.own);
                self.early(Op::Wave(Kind::Int(Int::Select)), &[Function::LAUNCHED, base, zero])
            });
            let upper = self.sum(&[upper, distance]);
            let (bases, all) = (self.pair(Op::Exchange, [lower, upper]), self.constant(Type::B1, 1));
            let redone = bases.map(|base| {
                let base = self.sum(&[&[base], &first.shared[..]].concat());
                let address = self.with_word(Int::Add, base, first.offset);
                self.function.push(self.block, self.function[load].op, Type::Void, &[all, address])
            });
            self.loads.redone.insert(pair, redone);
        }
    }

    pub(super) fn exchange(&mut self, pair: Pair) -> Pair {
        if let Some(&known) = self.loads.redone.get(&pair) {
            return known;
        }
        if !self.full[self.block] || self.loads.sources.get(&pair) != Some(&true) {
            return self.pair(Op::Exchange, pair);
        }
        let operands = commuting_operands(self.function, pair).unwrap_or_default();
        let operands: Vec<Pair> = operands.into_iter().map(|operands| self.exchange(operands)).collect();
        [0, 1].map(|half| self.redo(pair[0], &operands.iter().map(|it| it[half]).collect::<Args>()))
    }
}
