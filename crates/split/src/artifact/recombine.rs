//! Merges the split outputs of several builds into one generic artifact, and one artifact for each group of GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::merge::{self, Rules};
use super::{Artifact, GENERIC, manifest};
use crate::error::{At, Result, invalid};
use crate::staging::Staging;
use crate::{arch, files};

#[derive(Clone, Debug)]
pub struct Shards {
    /// Holds a folder for each build, with that build's output of `split`.
    pub folder: PathBuf,
    pub config: PathBuf,
    /// The one artifact name to take, or all.
    pub component: Option<String>,
}

#[derive(Debug, Default)]
pub struct Recombined {
    /// Each folder of the output, and the parts that went into it.
    pub outputs: BTreeMap<String, Vec<PathBuf>>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Config {
    primary_shard: String,
    architecture_groups: BTreeMap<String, Group>,
    #[serde(default)]
    validation: Validation,
}

#[derive(Deserialize)]
struct Group {
    architectures: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Validation {
    /// On unless it is `false`.
    error_on_duplicate_device_code: Option<bool>,
    verify_generic_artifacts_match: bool,
    error_on_missing_architecture: bool,
}

/// One `NAME_generic` or `NAME_ARCH` of a shard.
struct Part {
    artifact: Artifact,
    arch: String,
    is_primary: bool,
}

pub fn recombine(shards: &Shards, output: &Path) -> Result<Recombined> {
    let config = Config::read(&shards.config)?;
    if files::resolve(output)?.starts_with(shards.folder.canonicalize().at(&shards.folder)?) {
        return Err(invalid(output, "writing there would change the input"));
    }
    let parts = parts(shards, &config.primary_shard)?;
    let (staging, mut done) = (Staging::create(output)?, Recombined::default());
    let names: BTreeSet<_> = parts.iter().map(|part| &part.artifact.name).collect();
    for &name in &names {
        let own: Vec<&Part> = parts.iter().filter(|part| part.artifact.name == *name).collect();
        for (group, members) in config.assign(name, &own, &shards.folder, &mut done.warnings)? {
            let folder = format!("{name}_{group}");
            let rules = config.validation.rules(group == GENERIC);
            let artifacts = members.iter().map(|part| &part.artifact);
            done.warnings.extend(merge::run(artifacts, rules, &staging.path().join(&folder))?);
            done.outputs.insert(folder, members.iter().map(|part| part.artifact.folder.clone()).collect());
        }
    }
    let _turn = staging.take_turn()?;
    // A group that gets nothing now may have an earlier run's kernels.
    for folder in names.iter().flat_map(|name| config.architecture_groups.keys().map(move |it| format!("{name}_{it}")))
    {
        if !done.outputs.contains_key(&folder) && output.join(&folder).join(manifest::NAME).exists() {
            done.warnings.push(staging.remove(&folder)?);
        }
    }
    let (generic, others): (Vec<_>, Vec<_>) = done.outputs.keys().partition(|name| name.ends_with(GENERIC));
    others.into_iter().chain(generic).try_for_each(|name| staging.replace(name))?;
    Ok(done)
}

impl Validation {
    fn rules(&self, is_generic: bool) -> Rules {
        let kernels_must_agree = self.error_on_duplicate_device_code != Some(false);
        let all_must_agree = if is_generic { self.verify_generic_artifacts_match } else { kernels_must_agree };
        Rules { all_must_agree, kernels_must_agree }
    }
}

impl Config {
    fn read(path: &Path) -> Result<Self> {
        let bytes = files::map(path).at(path)?;
        let text = str::from_utf8(&bytes).map_err(|_| invalid(path, "it is not UTF-8 text"))?;
        let config: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(path, format!("it is not a packaging configuration: {error}")))?;
        match config.architecture_groups.keys().find(|name| !arch::is_plain_name(name) || *name == GENERIC) {
            Some(name) => Err(invalid(path, format!("`{}` cannot end the name of a folder", name.escape_debug()))),
            None => Ok(config),
        }
    }

    /// The parts of one artifact that go into each of its outputs.
    fn assign<'a>(
        &'a self,
        name: &str,
        parts: &[&'a Part],
        shards: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(&'a str, Vec<&'a Part>)>> {
        let (generic, devices): (Vec<&Part>, Vec<&Part>) = parts.iter().partition(|part| part.arch == GENERIC);
        if !generic.first().is_some_and(|part| part.is_primary) {
            let primary = shards.join(&self.primary_shard);
            let cause = match primary.is_dir() {
                true => format!("it has no {name}_{GENERIC}"),
                false => format!("there is no such folder, and `primary_shard` is {:?}", self.primary_shard),
            };
            return Err(invalid(&primary, cause));
        }
        let serves = |part: &Part, processor: &String| arch::serves(&part.arch, &arch::base(processor).to_lowercase());
        let mut outputs = vec![(GENERIC, generic)];
        for (group, Group { architectures }) in self.architecture_groups.iter().filter(|_| !devices.is_empty()) {
            let missing = architectures.iter().find(|processor| !devices.iter().any(|part| serves(part, processor)));
            if let Some(processor) = missing.filter(|_| self.validation.error_on_missing_architecture) {
                return Err(invalid(shards, format!("no shard has {name} for {processor}")));
            }
            let is_member = |part: &&Part| architectures.iter().any(|processor| serves(part, processor));
            outputs.push((group, devices.iter().copied().filter(is_member).collect()));
        }
        outputs.retain(|(_, members)| !members.is_empty());
        let is_used = |part: &Part| outputs.iter().flat_map(|(_, members)| members).any(|it| it.arch == part.arch);
        let unused = devices.iter().filter(|part| !is_used(part));
        warnings.extend(unused.map(|part| format!("{}: it is in no group", part.artifact.folder.display())));
        Ok(outputs)
    }
}

fn folders(parent: &Path) -> Result<Vec<PathBuf>> {
    let mut folders =
        fs::read_dir(parent).at(parent)?.map(|it| Ok(it.at(parent)?.path())).collect::<Result<Vec<_>>>()?;
    folders.retain(|path| path.is_dir());
    folders.sort();
    Ok(folders)
}

/// Those of the primary shard come first.
fn parts(shards: &Shards, primary: &str) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for shard in folders(&shards.folder)? {
        for folder in folders(&shard)? {
            // A family's name can hold an underscore too.
            let whole = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let end = whole.strip_suffix("_generic").map(str::len).or_else(|| whole.rfind("_gfx"));
            // A part without its manifest is from a split that did not finish, and fails when it is read.
            let is_named_as_part =
                end.is_some_and(|end| whole[end + 1..] == *GENERIC || arch::is_key(&whole[end + 1..]));
            if !is_named_as_part && !folder.join(manifest::NAME).exists() {
                continue;
            }
            let end = end.ok_or_else(|| invalid(&folder, "its name is not NAME_generic or NAME_ARCH"))?;
            let (artifact, arch) = (Artifact::new(folder, whole[..end].into()), whole[end + 1..].into());
            parts.push(Part { artifact, arch, is_primary: shard.file_name().is_some_and(|name| name == primary) });
        }
    }
    parts.retain(|part| shards.component.as_ref().is_none_or(|name| part.artifact.name == *name));
    parts.sort_by_key(|part| !part.is_primary);
    let wanted = shards.component.as_deref().unwrap_or("artifact");
    if parts.is_empty() {
        Err(invalid(&shards.folder, format!("no shard in it has a split {wanted}")))
    } else {
        Ok(parts)
    }
}
