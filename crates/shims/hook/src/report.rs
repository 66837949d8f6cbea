//! Prints the hook's messages, and the list of each kernel's outcome when the program exits.

use std::process;
use std::sync::{Mutex, OnceLock};

use waveport::pipeline::CacheUse;
pub use waveport_hsa::report::error;

use waveport_process::settings::is_on;

use crate::lock;

const REFUSED: i32 = 3;

/// The process that reports. A forked child inherits its list and its exit handler.
static REPORTER: OnceLock<u32> = OnceLock::new();
static KERNELS: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

const OUTCOMES: [&str; 3] = ["translated", "cached", "refused"];

/// Prints a message unless it has been printed before.
pub fn once(level: log::Level, text: String) {
    static PRINTED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut printed = lock(&PRINTED);
    if !printed.contains(&text) {
        log::log!(level, "{text}");
        printed.push(text);
    }
}

/// `None` for a kernel that was refused.
pub fn record(kernel: &str, cache_use: Option<CacheUse>, is_slow: bool) {
    let outcome = OUTCOMES[cache_use.map_or(2, |cache_use| usize::from(matches!(cache_use, CacheUse::Hit(_))))];
    if REPORTER.get().is_some() {
        let remark = if is_slow { " (slow: its LDS is in memory)" } else { "" };
        lock(&KERNELS).push((outcome, format!("{}{remark}", waveport::short_name(kernel))));
    }
}

#[expect(unsafe_code, reason = "calls the C library")]
pub fn print_at_exit() {
    if is_on("WAVEPORT_REPORT") && REPORTER.set(process::id()).is_ok() {
        // SAFETY: the handler lasts as long as this library, and the C library runs it before unloading that.
        unsafe { libc::atexit(print_list) };
    }
}

extern "C" fn print_list() {
    if REPORTER.get() == Some(&process::id()) {
        let kernels = lock(&KERNELS);
        let totals =
            OUTCOMES.map(|outcome| format!("{} {outcome}", kernels.iter().filter(|it| it.0 == outcome).count()));
        let lines: String = kernels.iter().map(|(outcome, name)| format!("  {outcome:10} {name}\n")).collect();
        log::info!("waveport: {}\n{lines}", totals.join(", "));
    }
}

/// Runs no exit handlers, since HIP's would wait for the queue that this thread holds.
#[expect(unsafe_code, reason = "calls the C library")]
pub fn exit_refused() -> ! {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library's own stream, which it locks.
    unsafe { libc::fflush(stdout) };
    print_list();
    // SAFETY: it takes any status.
    unsafe { libc::_exit(REFUSED) }
}
