//! Sorts the inputs of a port into *units*, each of which becomes a tree with its own hook and store.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use waveport_port::{Binary, Member, Survey};
use waveport_split::wheel;

use crate::error::Error;
use crate::store::Store;

pub struct Unit {
    /// For messages.
    pub name: String,
    pub survey: Survey,
    /// Its place in the output.
    pub place: PathBuf,
    /// Its folder for the hook, the store, and libraries from elsewhere.
    pub home: PathBuf,
    pub is_wheel: bool,
}

pub fn is_wheel(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("whl"))
}

impl Unit {
    /// Each folder and each wheel is a unit, and the other files together are one. Wheels are unpacked in `scratch`.
    pub fn all(paths: &[PathBuf], scratch: &Path) -> Result<Vec<Self>> {
        let (trees, files): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|it| it.is_dir() || is_wheel(it));
        let mut units = Vec::new();
        for (number, path) in trees.iter().enumerate() {
            let (name, is_wheel) = (path.display().to_string(), is_wheel(path));
            let named = if is_wheel { path.clone() } else { path.canonicalize()? };
            let own = named.file_name().with_context(|| format!("{name} is the whole file system"))?;
            let place = PathBuf::from(if paths.len() == 1 && !is_wheel { "".as_ref() } else { own });
            let is_taken = !files.is_empty() && (own == "bin" || own == "lib");
            ensure!(
                !is_taken && units.iter().all(|it: &Self| it.place != place),
                "{name}: another input has the same name"
            );
            let (folder, package) = match is_wheel {
                true => (
                    unpack(path, &scratch.join(number.to_string()))?,
                    own.to_string_lossy().split('-').next().map(String::from),
                ),
                false => (path.clone(), None),
            };
            let home = Path::new(&format!("{}.waveport", package.as_deref().unwrap_or("libs"))).join("lib");
            units.push(Self { survey: Survey::of_folder(&folder)?, name, place, home, is_wheel });
        }
        if let Some(first) = files.first() {
            let (name, survey) = (first.display().to_string(), Survey::of_files(&files)?);
            units.push(Self { name, survey, place: PathBuf::new(), home: "lib".into(), is_wheel: false });
        }
        Ok(units)
    }

    /// Those of the binaries that are picked.
    pub fn stores(&self, is_picked: impl Fn(&Binary) -> bool) -> Result<Vec<Store>> {
        let binaries = self.survey.binaries.iter().filter(|binary| binary.reaches_hip && is_picked(binary));
        binaries.filter_map(|binary| Store::of_binary(&binary.path, &binary.linking).transpose()).collect()
    }

    /// Whether a port or a split has made it load the hook.
    pub fn is_copy(&self) -> Result<bool> {
        Ok(!self.stores(Binary::is_in_input)?.is_empty())
    }

    pub fn check_portable(&self) -> Result<()> {
        let Self { name, survey, .. } = self;
        let named =
            |wanted: &[&str]| survey.members.keys().find(|place| wanted.iter().any(|name| place.ends_with(name)));
        if self.is_copy()? {
            let error = Error::failed(format_args!("{name} has been ported before"));
            bail!(error.with_help("port the original, and name all GPUs in `--to`"));
        }
        if let Some(signature) = named(&["RECORD.jws", "RECORD.p7s"]) {
            let error = Error::failed(format_args!(
                "{name} is signed by {}, and its copy has to be changed",
                signature.display()
            ));
            bail!(error.with_help("remove the signature, and sign the copy"));
        }
        survey.check_complete()?;
        let is_script = |member: &Member| matches!(member, Member::File(path) if waveport_split::map(path).is_ok_and(|it| it.starts_with(b"#!")));
        if survey.root.is_none() && survey.members.values().any(is_script) {
            let error = Error::failed(format_args!("{name}: a script does not show which libraries it loads"));
            bail!(error.with_help("port the folder or the virtual environment that holds it"));
        }
        let has_code = survey.binaries.iter().any(|binary| binary.is_used && binary.has_code)
            || survey.members.keys().any(|place| super::attention::is_image(place));
        if !survey.binaries.iter().any(|binary| binary.is_used && binary.is_hip()) {
            let error = match has_code {
                true => Error::refused(format_args!("{name} has GPU code, but loads no HIP library")),
                false => {
                    Error::failed(format_args!("{name}: no GPU code was found in it, and it loads no HIP library"))
                }
            };
            bail!(error.with_help(
                "`waveport run` also serves programs that use HSA or OpenCL, or that find HIP in other ways"
            ));
        }
        Ok(())
    }
}

fn unpack(path: &Path, folder: &Path) -> Result<PathBuf> {
    let bytes = waveport_split::map(path).with_context(|| format!("cannot read {}", path.display()))?;
    fs::create_dir_all(folder)?;
    wheel::unpack(path, &bytes, folder)?;
    wheel::dist_info(folder).map_err(|error| anyhow::anyhow!("{}: {}", path.display(), error.problem))?;
    Ok(folder.into())
}

/// The symbols of the kernels that the runs in a proof log have translated.
pub fn used_kernels(log: &Path) -> crate::Result<HashSet<String>> {
    let text = fs::read_to_string(log).with_context(|| format!("cannot read {}", log.display()))?;
    let mut kernels = HashSet::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|it| !it.1.trim().is_empty()) {
        let event = serde_json::from_str::<serde_json::Value>(line).ok().filter(|event| event["event"].is_string());
        let event =
            event.with_context(|| format!("{}, line {number}: it is not a line of a proof log", log.display()))?;
        kernels.extend(event["kernel"].as_str().map(String::from));
    }
    if kernels.is_empty() {
        let help = "`HSA_HOTSWAP_PROOF_LOG=FILE waveport run -- PROGRAM` records them, on a GPU that lacks their code";
        return Err(Error::failed(format_args!("{} names no kernel", log.display())).with_help(help));
    }
    Ok(kernels)
}
