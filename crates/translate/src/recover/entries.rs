//! Makes irreducible loops reducible, by giving one entry to each loop that has several.
//!
//! Facts at a loop's header hold only if every way in passes it, and LLVM 22 can miscompile an irreducible loop whose
//! branches diverge. So each edge to an entry records its destination, and goes through a common header.

use waveport_lift::ir::Value;

use super::{Block, Program, Step, shape};
use crate::error::Refused;
use crate::graph::{Dominators, Graph, flood};
use crate::ssa::Exit;

/// Each takes a pass over the kernel. Compilers make a few at most.
const MAX_LOOPS: usize = 1000;

/// The blocks must be sorted, and are again afterwards.
pub fn run(program: &mut Program) -> Result<(), Refused> {
    for _ in 0..=MAX_LOOPS {
        let graph = program.graph();
        let Some(entries) = entries_of_a_loop(&graph) else { return Ok(()) };
        join_entries(program, &graph, &entries);
        shape::sort(program);
    }
    Err(Refused::kernel(format!("it has over {MAX_LOOPS} loops with several entries")))
}

/// Those of the outermost loop that has several.
fn entries_of_a_loop(graph: &Graph) -> Option<Vec<usize>> {
    let dominators = Dominators::new(graph, 0);
    let is_bypassed = |&block: &usize| {
        graph.predecessors[block].iter().any(|&from| from >= block && !dominators.dominates(block, from))
    };
    let first = (0..graph.len()).find(is_bypassed)?;
    let [after, before] = [&graph.successors, &graph.predecessors].map(|edges| {
        let mut reached = vec![false; graph.len()];
        flood(edges, [first], |block| block >= first && !std::mem::replace(&mut reached[block], true));
        reached
    });
    let is_inside = |block: usize| after[block] && before[block];
    let is_entry = |&block: &usize| is_inside(block) && !graph.predecessors[block].iter().all(|&from| is_inside(from));
    Some((first..graph.len()).filter(is_entry).collect())
}

fn join_entries(program: &mut Program, graph: &Graph, entries: &[usize]) {
    let header = program.blocks.len();
    for (way, &entry) in (0..).zip(entries) {
        let (condition, otherwise) = (Value(0), program.blocks.len() + 1);
        program.blocks.push(match entry == entries[entries.len() - 1] {
            true => Block { steps: Vec::new(), exit: Exit::Jump(entry) },
            false => {
                Block { steps: vec![Step::TestWay(way)], exit: Exit::Branch { condition, taken: entry, otherwise } }
            }
        });
    }
    for (way, &entry) in (0..).zip(entries) {
        for &from in &graph.predecessors[entry] {
            let edge = program.blocks.len();
            program.blocks.push(Block { steps: vec![Step::NoteWay(way)], exit: Exit::Jump(header) });
            program.blocks[from].exit.retarget(|target| if target == entry { edge } else { target });
        }
    }
}
