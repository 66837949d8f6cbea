//! What a translation gives: a code object, and the outcome of each kernel.

use serde::{Deserialize, Serialize};
use waveport_object::Refusal;
use waveport_translate::Mode;

/// What became of one kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// The kernel's symbol.
    pub name: String,
    pub result: Result<Mode, Refusal>,
}

pub(super) struct Translation {
    /// A code object with the kernels that were not refused.
    pub bytes: Vec<u8>,
    pub kernels: Vec<Outcome>,
}
