//! What a translation gives: a code object, and the outcome of each kernel.

use serde::{Deserialize, Serialize};
use waveport_object::Refusal;
use waveport_translate::{Mode, Route};

/// How a kernel's code for the target is made, from the least change to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The source is copied.
    Native,
    /// The source is copied, and labelled for the target.
    Retag,
    /// Each instruction is encoded for the target, with its registers and in its place.
    Transcode,
    /// The kernel is compiled again.
    Llvm,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Retag => "retag",
            Self::Transcode => "transcode",
            Self::Llvm => "llvm",
        }
    }

    pub(crate) fn route(self) -> Route {
        match self {
            Self::Native => Route::Native,
            Self::Retag => Route::Retag,
            Self::Transcode | Self::Llvm => Route::Translate,
        }
    }
}

/// What became of one kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// The kernel's symbol.
    pub name: String,
    pub result: Result<Mode, Refusal>,
    /// For a refused kernel, this is the last one that was tried.
    pub method: Method,
    /// Why the transcoder did not take the kernel, if it was tried.
    pub declined: Option<Refusal>,
}

pub(super) struct Translation {
    /// A code object with the kernels that were not refused.
    pub bytes: Vec<u8>,
    pub kernels: Vec<Outcome>,
}
