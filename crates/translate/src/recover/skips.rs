//! Folds a short `s_cbranch_execz` skip over straight-line code into the surrounding block.
//!
//! The skipped memory accesses get a branch on their mask anyway, and the rest is cheaper to run than to branch around.

use std::mem::{replace, take};

use super::{Program, Step};
use crate::ssa::Exit;

/// Longer code keeps its branch, since running it for no lane would cost more than the test.
const MAX_SKIPPED_STEPS: usize = 8;

pub fn run(program: &mut Program) {
    let mut entries: Vec<usize> = program.graph().predecessors.iter().map(|from| from.len()).collect();
    for block in (0..program.blocks.len()).rev() {
        loop {
            if let Some((body, join)) = skip_at(program, block).filter(|&(body, _)| entries[body] == 1) {
                let skipped = take(&mut program.blocks[body].steps);
                program.blocks[block].steps.extend([Step::BeginSkip].into_iter().chain(skipped).chain([Step::EndSkip]));
                program.blocks[block].exit = Exit::Jump(join);
                entries[join] -= 1;
            }
            // Going backwards, only chains short enough to be skipped are joined: long ones would be copied often.
            let Exit::Jump(next) = program.blocks[block].exit else { break };
            let length = program.blocks[block].steps.len() + program.blocks[next].steps.len();
            if entries[next] != 1 || length > MAX_SKIPPED_STEPS {
                break;
            }
            append(program, block, next);
        }
    }
    join_chains(program, &entries);
}

/// The block that `block` skips when EXEC is empty, and the one where both ways meet.
fn skip_at(program: &Program, block: usize) -> Option<(usize, usize)> {
    let Exit::Branch { taken, otherwise, .. } = program.blocks[block].exit else { return None };
    let &Step::Run(branch) = program.blocks[block].steps.last()? else { return None };
    let (body, join) =
        if program.instructions[branch].branches_if_idle? { (otherwise, taken) } else { (taken, otherwise) };
    let skipped = &program.blocks[body];
    let rejoins = skipped.exit == Exit::Jump(join) && skipped.steps.len() <= MAX_SKIPPED_STEPS;
    (rejoins && !skipped.steps.iter().any(|step| program.is_barrier(step))).then_some((body, join))
}

/// Appends to each block those that only it leads to.
fn join_chains(program: &mut Program, entries: &[usize]) {
    for block in program.graph().reverse_postorder(0) {
        while let Exit::Jump(next) = program.blocks[block].exit
            && entries[next] == 1
        {
            append(program, block, next);
        }
    }
}

fn append(program: &mut Program, block: usize, next: usize) {
    let steps = take(&mut program.blocks[next].steps);
    program.blocks[block].steps.extend(steps);
    program.blocks[block].exit = replace(&mut program.blocks[next].exit, Exit::End);
}
