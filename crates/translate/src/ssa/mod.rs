//! Defines the translator's SSA form, which describes a whole kernel as the program of one lane.
//!
//! Every lane of a source wave follows that wave's scalar control flow, and holds its own copy of each scalar. The
//! operations are those of wave IR (`waveport_lift::ir`) without its registers. Cross-lane operations stay within the
//! source wave.

mod print;
mod verify;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use waveport_lift::ir::{Args, Float, Input, Int, Kind, Space, Type, Value};

use crate::formula::{Formula, Formulas};
use crate::graph::{Edges, Graph};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A float operation that depends on MODE has it as an extra, last argument. `GridBarrier` has whether
    /// the wave takes part.
    Wave(Kind),
    /// Garbage.
    Undefined,
    /// One argument for each predecessor of its block.
    Phi,
    /// `[mask]`: whether any lane of the source wave is in the mask.
    ///
    /// In `[mask, condition, busy, exec]`, the mask is `condition & exec`, and `busy` is `Any` of `exec`. If all lanes
    /// agree on `condition`, the result is `condition & busy`.
    Any,
    /// A scalar load from memory that never changes during the dispatch.
    Invariant {
        pointer: Input,
        offset: u32,
        bytes: u8,
    },
    /// `[numerator, denominator]`: the correctly rounded f32 quotient, in the kernel's own mode.
    Divide,
    /// The workgroup's barrier, from arrival to release.
    Barrier,
    /// Marks where the halves start to take turns.
    RegionStart,
    /// `[condition]`: whether it holds in every running lane of the target wave.
    BothHalves,
    /// `[value]`, in wave64: that of the lane 32 away.
    SwapHalves,
    /// `[a, b]`, with two parts: the lower half's `a` and `b` side by side in 64 lanes, and then the upper half's.
    Exchange,
    /// `[low, high]`, dwords `n` and `n + 4` of an accumulator. Its parts are dword `n` of each half's accumulator
    /// in the target's layout.
    ToTiles,
    /// The reverse of `ToTiles`.
    FromTiles,
    /// `[value]`, with zero in the lanes that are not running. Whatever leads from here to a `LeaveWholeWave` runs
    /// in all lanes.
    EnterWholeWave,
    LeaveWholeWave,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
    pub block: usize,
    /// The address of the instruction that it comes from.
    pub origin: u64,
    /// For a `B1`, what is known about its value. Atoms are numbered by the nodes that brought them in.
    pub fact: Formula,
}

impl Node {
    pub fn kind(&self) -> Option<Kind> {
        if let Op::Wave(kind) = self.op { Some(kind) } else { None }
    }

    /// A leaf has its value everywhere, and is listed in no block.
    pub fn is_leaf(&self) -> bool {
        matches!(self.op, Op::Undefined | Op::Wave(Kind::Const(_) | Kind::Address(_) | Kind::Input(_)))
    }

    /// Whether it must run although nothing uses its value.
    pub fn has_effect(&self) -> bool {
        use Kind::*;
        matches!(
            self.op,
            Op::Barrier
                | Op::RegionStart
                | Op::Wave(InterruptIf | GridBarrier)
                | Op::Wave(
                    Store(_) | Atomic(..) | Wait(..) | Fence(..) | BarrierSignal | BarrierWait | Sleep(_) | TrapIf
                )
        )
    }

    /// The mask of the lanes that perform it, for an operation that has one. Other lanes get garbage.
    pub fn mask(&self) -> Option<Value> {
        use Kind::*;
        matches!(self.kind()?, Load(_) | Store(_) | Atomic(..) | Gather | Scatter | Swizzle(_) | Dpp(_))
            .then(|| self.args[0])
    }

    /// Whether its last argument is MODE.
    pub fn has_mode(&self) -> bool {
        matches!(self.kind(), Some(Kind::Float(it)) if !matches!(it, Float::Negate | Float::Absolute | Float::Class))
    }

    /// Whether another wave could see it.
    pub fn writes_shared_memory(&self) -> bool {
        matches!(self.kind(), Some(Kind::Store(access) | Kind::Atomic(_, access)) if access.space != Space::Scratch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Jump(usize),
    /// The two targets differ.
    Branch {
        condition: Value,
        taken: usize,
        otherwise: usize,
    },
    End,
    Trap,
}

impl Exit {
    pub fn targets(self) -> Edges {
        match self {
            Self::Jump(target) => smallvec![target],
            Self::Branch { taken, otherwise, .. } => smallvec![taken, otherwise],
            Self::End | Self::Trap => Edges::new(),
        }
    }

    pub fn retarget(&mut self, map: impl Fn(usize) -> usize) {
        match self {
            Self::Jump(target) => *target = map(*target),
            Self::Branch { taken, otherwise, .. } => (*taken, *otherwise) = (map(*taken), map(*otherwise)),
            Self::End | Self::Trap => {}
        }
    }

    pub fn condition(self) -> Option<Value> {
        if let Self::Branch { condition, .. } = self { Some(condition) } else { None }
    }
}

/// What holds at the two ends of a back edge.
#[derive(Clone, Copy, Debug)]
pub struct Iteration {
    /// Atoms from this one on may have other values in the next iteration.
    pub first_atom: u32,
    pub exec_at_header: Formula,
    pub exec_at_latch: Formula,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub predecessors: Edges,
    pub phis: Vec<Value>,
    pub body: Vec<Value>,
    pub exit: Exit,
    /// Set for the header of a loop.
    pub iteration: Option<Iteration>,
    /// With two predecessors, holds just when the wave came from the first, if that is known.
    pub came_from_first: Option<Formula>,
}

impl Block {
    pub fn new(predecessors: Edges, exit: Exit) -> Self {
        Self { predecessors, phis: Vec::new(), body: Vec::new(), exit, iteration: None, came_from_first: None }
    }
}

/// Block 0 is the entry. Until guards are placed, blocks have the order and the loop form of the recovered program.
#[derive(Default)]
pub struct Function {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    pub formulas: Formulas,
    /// Whether a vector register is ever written in a lane that holds no work-item.
    pub writes_unlaunched_lanes: bool,
    /// The values that source instructions compute and leave in registers.
    pub instruction_results: FxHashSet<Value>,
    /// The vector loads from global memory and LDS whose mask is never empty.
    pub certain_loads: FxHashSet<Value>,
    /// For a `ReadLane` of the first lane of a mask that has one wherever the result matters, that mask's fact.
    pub first_lane_reads: FxHashMap<Value, Formula>,
}

impl std::ops::Index<Value> for Function {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl std::ops::IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Node {
        &mut self.nodes[value.index()]
    }
}

impl Function {
    /// The first node is always the mask of the lanes that were launched.
    pub const LAUNCHED: Value = Value(0);

    pub fn graph(&self) -> Graph {
        Graph::new(self.blocks.iter().map(|block| block.exit.targets()).collect())
    }

    /// The phis and bodies of all blocks, in order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.phis.iter().chain(&block.body).copied())
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Op::Wave(Kind::Const(bits)) = self[value].op { Some(bits) } else { None }
    }

    /// The arguments of `value`, if it is this integer operation.
    pub fn matches<const N: usize>(&self, value: Value, int: Int) -> Option<[Value; N]> {
        (self[value].op == Op::Wave(Kind::Int(int))).then(|| self[value].args.as_slice().try_into().ok())?
    }

    /// `value` as a base and a constant to add to it.
    pub fn split_offset(&self, value: Value) -> (Value, u64) {
        let sum = self.matches(value, Int::Add);
        sum.and_then(|[base, offset]| Some((base, self.constant(offset)?))).unwrap_or((value, 0))
    }

    /// Appends a node to `block`, unless it is a leaf. Nothing is known about its value.
    pub fn push(&mut self, block: usize, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = Value(self.nodes.len() as u32);
        let fact = match op {
            Op::Wave(Kind::Const(1)) if ty == Type::B1 => Formula::TRUE,
            Op::Wave(Kind::Const(_)) | Op::Undefined => Formula::FALSE,
            _ if ty == Type::B1 => self.formulas.atom(value.0),
            _ => Formula::FALSE,
        };
        self.nodes.push(Node { op, ty, args: args.into(), block, origin: 0, fact });
        match op {
            _ if self[value].is_leaf() => self[value].block = 0,
            Op::Phi => self.blocks[block].phis.push(value),
            _ => self.blocks[block].body.push(value),
        }
        value
    }

    pub fn push_constant(&mut self, ty: Type, bits: u64) -> Value {
        self.push(0, Op::Wave(Kind::Const(bits)), ty, &[])
    }

    pub fn push_block(&mut self, predecessors: &[usize], exit: Exit) -> usize {
        self.blocks.push(Block::new(predecessors.into(), exit));
        self.blocks.len() - 1
    }

    /// Adds a block with this body, which takes over the exit of `block`. Nothing leads to it yet.
    pub fn push_continuation(&mut self, block: usize, body: Vec<Value>) -> usize {
        let exit = self.blocks[block].exit;
        let tail = self.push_block(&[], exit);
        for target in exit.targets() {
            self.blocks[target].predecessors.iter_mut().filter(|from| **from == block).for_each(|from| *from = tail);
        }
        self.set_body(tail, body);
        tail
    }

    pub fn set_body(&mut self, block: usize, body: Vec<Value>) {
        body.iter().for_each(|&value| self[value].block = block);
        self.blocks[block].body = body;
    }

    /// Replaces each use of a value. `map` also gets the block where the use takes place, which for a phi is the
    /// predecessor. Nodes that `map` adds are left as they are.
    pub fn rewrite_uses(&mut self, mut map: impl FnMut(&mut Self, Value, usize) -> Value) {
        for user in self.values().collect::<Vec<_>>() {
            for index in 0..self[user].args.len() {
                self[user].args[index] = map(self, self[user].args[index], self.block_of_use(user, index));
            }
        }
        for block in 0..self.blocks.len() {
            if let Exit::Branch { condition, taken, otherwise } = self.blocks[block].exit {
                self.blocks[block].exit = Exit::Branch { condition: map(self, condition, block), taken, otherwise };
            }
        }
    }

    /// Each use of a value, with the block where it takes place.
    pub fn uses(&self) -> impl Iterator<Item = (Value, usize)> {
        self.uses_by(|_| true)
    }

    /// Those by branches, and by the nodes that `counts` accepts.
    pub fn uses_by(&self, counts: impl Fn(Value) -> bool) -> impl Iterator<Item = (Value, usize)> {
        let by_nodes = self.values().filter(move |&user| counts(user)).flat_map(move |user| {
            self[user].args.iter().enumerate().map(move |(index, &arg)| (arg, self.block_of_use(user, index)))
        });
        by_nodes.chain(self.blocks.iter().enumerate().filter_map(|(at, block)| Some((block.exit.condition()?, at))))
    }

    fn block_of_use(&self, user: Value, index: usize) -> usize {
        let block = self[user].block;
        if self[user].op == Op::Phi { self.blocks[block].predecessors[index] } else { block }
    }
}
