//! The transcoder: encodes a kernel for another processor of its family, without LLVM.
//!
//! Each instruction keeps its registers and its place. One that the target lacks becomes a short sequence, an
//! *expansion*, which borrows *spare* registers. A kernel for which no rule is known to be right is *declined*.
//! `docs/transcoder.md` gives the rules, and [`kernel`] names the phases.

#![forbid(unsafe_code)]

mod analysis;
mod code;
mod decline;
mod descriptor;
mod expand;
mod graph;
mod hazards;
mod instruction;
mod kernel;
mod layout;
mod lower;
mod matrix;
mod registers;

use rayon::prelude::*;
use waveport_object::link::{Body, Data};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::{Generation, Processor, TargetId};

use analysis::SourceObject;
use kernel::Transcoder;

/// Each thread gets about this many shares of the kernels. The kernels of one share reuse each other's matches.
const SHARES_PER_THREAD: usize = 2;

/// Whether both are among gfx900 to gfx950, or among gfx10.1 to gfx12.0.
pub fn serves(from: Processor, to: Processor) -> bool {
    let is_known = |it: Processor| it.is_translatable() && it.generation() < Generation::Gfx12_5;
    is_known(from) && is_known(to) && from.has_wave32() == to.has_wave32()
}

/// A body for each of `kernels`, which belong to `object`. The transcoder must [serve](serves) the pair. A single
/// kernel starts no thread, and more use rayon's pool.
pub fn transcode(
    object: &CodeObject<'_>,
    kernels: &[&Kernel],
    target: TargetId,
    data: Data,
) -> Vec<Result<Body, Refusal>> {
    let source = SourceObject::new(object);
    let share = |kernels: &[&Kernel]| {
        let mut transcoder = Transcoder::new(&source, target, data);
        Vec::from_iter(kernels.iter().map(|kernel| transcoder.transcode(kernel)))
    };
    if kernels.len() <= 1 {
        return share(kernels);
    }
    let size = kernels.len().div_ceil(SHARES_PER_THREAD * rayon::current_num_threads());
    kernels.par_chunks(size).flat_map_iter(share).collect()
}
