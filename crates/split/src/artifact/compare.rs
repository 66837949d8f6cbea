//! Compares one file, binary or archive of a split's output with the input.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rayon::prelude::*;
use waveport_container::kpack::{self, Archive};

use super::{Artifact, Options, manifest, part_of};
use crate::error::{At, Result, invalid};
use crate::host::SplitBinary;
use crate::pack::{Binary, Packer};
use crate::scan::{Item, Kind};
use crate::{files, platform};

pub(super) type Archives<'a> = BTreeMap<&'a str, (PathBuf, Archive<Mmap>)>;

pub(super) fn check_manifest<'a>(part: &Path, prefixes: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let listed = manifest::read(part)?;
    let missing = prefixes.into_iter().find(|&prefix| listed.iter().all(|line| line != prefix));
    missing.map_or(Ok(()), |prefix| Err(invalid(&part.join(manifest::NAME), format!("it does not list {prefix}"))))
}

/// Proves one device's part, whether or not `options` keep its arch.
pub(super) fn device_part(
    artifact: &Artifact,
    options: &Options,
    items: &[Item],
    binaries: &[Binary<'_>],
    key: &str,
) -> Result<()> {
    let part = artifact.part(&options.output, key);
    items.iter().filter(|item| item.arch() == Some(key)).try_for_each(|item| check_copy(item, &item.within(&part)))?;
    let keeps = |arch: &str| arch == key;
    let packer = artifact.packer(&keeps, options.translation.as_ref());
    let archives = open_archives(artifact, options, &packer.arches(binaries))?;
    binaries.iter().try_for_each(|binary| check_code(&packer, binary, &archives).map(drop))
}

pub(super) fn open_archives<'a>(
    artifact: &Artifact,
    options: &Options,
    arches: &BTreeMap<&'a str, &str>,
) -> Result<Archives<'a>> {
    let open = |(&arch, prefix): (&&'a str, &&str)| {
        let path = artifact.archive(&options.output, arch, prefix);
        let archive = Archive::parse(files::map(&path).at(&path)?).at(&path)?;
        Ok((arch, (path, archive)))
    };
    arches.iter().map(open).collect()
}

/// `places` are those of all items. An added processor's part may hold a copy of its source's file.
pub(super) fn check_item(
    artifact: &Artifact,
    options: &Options,
    item: &Item,
    parts: &BTreeSet<String>,
    places: &BTreeSet<PathBuf>,
) -> Result<()> {
    let Some(own) = part_of(item, options) else { return Ok(()) };
    let place = |part: &str| item.within(&artifact.part(&options.output, part));
    let copy = place(own);
    check_copy(item, &copy)?;
    let others = parts.iter().filter(|&part| part != own && !matches!(item.kind, Kind::Folder { .. }));
    let second = others.map(|part| place(part)).find(|it| !places.contains(it) && it.symlink_metadata().is_ok());
    second.map_or(Ok(()), |second| Err(invalid(&second, format!("it belongs only at {}", copy.display()))))
}

fn check_copy(item: &Item, copy: &Path) -> Result<()> {
    let bytes = |path: &Path| files::map(path).at(path);
    let same_mode = || Ok(platform::mode(&copy.symlink_metadata().at(copy)?) == platform::mode(&item.metadata));
    let is_same = match item.kind {
        Kind::Folder { is_empty: true } if !copy.is_dir() => return Err(invalid(copy, "this folder is missing")),
        Kind::Folder { .. } => true,
        Kind::Link { .. } => fs::read_link(copy).at(copy)? == fs::read_link(&item.source).at(&item.source)?,
        Kind::Fat(_) => same_mode()?,
        Kind::Plain | Kind::Database(_) => same_mode()? && *bytes(copy)? == *bytes(&item.source)?,
    };
    if is_same { Ok(()) } else { Err(invalid(copy, format!("it differs from {}", item.source.display()))) }
}

/// Returns the number of wrappers.
pub(super) fn check_host(Binary { item, fat, marker, .. }: &Binary<'_>, path: &Path) -> Result<usize> {
    let bytes = files::map(path).at(path)?;
    let (host, expected) = (SplitBinary::parse(&bytes).at(path)?, fat.wrapper_bundles().at(&item.source)?);
    if host.marker != *marker {
        return Err(invalid(path, "its marker names other archives or another binary"));
    }
    if !host.wrapper_bundles().eq(expected.iter().copied()) {
        return Err(invalid(path, "its wrappers do not name the bundles that they pointed at"));
    }
    Ok(expected.len())
}

/// Returns the number of code objects. Those that were translated are translated again.
pub(super) fn check_code(packer: &Packer<'_>, binary: &Binary<'_>, archives: &Archives<'_>) -> Result<usize> {
    let counts = binary.fat.bundles().par_iter().map(|bundle| {
        let key = kpack::key(&binary.marker.kernel_name, bundle.index());
        let entries = packer.entries(binary, bundle)?;
        for (&arch, (path, archive)) in archives {
            let expected = entries.iter().find(|entry| entry.label.arch == arch).map(|entry| &*entry.bytes);
            let stored = archive.get(&key, arch).filter(|_| archive.arches().iter().any(|listed| listed == arch));
            let found = stored.map(|stored| stored.read()).transpose();
            if found.map_err(|error| invalid(path, format!("`{key}`: {error}")))?.as_deref() != expected {
                return Err(invalid(path, format!("`{key}` is not the code that the input has for {arch}")));
            }
        }
        Ok(entries.len())
    });
    counts.sum()
}
