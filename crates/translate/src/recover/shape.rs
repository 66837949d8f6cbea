//! Puts the blocks into the form that later phases rely on: reverse postorder, one preheader and one latch for each
//! loop, and a new block at each barrier.

use super::{Block, Program};
use crate::ssa::Exit;

/// Numbers the blocks in reverse postorder, and drops those that nothing reaches.
pub fn sort(program: &mut Program) {
    let ranks = program.graph().ranks(0);
    let mut ranked: Vec<_> = ranks.iter().copied().zip(program.blocks.drain(..)).collect();
    ranked.retain(|&(rank, _)| rank != usize::MAX);
    ranked.sort_unstable_by_key(|&(rank, _)| rank);
    program.blocks.extend(ranked.into_iter().map(|(_, block)| block));
    program.blocks.iter_mut().for_each(|block| block.exit.retarget(|target| ranks[target]));
}

pub fn split_at_barriers(program: &mut Program) {
    for block in 0..program.blocks.len() {
        while let Some(at) = program.blocks[block].steps.iter().rposition(|step| program.is_barrier(step)) {
            let (steps, next) = (program.blocks[block].steps.split_off(at), program.blocks.len());
            let exit = std::mem::replace(&mut program.blocks[block].exit, Exit::Jump(next));
            program.blocks.push(Block { steps, exit });
        }
    }
}

/// Sends the forward edges of each loop header through one new block, and its back edges through another.
///
/// A search visits the new blocks just where it visited the edges, so [`sort`] finds the same back edges again.
pub fn isolate_loop_edges(program: &mut Program) {
    for (header, predecessors) in program.graph().predecessors.into_iter().enumerate() {
        if predecessors.iter().all(|&from| from < header) {
            continue;
        }
        let (preheader, latch) = (program.blocks.len(), program.blocks.len() + 1);
        program.blocks.extend([(); 2].map(|()| Block { steps: Vec::new(), exit: Exit::Jump(header) }));
        for from in predecessors {
            let through = if from < header { preheader } else { latch };
            program.blocks[from].exit.retarget(|target| if target == header { through } else { target });
        }
    }
}
