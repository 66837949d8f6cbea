//! Lists and extracts the kernels that a published package has for one processor.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A kernel of at most this many bytes stands for code that was built for another processor.
pub const STUB_BYTES: u64 = 64;

/// As `waveport inspect --json` reports it.
#[derive(Clone, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub code_size: u64,
    pub sgpr_count: u32,
    pub vgpr_count: u32,
    pub lds_size: u32,
    pub scratch_size: u32,
    #[serde(skip)]
    pub object: PathBuf,
}

#[derive(Deserialize)]
struct Inspection {
    code_objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    file_name: String,
    kernels: Vec<Kernel>,
}

/// The document that a command prints, whatever its status.
pub fn json<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command.arg("--json").output()?;
    serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

pub fn kernels_of(waveport: &Path, object: &Path) -> Result<Vec<Kernel>> {
    let inspection: Inspection = json(Command::new(waveport).arg("inspect").arg(object))?;
    Ok(inspection.code_objects.into_iter().flat_map(|object| object.kernels).collect())
}

/// Extracts the package's code into `folder`. The kernels that have a body come in a fixed random order, so that any
/// prefix is a sample.
pub fn extract(waveport: &Path, package: &Path, arch: &str, folder: &Path) -> Result<Vec<Kernel>> {
    let output =
        Command::new(waveport).arg("extract").arg(package).args(["--arch", arch, "-o"]).arg(folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let inspection: Inspection = json(Command::new(waveport).arg("inspect").arg(package).args(["--arch", arch]))?;
    let mut all = Vec::new();
    for Object { file_name, kernels } in inspection.code_objects {
        // An assembly kernel has size 0, and is alone in its file.
        let is_alone = kernels.len() == 1;
        let with_body = kernels.into_iter().filter(|it| it.code_size > STUB_BYTES || is_alone && it.code_size == 0);
        all.extend(with_body.map(|kernel| Kernel { object: folder.join(&file_name), ..kernel }));
    }
    all.shuffle(&mut SmallRng::seed_from_u64(0));
    Ok(all)
}

pub fn by_object<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> BTreeMap<&'a Path, Vec<&'a Kernel>> {
    kernels.into_iter().fold(BTreeMap::new(), |mut objects, kernel| {
        objects.entry(kernel.object.as_path()).or_default().push(kernel);
        objects
    })
}

/// The options that select these kernels.
pub fn selection<'a>(kernels: &'a [&Kernel]) -> impl Iterator<Item = String> + 'a {
    kernels.iter().map(|kernel| format!("--kernel={}", kernel.name))
}
