//! One file of an input that holds GPU code.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memmap2::Mmap;
use waveport_container::aks2::Aks2;
use waveport_container::kpack::{self, Archive};

pub struct InputFile {
    /// For messages. A wheel's member is `WHEEL/MEMBER`.
    pub path: PathBuf,
    pub content: Content,
    /// By key, for a kernel library's images.
    pub launches: HashMap<String, LaunchSizes>,
}

/// What a launch needs beyond the code object.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct LaunchSizes {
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

impl InputFile {
    pub fn new(path: &Path, bytes: Mmap, binary: Option<String>) -> Result<Self> {
        let index = bytes.starts_with(kpack::MAGIC).then(|| waveport_aot_pack::read_index(&bytes).ok()).flatten();
        let images = index.into_iter().flat_map(|index| index.kernels).flat_map(|kernel| kernel.images);
        let launches =
            images.map(|it| (it.key, LaunchSizes { threads: it.threads, lds_bytes: it.lds_bytes })).collect();
        let content = match binary.is_some() || bytes.starts_with(kpack::MAGIC) {
            true => Content::Archive(Archive::parse(bytes).with_context(|| path.display().to_string())?, binary),
            false => Content::Container(bytes),
        };
        Ok(Self { path: path.to_owned(), content, launches })
    }
}
