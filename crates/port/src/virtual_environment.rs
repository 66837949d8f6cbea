//! Points the scripts of a copied virtual environment to the copy. They would otherwise start the original's Python.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

/// It runs the Python that lies beside the script. It is one line, so that a docstring still comes first.
const LAUNCHER: &[u8] =
    b"#!/usr/bin/env -S /bin/sh -c 'exec \"$(dirname \"$(realpath \"$0\")\")/python\" \"$0\" \"$@\"'\n";
/// pip starts a script like this if the path of Python is long or has a space.
const PIPS_LAUNCHER: &[u8] = b"#!/bin/sh\n'''exec'";

/// `copy` is a copy of `original`, and will be renamed to `destination`.
pub fn redirect(original: &Path, copy: &Path, destination: &Path) -> Result<()> {
    if !copy.join("pyvenv.cfg").is_file() {
        return Ok(());
    }
    for entry in fs::read_dir(copy.join("bin")).into_iter().flatten() {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        if !metadata.is_file() {
            continue;
        }
        let text = waveport_split::map(&path)?;
        let is_activation = entry.file_name().as_bytes().to_ascii_lowercase().starts_with(b"activate");
        let changed = if is_activation { activation(&text, original, destination)? } else { script(&text) };
        if let Some(changed) = changed {
            fs::remove_file(&path)?;
            fs::write(&path, changed).with_context(|| format!("cannot write {}", path.display()))?;
            fs::set_permissions(&path, Permissions::from_mode(metadata.permissions().mode()))?;
        }
    }
    Ok(())
}

/// `None` if it does not name a Python by its path.
fn script(text: &[u8]) -> Option<Vec<u8>> {
    let lines = if text.starts_with(PIPS_LAUNCHER) { 3 } else { usize::from(text.starts_with(b"#!/")) };
    let length = text.split_inclusive(|&byte| byte == b'\n').take(lines).map(<[u8]>::len).sum();
    memmem::find(&text[..length], b"/bin/python").map(|_| [LAUNCHER, &text[length..]].concat())
}

/// A shell's script cannot tell its own place, so it names the destination.
fn activation(text: &[u8], original: &Path, destination: &Path) -> Result<Option<Vec<u8>>> {
    let (Ok(text), Some(old)) = (str::from_utf8(text), original.to_str()) else { return Ok(None) };
    let is_plain = |path: &&str| path.chars().all(|c| c.is_alphanumeric() || "/._-+@,=".contains(c));
    let new = destination.to_str().filter(is_plain);
    ensure!(
        new.is_some() || !text.contains(old),
        "{}: a shell would misread this path in the scripts that activate a virtual environment",
        destination.display()
    );
    Ok(new.map(|new| text.replace(old, new).into_bytes()))
}
