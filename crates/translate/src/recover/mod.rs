//! Recovers a kernel's control-flow graph from its machine code. The functions that it calls are inlined into the
//! graph.

mod entries;
mod escapes;
mod indirect;
mod predict;
mod shape;
mod skips;
mod walk;

use waveport_lift::ir::{Kind, Lifted};
use waveport_object::Kernel;

use crate::error::Refused;
use crate::graph::Graph;
use crate::source::SourceObject;
use crate::ssa::Exit;

pub struct Instruction {
    pub address: u64,
    pub lifted: Lifted,
    /// For a branch on EXEC, whether it is taken when EXEC is empty.
    branches_if_idle: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// An index into [`Program::instructions`].
    Run(usize),
    /// The indirect jump that just ran is taken to lead to this address, which the output must check.
    Expect(u64),
    /// Notes where the indirect jump that just ran leads, when it may lead to several places.
    NoteTarget,
    /// Yields one value: whether that is this address.
    TestTarget(u64),
    /// The steps up to the matching `EndSkip` have no effect if EXEC is empty here.
    BeginSkip,
    EndSkip,
    /// Notes which entry of a loop the wave is bound for.
    NoteWay(u32),
    /// Yields one value: whether that is this entry.
    TestWay(u32),
}

pub struct Block {
    pub steps: Vec<Step>,
    /// A branch's condition is a value of the last step.
    pub exit: Exit,
}

/// Blocks are in reverse postorder. A loop is entered only at its header, whose two predecessors both end in a jump:
/// the preheader and the latch. Each part of a barrier starts a block, which has one predecessor.
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub blocks: Vec<Block>,
}

impl Program {
    /// Whether the kernel has no body: it runs straight into a trap, and changes no memory on the way.
    pub fn only_traps(&self) -> bool {
        let mut ops = self.instructions.iter().flat_map(|instruction| &instruction.lifted.ops);
        matches!(self.blocks[..], [Block { exit: Exit::Trap, .. }])
            && !ops.any(|op| matches!(op.kind, Kind::Store(_) | Kind::Atomic(..)))
    }

    fn is_barrier(&self, step: &Step) -> bool {
        let &Step::Run(index) = step else { return false };
        self.instructions[index].lifted.ops.iter().any(|op| matches!(op.kind, Kind::BarrierSignal | Kind::BarrierWait))
    }

    pub fn graph(&self) -> Graph {
        Graph::new(self.blocks.iter().map(|block| block.exit.targets()).collect())
    }
}

pub fn run(source: &SourceObject<'_>, kernel: &Kernel) -> Result<Program, Refused> {
    let mut program = walk::run(source, kernel)?;
    shape::sort(&mut program);
    skips::run(&mut program);
    shape::split_at_barriers(&mut program);
    shape::sort(&mut program);
    entries::run(&mut program)?;
    shape::isolate_loop_edges(&mut program);
    shape::sort(&mut program);
    Ok(program)
}
