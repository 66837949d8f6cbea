//! Builds a kernel's SSA form by executing its lifted instructions symbolically, block by block.
//!
//! A loop header needs the values from its back edge before they exist, so the build runs in rounds. Each round assumes
//! how every register changes around every loop, starting from "unchanged". An assumption that the loop's latch
//! disproves is weakened for the next round.

mod carries;
mod division;
mod floats;
mod joins;
mod known_bits;
mod lanes;
mod masks;
mod matrix;
mod memory;
mod registers;
mod run;
mod simplify;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waveport_lift::ir::{Args, Input, Kind, Type, Value};
use waveport_object::Kernel;

use crate::error::Refused;
use crate::formula::Formula;
use crate::graph::Dominators;
use crate::pairing::Pairing;
use crate::private_lds::PrivateLds;
use crate::recover::Program;
use crate::ssa::{Block, Function, Op};
use joins::Assumptions;
use registers::{RegisterNumbering, State, Unlaunched};

struct Builder<'a> {
    kernel: &'a Kernel,
    pairing: Pairing,
    private_lds: Option<&'a PrivateLds>,
    layout: &'a RegisterNumbering,
    dominators: &'a Dominators,
    function: Function,
    /// Where new nodes go, and the instruction that they come from.
    block: usize,
    origin: u64,
    /// Whether that instruction is a matrix product or a transposing load.
    handles_matrices: bool,
    /// The nodes before this one make up the registers that a wave starts with.
    first_program_node: usize,
    state: State,
    unlaunched: Unlaunched,
    /// For each open skip, whether its code runs, and the state before it.
    skips: Vec<(Value, State)>,
    /// Masks that have a lane here, the innermost last.
    occupied: SmallVec<[Formula; 4]>,
    by_operation: FxHashMap<(Op, Type, Args), Value>,
    by_fact: FxHashMap<Formula, Value>,
    /// For a load from LDS, the lanes that load from scratch instead, and that load.
    detoured_loads: FxHashMap<Value, (Value, Value)>,
    /// The dwords that the last matrix product gave.
    product: Vec<Value>,
    tables: FxHashMap<Value, Option<lanes::Table>>,
    known_bits: FxHashMap<Value, known_bits::KnownBits>,
}

pub fn run(
    program: &Program,
    kernel: &Kernel,
    pairing: Pairing,
    private_lds: Option<&PrivateLds>,
) -> Result<Function, Refused> {
    let graph = program.graph();
    let dominators = Dominators::new(&graph, 0);
    let layout = RegisterNumbering::new(program, kernel, pairing.source);
    let (mut assumptions, mut unlaunched) = (Assumptions::default(), Unlaunched::default());
    loop {
        let blocks = program.blocks.iter().zip(&graph.predecessors);
        let blocks = blocks.map(|(block, predecessors)| Block::new(predecessors.clone(), block.exit)).collect();
        let mut builder =
            Builder { private_lds, unlaunched, ..Builder::new(kernel, pairing, &layout, &dominators, blocks) };
        builder.run_blocks(program, &mut assumptions)?;
        unlaunched = builder.unlaunched;
        if assumptions.end_round() & unlaunched.end_round() {
            return Ok(builder.function);
        }
    }
}

impl<'a> Builder<'a> {
    fn new(
        kernel: &'a Kernel,
        pairing: Pairing,
        layout: &'a RegisterNumbering,
        dominators: &'a Dominators,
        blocks: Vec<Block>,
    ) -> Self {
        let mut builder = Self {
            kernel,
            pairing,
            private_lds: None,
            layout,
            dominators,
            function: Function { blocks, ..Function::default() },
            block: 0,
            origin: kernel.entry,
            handles_matrices: false,
            first_program_node: usize::MAX,
            state: State::default(),
            unlaunched: Unlaunched::default(),
            skips: Vec::new(),
            occupied: SmallVec::new(),
            by_operation: FxHashMap::default(),
            by_fact: FxHashMap::default(),
            detoured_loads: FxHashMap::default(),
            product: Vec::new(),
            tables: FxHashMap::default(),
            known_bits: FxHashMap::default(),
        };
        let launched = builder.input(Input::Launched, Type::B1);
        builder.by_fact.insert(builder.fact(launched), launched);
        builder.state = builder.initial_state();
        builder
    }

    fn run_blocks(&mut self, program: &Program, assumptions: &mut Assumptions) -> Result<(), Refused> {
        let mut ends: Vec<State> = Vec::with_capacity(program.blocks.len());
        let mut occupied: Vec<SmallVec<[Formula; 4]>> = Vec::with_capacity(program.blocks.len());
        let mut loops = FxHashMap::default();
        for (index, block) in program.blocks.iter().enumerate() {
            self.block = index;
            self.occupied = self.dominators.parent(index).map(|parent| occupied[parent].clone()).unwrap_or_default();
            match *self.function.blocks[index].predecessors.as_slice() {
                [] => {}
                [only] => {
                    self.state = ends[only].clone();
                    self.learn_from_branch(only);
                }
                [preheader, latch] if latch >= index => {
                    loops.insert(latch, self.enter_loop(&ends[preheader], assumptions));
                }
                _ => self.join(&ends),
            }
            self.run_block(program, block)?;
            self.join_exec_halves();
            if let Some(open) = loops.remove(&index) {
                self.close_loop(open, assumptions);
            }
            ends.push(std::mem::take(&mut self.state));
            occupied.push(self.occupied.clone());
            for &from in self.function.blocks[index].predecessors.iter().filter(|&&from| from < index) {
                if program.blocks[from].exit.targets().iter().all(|&target| target <= index) {
                    ends[from] = State::new();
                }
            }
        }
        Ok(())
    }

    /// A node without an effect. An equal one is used instead if it reaches this block.
    fn pure(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let key = (op, ty, Args::from(args));
        if let Some(&known) = self.by_operation.get(&key).filter(|&&known| self.reaches(known)) {
            return known;
        }
        let value = self.push(op, ty, args);
        self.by_operation.insert(key, value);
        value
    }

    fn push(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.function.push(self.block, op, ty, args);
        self.function[value].origin = self.origin;
        value
    }

    fn reaches(&self, value: Value) -> bool {
        self.dominators.dominates(self.function[value].block, self.block)
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.pure(Op::Wave(Kind::Const(bits & ty.ones())), ty, &[])
    }

    fn input(&mut self, input: Input, ty: Type) -> Value {
        self.pure(Op::Wave(Kind::Input(input)), ty, &[])
    }

    fn undefined(&mut self, ty: Type) -> Value {
        self.pure(Op::Undefined, ty, &[])
    }

    fn is_undefined(&self, value: Value) -> bool {
        self.function[value].op == Op::Undefined
    }

    /// Runs `build` with new nodes going to the end of an earlier block.
    fn at_end_of<T>(&mut self, block: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let current = std::mem::replace(&mut self.block, block);
        let result = build(self);
        self.block = current;
        result
    }
}
