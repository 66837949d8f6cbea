//! Finds a kernel's code, and what holds at each place in it.

mod constants;
mod jumps;
mod liveness;
mod pending;
mod program;
mod quiet;
mod situation;
mod source_object;
mod walk;

use std::cell::OnceCell;

use waveport_lift::ir::{self, Counter, Fence, Scope};
use waveport_object::Kernel;

use crate::decline::Result;
use crate::instruction::{Facts, Kind, Pair, Unit};
pub use constants::Constants;
pub use liveness::{Live, Reads};
pub use pending::Pending;
pub use program::{Exit, Node, Program};
pub use quiet::has_quiet_extremes;
pub use situation::Situation;
pub use source_object::SourceObject;

pub struct Analysis {
    pub program: Program,
    /// At the start of each block. It is empty if no rule will ask for a constant.
    pub constants: Vec<Option<Constants>>,
    /// At the start of each block that can be reached.
    pub situations: Vec<Option<Situation>>,
    /// For each node, whether every lane that holds a work-item executes it.
    pub runs_in_all_lanes: Vec<bool>,
    /// For each node, whether `s_setvskip` or register indexing may be on.
    is_switched: Vec<bool>,
    /// Whether it waits for its own stores, or listens to other workgroups. If not, the end of the dispatch is the only
    /// thing that publishes its stores.
    pub communicates: bool,
    pub writes_back_to_system: bool,
    /// For each block, its last node that writes to global memory, and whether such a write can follow the block.
    pub last_writes: Vec<Option<usize>>,
    pub leads_to_write: Vec<bool>,
    /// At the end of each block, for each kind of [`Reads`].
    liveness: [OnceCell<Vec<Live>>; 2],
}

impl Analysis {
    pub fn new(source: &SourceObject<'_>, kernel: &Kernel, pair: &Pair) -> Result<Self> {
        let (program, constants) = jumps::resolve(source, kernel, pair)?;
        let (mut runs_in_all_lanes, mut is_switched) =
            (vec![false; program.nodes.len()], vec![false; program.nodes.len()]);
        let (mut communicates, mut writes_back_to_system) = (false, false);
        let situations = program.graph.forward(Situation::at_entry(pair.source.processor), |block, situation| {
            for index in program.range(block) {
                let facts = &program.nodes[index].facts;
                (runs_in_all_lanes[index], is_switched[index]) = (situation.has_all_lanes(), situation.is_switched);
                communicates |= listens_or_waits(facts, &situation.pending, pair);
                writes_back_to_system |= facts.kind == Kind::Cache && facts.does(is_system_write_back);
                situation.step(facts);
            }
        });
        let last_write = |block| program.range(block).rfind(|&index| program.nodes[index].facts.writes_global_memory());
        let last_writes = Vec::from_iter((0..program.graph.successors.len()).map(last_write));
        let leads_to_write = program.graph.backward(|block, leads: &mut bool| *leads |= last_writes[block].is_some());
        Ok(Self {
            program,
            constants,
            situations,
            runs_in_all_lanes,
            is_switched,
            communicates,
            writes_back_to_system,
            last_writes,
            leads_to_write,
            liveness: Default::default(),
        })
    }

    /// What is live before each node of a block, and last what is live at its end.
    pub fn liveness_in(&self, block: usize, reads: Reads) -> Vec<Live> {
        let step = |index: usize, live: &mut Live| {
            live.step_back(&self.program.nodes[index], self.runs_in_all_lanes[index], self.is_switched[index], reads);
        };
        let at_ends = self.liveness[reads as usize].get_or_init(|| {
            self.program.graph.backward(|block, live| self.program.range(block).rev().for_each(|it| step(it, live)))
        });
        let mut all = vec![at_ends[block]; self.program.range(block).len() + 1];
        for (position, index) in self.program.range(block).enumerate().rev() {
            all[position] = all[position + 1];
            step(index, &mut all[position]);
        }
        all
    }
}

fn is_system_write_back(kind: ir::Kind) -> bool {
    kind == ir::Kind::Fence(Fence::WriteBack, Scope::System)
}

fn listens_or_waits(facts: &Facts, pending: &Pending, pair: &Pair) -> bool {
    let stores = if pair.source.processor.has_store_counter() { Counter::Store } else { Counter::Load };
    let awaits_stores = |kind| matches!(kind, ir::Kind::Wait(counter, ..Pending::NO_WAIT) if counter == stores);
    facts.listens_to > Scope::Workgroup
        || facts.atomic.is_some() && facts.writes_global_memory()
        || facts.kind == Kind::CounterWait && pending.has_global_write && facts.does(awaits_stores)
        || facts.unit == Unit::Lds && facts.access.is_none() && facts.does(|kind| kind == ir::Kind::GridBarrier)
}
