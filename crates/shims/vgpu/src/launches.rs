//! Warns when a run ends and none of its processes has launched a kernel, as when a framework falls back to the CPU.
//!
//! `waveport run` leaves an empty file open when it executes the program. Any process of the run marks that file when
//! it launches a kernel, and the first process checks the mark as it exits.

#![expect(unsafe_code, reason = "runs as the library is loaded, and as the process exits")]

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::{env, process};

use rustix::fs::{Mode, OFlags, fstat, ftruncate, open, stat};

use crate::descriptors::borrow;
use crate::stop;

/// The first process's id, the file's descriptor and its inode, with colons between them.
const VARIABLE: &str = "WAVEPORT_VIRTUAL_RUN";
const WARNING: &str = "warning: the program launched no kernel on the virtual GPU\n";

struct Run {
    first_process: u32,
    file: c_int,
    inode: u64,
}

static RUN: OnceLock<Run> = OnceLock::new();

impl Run {
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(':');
        Some(Self {
            first_process: fields.next()?.parse().ok()?,
            file: fields.next()?.parse().ok()?,
            inode: fields.next()?.parse().ok()?,
        })
    }

    /// A program may have closed the descriptor, and given its number to another file. Ours has no name.
    fn is_mark(&self, file: &rustix::fs::Stat) -> bool {
        file.st_ino == self.inode && file.st_nlink == 0 && file.st_size <= 1
    }

    fn inherited(&self) -> Option<BorrowedFd<'static>> {
        // SAFETY: it is used only if it still is our file, which nothing else uses.
        unsafe { borrow(self.file) }.ok().filter(|file| fstat(file).is_ok_and(|file| self.is_mark(&file)))
    }

    fn mark(&self) -> rustix::io::Result<()> {
        if let Some(file) = self.inherited() {
            return ftruncate(file, 1);
        }
        // Python's `subprocess` passes no descriptors on.
        let path = format!("/proc/{}/fd/{}", self.first_process, self.file);
        if self.is_mark(&stat(&path)?) {
            ftruncate(open(&path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?.as_fd(), 1)?;
        }
        Ok(())
    }
}

/// For the first launch of one of the program's own kernels.
pub fn note() {
    if let Some(run) = RUN.get() {
        // It fails when the first process is gone, and then nobody would warn.
        let _ = run.mark();
    }
}

/// The program may change its environment later.
extern "C" fn join_run() {
    if let Some(run) = env::var(VARIABLE).ok().as_deref().and_then(Run::parse) {
        let _ = RUN.set(run);
    }
}

/// A signal handler may call this, so it allocates nothing.
extern "C" fn warn_if_idle() {
    let mark = RUN.get().filter(|run| run.first_process == process::id()).and_then(Run::inherited);
    if mark.is_some_and(|mark| fstat(mark).is_ok_and(|mark| mark.st_size == 0)) {
        // SAFETY: plain calls of the C library. A closed pipe must not replace the program's status by a signal.
        unsafe {
            let handler = libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            libc::write(libc::STDERR_FILENO, WARNING.as_ptr().cast(), WARNING.len());
            libc::signal(libc::SIGPIPE, handler);
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = join_run;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = warn_if_idle;

/// Shells leave through this function, which runs no exit handlers.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    warn_if_idle();
    stop::end_process(if crate::faults::has_faulted() { stop::FAILED } else { status })
}
