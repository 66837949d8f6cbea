//! Finds the files that hold an input's code: the input itself, its archives, or what a folder or wheel contains.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use walkdir::WalkDir;
use waveport_container::aks2::Aks2;
use waveport_container::kpack::{self, Archive, Marker};
use waveport_container::{Container, Error};
use waveport_split::{map, wheel};

use crate::aotriton;
use crate::failure::Failure;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

pub struct Source {
    /// For messages. A wheel's member is `WHEEL/MEMBER`.
    pub path: PathBuf,
    pub content: Content,
    /// By key, for a kernel library's images.
    pub launches: HashMap<String, Launch>,
}

/// What a launch needs beyond the code object.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Launch {
    pub threads: u32,
    pub lds_bytes: u32,
}

pub enum Content {
    /// A code object, a run of bundles, or a fat binary.
    Container(Mmap),
    /// With the name of the split binary whose keys are wanted, if not all are.
    Archive(Archive<Mmap>, Option<String>),
    Aks2(Aks2<Vec<u8>>),
}

/// At least one source, and whether the input is a folder or a wheel.
pub fn find(path: &Path) -> Result<(Vec<Source>, bool)> {
    if path.is_dir() {
        return Ok((in_folder(path, path)?, true));
    }
    let bytes = read(path, path)?;
    if let Some(sources) = aotriton::sources(path, &bytes)? {
        return Ok((sources, false));
    }
    if bytes.starts_with(ZIP_MAGIC) {
        // The mappings outlive the files.
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        waveport_cleanup::remove_on_signal(folder.path());
        wheel::unpack(path, folder.path())?;
        return Ok((in_folder(folder.path(), path)?, true));
    }
    if let Err(Error::Split) = Container::parse(&bytes) {
        return Ok((archives_of(path, &bytes)?, false));
    }
    Ok((vec![Source::new(path, bytes, None)?], false))
}

impl Source {
    fn new(path: &Path, bytes: Mmap, binary: Option<String>) -> Result<Self> {
        let index = bytes.starts_with(kpack::MAGIC).then(|| waveport_aot_pack::read_index(&bytes).ok()).flatten();
        let images = index.into_iter().flat_map(|index| index.kernels).flat_map(|kernel| kernel.images);
        let launches = images.map(|it| (it.key, Launch { threads: it.threads, lds_bytes: it.lds_bytes })).collect();
        let content = match binary.is_some() || bytes.starts_with(kpack::MAGIC) {
            true => Content::Archive(Archive::parse(bytes).with_context(|| path.display().to_string())?, binary),
            false => Content::Container(bytes),
        };
        Ok(Self { path: path.to_owned(), content, launches })
    }
}

fn read(path: &Path, shown: &Path) -> Result<Mmap> {
    map(path).with_context(|| format!("cannot read {}", shown.display()))
}

/// A split binary is passed over here, since its archives count on their own.
fn in_folder(folder: &Path, shown: &Path) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(io::Error::from).with_context(|| format!("cannot read {}", shown.display()))?;
        if entry.file_type().is_file() {
            let path = shown.join(entry.path().strip_prefix(folder)?);
            let bytes = read(entry.path(), &path)?;
            sources.extend(aotriton::sources(&path, &bytes)?.into_iter().flatten());
            let has_no_code = matches!(
                Container::parse(&bytes),
                Err(Error::NotGpuCode | Error::HostOnly | Error::Split | Error::MalformedHost(_))
            );
            if bytes.starts_with(kpack::MAGIC) || !has_no_code {
                sources.push(Source::new(&path, bytes, None)?);
            }
        }
    }
    ensure!(!sources.is_empty(), "{}: not AMD GPU code: none of its files holds any", shown.display());
    Ok(sources)
}

fn archives_of(binary: &Path, bytes: &[u8]) -> Result<Vec<Source>> {
    let split = format!("{}: {}", binary.display(), Error::Split);
    let marker = Marker::of_binary(bytes).with_context(|| split.clone())?;
    let real = binary.canonicalize()?;
    let archives = marker.archives_present(real.parent().unwrap_or(&real));
    if archives.is_empty() {
        let message = format!("{split}\n  none is at {}", marker.search_paths.join(" or "));
        return Err(Failure::new(message).help("install a device package beside it, or name an archive").into());
    }
    archives.iter().map(|path| Source::new(path, read(path, path)?, Some(marker.kernel_name.clone()))).collect()
}
