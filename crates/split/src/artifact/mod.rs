//! Splits an artifact of TheRock, ROCm's build system, into `NAME_generic` and one `NAME_ARCH` for each arch.
//!
//! Each of those output folders is a *part*. A *prefix* is a folder that the artifact's manifest lists. A *shard* is
//! the split output of one build, when several builds each cover some of the GPUs.

mod check;
mod compare;
mod manifest;
mod merge;
mod recombine;
mod stale;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

pub use check::{Proof, check};
use rayon::prelude::*;
pub use recombine::{Recombined, Shards, recombine};
use stale::Stale;
use tempfile::TempDir;
use waveport_container::kpack::Compression;
use waveport_target::TargetId;

use crate::error::{At, Result, invalid};
use crate::pack::{Binary, Packer, archive_name};
use crate::scan::{self, Item, Kind};
use crate::staging::Staging;
use crate::{Database, Report, Translation, arch, files, platform};

const GENERIC: &str = "generic";

#[derive(Clone, Debug)]
pub struct Artifact {
    pub folder: PathBuf,
    /// What the names of the output start with.
    pub name: String,
    /// The other folders of its batch that have this name. Their output adds to its own.
    siblings: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Options {
    pub output: PathBuf,
    pub databases: Vec<Database>,
    /// The processors to keep, or none for all.
    pub targets: Vec<String>,
    pub translation: Option<Translation>,
}

pub fn split(artifact: &Artifact, options: &Options) -> Result<Report> {
    let mut report = Report::default();
    let (prefixes, items, _added) = artifact.scan(options, &mut report)?;
    let keeps = |arch: &str| options.keeps(arch);
    let packer = artifact.packer(&keeps, options.translation.as_ref());
    let binaries = packer.binaries(&items)?;
    let arches = packer.arches(&binaries);
    if arches.is_empty() && !binaries.is_empty() {
        return Err(no_wanted_code(artifact, options, &binaries));
    }
    let devices = device_prefixes(&items, &arches, options);
    artifact.check_apart_from(options, &prefixes, devices.keys().copied())?;

    let staging = Staging::create(&options.output)?;
    let archives = arches.iter().map(|(&arch, prefix)| (arch, artifact.archive(staging.path(), arch, prefix)));
    packer.run(&binaries, &archives.collect(), &artifact.part(staging.path(), GENERIC), &mut report)?;
    copy_the_rest(artifact, options, &items, staging.path(), &mut report)?;
    let _turn = staging.take_turn()?;
    let stale = Stale::find(artifact, options, &prefixes, &items, &binaries)?;
    report.warnings.extend(stale.warnings());
    publish(artifact, options, &staging, &prefixes, devices, &arches, &stale)?;
    Ok(report)
}

impl Artifact {
    pub fn new(folder: PathBuf, name: String) -> Self {
        Self { folder, name, siblings: Vec::new() }
    }

    /// Each `NAME_FAMILY` in a folder that has a manifest, apart from the generic ones.
    pub fn all_in(parent: &Path) -> Result<Vec<Self>> {
        let mut artifacts = Vec::new();
        for entry in fs::read_dir(parent).at(parent)? {
            let folder = entry.at(parent)?.path();
            if folder.join(manifest::NAME).exists() {
                let parts = folder.file_name().and_then(|name| name.to_str()?.rsplit_once('_'));
                let (name, family) = parts.ok_or_else(|| invalid(&folder, "its name is not NAME_FAMILY"))?;
                artifacts.extend((family != GENERIC).then(|| Self::new(folder.clone(), name.to_owned())));
            }
        }
        artifacts.sort_by(|a, b| a.folder.cmp(&b.folder));
        let all = artifacts.clone();
        for artifact in &mut artifacts {
            let namesakes = all.iter().filter(|other| other.name == artifact.name && other.folder != artifact.folder);
            artifact.siblings = namesakes.map(|other| other.folder.clone()).collect();
        }
        if artifacts.is_empty() { Err(invalid(parent, "it holds no artifact to split")) } else { Ok(artifacts) }
    }

    /// The prefixes, their contents, and the folders that hold what a translation adds to those.
    fn scan(&self, options: &Options, report: &mut Report) -> Result<(Vec<String>, Vec<Item>, Vec<TempDir>)> {
        let (prefixes, mut items) = self.list(&options.output, report)?;
        scan::classify(&mut items, &options.databases)?;
        let mut added = Vec::new();
        for (translation, prefix) in
            options.translation.iter().flat_map(|it| prefixes.iter().map(move |prefix| (it, prefix)))
        {
            added.extend(translation.hook(&mut items, &self.folder.join(prefix), prefix, &self.name)?);
        }
        Ok((prefixes, items, added))
    }

    /// The prefixes that exist, and their contents. A file in nested prefixes belongs to the innermost.
    fn list(&self, output: &Path, report: &mut Report) -> Result<(Vec<String>, Vec<Item>)> {
        if !arch::is_plain_name(&self.name) {
            return Err(invalid(&self.folder, format!("`{}` cannot start the name of a folder", self.name)));
        }
        let (listed, root) = (manifest::read(&self.folder)?, self.folder.canonicalize().at(&self.folder)?);
        let (mut prefixes, mut items) = (Vec::new(), Vec::new());
        if listed.is_empty() {
            report.warnings.push(format!("{}: it lists no folder", self.folder.join(manifest::NAME).display()));
        }
        for prefix in &listed {
            let folder = self.folder.join(prefix);
            if !folder.try_exists().at(&folder)? {
                report.warnings.push(format!("{}: the manifest lists it, but it is absent", folder.display()));
            } else if folder.is_dir() && folder.canonicalize().at(&folder)? == root.join(prefix) {
                let is_own = |path: &Path| listed.iter().all(|other| path != self.folder.join(other));
                items.extend(scan::list(&self.folder, prefix, is_own)?);
                prefixes.push(prefix.clone());
            } else {
                return Err(invalid(&folder, "the manifest lists it, but it is a file or lies behind a symbolic link"));
            }
        }
        report.warnings.extend(manifest::omissions(&self.folder, &prefixes, output)?);
        Ok((prefixes, items))
    }

    fn packer<'a>(
        &'a self,
        keeps: &'a (dyn Fn(&str) -> bool + Sync),
        translation: Option<&'a Translation>,
    ) -> Packer<'a> {
        Packer { group: &self.name, compression: Compression::default(), names_prefixes: true, keeps, translation }
    }

    fn part_name(&self, arch: &str) -> String {
        format!("{}_{arch}", self.name)
    }

    fn part(&self, output: &Path, arch: &str) -> PathBuf {
        output.join(self.part_name(arch))
    }

    fn archive(&self, output: &Path, arch: &str, prefix: &str) -> PathBuf {
        self.part(output, arch).join(prefix).join(archive_name(&self.name, arch))
    }

    /// The keys of the output's folders for this artifact. An input in that folder is not among them.
    fn parts_present(&self, options: &Options) -> Result<BTreeSet<String>> {
        let inputs = self.siblings.iter().chain([&self.folder]).map(|folder| folder.canonicalize().at(folder));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let holds_no_input = |path: PathBuf| !inputs.iter().any(|input| input.starts_with(&path));
        let entries = fs::read_dir(&options.output).at(&options.output)?.flatten();
        let outputs = entries.filter(|entry| entry.path().canonicalize().is_ok_and(holds_no_input));
        let keys =
            outputs.filter_map(|it| Some(it.file_name().to_str()?.strip_prefix(&self.part_name(""))?.to_owned()));
        Ok(keys.filter(|key| key == GENERIC || arch::is_key(key)).collect())
    }

    fn check_apart_from<'a>(
        &self,
        options: &Options,
        prefixes: &[String],
        arches: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let (input, output) = (self.folder.canonicalize().at(&self.folder)?, files::resolve(&options.output)?);
        let overlaps = prefixes.iter().any(|prefix| output.starts_with(input.join(prefix)))
            || arches.chain([GENERIC]).any(|arch| input.starts_with(self.part(&output, arch)));
        if overlaps { Err(invalid(&options.output, "writing there would change the input")) } else { Ok(()) }
    }
}

impl Options {
    /// The files of a family are kept for each of its members.
    fn keeps(&self, arch: &str) -> bool {
        let named = self.targets.iter().map(|it| it.parse().map_or(arch::base(it), |id: TargetId| id.processor.name()));
        let added = self.translation.iter().flat_map(|it| &it.targets).map(|target| target.processor.name());
        self.targets.is_empty() || named.chain(added).any(|processor| arch::serves(arch, processor))
    }
}

/// The part of the output that an item goes to, unless it is discarded.
fn part_of<'a>(item: &'a Item, options: &Options) -> Option<&'a str> {
    item.arch().map_or(Some(GENERIC), |arch| options.keeps(arch).then_some(arch))
}

fn no_wanted_code(artifact: &Artifact, options: &Options, binaries: &[Binary<'_>]) -> crate::Error {
    let present = artifact.packer(&|_| true, None).arches(binaries).into_keys().collect::<Vec<_>>().join(", ");
    invalid(&artifact.folder, format!("it has no code for {}\n  it has code for {present}", options.targets.join(", ")))
}

/// The prefixes of each arch's part, in order of first use.
fn device_prefixes<'a>(
    items: &'a [Item],
    archives: &BTreeMap<&'a str, &'a str>,
    options: &Options,
) -> BTreeMap<&'a str, Vec<&'a str>> {
    let files = items.iter().filter_map(|item| Some((part_of(item, options)?, item.prefix.as_str())));
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    for (arch, prefix) in files.filter(|&(part, _)| part != GENERIC).chain(archives.clone()) {
        let prefixes = devices.entry(arch).or_default();
        if !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    devices
}

fn copy_the_rest(
    artifact: &Artifact,
    options: &Options,
    items: &[Item],
    root: &Path,
    report: &mut Report,
) -> Result<()> {
    let place = |item: &Item| Some(item.within(&artifact.part(root, part_of(item, options)?)));
    for item in items {
        if let Some(arch) = item.arch() {
            report.add_database_file(item, arch, place(item).is_some());
        }
    }
    copy_items(items, place)
}

/// Each but a fat binary, to its place if it has one.
fn copy_items(items: &[Item], place: impl Fn(&Item) -> Option<PathBuf> + Sync) -> Result<()> {
    items.par_iter().try_for_each(|item| {
        let Some(place) = place(item) else { return Ok(()) };
        match item.kind {
            Kind::Plain | Kind::Database(_) => files::copy(&item.source, &place),
            Kind::Link { .. } => {
                files::create_parent(&place).and_then(|()| platform::copy_link(&item.source, &place).at(&place))
            }
            Kind::Folder { is_empty } if is_empty || item.path.as_os_str().is_empty() => {
                fs::create_dir_all(&place).at(&place)
            }
            Kind::Folder { .. } | Kind::Fat(_) => Ok(()),
        }
    })?;
    for item in items.iter().filter(|item| matches!(item.kind, Kind::Folder { .. })) {
        if let Some(place) = place(item).filter(|place| place.exists()) {
            // The owner keeps full access, or the next run could not write there.
            platform::set_mode(&place, platform::mode(&item.metadata) | 0o700).at(&place)?;
        }
    }
    Ok(())
}

/// Builds track only the generic manifest, so it is absent while anything else changes.
fn publish(
    artifact: &Artifact,
    options: &Options,
    staging: &Staging,
    prefixes: &[String],
    devices: BTreeMap<&str, Vec<&str>>,
    archives: &BTreeMap<&str, &str>,
    stale: &Stale,
) -> Result<()> {
    let generic = artifact.part(&options.output, GENERIC);
    if !generic.is_symlink() && generic.join(manifest::NAME).exists() {
        fs::remove_file(generic.join(manifest::NAME)).at(&generic)?;
    }
    stale.remove()?;
    manifest::write(&artifact.part(staging.path(), GENERIC), prefixes)?;
    for (arch, used) in &devices {
        let old = artifact.part(&options.output, arch);
        let mut merged = if old.join(manifest::NAME).exists() { manifest::read(&old)? } else { Vec::new() };
        merged.extend(used.iter().map(|&new| new.to_owned()).filter(|new| !merged.contains(new)).collect::<Vec<_>>());
        if archives.contains_key(arch) {
            merged.sort();
        }
        manifest::write(&artifact.part(staging.path(), arch), &merged)?;
    }
    devices.into_keys().chain([GENERIC]).try_for_each(|arch| staging.merge(&artifact.part_name(arch), manifest::NAME))
}
