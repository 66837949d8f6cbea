//! Decodes and lifts every instruction that is reachable from a kernel's entry point, and groups them into blocks.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use waveport_lift::Lifter;
use waveport_lift::ir::{Counters, Flow, Indexing, Lifted, Value};
use waveport_object::Kernel;
use waveport_target::WaveSize;

use super::predict::Known;
use super::{Block, Instruction, Program, Step};
use crate::error::Refused;
use crate::source::SourceObject;
use crate::ssa::Exit;

/// The most instructions in one kernel, counting a callee once for each call.
const MAX_INSTRUCTIONS: usize = 1 << 21;
/// Bounds the work of predicting indirect jumps.
const MAX_VISITS: usize = 16 * MAX_INSTRUCTIONS;
/// Copies of callees may make a kernel this many times as long as its distinct instructions, and `COPY_SLACK` longer.
/// Beyond that, all calls share one copy of each function. Calls that nest would otherwise grow exponentially.
const COPY_FACTOR: usize = 8;
const COPY_SLACK: usize = 16 << 10;
/// After so many walks that each found more functions to share, all are.
const MAX_WALKS: usize = 8;

const ENTRY: usize = 0;
/// Where a wave goes that runs off the end of its function.
const RUNAWAY: usize = 1;

/// Which copy of a function some code belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Caller {
    /// It is the kernel's own.
    None,
    /// The one for the call at this site.
    Site(usize),
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub caller: Caller,
    pub address: u64,
    pub indexing: Indexing,
}

/// One copy of an instruction.
pub struct Site {
    pub place: Place,
    instruction: usize,
    /// Names other sites, and is `None` until the site has been visited.
    exit: Option<Exit>,
    /// The sites that an indirect jump may lead to.
    pub choices: Vec<usize>,
}

/// The functions of which all calls share one copy.
#[derive(Clone, Default)]
pub struct Sharing {
    pub functions: FxHashSet<u64>,
    pub is_total: bool,
}

/// What decides where indirect jumps may lead. It only grows, and the jumps are visited again when it has.
#[derive(Default)]
pub struct CallFacts {
    /// By shared function or label: the copy and the address that each of its calls returns to.
    pub returns: BTreeMap<u64, BTreeSet<(Caller, u64)>>,
    pub return_addresses: FxHashSet<u64>,
    /// The shared functions that may end in a jump to another.
    pub tail_callers: BTreeSet<u64>,
    /// The functions whose addresses the walked code forms.
    pub named_functions: BTreeSet<u64>,
}

impl CallFacts {
    fn count(&self) -> usize {
        self.returns.values().map(BTreeSet::len).sum::<usize>() + self.tail_callers.len() + self.named_functions.len()
    }
}

pub struct Walk<'a> {
    pub source: &'a SourceObject<'a>,
    lifter: Lifter,
    pub wave: WaveSize,
    pub sharing: Sharing,
    pub facts: CallFacts,
    instructions: Vec<Instruction>,
    lifted_at: FxHashMap<(u64, Indexing), usize>,
    pub sites: Vec<Site>,
    site_at: FxHashMap<Place, usize>,
}

/// It starts again whenever it has copied a function that turns out to be shared, or has copied too much.
pub fn run(source: &SourceObject<'_>, kernel: &Kernel) -> Result<Program, Refused> {
    let (mut sharing, mut walks) = (Sharing::default(), 0);
    loop {
        let count = sharing.functions.len();
        let walk = attempt(source, kernel, sharing)?;
        if walk.sharing.functions.len() == count && !walk.has_copied_too_much() {
            return Ok(walk.into_program());
        }
        walks += 1;
        sharing = Sharing { is_total: walk.has_copied_too_much() || walks >= MAX_WALKS, ..walk.sharing };
    }
}

fn attempt<'a>(source: &'a SourceObject<'a>, kernel: &Kernel, sharing: Sharing) -> Result<Walk<'a>, Refused> {
    let lifter = source.lifter_for(kernel.wave_size).map_err(Refused::kernel)?;
    let mut entry = lifter.entry(kernel).map_err(Refused::kernel)?;
    if source.starts_in_another_function(kernel) {
        entry.flow = Flow::Trap;
    }
    let mut walk = Walk {
        source,
        lifter,
        wave: kernel.wave_size,
        sharing,
        facts: CallFacts::default(),
        instructions: Vec::new(),
        lifted_at: FxHashMap::default(),
        sites: Vec::new(),
        site_at: FxHashMap::default(),
    };
    for (instruction, lifted) in [entry, trap()].into_iter().enumerate() {
        walk.instructions.push(Instruction { address: kernel.entry, lifted, branches_if_idle: None });
        let place = Place { caller: Caller::None, address: kernel.entry, indexing: Indexing::default() };
        walk.sites.push(Site { place, instruction, exit: None, choices: Vec::new() });
    }
    if !walk.follow_direct_flow()? {
        walk.follow_all_flow()?;
    }
    Ok(walk)
}

fn trap() -> Lifted {
    Lifted { ops: Vec::new(), flow: Flow::Trap, size: 0, counters: Counters::default(), indexing: Indexing::default() }
}

impl Walk<'_> {
    /// The quick way, for most kernels. It gives up at the first indirect jump.
    fn follow_direct_flow(&mut self) -> Result<bool, Refused> {
        let mut stack = vec![ENTRY];
        while let Some(site) = stack.pop() {
            if matches!(self.lifted(site).flow, Flow::Indirect { .. }) {
                return Ok(false);
            }
            if self.sites[site].exit.is_none() {
                stack.extend(self.visit(site, &[])?.targets());
            }
        }
        Ok(true)
    }

    /// Keeps what is known at each target of a jump, and runs from there to the next jump until nothing changes.
    fn follow_all_flow(&mut self) -> Result<(), Refused> {
        let mut known_at = FxHashMap::from_iter([(ENTRY, Known::default())]);
        let mut pending = BTreeSet::from([(0, ENTRY)]);
        let (mut visits, mut indirect_runs, mut facts_seen) = (0, BTreeSet::new(), 0);
        while let Some(start @ (_, mut site)) = pending.pop_first().filter(|_| !self.has_copied_too_much()) {
            let mut known = known_at[&site].clone();
            let exit = loop {
                visits += 1;
                if visits > MAX_VISITS {
                    return Err(Refused::kernel("its control flow is too tangled to follow"));
                }
                let (lifted, named) =
                    (&self.instructions[self.sites[site].instruction].lifted, &mut self.facts.named_functions);
                let predicted = known.step(self.source, lifted, |_, function| _ = named.insert(function));
                match self.visit(site, &predicted)? {
                    Exit::Jump(next) if self.lifted(site).flow == Flow::Next => site = next,
                    exit => break exit,
                }
            };
            indirect_runs.extend(matches!(self.lifted(site).flow, Flow::Indirect { .. }).then_some(start));
            for next in exit.targets().into_iter().chain(self.sites[site].choices.clone()) {
                let mut is_new = false;
                let there = known_at.entry(next).or_insert_with(|| {
                    is_new = true;
                    known.clone()
                });
                if is_new || there.meet(self.source, &known) {
                    pending.insert((self.sites[next].place.address, next));
                }
            }
            // The jumps that were followed before may now lead to further places.
            if pending.is_empty() && std::mem::replace(&mut facts_seen, self.facts.count()) != facts_seen {
                pending = indirect_runs.clone();
            }
        }
        Ok(())
    }

    fn has_copied_too_much(&self) -> bool {
        !self.sharing.is_total && self.sites.len() > COPY_FACTOR * self.instructions.len() + COPY_SLACK
    }

    pub fn lifted(&self, site: usize) -> &Lifted {
        &self.instructions[self.sites[site].instruction].lifted
    }

    fn visit(&mut self, site: usize, predicted: &[u64]) -> Result<Exit, Refused> {
        let (lifted, place) = (self.lifted(site), self.sites[site].place);
        let (indexing, after) = (lifted.indexing, place.address.wrapping_add(lifted.size.into()));
        let at = |address| Place { address, indexing, ..place };
        let flow = lifted.flow;
        if let (Caller::Shared, Flow::Jump(target) | Flow::Branch { target, .. }) = (place.caller, flow) {
            let [from, to] = [place.address, target].map(|address| self.source.function_at(address));
            self.facts.tail_callers.extend(from.filter(|_| from != to));
        }
        let exit = match flow {
            Flow::Next => Exit::Jump(self.fall_to(at(after))?),
            Flow::Jump(target) => Exit::Jump(self.site(at(target))?),
            Flow::Branch { condition, target } => {
                let (taken, otherwise) = (self.site(at(target))?, self.fall_to(at(after))?);
                if taken == otherwise { Exit::Jump(taken) } else { Exit::Branch { condition, taken, otherwise } }
            }
            Flow::Indirect { is_call, .. } => {
                for (caller, address) in self.resolve(site, is_call, predicted)? {
                    let next = self.site(Place { caller, address, indexing })?;
                    let choices = &mut self.sites[site].choices;
                    choices.extend((!choices.contains(&next)).then_some(next));
                }
                Exit::Trap
            }
            Flow::End => Exit::End,
            Flow::Trap => Exit::Trap,
        };
        self.sites[site].exit = Some(exit);
        Ok(exit)
    }

    fn fall_to(&mut self, place: Place) -> Result<usize, Refused> {
        if self.source.is_boundary(place.address) { Ok(RUNAWAY) } else { self.site(place) }
    }

    fn site(&mut self, place: Place) -> Result<usize, Refused> {
        if let Some(&site) = self.site_at.get(&place) {
            return Ok(site);
        }
        if self.sites.len() > MAX_INSTRUCTIONS {
            return Err(Refused::kernel(format!("with its callees, it has over {MAX_INSTRUCTIONS} instructions")));
        }
        let instruction = match self.lifted_at.get(&(place.address, place.indexing)) {
            Some(&instruction) => instruction,
            None => {
                self.instructions.push(self.lift(place)?);
                self.lifted_at.insert((place.address, place.indexing), self.instructions.len() - 1);
                self.instructions.len() - 1
            }
        };
        self.site_at.insert(place, self.sites.len());
        self.sites.push(Site { place, instruction, exit: None, choices: Vec::new() });
        Ok(self.sites.len() - 1)
    }

    fn lift(&self, Place { address, indexing, .. }: Place) -> Result<Instruction, Refused> {
        let code = self.source.object.code_at(address);
        let code = code.ok_or_else(|| Refused::kernel(format!("it jumps to {address:#x}, where there is no code")))?;
        if code.is_empty() {
            return Ok(Instruction { address, lifted: trap(), branches_if_idle: None });
        }
        let inst = self.lifter.decoder().decode(code).map_err(|error| Refused::at(address, error))?;
        let lifted = self.lifter.lift(&inst, address, indexing).map_err(|error| Refused::at(address, error))?;
        let branches_if_idle = inst.opcode().mnemonic().strip_prefix("s_cbranch_exec").map(|test| test == "z");
        Ok(Instruction { address, lifted, branches_if_idle })
    }

    /// A block for each run of sites that has no other way in. Its number is that of its first site among such.
    /// After those come the blocks that test the targets of indirect jumps, each for one.
    fn into_program(self) -> Program {
        let exit_of = |site: &Site| match site.choices[..] {
            [only] => Exit::Jump(only),
            _ => site.exit.unwrap_or(Exit::Trap),
        };
        let mut entries = vec![0; self.sites.len()];
        for site in &self.sites {
            match exit_of(site) {
                Exit::Jump(next) => entries[next] += 1,
                exit => exit.targets().iter().chain(&site.choices).for_each(|&next| entries[next] += 2),
            }
        }
        let leaders: Vec<usize> = (0..self.sites.len()).filter(|&site| entries[site] != 1).collect();
        let block_of = |site: usize| leaders.partition_point(|&leader| leader < site);
        let (mut blocks, mut tests) = (Vec::new(), Vec::new());
        for &leader in &leaders {
            let (mut site, mut steps) = (&self.sites[leader], Vec::new());
            let mut exit = loop {
                steps.push(Step::Run(site.instruction));
                if let [only] = site.choices[..] {
                    steps.push(Step::Expect(self.sites[only].place.address));
                }
                match exit_of(site) {
                    Exit::Jump(next) if entries[next] == 1 => site = &self.sites[next],
                    exit => break exit,
                }
            };
            exit.retarget(block_of);
            if site.choices.len() > 1 {
                steps.push(Step::NoteTarget);
                exit = Exit::Jump(leaders.len() + tests.len());
                for &choice in &site.choices {
                    let (taken, otherwise) = (block_of(choice), leaders.len() + tests.len() + 1);
                    let steps = vec![Step::TestTarget(self.sites[choice].place.address)];
                    tests.push(Block { steps, exit: Exit::Branch { condition: Value(0), taken, otherwise } });
                }
                tests.push(Block { steps: Vec::new(), exit: Exit::Trap });
            }
            blocks.push(Block { steps, exit });
        }
        blocks.extend(tests);
        Program { blocks, instructions: self.instructions }
    }
}
