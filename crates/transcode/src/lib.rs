//! The transcoder: encodes a kernel for another processor of its family, without LLVM. So far it declines every kernel.

#![forbid(unsafe_code)]

use waveport_object::link::{Body, Data};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_target::{Generation, Processor, TargetId};

/// Whether both are among gfx900 to gfx950, or among gfx10.1 to gfx12.0.
pub fn serves(from: Processor, to: Processor) -> bool {
    let is_known = |it: Processor| it.is_translatable() && it.generation() < Generation::Gfx12_5;
    is_known(from) && is_known(to) && from.has_wave32() == to.has_wave32()
}

/// A body for each of `kernels`, which belong to `object`. A single kernel starts no thread, and more use rayon's pool.
pub fn transcode(_: &CodeObject<'_>, kernels: &[&Kernel], _: TargetId, _: Data) -> Vec<Result<Body, Refusal>> {
    let reason = "the transcoder has no rules yet";
    let decline = |kernel: &&Kernel| Refusal { kernel: Some(kernel.name.clone()), location: None, reason: reason.into() };
    kernels.iter().map(decline).map(Err).collect()
}
