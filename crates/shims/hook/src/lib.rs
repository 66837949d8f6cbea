//! The *hook*, `libhotswap_intercept.so`. Preloaded into a program on stock ROCm, it runs *foreign* code: GPU code that
//! was built for another processor, the *source*.
//!
//! HIP and ROCr never see foreign code. They load a *placeholder code object* instead, which has the original's data
//! and kernel metadata, but whose kernels trap. The HSA tool in `hsa` sees every dispatch packet. It translates a
//! placeholder's kernel at its first dispatch, and points the packet to the translation, which uses the placeholder's
//! data. A kernel that cannot be translated correctly is *refused*, and is never run.

mod cards;
mod environment;
mod foreign;
#[macro_use]
mod hip;
mod hsa;
mod journal;
mod libraries;
mod oversized;
mod plan;
mod policy;
mod replacement;
mod report;
mod stores;
mod traps;

use waveport_hsa::{contained, image, lock};
