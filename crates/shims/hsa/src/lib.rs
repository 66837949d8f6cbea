//! What waveport's HSA tools share. Each library has its own copy of the state, so two tools can stand in one chain.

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
