//! Decodes the code that a kernel can reach.
//!
//! A long jump or a call computes its target from `s_getpc_b64`. The walk *guesses* that target by running the few
//! instructions that follow, and [`jumps`](super::jumps) confirms or corrects each guess.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use waveport_isa::{Field, Flag};
use waveport_lift::ir::Flow;
use waveport_object::Kernel;

use super::constants::{Constants, Outcome};
use super::program::{Dispatch, Exit, NOWHERE, Node, Program};
use super::source_object::SourceObject;
use crate::decline::{Decline, Result, require};
use crate::instruction::{Kind, Side};

const MAX_INSTRUCTIONS: usize = 1 << 21;
/// How many instructions after `s_getpc_b64` are run for a guess.
const MAX_GUESS_LENGTH: u8 = 24;
const ABORT: u16 = 2;

/// A place to decode from.
struct Path {
    address: u64,
    /// What is known since the last `s_getpc_b64`, and for how many more instructions.
    guess: Option<(Box<Constants>, u8)>,
}

struct Walk<'a> {
    source: &'a SourceObject<'a>,
    side: &'a Side,
    corrections: &'a FxHashMap<u64, Exit>,
    /// Consecutive instructions, by the address of the first, with the address after the last.
    runs: BTreeMap<u64, (u64, Vec<Node>)>,
    pending: Vec<Path>,
    count: usize,
}

/// `corrections` gives the exits that are not to be guessed.
pub fn run(
    source: &SourceObject<'_>,
    kernel: &Kernel,
    side: &Side,
    corrections: &FxHashMap<u64, Exit>,
) -> Result<Program> {
    let entry = if source.has_body(kernel) { first_address(kernel, side) } else { NOWHERE };
    let pending = vec![Path { address: entry, guess: None }];
    let mut walk = Walk { source, side, corrections, runs: BTreeMap::new(), pending, count: 0 };
    while let Some(path) = walk.pending.pop() {
        let last_run = walk.runs.range(..=path.address).next_back();
        match path.address {
            NOWHERE => walk.add_trap()?,
            address if last_run.is_some_and(|(_, &(end, _))| address < end) => {}
            _ => walk.read_run(path)?,
        }
    }
    let mut nodes = Vec::with_capacity(walk.count + 1);
    walk.runs.into_values().for_each(|(_, run)| nodes.extend(run));
    let before_entry = nodes.partition_point(|node| node.address < entry);
    nodes.rotate_left(before_entry);
    guess_returns(&mut nodes, corrections);
    Program::new(nodes)
}

/// The code for firmware that preloads no arguments is passed over, since the output gets its own.
fn first_address(kernel: &Kernel, side: &Side) -> u64 {
    const FALLBACK_BYTES: u64 = 256;
    let has_fallback = side.processor.has_preload_fallback() && kernel.descriptor.kernarg_preload_length() != 0;
    kernel.entry.wrapping_add(if has_fallback { FALLBACK_BYTES } else { 0 })
}

/// A jump through the registers in which some call leaves its return address is taken for a return.
fn guess_returns(nodes: &mut [Node], corrections: &FxHashMap<u64, Exit>) {
    let links = nodes.iter().filter(|node| node.calls()).fold(0, |links, call| links | call.facts.scalar_writes);
    for node in nodes.iter_mut().filter(|node| node.facts.kind == Kind::Jump) {
        let is_open = matches!(node.exit, Exit::Dispatch(_)) && !corrections.contains_key(&node.address);
        if is_open && node.facts.scalars_in(Field::Src0) & links != 0 {
            node.exit = Exit::Return;
        }
    }
}

impl Walk<'_> {
    fn add_trap(&mut self) -> Result {
        let facts = self.side.control("s_trap", ABORT)?;
        let trap = Node { address: NOWHERE, facts, exit: Exit::Trap, is_last: true, forms_address: false };
        self.runs.insert(NOWHERE, (NOWHERE, vec![trap]));
        Ok(())
    }

    /// Decodes until control cannot go on to the next instruction, or that has been decoded.
    fn read_run(&mut self, mut path: Path) -> Result {
        let (start, decoder) = (path.address, self.side.lifter.decoder());
        let code = self.source.object.code_at(start).unwrap_or_default();
        let end_of_function = self.source.end_of_function(start);
        let next_run = self.runs.range(start..).next().map_or(NOWHERE, |(&next, _)| next);
        let mut run: Vec<Node> = Vec::new();
        while path.address < next_run && run.last().is_none_or(|last| last.falls_through() && !last.is_last) {
            let address = path.address;
            let inst = decoder.decode(&code[(address - start) as usize..]);
            let inst = inst.map_err(|error| Decline::new(error.to_string()).at(address, None))?;
            let facts = self.side.facts(inst).map_err(|decline| decline.at(address, Some(&inst)))?;
            path.address += u64::from(inst.size());
            let is_last = path.address >= end_of_function;
            let mut node = Node { address, facts, exit: Exit::Next, is_last, forms_address: false };
            self.follow(&mut node, &mut path, end_of_function);
            run.push(node);
        }
        self.count += run.len();
        require(self.count <= MAX_INSTRUCTIONS, "it has over 2,097,152 instructions")?;
        require(path.address <= next_run, "it jumps into an instruction")?;
        self.runs.insert(start, (path.address, run));
        Ok(())
    }

    /// Sets the node's exit, and notes where else it leads.
    fn follow(&mut self, node: &mut Node, path: &mut Path, end_of_function: u64) {
        if node.facts.kind == Kind::GetPc {
            path.guess = Some((path.guess.take().map_or_else(Box::default, |(known, _)| known), MAX_GUESS_LENGTH));
        }
        let mut outcome = Outcome::Unknown;
        if let Some((known, left)) = &mut path.guess {
            (outcome, *left) = (known.step(node, self.source), *left - 1);
        }
        path.guess.take_if(|(_, left)| *left == 0);
        if node.facts.lifted.flow == Flow::Next && !node.is_last {
            return;
        }
        // A branch that is never taken may lead to an empty block at the end of its function.
        let absolute = |offset: u64| match node.address.wrapping_add(offset) {
            target if target == end_of_function && self.source.end_of_function(target) == target => NOWHERE,
            target => target,
        };
        node.exit = match (node.facts.lifted.flow, outcome) {
            _ if let Some(exit) = self.corrections.get(&node.address) => exit.clone(),
            (Flow::Next, _) | (Flow::Branch { .. }, Outcome::Condition(false)) => Exit::Next,
            (Flow::Jump(target), _) | (Flow::Branch { target, .. }, Outcome::Condition(true)) => {
                Exit::Jump(absolute(target))
            }
            (Flow::Branch { target, .. }, _) => Exit::Branch(absolute(target)),
            (Flow::Indirect { .. }, _) if node.facts.has(Flag::Sopk) => {
                Exit::Call(path.address.wrapping_add_signed(4 * i64::from(node.facts.immediate(Field::Simm16) as i16)))
            }
            (Flow::Indirect { is_call: true, .. }, Outcome::Target(target)) => Exit::Call(target),
            (Flow::Indirect { .. }, Outcome::Target(target)) => Exit::Jump(target),
            (Flow::Indirect { .. }, _) => Exit::Dispatch(Box::<Dispatch>::default()),
            (Flow::End, _) => Exit::End,
            (Flow::Trap, _) => Exit::Trap,
        };
        let is_folded = matches!((&node.exit, outcome), (Exit::Jump(_), Outcome::Condition(_)));
        let mut guess = path.guess.take_if(|_| node.exit != Exit::Next).filter(|_| is_folded);
        let off_the_end = (node.is_last && node.falls_through()).then_some(&NOWHERE);
        for &address in node.targets().iter().chain(off_the_end) {
            self.pending.push(Path { address, guess: guess.take() });
        }
    }
}
