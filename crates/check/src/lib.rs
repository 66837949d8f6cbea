//! Finds the bugs of a GPU program while the emulator runs it: accesses out of bounds or after a free, uses of unwritten
//! memory, data races, and barriers that only part of a workgroup reaches.
//!
//! A [`Checker`] lives in the program's process. It is told of allocations and launches, observes each launch, and
//! gathers [`Finding`]s. A [`Report`] then merges those of all processes, and writes them as text, JSON or SARIF.

mod access;
mod allocations;
mod barriers;
mod cells;
mod checker;
mod describe;
mod finding;
mod idioms;
mod lines;
mod order;
mod races;
mod report;
mod sarif;
mod sites;
mod suppressions;
mod watch;

pub use allocations::{AllocationKind, Caller};
pub use checker::{Checker, Launch};
pub use finding::{Finding, Frame, Kind, Note, Place};
pub use lines::frames_in_code_object;
pub use report::Report;
pub use sites::Code;
pub use suppressions::{Pattern, Suppressions};
pub use watch::Watch;

/// The folder in which each process of a checked run keeps its findings, as JSON.
pub const FOLDER_VARIABLE: &str = "WAVEPORT_CHECK";

/// The variables that turn the checks on, for a program on a virtual GPU.
pub fn settings(folder: &std::path::Path) -> [(&str, &std::ffi::OsStr); 2] {
    // Streams that share a queue would seem to be ordered.
    [(FOLDER_VARIABLE, folder.as_os_str()), ("GPU_MAX_HW_QUEUES", "24".as_ref())]
}
