//! Holds a port's unfinished output in a hidden folder, which lies in the output if that exists, and else beside it.
//!
//! An error removes the folder. A kill leaves it, and the same command then keeps the translations that it holds.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use waveport_cache::Key;

use super::Options;
use super::inputs::is_wheel;
use crate::error::Error;

const SUFFIX: &str = ".waveport-port";

pub struct WorkFolder {
    folder: PathBuf,
    scratch: PathBuf,
    destination: PathBuf,
    /// The folders that were made for it, from the innermost.
    new_parents: Vec<PathBuf>,
    /// Keeps a second port to the same output away.
    _claim: File,
}

impl WorkFolder {
    /// Only wheels go into a folder that has other files.
    pub fn open(output: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let (destination, shown) = (waveport_split::resolve(output)?, output.display());
        for input in inputs {
            let real = input.canonicalize().with_context(|| format!("cannot read {}", input.display()))?;
            let own_place = input.file_name().map(|name| destination.join(name));
            ensure!(
                !destination.starts_with(&real) && own_place != Some(real),
                "{shown}: writing there would change the input"
            );
        }
        let is_empty =
            fs::read_dir(&destination).is_ok_and(|mut all| all.all(|it| it.is_ok_and(|it| it.file_name() == SUFFIX)));
        if destination.exists() && !is_empty && !(destination.is_dir() && inputs.iter().all(|input| is_wheel(input))) {
            bail!(
                Error::failed(format_args!("{shown} exists and is not an empty folder"))
                    .with_help("remove it, or name another")
            );
        }
        // A folder that exists may be a mount point, or the only one that the user can write to.
        let name = OsString::from_iter([".".as_ref(), destination.file_name().unwrap_or_default(), OsStr::new(SUFFIX)]);
        let folder = if destination.exists() { destination.join(SUFFIX) } else { destination.with_file_name(name) };
        let new_parents = folder.ancestors().skip(1).take_while(|it| !it.exists()).map(Path::to_owned).collect();
        let unwritable = || format!("cannot write to {shown}");
        fs::create_dir_all(&folder).with_context(unwritable)?;
        let claim = File::open(&folder).with_context(unwritable)?;
        // What it holds is code that will be run.
        let is_own = |it: fs::Metadata| {
            std::os::unix::fs::MetadataExt::uid(&it) == rustix::process::geteuid().as_raw() && it.is_dir()
        };
        ensure!(folder.symlink_metadata().is_ok_and(is_own), "{} belongs to another user", folder.display());
        ensure!(claim.try_lock().is_ok(), "another port is writing to {shown}");
        let work = Self { scratch: folder.join("scratch"), folder, destination, new_parents, _claim: claim };
        for part in [work.output(), work.scratch.clone()] {
            _ = fs::remove_dir_all(&part);
            fs::create_dir(&part).with_context(unwritable)?;
        }
        Ok(work)
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// What becomes the destination.
    pub fn output(&self) -> PathBuf {
        self.folder.join("output")
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// Each release and each choice of options has a folder of its own.
    pub fn translations(&self, options: &Options) -> Result<PathBuf> {
        let Options { engine, check, compares_all, only, sources, .. } = options;
        let only = only.as_ref().map(BTreeSet::from_iter);
        let has_llvm = crate::pipeline::Llvm::find().is_ok();
        let settings =
            format!("{} {engine} {check} {compares_all} {has_llvm} {sources} {only:?}", env!("SOURCE_FINGERPRINT"));
        Ok(self.folder.join(Key::of([settings.as_bytes()]).to_string()))
    }

    pub fn commit(self) -> Result<()> {
        let commit = || match self.destination.exists() {
            true => fs::read_dir(self.output())?.try_for_each(|entry| {
                let entry = entry?;
                fs::rename(entry.path(), self.destination.join(entry.file_name()))
            }),
            false => fs::rename(self.output(), &self.destination),
        };
        commit().with_context(|| format!("cannot write to {}", self.destination.display()))
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        waveport_process::cleanup::halt_if_stopping();
        _ = fs::remove_dir_all(&self.folder);
        self.new_parents.iter().for_each(|parent| _ = fs::remove_dir(parent));
    }
}
