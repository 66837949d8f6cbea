//! Ends a wave as soon as all that is left for it to do is to test flags on its way to the end of the kernel.
//!
//! A compiler lays the arms of an `if` one after the other, and sets a flag in the first to skip the second. In the
//! control flow graph the second arm then seems to follow the first. If packed waves can part in the first arm, they
//! would seem to be apart in the second too, and all of it would be interleaved.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Int, Kind, Type, Value};

use crate::graph::Dominators;
use crate::ssa::{Exit, Function, Op};

/// How many blocks to follow a wave through, and how many of those before it to learn from.
const MAX_BLOCKS: usize = 32;
/// How far to look through the logic that tests a flag.
const MAX_DEPTH: u32 = 6;

/// What is known in all lanes of a wave that takes one edge.
struct Path<'a> {
    function: &'a Function,
    known: FxHashMap<Value, u64>,
}

pub fn run(function: &mut Function) {
    let dominators = Dominators::new(&function.graph(), 0);
    let is_silent =
        |value: &Value| !function[*value].has_effect() || matches!(function[*value].kind(), Some(Kind::Wait(..)));
    let mut silent: Vec<bool> =
        function.blocks.iter().map(|it| it.iteration.is_none() && it.body.iter().all(is_silent)).collect();
    for join in 0..function.blocks.len() {
        for way in (0..function.blocks[join].predecessors.len()).rev() {
            let (from, ways) = (function.blocks[join].predecessors[way], function.blocks[join].predecessors.len());
            if ways > 1 && silent[join] && Path::along(function, &dominators, from, join).ends(from, join, &silent) {
                end_instead(function, join, way);
                silent.push(true);
            }
        }
    }
}

fn end_instead(function: &mut Function, join: usize, way: usize) {
    let from = function.blocks[join].predecessors.remove(way);
    function.blocks[join].came_from_first = None;
    for phi in function.blocks[join].phis.clone() {
        function[phi].args.remove(way);
    }
    let end = function.push_block(&[from], Exit::End);
    function.blocks[from].exit.retarget(|target| if target == join { end } else { target });
}

impl<'a> Path<'a> {
    /// Learns from the branches that every wave on this edge has taken.
    fn along(function: &'a Function, dominators: &Dominators, from: usize, to: usize) -> Self {
        let mut path = Self { function, known: FxHashMap::default() };
        let earlier = std::iter::successors(Some(from), |&block| dominators.parent(block)).take(MAX_BLOCKS);
        let only_way_in = |block: usize| match *function.blocks[block].predecessors {
            [only] => Some((only, block)),
            _ => None,
        };
        for (from, to) in earlier.filter_map(only_way_in).chain([(from, to)]) {
            if let Exit::Branch { condition, taken, .. } = function.blocks[from].exit {
                path.known.insert(condition, (to == taken).into());
            }
        }
        path
    }

    /// Whether the wave passes at least one branch, and reaches the end through silent blocks alone.
    fn ends(mut self, mut from: usize, mut block: usize, silent: &[bool]) -> bool {
        let (function, mut has_branched) = (self.function, false);
        for _ in 0..MAX_BLOCKS {
            let current = &function.blocks[block];
            let Some(way) = current.predecessors.iter().position(|&it| it == from).filter(|_| silent[block]) else {
                return false;
            };
            for &phi in &current.phis {
                let input = self.value(function[phi].args[way], MAX_DEPTH);
                self.known.extend(input.map(|bits| (phi, bits)));
            }
            from = block;
            block = match current.exit {
                Exit::Jump(next) => next,
                Exit::Branch { condition, taken, otherwise } => {
                    let Some(bit) = self.value(condition, MAX_DEPTH) else { return false };
                    has_branched = true;
                    if bit == 1 { taken } else { otherwise }
                }
                Exit::End => return has_branched,
                Exit::Trap => return false,
            };
        }
        false
    }

    fn value(&self, value: Value, depth: u32) -> Option<u64> {
        let node = &self.function[value];
        if let Some(bits) = self.function.constant(value).or_else(|| self.known.get(&value).copied()) {
            return Some(bits);
        }
        let arg = |at: usize| self.value(node.args[at], depth.checked_sub(1)?);
        match node.op {
            Op::Any if node.args.len() > 1 => both(arg(1), arg(2), Int::And, Type::B1),
            Op::Any => arg(0),
            Op::Wave(Kind::Ballot) => Some(arg(0)?.wrapping_neg() & node.ty.ones()),
            Op::Wave(Kind::LaneBits) => {
                arg(0).filter(|&bits| bits == 0 || bits == self.function[node.args[0]].ty.ones()).map(|bits| bits & 1)
            }
            Op::Wave(Kind::Int(Int::Select)) => arg(if arg(0)? == 1 { 1 } else { 2 }),
            Op::Wave(Kind::Int(int @ (Int::And | Int::Or))) => both(arg(0), arg(1), int, node.ty),
            Op::Wave(Kind::Int(int)) => {
                let mut values = [0; 3];
                for (at, value) in values.iter_mut().enumerate().take(node.args.len()) {
                    *value = arg(at)?;
                }
                Some(int.evaluate(node.ty, self.function[node.args[0]].ty, values))
            }
            _ => None,
        }
    }
}

/// An AND or an OR, which one operand may decide.
fn both(a: Option<u64>, b: Option<u64>, int: Int, ty: Type) -> Option<u64> {
    let decisive = Some(if int == Int::And { 0 } else { ty.ones() });
    if a == decisive || b == decisive { decisive } else { Some(int.evaluate(ty, ty, [a?, b?, 0])) }
}
