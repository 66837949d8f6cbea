//! Defines the errors: the refusal of one kernel, and the failure of a whole translation.

use std::fmt::Display;

use waveport_object::{Kernel, Location, Refusal};
use waveport_target::Processor;

use crate::llvm::LlvmError;
use crate::source::SourceObject;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("translation from {from} to {to} is not supported")]
    UnsupportedPair { from: Processor, to: Processor },
    /// Something about the object as a whole has no faithful translation.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Llvm(#[from] LlvmError),
}

/// A [`Refusal`] whose instruction has not been looked up.
pub(crate) struct Refused {
    address: Option<u64>,
    reason: String,
}

impl Refused {
    pub fn at(address: u64, reason: impl Display) -> Self {
        Self { address: Some(address), reason: reason.to_string() }
    }

    pub fn kernel(reason: impl Display) -> Self {
        Self { address: None, reason: reason.to_string() }
    }

    pub fn locate(self, source: &SourceObject<'_>, kernel: &Kernel) -> Refusal {
        let decoder = source.lifter_for(kernel.wave_size).as_ref().unwrap_or(&source.lifter).decoder();
        let locate = |address| {
            let inst = source.object.code_at(address).and_then(|code| decoder.decode(code).ok());
            Location::new(source.object, address, inst.map(|inst| inst.to_string()).unwrap_or_default())
        };
        Refusal { kernel: Some(kernel.name.clone()), location: self.address.map(locate), reason: self.reason }
    }
}

impl Error {
    pub(crate) fn unusable(problem: impl Display) -> Self {
        Self::Refused(format!("LLVM's output is unusable: {problem}"))
    }
}
