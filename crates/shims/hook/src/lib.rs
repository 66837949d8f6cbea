//! Preloaded under stock ROCm, runs code that was built for another processor.
//!
//! The runtimes are never shown foreign code. They load a *placeholder* in its place, which has its data and its kernels'
//! metadata, but whose kernels trap. The tool in `hsa` sees every dispatch packet, translates a placeholder's kernel at its
//! first, and points the packet to the translation, which reaches the data in the placeholder.

mod cards;
mod files;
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
mod requests;
mod traps;

use waveport_hsa::{contained, image, lock};
