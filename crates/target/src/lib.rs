//! AMD GPU processors, target ids and trade names.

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
