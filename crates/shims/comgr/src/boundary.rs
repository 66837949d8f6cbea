//! Converts statuses and strings between C and Rust, and keeps panics from unwinding into C.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};

/// The interface that the header describes.
const VERSION: [usize; 2] = [3, 4];

/// A pointer through which C gets a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const ERROR: Self = Self(1);
    pub const INVALID_ARGUMENT: Self = Self(2);
    pub const OUT_OF_RESOURCES: Self = Self(3);

    pub fn check(self) -> Result<(), Self> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }

    /// Logs the reason, which a status cannot carry.
    pub fn because(self, reason: impl Display) -> Self {
        log(format_args!("error: {reason}"));
        self
    }
}

pub fn log(message: impl Display) {
    if waveport_process::settings::is_nonzero("AMD_COMGR_EMIT_VERBOSE_LOGS") {
        log::info!("waveport: {message}");
    }
}

/// Turns a panic into an error, since it must not unwind into C.
pub fn contained(body: impl FnOnce() -> Result<(), Status>) -> Status {
    waveport_process::messages::show_on_stderr();
    panic::catch_unwind(AssertUnwindSafe(body)).map_or(Status::ERROR, |result| result.err().unwrap_or(Status::SUCCESS))
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T, Status> {
    argument.ok_or_else(|| Status::INVALID_ARGUMENT.because(format_args!("the {name} is missing or not valid")))
}

/// Empty for a null pointer.
pub unsafe fn string<'a>(pointer: *const c_char) -> &'a CStr {
    // SAFETY: it is a string unless it is null.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}

/// Gives C the size of `bytes`, and as many of them as fit into `buffer` unless that is null.
pub unsafe fn copy_out(bytes: &[u8], size: *mut usize, buffer: *mut u8) -> Result<(), Status> {
    required((!size.is_null()).then_some(()), "size")?;
    // SAFETY: with a buffer, `size` holds its length.
    unsafe {
        if !buffer.is_null() {
            buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(*size));
        }
        size.write(bytes.len());
    }
    Ok(())
}

pub extern "C" fn status_string(status: Status, text: Out<'_, *const c_char>) -> Status {
    const NAMES: [&CStr; 4] = [c"SUCCESS", c"ERROR", c"INVALID_ARGUMENT", c"OUT_OF_RESOURCES"];
    contained(|| {
        required(text, "output")?.write(required(NAMES.get(status.0 as usize), "status")?.as_ptr());
        Ok(())
    })
}

/// The real COMGR's, if there is one: its enumerations differ between major versions.
pub unsafe extern "C" fn get_version(major: *mut usize, minor: *mut usize) {
    // SAFETY: the caller's own arguments.
    unsafe {
        if real!(amd_comgr_get_version(major: *mut usize, minor: *mut usize) -> ()).is_none() {
            [*major, *minor] = VERSION;
        }
    }
}
