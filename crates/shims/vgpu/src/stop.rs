//! Ends the program with a message when the virtual GPU cannot continue, as after a fault or an unsupported request.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use waveport_check::frames_in_code_object;
use waveport_emulate::{Fault, Place};
use waveport_object::{demangled, short_name};
use waveport_process::messages::printable;

use crate::loaded_files;

pub const FAILED: i32 = 1;
const REFUSED: i32 = 3;

pub struct Stop {
    message: String,
    status: i32,
}

impl Stop {
    pub fn failed(message: impl Display) -> Self {
        Self { message: message.to_string(), status: FAILED }
    }

    /// For a valid request that the virtual GPU cannot serve faithfully.
    pub fn refused(message: impl Display) -> Self {
        Self { message: message.to_string(), status: REFUSED }
    }

    /// It also names the source line, if the code object that is loaded at `code_base` has line tables.
    pub fn faulted(fault: &Fault, code_base: u64) -> Self {
        let frames = |place: &Place| Some(frames_in_code_object(&loaded_files::read(code_base)?, place.address));
        // The message shortens a long name, which it does better from the symbol.
        let kernel = Some(demangled(&fault.kernel)).filter(|name| short_name(name) == *name);
        let mut stop = Self::from(Fault { kernel: kernel.unwrap_or_else(|| fault.kernel.clone()), ..fault.clone() });
        for (depth, frame) in fault.place.as_deref().and_then(frames).into_iter().flatten().enumerate() {
            if let (Some(position), Some(function)) = (frame.position(), &frame.function) {
                let word = if depth == 0 { "in" } else { "from" };
                stop.message += &format!("\n  {word} `{}` at {}", printable(function), printable(&position));
            }
        }
        stop
    }

    #[expect(unsafe_code, reason = "calls the C library")]
    pub fn print(&self) {
        unsafe extern "C" {
            static stdout: *mut libc::FILE;
        }
        // SAFETY: the C library's own stream, which it locks.
        unsafe { libc::fflush(stdout) };
        waveport_process::messages::show_on_stderr();
        log::error!("{}", self.message);
    }

    /// Runs no exit handlers, since HIP's would wait for the GPU.
    pub fn exit(self) -> ! {
        self.print();
        end_process(self.status)
    }
}

/// What the C library's `_exit` does.
#[expect(unsafe_code, reason = "makes a system call")]
pub fn end_process(status: i32) -> ! {
    loop {
        // SAFETY: it takes any status.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        if fault.is_refusal() { Self::refused(fault) } else { Self::failed(fault) }
    }
}

/// A panic must neither unwind into the program nor leave it waiting for a GPU that is gone.
pub fn on_panic<T>(body: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Stop::failed("the virtual GPU met an internal error").exit())
}
