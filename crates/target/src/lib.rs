//! Describes AMD GPU processors: their names, their capabilities, their target ids and their trade names.
//!
//! A *processor* is one of LLVM's gfx names, such as `gfx942`. A *target id* adds feature settings, as in
//! `gfx942:xnack-`. A *family* is the processors that share instructions, registers and a memory model, and a
//! *generation* is the families that share instruction encodings.

#![forbid(unsafe_code)]

mod capabilities;
mod family;
mod installed;
mod processor;
mod shared_code;
mod target_id;
mod trade_name;

pub use capabilities::{WaitReach, Wmma};
pub use family::Generation;
pub use installed::{installed_gpus, installed_targets};
pub use processor::{Processor, WaveSize};
pub use target_id::{ParseError, TargetId};
