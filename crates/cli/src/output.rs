//! Prints results on standard output. Messages for the user go through the `log` crate instead.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

/// Runs `write` on buffered standard output. A reader that leaves early, as `head` does, just ends it.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)).map_err(waveport::Error::from) {
        Err(error) if error.io == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        result => Ok(result?),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> Result<()> {
    print(|out| Ok(writeln!(out, "{}", serde_json::to_string(document)?)?))
}

/// One on each line.
pub fn print_paths(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    print(|out| paths.into_iter().try_for_each(|path| Ok(writeln!(out, "{}", path.display())?)))
}
