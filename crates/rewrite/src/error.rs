//! The errors of a rewrite, including refusals of code that cannot be patched safely.

use std::collections::TryReserveError;
use std::fmt;

use waveport_object::editor::EditError;
use waveport_object::{Location, short_name};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An ISA name, or the pair of them, is not one that can be rewritten.
    #[error("{0}")]
    InvalidIsa(String),
    /// The bytes are no linked code object of version 12.5 with a `.text` section.
    #[error("{0}")]
    InvalidObject(String),
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error("there is not enough memory for the rewritten code object")]
    OutOfMemory,
}

/// A patch, jump, stub or metadata update that cannot be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The symbol of the kernel or function, if the cause lies in one.
    pub function: Option<String>,
    pub location: Option<Location>,
    pub reason: &'static str,
}

/// Why a site is refused.
pub(crate) type Reason = &'static str;

/// A refusal whose function and instruction are yet to be looked up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Obstacle {
    pub address: u64,
    pub reason: Reason,
}

impl Error {
    pub(crate) fn refused(function: Option<String>, reason: Reason) -> Self {
        Self::Refused(Box::new(Refusal { function, location: None, reason }))
    }
}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Invalid(error) => error.into(),
            EditError::Impossible(reason) => Self::refused(None, reason),
            EditError::OutOfMemory(error) => error.into(),
        }
    }
}

impl From<waveport_object::Error> for Error {
    fn from(error: waveport_object::Error) -> Self {
        Self::InvalidObject(error.to_string())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(name) => write!(f, "cannot rewrite `{}`", short_name(name))?,
            None => f.write_str("cannot rewrite the code object")?,
        }
        if let Some(location) = &self.location {
            write!(f, "\n  at {location}")?;
        }
        write!(f, "\n  {}", self.reason)
    }
}
