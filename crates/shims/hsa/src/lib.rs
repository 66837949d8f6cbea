//! The code that waveport's *HSA tools* share. Those are the libraries that ROCr starts in `hsa_init`, and that replace
//! functions in its API tables. Each library links its own copy of this state, so two tools can be chained.

#![expect(unsafe_code, reason = "speaks HSA's C interface")]

pub mod api;
pub mod image;
pub mod readers;
pub mod report;
mod slots;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};

/// Turns a panic into an error, since it must not unwind into the program.
pub fn contained<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    waveport_process::messages::show_on_stderr();
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(anyhow!("waveport met an internal error")))
}

/// Every table here is whole between any two statements, so a panic spoils none.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
