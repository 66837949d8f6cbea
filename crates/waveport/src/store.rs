//! Reads the translations that lie beside the hook in a ported copy, or in a split package.
//!
//! A *store* is a folder with a [`Manifest`], and a subfolder for each GPU. A translation is named by the hash of its
//! source, so one that has become stale is never found. `docs/formats.md` describes the files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Serialize};
pub use waveport_cache::Key;
use waveport_container::kpack::Archive;
use waveport_container::{Bundle, Container, Label};
use waveport_port::{Linking, short_name};
use waveport_target::{Processor, TargetId};
use waveport_translate::Form;

use crate::pipeline::Method;

pub const MANIFEST: &str = "waveport-store.json";
const FORMAT_VERSION: u32 = 1;

/// The endings of the names of a GPU's files.
pub(crate) const WHOLE: &str = "bundle";
pub(crate) const KERNELS: &str = "kpack";
pub(crate) const ALIAS: &str = "alias";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub gpus: Vec<String>,
    /// The sources that were asked for, as in `WAVEPORT_SOURCE`.
    pub sources: String,
    /// By GPU and library: the processor that the library is shown, where the hook could not work that out.
    pub shown: BTreeMap<String, BTreeMap<String, String>>,
}

impl Manifest {
    pub(crate) fn new(gpus: &[TargetId], sources: &str) -> Self {
        let gpus = gpus.iter().map(|gpu| gpu.processor.to_string()).collect();
        Self { version: FORMAT_VERSION, gpus, sources: sources.into(), shown: BTreeMap::new() }
    }

    pub(crate) fn show(&mut self, file_name: &str, gpu: Processor, source: TargetId) {
        self.shown.entry(gpu.to_string()).or_default().insert(short_name(file_name).into(), source.to_string());
    }
}

pub struct Store {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// The kernels of one code object, each translated as for its first launch.
pub struct StoredKernels(Archive<Mmap>);

pub fn object_key(object: &[u8]) -> Key {
    Key::of([object])
}

/// A second name for an entry of a compressed bundle, which is known without expanding that.
pub fn alias_key(bundle: &Bundle<'_>, label: &Label) -> Option<Key> {
    Some(Key::of([&bundle.fingerprint()?[..], label.id.as_bytes()]))
}

/// The key under which an archive of kernels holds one of them.
pub(crate) fn kernel_key(name: &str, form: Form) -> String {
    format!("{}/{name}", if form == Form::LdsInMemory { "lds-in-memory" } else { "on-chip" })
}

fn unless_absent<T>(read: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match read {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn copied(bytes: &[u8]) -> io::Result<Mmap> {
    let mut copy = MmapMut::map_anon(bytes.len())?;
    copy.copy_from_slice(bytes);
    copy.make_read_only()
}

impl Store {
    /// A binary that has a store names its folder first in its `DT_RPATH`.
    pub fn of_binary(path: &Path, linking: &Linking) -> Result<Option<Self>> {
        let Some(folder) = linking.folders(path).into_iter().next().filter(|_| linking.is_rpath) else {
            return Ok(None);
        };
        let file = folder.join(MANIFEST);
        let Some(text) = unless_absent(fs::read(&file), &file)? else { return Ok(None) };
        let damaged = || format!("{} is damaged", file.display());
        let manifest: serde_json::Value = serde_json::from_slice(&text).with_context(damaged)?;
        ensure!(manifest["version"] == FORMAT_VERSION, "{} is of a later release of waveport", file.display());
        Ok(Some(Self {
            folder: folder.canonicalize()?,
            manifest: serde_json::from_value(manifest).with_context(damaged)?,
        }))
    }

    fn path(&self, gpu: Processor, name: impl std::fmt::Display, ending: &str) -> PathBuf {
        self.folder.join(gpu.name()).join(format!("{name}.{ending}"))
    }

    pub fn serves(&self, gpu: Processor) -> bool {
        self.manifest.gpus.iter().any(|name| name == gpu.name())
    }

    pub fn shown(&self, gpu: Processor, library: &str) -> Option<TargetId> {
        self.manifest.shown.get(gpu.name())?.get(short_name(library))?.parse().ok()
    }

    /// An offload bundle whose one entry stands in for a whole code object. The key may be an alias.
    pub fn whole(&self, gpu: Processor, key: Key) -> Result<Option<Mmap>> {
        let alias = self.path(gpu, key, ALIAS);
        let name = unless_absent(fs::read_to_string(&alias), &alias)?.unwrap_or_else(|| key.to_string());
        ensure!(name.bytes().all(|byte| byte.is_ascii_hexdigit()), "{} is damaged", alias.display());
        let path = self.path(gpu, name, WHOLE);
        let bundle = unless_absent(waveport_split::map(&path), &path)?;
        // HIP 6.3 cannot read code from a mapped file whose path has a space.
        let has_space = path.as_os_str().as_encoded_bytes().iter().any(u8::is_ascii_whitespace);
        let bundle = bundle.map(|bundle| if has_space { copied(&bundle) } else { Ok(bundle) }).transpose()?;
        let check = |bundle: Mmap| Container::parse(&bundle).map(drop).map(|()| bundle);
        bundle.map(check).transpose().with_context(|| format!("{} is damaged", path.display()))
    }

    pub fn kernels(&self, gpu: Processor, key: Key) -> Result<Option<StoredKernels>> {
        let path = self.path(gpu, key, KERNELS);
        let archive = unless_absent(waveport_split::map(&path), &path)?.map(Archive::parse).transpose();
        Ok(archive.with_context(|| format!("{} is damaged", path.display()))?.map(StoredKernels))
    }
}

impl StoredKernels {
    pub fn has(&self, name: &str) -> bool {
        [Form::SharingData, Form::LdsInMemory]
            .iter()
            .any(|&form| self.0.objects(&kernel_key(name, form)).next().is_some())
    }

    /// An entry's arch is the name of the method that made it.
    pub fn get(&self, name: &str, form: Form) -> Result<Option<(Vec<u8>, Method)>> {
        let Some((method, stored)) = self.0.objects(&kernel_key(name, form)).next() else { return Ok(None) };
        let method = if method == Method::Llvm.name() { Method::Llvm } else { Method::Transcode };
        Ok(Some((stored.read()?, method)))
    }
}
