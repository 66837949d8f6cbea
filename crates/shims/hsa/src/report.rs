//! Logs errors, and saves copies of refused code objects.

use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use waveport_process::messages::show_on_stderr;
use waveport_process::settings::{is_nonzero, value};

const MAX_DUMPS: usize = 32;

/// Logs an error with its causes.
pub fn error(message: impl Display) {
    show_on_stderr();
    log::error!("{message:#}");
}

/// Saves an object in which something was refused, once.
pub fn dump(name: impl Display, object: &[u8]) {
    static DUMPS: AtomicUsize = AtomicUsize::new(0);
    if !is_nonzero("HSA_HOTSWAP_DUMP_SOURCE") || DUMPS.load(Ordering::Relaxed) >= MAX_DUMPS {
        return;
    }
    let folder = value("HSA_HOTSWAP_DUMP_DIR").map_or_else(env::temp_dir, PathBuf::from);
    let path = folder.join(format!("refused-{name}.hsaco"));
    match File::create_new(&path).and_then(|mut file| file.write_all(object)) {
        Ok(()) => {
            DUMPS.fetch_add(1, Ordering::Relaxed);
            log::info!("waveport: saved {}", path.display());
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(cause) => error(format_args!("cannot save {}: {cause}", path.display())),
    }
}
