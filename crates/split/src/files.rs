//! Helpers that map, write and copy one file, and that check and resolve paths.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use memmap2::Mmap;

use crate::error::{At, Result};
use crate::platform;

/// A regular file's bytes.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> io::Result<Mmap> {
    // Before opening, which would wait for a FIFO's writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: this process never writes to an input. Like a linker, it relies on others leaving the file alone.
    unsafe { Mmap::map(&File::open(path)?) }
}

pub(crate) fn create_parent(path: &Path) -> Result<()> {
    // This would bring back a temporary folder that a signal has just removed.
    waveport_process::cleanup::halt_if_stopping();
    path.parent().map_or(Ok(()), fs::create_dir_all).at(path)
}

/// A new file, in a folder that is made if need be.
pub(crate) fn create(path: &Path) -> Result<BufWriter<File>> {
    create_parent(path)?;
    File::create_new(path).map(BufWriter::new).at(path)
}

/// Returns the file's size.
pub(crate) fn write(path: &Path, mode: u32, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<u64> {
    let mut out = create(path)?;
    fill(&mut out).and_then(|()| out.flush()).at(path)?;
    platform::set_mode(path, mode).at(path)?;
    Ok(out.get_ref().metadata().at(path)?.len())
}

/// Keeps the mode and the time of modification.
pub(crate) fn copy(source: &Path, destination: &Path) -> Result<()> {
    let mut input = File::open(source).at(source)?;
    let metadata = input.metadata().at(source)?;
    let fill = |out: &mut BufWriter<File>| {
        io::copy(&mut input, out.get_mut())?;
        out.get_ref().set_modified(metadata.modified()?)
    };
    write(destination, platform::mode(&metadata), fill).map(drop)
}

/// A relative path with `/`, without its `.` and empty parts. `None` if it could lead outside its folder on any system.
pub(crate) fn confined(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').filter(|&part| !part.is_empty() && part != ".").collect();
    let has_drive = path.as_bytes().get(1) == Some(&b':');
    let is_odd = path.contains(|c: char| c == '\\' || c.is_control());
    (!path.starts_with('/') && !has_drive && !is_odd && !parts.contains(&"..")).then(|| parts.join("/"))
}

/// Where a path leads, although its end may not exist yet.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).at(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
