//! The thread that cleans up after a signal, and then lets the signal end the process.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::{fs, io, mem, ptr, thread};

use libc::{SIGHUP, SIGINT, SIGTERM, c_int};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::{IS_STOPPING, lock};

/// Other threads may still be adding files to a folder while it is removed.
const REMOVAL_ATTEMPTS: usize = 100;

/// Handles Ctrl-C, SIGTERM and SIGHUP. One that is ignored, as under `nohup`, stays so.
pub fn watch_signals() -> io::Result<()> {
    let watched: Vec<_> = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)).collect();
    let mut signals = Signals::new(&watched)?;
    for signal in watched {
        flag::register(signal, Arc::clone(IS_STOPPING.get_or_init(Arc::default)))?;
    }
    thread::Builder::new().spawn(move || signals.forever().for_each(stop)).map(drop)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn stop(signal: c_int) {
    let leftovers = lock();
    for child in leftovers.children.iter().map(|child| child.cast_signed()) {
        // SAFETY: neither call touches this process's memory.
        unsafe {
            libc::kill(child, libc::SIGKILL);
            libc::waitpid(child, ptr::null_mut(), 0);
        }
    }
    for folder in &leftovers.folders {
        let _ = (0..REMOVAL_ATTEMPTS).any(|_| fs::remove_dir_all(folder).is_ok() || !folder.exists());
    }
    let _ = low_level::emulate_default_handler(signal);
}
