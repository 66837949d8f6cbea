//! Lists an input's files in a fixed order, and classifies each, for example as a fat binary or a database file.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::{io, iter};

use memmap2::Mmap;
use walkdir::WalkDir;

use crate::error::{At, Result, invalid};
use crate::host::FatBinary;
use crate::{Database, HookedLibrary, arch, files};

/// Linux follows no longer chain of links.
const MAX_LINKS: usize = 40;

pub(crate) struct Item {
    pub source: PathBuf,
    /// The folder that was scanned, as the package names it.
    pub prefix: String,
    /// Relative to that folder.
    pub path: PathBuf,
    pub metadata: Metadata,
    pub kind: Kind,
    /// For a fat binary that is to load waveport's hook.
    pub hook: Option<HookedLibrary>,
}

pub(crate) enum Kind {
    Folder {
        is_empty: bool,
    },
    /// For the host package, unless its name is that of an arch's database file.
    Link {
        arch: Option<String>,
    },
    /// For the host package, as it is.
    Plain,
    /// For the package of this base arch or family, as it is.
    Database(String),
    Fat(Mmap),
}

impl Item {
    /// Its path with `/`, as keys and wheels spell it.
    pub fn name(&self) -> Result<String> {
        let parts: Option<Vec<_>> = self.path.iter().map(|part| part.to_str()).collect();
        parts.map(|parts| parts.join("/")).ok_or_else(|| invalid(&self.source, "its name is not UTF-8"))
    }

    /// The base arch or family whose package gets it, unless that is the host's.
    pub fn arch(&self) -> Option<&str> {
        match &self.kind {
            Kind::Database(arch) | Kind::Link { arch: Some(arch) } => Some(arch),
            _ => None,
        }
    }

    /// The arch of the first database that claims its name. A link to a folder counts as that folder.
    pub fn claimed_by(&self, databases: &[Database]) -> Option<String> {
        let name = self.name().ok()? + if self.metadata.is_symlink() && self.source.is_dir() { "/" } else { "" };
        databases.iter().find_map(|database| database.arch_of(&name))
    }

    /// Its place under a package's root.
    pub fn within(&self, root: &Path) -> PathBuf {
        root.join(&self.prefix).join(&self.path)
    }
}

/// Everything in `root/prefix` that `is_wanted`, that folder included. Every file counts as plain.
pub(crate) fn list(root: &Path, prefix: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<Item>> {
    let folder = root.join(prefix);
    let mut items = Vec::new();
    let walk = WalkDir::new(&folder).min_depth(1).sort_by_file_name().into_iter();
    let below = walk.filter_entry(|entry| is_wanted(entry.path())).map(|entry| entry.map(|entry| entry.into_path()));
    for source in [Ok(folder.clone())].into_iter().chain(below) {
        let source = source.map_err(io::Error::from).at(&folder)?;
        let metadata = source.symlink_metadata().at(&source)?;
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Folder { is_empty: source.read_dir().at(&source)?.next().is_none() },
            kind if kind.is_symlink() => Kind::Link { arch: None },
            kind if kind.is_file() => Kind::Plain,
            _ => return Err(invalid(&source, "it is not a file, a folder or a symbolic link")),
        };
        let path = source.strip_prefix(&folder).unwrap_or(&source).to_owned();
        items.push(Item { source, prefix: prefix.to_owned(), path, metadata, kind, hook: None });
    }
    Ok(items)
}

/// Tells database files and fat binaries from plain files. The first database to claim a file gets it, fat or not.
pub(crate) fn classify(items: &mut Vec<Item>, databases: &[Database]) -> Result<()> {
    for item in items.iter_mut() {
        let claimed = item.claimed_by(databases).map(|key| checked_arch(&key, &item.source).map(str::to_owned));
        match (&item.kind, claimed) {
            (Kind::Plain, Some(arch)) => item.kind = Kind::Database(arch?),
            (Kind::Link { .. }, Some(arch)) => item.kind = Kind::Link { arch: Some(arch?) },
            (Kind::Plain, None) => {
                let bytes = files::map(&item.source).at(&item.source)?;
                if FatBinary::parse(&bytes).at(&item.source)?.is_some() {
                    item.kind = Kind::Fat(bytes);
                }
            }
            _ => {}
        }
    }
    replace_links_between_arches(items)
}

/// A link from one arch's package into another's would dangle where only the first is installed, so it becomes a copy.
fn replace_links_between_arches(items: &mut Vec<Item>) -> Result<()> {
    if !items.iter().any(|item| matches!(item.kind, Kind::Link { arch: Some(_) })) {
        return Ok(());
    }
    let real_place = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let owners: HashMap<PathBuf, String> =
        items.iter().filter_map(|item| Some((real_place(&item.source)?, item.arch()?.to_owned()))).collect();
    let leaves = |link: &Path, arch: &str| {
        let follow = |path: &PathBuf| real_place(&path.parent()?.join(fs::read_link(path).ok()?));
        let mut chain = iter::successors(real_place(link), follow).take(MAX_LINKS);
        chain.any(|step| owners.iter().any(|(place, owner)| owner != arch && place.starts_with(&step)))
    };
    for item in std::mem::take(items) {
        match &item.kind {
            Kind::Link { arch: Some(arch) } if item.source.exists() && leaves(&item.source, arch) => {
                for entry in WalkDir::new(&item.source).follow_links(true).sort_by_file_name() {
                    let source = entry.map_err(io::Error::from).at(&item.source)?.into_path();
                    let metadata = source.metadata().at(&source)?;
                    let path = item.path.iter().chain(source.iter().skip(item.source.iter().count())).collect();
                    let (prefix, kind) = (item.prefix.clone(), Kind::Database(arch.clone()));
                    items.extend(metadata.is_file().then_some(Item {
                        source,
                        prefix,
                        path,
                        metadata,
                        kind,
                        hook: None,
                    }));
                }
            }
            _ => items.push(item),
        }
    }
    Ok(())
}

/// Arches become parts of file names, and `generic` is the host's.
pub(crate) fn checked_arch<'a>(name: &'a str, source: &Path) -> Result<&'a str> {
    let is_usable = arch::is_plain_name(name) && name != "generic";
    is_usable
        .then_some(name)
        .ok_or_else(|| invalid(source, format!("it has code for `{name}`, which is no GPU's name")))
}
