//! Finds the files that hold an input's code: the input itself, its archives, or what a folder or wheel contains.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use walkdir::WalkDir;
use waveport_container::kpack::{self, Marker};
use waveport_container::{Container, Error};
use waveport_split::{map, wheel};

use super::aotriton;
use super::file::InputFile;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// At least one file, and whether the input is a folder or a wheel.
pub fn at(path: &Path) -> Result<(Vec<InputFile>, bool)> {
    if path.is_dir() { Ok((in_folder(path, path)?, true)) } else { within(path, read(path, path)?) }
}

/// As [`at`], given the contents of the file.
pub fn within(path: &Path, bytes: Mmap) -> Result<(Vec<InputFile>, bool)> {
    if let Some(files) = aotriton::files(path, &bytes)? {
        return Ok((files, false));
    }
    if bytes.starts_with(ZIP_MAGIC) {
        // The mappings outlive the files.
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        waveport_process::cleanup::remove_on_signal(folder.path());
        wheel::unpack(path, &bytes, folder.path())?;
        return Ok((in_folder(folder.path(), path)?, true));
    }
    if let Err(Error::Split) = Container::parse(&bytes) {
        return Ok((archives_of(path, &bytes)?, false));
    }
    Ok((vec![InputFile::new(path, bytes, None)?], false))
}

fn read(path: &Path, shown: &Path) -> Result<Mmap> {
    map(path).with_context(|| format!("cannot read {}", shown.display()))
}

/// A split binary is passed over here, since its archives count on their own.
fn in_folder(folder: &Path, shown: &Path) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(io::Error::from).with_context(|| format!("cannot read {}", shown.display()))?;
        if entry.file_type().is_file() {
            let path = shown.join(entry.path().strip_prefix(folder)?);
            files.extend(own_code(&path, read(entry.path(), &path)?)?);
        }
    }
    ensure!(!files.is_empty(), "{}: not AMD GPU code: none of its files holds any", shown.display());
    Ok(files)
}

/// For a file that may be anything, and so may give none.
pub fn if_code(path: &Path) -> Result<Vec<InputFile>> {
    let bytes = read(path, path)?;
    match Container::parse(&bytes) {
        Err(Error::Split) => Ok(archives_of(path, &bytes).unwrap_or_default()),
        _ => own_code(path, bytes),
    }
}

fn own_code(path: &Path, bytes: Mmap) -> Result<Vec<InputFile>> {
    if let Some(files) = aotriton::files(path, &bytes)? {
        return Ok(files);
    }
    let has_no_code = matches!(
        Container::parse(&bytes),
        Err(Error::NotGpuCode | Error::HostOnly | Error::Split | Error::MalformedHost(_))
    );
    if has_no_code && !bytes.starts_with(kpack::MAGIC) {
        Ok(Vec::new())
    } else {
        Ok(vec![InputFile::new(path, bytes, None)?])
    }
}

fn archives_of(binary: &Path, bytes: &[u8]) -> Result<Vec<InputFile>> {
    let split = format!("{}: {}", binary.display(), Error::Split);
    let marker = Marker::of_binary(bytes).with_context(|| split.clone())?;
    let real = binary.canonicalize().with_context(|| split.clone())?;
    let archives = marker.archives_present(real.parent().unwrap_or(&real));
    if archives.is_empty() {
        let message = format!("{split}\n  none is at {}", marker.search_paths.join(" or "));
        return Err(crate::Error::failed(message)
            .with_help("install a device package beside it, or name an archive")
            .into());
    }
    archives.iter().map(|path| InputFile::new(path, read(path, path)?, Some(marker.kernel_name.clone()))).collect()
}
