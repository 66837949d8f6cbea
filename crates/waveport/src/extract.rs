//! Writes an input's code objects to a folder.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use waveport_container::Label;
use waveport_target::TargetId;

use crate::error::Error;
use crate::input::{Input, SelectedBundle};
use crate::output::OutputDir;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The folder to write to. Other files in it are kept.
    pub output: PathBuf,
    /// Only the code for this processor.
    pub arch: Option<TargetId>,
    /// Names each file after its id in the bundle, as ROCm's `bulk_unbundle` does.
    pub name_by_id: bool,
}

/// Returns the paths of the files.
pub fn extract(input: &Input, options: &Options) -> Result<Vec<PathBuf>, Error> {
    let bundles = input.bundles(options.arch)?;
    if input.is_code_object()? {
        // Nothing else vouches for a bare file being whole.
        input.objects(options.arch)?.try_for_each(|object| object?.parse().map(drop))?;
    }
    let folder = OutputDir::create(&options.output, &Vec::from_iter(input.file()))?;
    let ids = options.name_by_id.then(|| IdNames::new(&bundles)).transpose()?;
    let write = |(index, bundle): (usize, &SelectedBundle<'_>)| {
        let objects = bundle.open()?.into_iter().enumerate().filter(|(_, object)| !object.is_left_out());
        let paths = objects.map(|(position, object)| {
            let name = ids.as_ref().map_or_else(|| object.file_name(), |ids| ids.0[index][position].clone());
            folder.write(&name, &object.bytes).map(|()| options.output.join(name))
        });
        paths.collect::<Result<Vec<_>>>()
    };
    let paths = bundles.par_iter().enumerate().map(write).collect::<Result<Vec<_>>>()?.concat();
    if paths.is_empty() {
        return Err(
            Error::failed("not AMD GPU code: none of its entries is a code object").about(input.path().display())
        );
    }
    folder.commit()?;
    Ok(paths)
}

/// `ID.hsaco` for each entry of each bundle, or `ID_N.hsaco` for all of them if any id repeats.
struct IdNames(Vec<Vec<String>>);

impl IdNames {
    fn new(bundles: &[SelectedBundle<'_>]) -> Result<Self> {
        let id = |label: Label| {
            let id = if label.id.is_empty() { format!("hipv4-amdgcn-amd-amdhsa--{}", label.arch) } else { label.id };
            id.replace(|c: char| !c.is_ascii_alphanumeric() && !"+-_:".contains(c), "_")
        };
        let ids = bundles.iter().map(|bundle| Ok(bundle.wanted_labels()?.into_iter().map(id).collect()));
        let mut names: Vec<Vec<String>> = ids.collect::<Result<_>>()?;
        let mut seen = HashSet::new();
        let are_distinct = names.iter().flatten().all(|id| seen.insert(id.clone()));
        for (number, name) in names.iter_mut().flatten().enumerate() {
            let suffix = if are_distinct { String::new() } else { format!("_{number}") };
            *name = format!("{name}{suffix}.{}", if name.starts_with("hip") { "hsaco" } else { "elf" });
        }
        Ok(Self(names))
    }
}
