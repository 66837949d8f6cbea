//! Prints messages for the user. All code reports through the `log` crate, and the command and the C libraries use this
//! module to send that log to standard error.

use std::io::Write;
use std::sync::Once;

use log::{Level, LevelFilter};

use crate::settings;

/// Prints this program's or library's log on standard error, each message in one piece. It may be called any number of
/// times: a preloaded library can be entered before its constructors have run, so each of its entry points calls this.
pub fn show_on_stderr() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let level = if settings::is_on("HSA_HOTSWAP_VERBOSE") { LevelFilter::Debug } else { LevelFilter::Info };
        let mut logger = env_logger::Builder::new();
        logger.filter_level(level).format(|out, record| {
            let prefix = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                Level::Info => "",
                Level::Debug | Level::Trace => "waveport: ",
            };
            let lines: Vec<_> = record.args().to_string().lines().map(printable).collect();
            writeln!(out, "{prefix}{}", lines.join("\n"))
        });
        // A host that has a logger of its own keeps it.
        let _ = logger.try_init();
    });
}

/// Escapes control characters, so that a name from a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// `1 kernel`, `2 kernels`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
