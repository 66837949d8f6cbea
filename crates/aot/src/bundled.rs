//! Unpacks the files that are embedded in waveport: its Python scripts, and flash attention's manifest and sources.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use waveport_cache::Key;

use crate::error::{Context, Result};

macro_rules! files {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../", $path)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "flash/attention.py",
    "flash/cases.py",
    "flash/flash.toml",
    "flash/reference.py",
    "flash/tiles.py",
    "python/database.py",
    "python/tuner.py",
    "python/waveport_aot/__init__.py",
    "python/waveport_aot/flash.py",
    "python/waveport_aot/library.py",
    "python/waveport_aot/native.py",
    "python/waveport_aot/tensors.py"
];

/// Writes flash attention's manifest and sources below `folder`, and returns the manifest's path.
pub fn flash_manifest(folder: &Path) -> Result<PathBuf> {
    Ok(unpack(folder)?.join("flash/flash.toml"))
}

/// Into a subfolder that is named after the contents, unless that exists. So the files keep their dates.
pub(crate) fn unpack(folder: &Path) -> Result<PathBuf> {
    let path =
        folder.join(format!("sources-{:.16}", Key::of(FILES.iter().map(|(_, text)| text.as_bytes())).to_string()));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let draft = tempfile::tempdir_in(folder)?;
        waveport_process::cleanup::remove_on_signal(draft.path());
        for (name, text) in FILES {
            let file = draft.path().join(name);
            fs::create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| fs::write(&file, text))?;
        }
        // Another process may have got there first.
        fs::rename(&draft, &path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
    };
    if path.is_dir() { Ok(()) } else { write() }.cannot(format_args!("write to {}", folder.display()))?;
    Ok(path)
}
