//! The status codes of `kpack_error_t`, and the guard that keeps panics from reaching C.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use waveport_container::kpack::{Error, LoadError};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum Status {
    Success = 0,
    InvalidArgument = 1,
    FileNotFound = 2,
    InvalidFormat = 3,
    UnsupportedVersion = 4,
    KernelNotFound = 5,
    DecompressionFailed = 6,
    OutOfMemory = 7,
    NotImplemented = 8,
    IoError = 9,
    MsgpackParseFailed = 10,
    PathDiscoveryFailed = 11,
    InvalidMetadata = 12,
    ArchiveNotFound = 13,
    ArchNotFound = 14,
}

/// Runs a function's body. A panic must not reach C, where it would abort the program.
pub fn guard(body: impl FnOnce() -> Result<(), Status>) -> Status {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => result.err().unwrap_or(Status::Success),
        Err(_) => Status::InvalidFormat,
    }
}

impl From<io::Error> for Status {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::FileNotFound } else { Self::IoError }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::CutShort(_) | Error::Malformed(_) => Self::InvalidFormat,
            Error::Unsupported(_) => Self::UnsupportedVersion,
            Error::Toc(_) => Self::MsgpackParseFailed,
            Error::Corrupt(_) => Self::DecompressionFailed,
            Error::OutOfMemory => Self::OutOfMemory,
            Error::Marker(_) => Self::InvalidMetadata,
        }
    }
}

impl From<LoadError> for Status {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::Disabled => Self::NotImplemented,
            LoadError::NoArchive => Self::ArchiveNotFound,
            LoadError::NoArch => Self::ArchNotFound,
            LoadError::NoKey(_) => Self::KernelNotFound,
            LoadError::Archive(error) => error.into(),
        }
    }
}
