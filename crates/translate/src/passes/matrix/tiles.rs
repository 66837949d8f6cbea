//! Keeps accumulators in the MFMA layout, around loops and through arithmetic, until a use needs the source's layout.

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::ir::{Args, Kind, Type, Value};

use super::{Lowering, PAIRS, Pair};
use crate::ssa::{Function, Op};

/// How many operations to look back through for an accumulator.
const MAX_DEPTH: u32 = 3;

#[derive(Default)]
pub struct Tiles {
    /// The result of each product.
    results: FxHashMap<Value, [Pair; PAIRS]>,
    /// The values that are not computed in the source's layout, with the pair that each belongs to.
    pairs: FxHashMap<Value, Pair>,
    phis: Vec<Pair>,
    /// The values that are used where only one half may run, and so are converted as soon as they are made.
    used_apart: FxHashSet<Value>,
    /// Each pair of the source's layout that is known in the target's.
    tiled: FxHashMap<Pair, Pair>,
    /// What stands for the result of a product that ran alone.
    replaced: FxHashMap<Value, Value>,
}

impl Tiles {
    pub fn find(function: &mut Function, products: &[Value], full: &[bool]) -> Self {
        let mut tiles = Self::default();
        let part_of = |value: Value| match function[value].kind()? {
            Kind::Part(part) => Some(((function[value].args[0], usize::from(part)), value)),
            _ => None,
        };
        let parts: FxHashMap<(Value, usize), Value> = function.values().filter_map(part_of).collect();
        let mut pending = Vec::new();
        for &product in products {
            let mut part = |at| {
                parts.get(&(product, at)).copied().unwrap_or_else(|| function.push(0, Op::Undefined, Type::B32, &[]))
            };
            let result: [Pair; PAIRS] = std::array::from_fn(|at| [part(at), part(at + PAIRS)]);
            result.into_iter().for_each(|pair| tiles.add(pair));
            tiles.results.insert(product, result);
            pending.extend(result.into_iter().filter(|_| full[function[product].block]));
        }
        tiles.follow_phis(function, full, pending);
        tiles.used_apart =
            function.uses().filter(|&(value, block)| !full[block] && tiles.holds(value)).map(|it| it.0).collect();
        tiles
    }

    /// Two phis that take a pair on the same way in are a pair too.
    fn follow_phis(&mut self, function: &Function, full: &[bool], mut pending: Vec<Pair>) {
        let mut users: FxHashMap<Value, Vec<(Value, usize)>> = FxHashMap::default();
        for (index, block) in function.blocks.iter().enumerate() {
            for &phi in block.phis.iter().filter(|_| full[index] && block.predecessors.iter().all(|&from| full[from])) {
                function[phi]
                    .args
                    .iter()
                    .enumerate()
                    .for_each(|(way, &input)| users.entry(input).or_default().push((phi, way)));
            }
        }
        while let Some(pair) = pending.pop() {
            let [firsts, seconds] = pair.map(|value| users.get(&value).map_or(&[][..], Vec::as_slice));
            for &(first, way) in firsts {
                let fits = |&&(second, other_way): &&(Value, usize)| {
                    other_way == way && function[second].block == function[first].block && !self.holds(second)
                };
                if let Some(&(second, _)) = seconds.iter().find(fits).filter(|_| !self.holds(first)) {
                    self.add([first, second]);
                    self.phis.push([first, second]);
                    pending.push([first, second]);
                }
            }
        }
    }

    fn add(&mut self, pair: Pair) {
        self.pairs.extend(pair.map(|value| (value, pair)));
    }

    pub fn holds(&self, value: Value) -> bool {
        self.pairs.contains_key(&value)
    }

    pub fn replace_result(&mut self, product: Value, pairs: [Pair; PAIRS]) {
        self.replaced.extend(self.results[&product].into_iter().flatten().zip(pairs.into_iter().flatten()));
    }
}

impl Lowering<'_> {
    pub(super) fn start_block(&mut self) {
        let block = self.block;
        self.function.blocks[block].phis.retain(|&phi| !self.tiles.holds(phi));
        let pairs: Vec<Pair> =
            self.tiles.phis.iter().copied().filter(|pair| self.function[pair[0]].block == block).collect();
        for pair in pairs {
            let tile = pair.map(|_| self.function.push(block, Op::Phi, Type::B32, &[]));
            self.define(pair, tile);
        }
    }

    pub(super) fn define_result(&mut self, product: Value, tiles: [Pair; PAIRS]) {
        self.tiles.results[&product].into_iter().zip(tiles).for_each(|(pair, tile)| self.define(pair, tile));
    }

    fn define(&mut self, pair: Pair, tile: Pair) {
        self.tiles.tiled.insert(pair, tile);
        if pair.iter().any(|value| self.tiles.used_apart.contains(value)) {
            let converted = pair.map(|value| (value, self.in_source_layout(value)));
            self.tiles.replaced.extend(converted);
        }
    }

    pub(super) fn finish_phis(&mut self) {
        let old_phis = self.function.blocks.iter().flat_map(|block| block.phis.iter().copied());
        for phi in old_phis.collect::<Vec<_>>() {
            for way in 0..self.function[phi].args.len() {
                self.block = self.function.blocks[self.function[phi].block].predecessors[way];
                self.function[phi].args[way] = self.in_source_layout(self.function[phi].args[way]);
            }
        }
        for pair in std::mem::take(&mut self.tiles.phis) {
            for (way, from) in
                self.function.blocks[self.function[pair[0]].block].predecessors.clone().into_iter().enumerate()
            {
                self.block = from;
                let inputs = self.in_target_layout(pair.map(|phi| self.function[phi].args[way]));
                self.tiles.tiled[&pair]
                    .into_iter()
                    .zip(inputs)
                    .for_each(|(phi, input)| self.function[phi].args.push(input));
            }
        }
    }

    pub(super) fn in_source_layout(&mut self, value: Value) -> Value {
        if let Some(&replacement) = self.tiles.replaced.get(&value) {
            return replacement;
        }
        let Some(&pair) = self.tiles.pairs.get(&value) else { return value };
        let tile = self.tiles.tiled[&pair];
        let converted = self.pair(Op::FromTiles, tile);
        self.tiles.tiled.insert(converted, tile);
        converted[usize::from(value == pair[1])]
    }

    pub(super) fn in_target_layout(&mut self, pair: Pair) -> Pair {
        if let Some(&tile) = self.tiles.tiled.get(&pair) {
            return tile;
        }
        let pair = pair.map(|value| self.in_source_layout(value));
        if !self.comes_from_tile(pair, MAX_DEPTH) {
            return self.pair(Op::ToTiles, pair);
        }
        let operands: Vec<Pair> =
            self.operands(pair).into_iter().map(|operand| self.in_target_layout(operand)).collect();
        [0, 1].map(|half| self.redo(pair[0], &operands.iter().map(|it| it[half]).collect::<Args>()))
    }

    /// Whether both dwords are the same arithmetic on an accumulator, which then can be done in either layout.
    fn comes_from_tile(&self, pair: Pair, depth: u32) -> bool {
        let mut operands = self.operands(pair).into_iter();
        depth > 0 && operands.any(|it| self.tiles.tiled.contains_key(&it) || self.comes_from_tile(it, depth - 1))
    }

    /// The operands of two nodes side by side, if they are one operation on dwords.
    fn operands(&self, pair: Pair) -> Vec<Pair> {
        let [a, b] = pair.map(|value| &self.function[value]);
        let on_dwords = a.args.iter().chain(&b.args).all(|&arg| self.function[arg].ty == Type::B32);
        let has_one_mode = !matches!(a.kind(), Some(Kind::Float(_)))
            || a.args.len() == 1
            || a.args.last() == b.args.last()
                && a.args.last().is_some_and(|&mode| self.function.constant(mode).is_some());
        let is_alike =
            a.op == b.op && matches!(a.kind(), Some(Kind::Int(_) | Kind::Float(_))) && on_dwords && has_one_mode;
        a.args.iter().zip(&b.args).map(|(&a, &b)| [a, b]).filter(|_| is_alike).collect()
    }
}
