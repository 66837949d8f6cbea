//! Turns errors and panics into C status codes, and keeps the last error's message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use waveport_aot_pack::CallError;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success,
    InvalidArgument,
    BadPack,
    NoHip,
    UnsupportedGpu,
    NoKernel,
    NoImage,
    Hip,
    Version,
    Internal,
}

#[derive(Clone, Debug)]
pub struct Error(pub Status, pub String);

pub type Result<T> = std::result::Result<T, Error>;

thread_local! {
    static LAST: RefCell<CString> = RefCell::default();
}

impl Status {
    pub fn because(self, message: impl Display) -> Error {
        Error(self, message.to_string())
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Invalid(message) => Self(Status::InvalidArgument, message),
            CallError::NoImage(message) => Self(Status::NoImage, message),
        }
    }
}

/// Turns a panic into an error.
pub fn catch(body: impl FnOnce() -> Result<()>) -> Result<()> {
    let panicked = |_| Err(Status::Internal.because("waveport panicked; standard error has the details"));
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked)
}

/// Runs the body of an exported function. No panic gets past it.
pub fn report(body: impl FnOnce() -> Result<()>) -> Status {
    let Err(Error(status, message)) = catch(body) else { return Status::Success };
    let _ = LAST.try_with(|last| last.replace(CString::new(message.replace('\0', " ")).unwrap_or_default()));
    status
}

pub fn last_message() -> *const c_char {
    LAST.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
