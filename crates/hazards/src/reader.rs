//! Decodes the code that a kernel can reach, and links it into a [`Program`].

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use waveport_isa::{Decoder, Flag, Inst};
use waveport_object::{CodeObject, Kernel, SymbolKind};
use waveport_target::TargetId;

use crate::facts::Facts;
use crate::operation::Kind;
use crate::pc_relative::Known;
use crate::program::{Node, Program};

/// The analysed instructions are forgotten between two kernels once there are more, so that they fit a CPU's cache.
const MAX_FACTS: usize = 1 << 14;

pub struct Reader<'a> {
    pub object: &'a CodeObject<'a>,
    pub target: TargetId,
    /// The start and the end of each function symbol, in order.
    functions: Vec<(u64, u64)>,
    facts: Vec<Facts>,
    /// An index into `facts` for each instruction and setting of the VGPR banks.
    indices: FxHashMap<(Inst, u8), u32>,
}

/// A place to decode from, with what the path to it has set up.
#[derive(Clone, Default)]
struct Path {
    address: u64,
    known: Known,
    banks: u8,
}

#[derive(Default)]
struct Exploration {
    /// Consecutive instructions, by the address of the first, with the address after the last.
    runs: BTreeMap<u64, (u64, Vec<Node>)>,
    pending: Vec<Path>,
    /// The addresses of each jump and its target.
    jumps: Vec<(u64, u64)>,
    callees: Vec<u64>,
    /// Addresses that the code computes from the PC. A call through registers may lead to any of them.
    taken: Vec<u64>,
    has_calls: bool,
    unreadable: Vec<u64>,
}

impl Exploration {
    fn has_read(&self, address: u64) -> bool {
        self.runs.range(..=address).next_back().is_some_and(|(_, (end, _))| address < *end)
    }

    fn call(&mut self, address: u64) {
        self.callees.push(address);
        self.pending.push(Path { address, ..Path::default() });
    }
}

impl<'a> Reader<'a> {
    pub fn new(object: &'a CodeObject<'a>, target: TargetId) -> Self {
        let symbols = object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function && symbol.defined);
        let mut functions: Vec<_> = symbols.map(|it| (it.address, it.address.saturating_add(it.size))).collect();
        functions.sort_unstable();
        Self { object, target, functions, facts: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn read(&mut self, kernel: &Kernel) -> Program<'_> {
        if self.facts.len() > MAX_FACTS {
            self.facts.clear();
            self.indices.clear();
        }
        let mut found = Exploration::default();
        let processor = self.target.processor;
        match Decoder::new(processor, kernel.descriptor.wave_size(processor)) {
            _ if !self.has_body(kernel) => {}
            Ok(decoder) => self.explore(&decoder, kernel.entry, &mut found),
            Err(_) => found.unreadable.push(kernel.entry),
        }
        let mut nodes: Vec<Node> = Vec::with_capacity(found.runs.values().map(|(_, run)| run.len()).sum());
        found.runs.into_values().for_each(|(_, run)| nodes.extend(run));
        Program::link(&self.facts, nodes, kernel.entry, &found.callees, &found.jumps, found.unreadable)
    }

    /// A kernel without a body lies at the end of its section, or at the start of the next function.
    fn has_body(&self, kernel: &Kernel) -> bool {
        let is_shared = || self.function_around(kernel.entry).is_some_and(|(_, end)| end > kernel.entry);
        self.is_code(kernel.entry) && (kernel.code_size != 0 || !is_shared())
    }

    /// The last function that starts at or before the address.
    fn function_around(&self, address: u64) -> Option<(u64, u64)> {
        self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last().copied()
    }

    /// Control never runs off the end of a function, though code after a trap or a call may seem to.
    fn end_of_function(&self, address: u64) -> u64 {
        let next = self.functions.get(self.functions.partition_point(|&(start, _)| start <= address));
        match self.function_around(address) {
            Some((_, end)) if end > address => end,
            _ => next.map_or(u64::MAX, |&(start, _)| start),
        }
    }

    fn explore(&mut self, decoder: &Decoder, entry: u64, found: &mut Exploration) {
        found.pending.push(Path { address: entry, ..Path::default() });
        loop {
            while let Some(path) = found.pending.pop() {
                if !found.has_read(path.address) {
                    self.read_run(decoder, path, found);
                }
            }
            match found.taken.pop().filter(|_| found.has_calls) {
                Some(address) if !found.has_read(address) && self.is_code(address) => found.call(address),
                Some(_) => {}
                None => return,
            }
        }
    }

    fn is_code(&self, address: u64) -> bool {
        self.object.code_at(address).is_some_and(|code| !code.is_empty())
    }

    /// Decodes until control cannot go on to the next instruction, or that has been decoded.
    fn read_run(&mut self, decoder: &Decoder, mut path: Path, found: &mut Exploration) {
        let start = path.address;
        let code = self.object.code_at(start).unwrap_or_default();
        let end_of_function = self.end_of_function(start).min(start.saturating_add(code.len() as u64));
        let next_run = found.runs.range(start..).next().map_or(u64::MAX, |(&next, _)| next);
        let mut run: Vec<Node> = Vec::new();
        let mut goes_on = true;
        while goes_on && path.address < end_of_function.min(next_run) {
            let address = path.address;
            let Ok(inst) = decoder.decode(&code[(address - start) as usize..]) else {
                found.unreadable.push(address);
                break;
            };
            let index = *self.indices.entry((inst, path.banks)).or_insert_with(|| {
                self.facts.push(Facts::new(inst, path.banks));
                self.facts.len() as u32 - 1
            });
            if self.facts[index as usize].kind == Kind::Padding {
                break;
            }
            path.address += u64::from(inst.size());
            run.push(Node::new(address, index));
            goes_on = self.follow(&self.facts[index as usize], address, &mut path, found);
        }
        if path.address > next_run || code.is_empty() {
            found.unreadable.push(next_run.min(path.address));
        }
        let Some(last) = run.last_mut() else { return };
        last.falls_through = goes_on && path.address == next_run && next_run != end_of_function;
        found.runs.insert(start, (path.address, run));
    }

    /// Notes where else the instruction at `address` leads, and returns whether control can go on to the next.
    #[inline]
    fn follow(&self, facts: &Facts, address: u64, path: &mut Path, found: &mut Exploration) -> bool {
        match facts.kind {
            Kind::End => return false,
            Kind::SetBanks => path.banks = facts.immediate as u8,
            Kind::Call => {
                found.has_calls = true;
                path.known.target(facts, path.address).into_iter().for_each(|target| found.call(target));
            }
            Kind::Branch | Kind::SetPc => {
                let is_function = |target| self.function_around(target).is_some_and(|(start, _)| start == target);
                match path.known.target(facts, path.address) {
                    Some(target) if facts.kind == Kind::SetPc && is_function(target) => found.call(target),
                    // A branch that is never taken may lead to an empty block at the end of its function.
                    Some(target) if target == self.end_of_function(address) && facts.kind == Kind::Branch => {}
                    Some(target) => {
                        found.jumps.push((address, target));
                        found.pending.push(Path { address: target, ..path.clone() });
                    }
                    None => {}
                }
                return facts.kind == Kind::Branch && !facts.has(Flag::IsBarrier);
            }
            _ => {}
        }
        found.taken.extend(path.known.step(facts, path.address));
        true
    }
}
