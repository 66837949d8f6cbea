//! Finds stale files: those that an earlier split left in the output folder, and that the present input does not
//! produce.
//!
//! A host binary names its archives only by path, so it would run the kernels of a stale archive.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Artifact, GENERIC, Options, compare, manifest};
use crate::error::{At, Result};
use crate::pack::{Binary, archive_name};
use crate::scan::{self, Item, Kind};
use crate::staging::removal_warning;
use crate::{Database, Report};

pub(super) struct Stale {
    /// The prefixes that this split replaces. Runs with other prefixes may share its parts.
    prefixes: Vec<String>,
    parts: Vec<Part>,
}

struct Part {
    folder: PathBuf,
    /// Files, links and empty folders.
    paths: Vec<PathBuf>,
    /// Whether the split writes nothing to this part.
    is_dropped: bool,
}

impl Stale {
    pub fn find(
        artifact: &Artifact,
        options: &Options,
        prefixes: &[String],
        items: &[Item],
        binaries: &[Binary<'_>],
    ) -> Result<Self> {
        let prefixes = replaced_prefixes(&artifact.part(&options.output, GENERIC), prefixes);
        let (own, of_siblings) = (outputs(artifact, options, items, binaries), outputs_of_siblings(artifact, options)?);
        let mut parts = Vec::new();
        for key in artifact.parts_present(options)? {
            let folder = artifact.part(&options.output, &key);
            let found = contents(&folder, &prefixes)?;
            let is_written = key == GENERIC || options.keeps(&key) && own.iter().any(|it| it.starts_with(&folder));
            // A run with other `--gpu-targets` may have made it from the same input.
            let is_current = || {
                found.iter().all(|item| own.contains(&item.source))
                    && compare::device_part(artifact, options, items, binaries, &key).is_ok()
            };
            // An artifact that is not split yet can have the name of a part.
            let is_split = found.iter().any(|item| item.path == Path::new(&archive_name(&artifact.name, &key)))
                || found.iter().all(|item| item.claimed_by(&Database::ALL).is_some());
            if is_written || is_split && !is_current() {
                let is_wanted = |path: &PathBuf| is_written && own.contains(path) || of_siblings.contains(path);
                let paths: Vec<_> = found.into_iter().map(|item| item.source).filter(|it| !is_wanted(it)).collect();
                parts.extend((!paths.is_empty()).then_some(Part { folder, paths, is_dropped: !is_written }));
            }
        }
        Ok(Self { prefixes, parts })
    }

    pub fn first(&self) -> Option<&Path> {
        Some(self.parts.first()?.paths.first()?)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let dropped = self.parts.iter().filter(|part| part.is_dropped);
        dropped.map(|part| removal_warning(&part.folder))
    }

    /// Folders that become empty go too, and so do their lines in the manifests.
    pub fn remove(&self) -> Result<()> {
        for Part { folder, paths, .. } in &self.parts {
            for path in paths {
                let is_folder = path.symlink_metadata().at(path)?.is_dir();
                if is_folder { fs::remove_dir(path) } else { fs::remove_file(path) }.at(path)?;
                let mut parents = path.ancestors().skip(1).take_while(|parent| parent != folder);
                while parents.next().is_some_and(|parent| fs::remove_dir(parent).is_ok()) {}
            }
            let list = folder.join(manifest::NAME);
            if list.exists() {
                let mut listed = manifest::read(folder)?;
                listed.retain(|prefix| !self.prefixes.contains(prefix) || folder.join(prefix).exists());
                if listed.is_empty() { fs::remove_file(&list).at(&list)? } else { manifest::write(folder, &listed)? }
            }
            // This fails if anything is left in it.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

/// An earlier split that shares a prefix with this one was of the same artifact, so its other prefixes are gone.
fn replaced_prefixes(generic: &Path, prefixes: &[String]) -> Vec<String> {
    let earlier = manifest::read(generic).ok().filter(|listed| listed.iter().any(|prefix| prefixes.contains(prefix)));
    let all: BTreeSet<_> = prefixes.iter().cloned().chain(earlier.into_iter().flatten()).collect();
    all.into_iter().collect()
}

/// Where each item and archive belongs, whether or not its arch is kept.
fn outputs(artifact: &Artifact, options: &Options, items: &[Item], binaries: &[Binary<'_>]) -> BTreeSet<PathBuf> {
    let files = items.iter().map(|item| item.within(&artifact.part(&options.output, item.arch().unwrap_or(GENERIC))));
    let arches = artifact.packer(&|_| true, None).arches(binaries);
    files.chain(arches.into_iter().map(|(arch, prefix)| artifact.archive(&options.output, arch, prefix))).collect()
}

fn outputs_of_siblings(artifact: &Artifact, options: &Options) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for folder in &artifact.siblings {
        let sibling = Artifact::new(folder.clone(), artifact.name.clone());
        let (_, items, _added) = sibling.scan(options, &mut Report::default())?;
        let binaries = sibling.packer(&|_| true, options.translation.as_ref()).binaries(&items)?;
        paths.extend(outputs(&sibling, options, &items, &binaries));
    }
    Ok(paths)
}

/// The files, links and empty folders in a part's prefixes. What lies behind a link is not the part's.
fn contents(part: &Path, prefixes: &[String]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for prefix in prefixes {
        let folder = part.join(prefix);
        if folder.is_dir() && !folder.ancestors().take_while(|it| it.starts_with(part)).any(Path::is_symlink) {
            items.extend(scan::list(part, prefix, |path| prefixes.iter().all(|other| path != part.join(other)))?);
        }
    }
    items.retain(|item| !matches!(item.kind, Kind::Folder { is_empty: false }));
    Ok(items)
}
