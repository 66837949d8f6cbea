//! Removes a loop's empty latch block, so that the loop's last branch goes straight to the header.
//!
//! LLVM would otherwise sink work into the latch, and then need a second EXEC-masked region in every iteration.

use crate::ssa::{Exit, Function};

pub fn run(function: &mut Function) {
    for header in 0..function.blocks.len() {
        let (Some(_), &[_, latch]) =
            (function.blocks[header].iteration, function.blocks[header].predecessors.as_slice())
        else {
            continue;
        };
        let block = &function.blocks[latch];
        let is_empty = block.phis.is_empty() && block.body.is_empty() && block.exit == Exit::Jump(header);
        if let (true, &[last]) = (is_empty, block.predecessors.as_slice()) {
            function.blocks[last].exit.retarget(|target| if target == latch { header } else { target });
            function.blocks[header].predecessors[1] = last;
            (function.blocks[latch].predecessors, function.blocks[latch].exit) = (Default::default(), Exit::End);
        }
    }
}
