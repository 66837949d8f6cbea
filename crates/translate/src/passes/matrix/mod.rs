//! Lowers the matrix products of packed waves to MFMAs, which need all 64 lanes for one source wave's product.
//!
//! Where the two source waves run together, they exchange operands, and accumulators stay in the MFMA layout for as
//! long as possible. Where they may have diverged, each product enables the other wave's lanes just for its own
//! duration.

mod addresses;
mod companion;
mod loads;
mod product;
mod tiles;

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Args, Kind, Type, Value};
use waveport_target::Processor;

use super::prune;
use super::variance::{Variance, Variances};
use crate::graph::{Dominators, reached};
use crate::ssa::{Function, Op};
use crate::widen::Nodes;
use loads::Loads;
use tiles::Tiles;

/// Dwords `n` and `n + 4` of an accumulator, or the same dword of each half's accumulator in the target's layout.
type Pair = [Value; 2];
const PAIRS: usize = 4;

struct Lowering<'a> {
    function: &'a mut Function,
    variances: &'a Variances,
    target: Processor,
    dominators: Dominators,
    /// The blocks in which all 64 lanes run.
    full: Vec<bool>,
    block: usize,
    tiles: Tiles,
    loads: Loads,
    known: FxHashMap<(Op, Args), Value>,
}

/// `takes_turns` says whether the kernel has regions. Tells whether a half without work-items now has to run.
pub fn run(function: &mut Function, variances: &Variances, target: Processor, takes_turns: bool) -> bool {
    let products: Vec<Value> =
        function.values().filter(|&it| matches!(function[it].kind(), Some(Kind::Matrix(_)))).collect();
    if products.is_empty() {
        return false;
    }
    let full = if takes_turns { vec![false; function.blocks.len()] } else { full_blocks(function, variances) };
    let needs_companion = products.iter().any(|&product| full[function[product].block]);
    let dominators = Dominators::new(&function.graph(), 0);
    let (tiles, loads) = (Tiles::find(function, &products, &full), Loads::find(function, &products, &full));
    let mut lowering =
        Lowering { function, variances, target, dominators, full, block: 0, tiles, loads, known: FxHashMap::default() };
    lowering.lower_blocks();
    let shared_loads = lowering.loads.redone().collect();
    prune::run(function, &[]);
    if needs_companion {
        companion::run(function, variances, &shared_loads);
    }
    needs_companion
}

/// Those where the halves are together, and neither can have ended.
fn full_blocks(function: &Function, variances: &Variances) -> Vec<bool> {
    let graph = function.graph();
    let may_end_one = |&block: &usize| {
        let differs = function.blocks[block].exit.condition().is_some_and(|it| variances.of(it) != Variance::Uniform);
        differs && !variances.one_half && graph.successors[block].iter().any(|&next| variances.ending[next])
    };
    let starts = (0..graph.len()).filter(may_end_one).flat_map(|block| graph.successors[block].clone());
    let halved = reached(&graph.successors, starts);
    halved.iter().zip(&variances.apart).map(|(&halved, &apart)| !halved && !apart).collect()
}

impl Nodes for Lowering<'_> {
    fn make(&mut self, kind: Kind, ty: Type, args: &[Value]) -> Value {
        self.node(Op::Wave(kind), ty, args)
    }
}

impl Lowering<'_> {
    fn lower_blocks(&mut self) {
        for block in 0..self.function.blocks.len() {
            self.block = block;
            let body = std::mem::take(&mut self.function.blocks[block].body);
            self.start_block();
            body.into_iter().for_each(|value| self.lower(value));
        }
        self.finish_phis();
    }

    fn lower(&mut self, value: Value) {
        if self.tiles.holds(value) {
            return;
        }
        let is_product = matches!(self.function[value].kind(), Some(Kind::Matrix(_)));
        let args = self.function[value].args.clone();
        self.function[value].args = args.into_iter().map(|arg| self.in_source_layout(arg)).collect();
        if !is_product {
            self.redo_loads(value);
            self.function.blocks[self.block].body.push(value);
        } else if self.full[self.block] {
            let result = self.product(value);
            self.define_result(value, result);
        } else {
            self.lone_product(value);
        }
    }

    /// The other half's lanes take part as zeros. Nothing inside may be shared with code that runs without them.
    fn lone_product(&mut self, product: Value) {
        let outer = std::mem::take(&mut self.known);
        let args = self.function[product].args.clone();
        self.function[product].args = args.iter().map(|&arg| self.word(Op::EnterWholeWave, &[arg])).collect();
        let tiles = self.product(product);
        let pairs = tiles.map(|tile| self.pair(Op::FromTiles, tile));
        let pairs = pairs.map(|pair| pair.map(|dword| self.word(Op::LeaveWholeWave, &[dword])));
        self.known = outer;
        self.tiles.replace_result(product, pairs);
    }

    fn node(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let key = (op, Args::from(args));
        let reaches = |&known: &Value| self.dominators.dominates(self.function[known].block, self.block);
        let known = self.known.get(&key).copied().filter(reaches).filter(|&known| self.function[known].ty == ty);
        let value = known.unwrap_or_else(|| self.function.push(self.block, op, ty, args));
        self.known.insert(key, value);
        value
    }

    fn word(&mut self, op: Op, args: &[Value]) -> Value {
        self.node(op, Type::B32, args)
    }

    /// The operation of `original` on other arguments, as part of the same source instruction.
    fn redo(&mut self, original: Value, args: &[Value]) -> Value {
        let copy = self.node(self.function[original].op, self.function[original].ty, args);
        self.function[copy].origin = self.function[original].origin;
        if self.function.instruction_results.contains(&original) {
            self.function.instruction_results.insert(copy);
        }
        copy
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.node(Op::Wave(Kind::Const(bits)), ty, &[])
    }

    fn parts<const N: usize>(&mut self, op: Op, args: &[Value]) -> [Value; N] {
        let whole = self.node(op, Type::Void, args);
        std::array::from_fn(|part| self.word(Op::Wave(Kind::Part(part as u8)), &[whole]))
    }

    /// Moves the dwords of a pair between lanes. That changes nothing if they are all the same.
    ///
    /// LLVM hoists no cross-lane operation out of a loop, so one towards the target's layout follows its operands.
    fn pair(&mut self, op: Op, pair @ [a, b]: Pair) -> Pair {
        let is_constant = self.function[a].op == Op::Undefined || self.function.constant(a).is_some();
        if a == b && (is_constant || self.variances.of(a) == Variance::Uniform) {
            return pair;
        }
        match op {
            Op::Exchange if a == b && addresses::is_lane_pattern(self.function, a) => pair,
            Op::FromTiles => self.parts(op, &pair),
            _ => self.after_operands(&pair, |this| this.parts(op, &pair)),
        }
    }

    /// Runs `build` with new nodes going to the block of the latest operand, if all lanes run both there and here.
    fn after_operands<T>(&mut self, operands: &[Value], build: impl FnOnce(&mut Self) -> T) -> T {
        let (current, home) = (self.block, operands.iter().map(|&it| self.function[it].block).max().unwrap_or(0));
        if self.full[current] && self.full[home] {
            self.block = home;
        }
        let result = build(self);
        self.block = current;
        result
    }
}
