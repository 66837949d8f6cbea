//! The error type that every function of this crate returns.

use std::fmt::{self, Display};
use std::io;

use serde::Serialize;
use waveport_object::Refusal;
use waveport_translate::LlvmError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the command's exit status, and the class of Python's exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ErrorKind {
    /// Bad input, a failure to read or write, a fault in an emulated kernel, or a difference that was found.
    Failed,
    /// The options have no meaning.
    Usage,
    /// The input is valid, but cannot be handled faithfully.
    Refused,
}

/// Its text says what is wrong and where.
#[derive(Clone, Debug, Serialize)]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
    /// What the user can do about it.
    pub help: Option<String>,
    /// The details, if the cause lies in certain kernels.
    pub refusals: Vec<Refusal>,
    /// The code object in which a rewrite was refused.
    pub object: Option<String>,
    /// Set if the operating system reported the cause.
    #[serde(skip)]
    pub io: Option<io::ErrorKind>,
}

impl Error {
    pub fn failed(message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind: ErrorKind::Failed, message, help: None, refusals: Vec::new(), object: None, io: None }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::failed(message) }
    }

    pub fn refused(message: impl Display) -> Self {
        Self { kind: ErrorKind::Refused, ..Self::failed(message) }
    }

    pub fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Starts the text with what it is about.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The text has every context, and the rest comes from the [`Error`] within, if there is one.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast_ref::<Self>() {
            Some(inner) => Self { message, ..inner.clone() },
            None => Self { io: error.downcast_ref().map(io::Error::kind), ..Self::failed(message) },
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<LlvmError> for Error {
    fn from(error: LlvmError) -> Self {
        Self { help: error.help(), ..Self::failed(error) }
    }
}

impl From<waveport_translate::Error> for Error {
    fn from(error: waveport_translate::Error) -> Self {
        match error {
            waveport_translate::Error::Llvm(error) => error.into(),
            error => Self::refused(error),
        }
    }
}
