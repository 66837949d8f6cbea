//! Tracks child processes and temporary folders, so that a signal that stops the command leaves none behind.
//!
//! Nothing is tracked until [`watch_signals`] is called. A library never calls it, since signals belong to the program
//! that has loaded the library.

#[cfg(unix)]
mod signals;

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, thread};

#[cfg(unix)]
pub use signals::watch_signals;

/// The signal handler sets the flag, so it is set before a child's death by the same Ctrl-C can be seen.
static IS_STOPPING: OnceLock<Arc<AtomicBool>> = OnceLock::new();
static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { children: Vec::new(), folders: Vec::new() });

struct Leftovers {
    children: Vec<u32>,
    folders: Vec<PathBuf>,
}

fn lock() -> MutexGuard<'static, Leftovers> {
    LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if signals are not watched.
fn leftovers() -> Option<MutexGuard<'static, Leftovers>> {
    halt_if_stopping();
    IS_STOPPING.get().map(|_| lock())
}

/// Never returns once a signal has come, so that the caller starts nothing new while the clean-up runs.
pub fn halt_if_stopping() {
    while IS_STOPPING.get().is_some_and(|flag| flag.load(Ordering::SeqCst)) {
        thread::park();
    }
}

/// Has a signal remove this temporary folder, if it is still there then.
pub fn remove_on_signal(folder: &Path) {
    if IS_STOPPING.get().is_some() {
        let folders = &mut lock().folders;
        folders.retain(|other| other != folder && other.exists());
        folders.push(folder.to_owned());
    }
}

/// Makes the clean-up wait for `work`, which may not use this module.
pub fn without_interruption<T>(work: impl FnOnce() -> T) -> T {
    let _held = leftovers();
    work()
}

/// A signal kills the child while this lives.
pub struct Listed(u32);

pub fn spawn(command: &mut Command) -> io::Result<(Child, Listed)> {
    let leftovers = leftovers();
    let child = command.spawn()?;
    let listed = Listed(child.id());
    if let Some(mut leftovers) = leftovers {
        leftovers.children.push(child.id());
    }
    Ok((child, listed))
}

impl Drop for Listed {
    /// A child that a signal has killed must not be taken for one that failed, so this halts after a signal.
    fn drop(&mut self) {
        if IS_STOPPING.get().is_some() {
            lock().children.retain(|&child| child != self.0);
        }
        halt_if_stopping();
    }
}
