//! Finds waveport's C libraries, installs them, and starts programs with them.

#![forbid(unsafe_code)]

pub mod checked_run;
pub mod doctor;
pub mod launcher;
pub mod libraries;
pub mod llvm_setup;
mod llvm_tools;
mod package;
mod sdk;
mod trees;

pub use sdk::RuntimeParts;
pub use trees::{install, sdk, stage};
