//! Builds the output in a hidden folder, and then renames it into place. Several runs may share one output folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{At, Result};
use crate::platform;

const NAME_START: &str = ".waveport-split-";

pub(crate) struct Staging {
    /// Shows other runs that this one is alive.
    _claim: File,
    folder: TempDir,
    output: PathBuf,
}

impl Staging {
    /// Also removes what killed runs have left.
    pub fn create(output: &Path) -> Result<Self> {
        let create = || {
            fs::create_dir_all(output)?;
            let _turn = lock(output)?;
            for entry in fs::read_dir(output)?.flatten() {
                let is_staging = entry.file_name().to_string_lossy().starts_with(NAME_START);
                if is_staging && platform::lockable(&entry.path()).is_ok_and(|claim| claim.try_lock().is_ok()) {
                    // One that cannot be removed is in nobody's way.
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            let folder = tempfile::Builder::new().prefix(NAME_START).tempdir_in(output)?;
            waveport_process::cleanup::remove_on_signal(folder.path());
            io::Result::Ok(Self { _claim: lock(folder.path())?, folder, output: output.to_owned() })
        };
        create().at(output)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// No other run changes the output folder until the result is dropped.
    pub fn take_turn(&self) -> Result<File> {
        lock(&self.output).at(&self.output)
    }

    /// Moves a file or folder to the output, over what is there. In a folder that exists, `last` arrives last.
    pub fn merge(&self, name: &str, last: &str) -> Result<()> {
        merge(&self.path().join(name), &self.output.join(name), last)
    }

    /// Removes what an earlier run has left in the output. Returns the warning that says so.
    pub fn remove(&self, name: &str) -> Result<String> {
        let old = self.output.join(name);
        fs::rename(&old, self.path().join(format!("{name}.old"))).at(&old)?;
        Ok(removal_warning(&old))
    }

    /// Moves a file or folder to the output, in place of what is there.
    pub fn replace(&self, name: &str) -> Result<()> {
        let destination = self.output.join(name);
        if is_folder(&destination) {
            fs::rename(&destination, self.path().join(format!("{name}.old"))).at(&destination)?;
        }
        self.merge(name, "")
    }
}

pub(crate) fn removal_warning(path: &Path) -> String {
    format!("{}: it is removed, since it came from another input", path.display())
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = platform::lockable(folder)?;
    file.lock().map(|()| file)
}

/// A link to a folder is not one: following it could lead outside the output.
fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

fn merge(source: &Path, destination: &Path, last: &str) -> Result<()> {
    match (is_folder(source), is_folder(destination)) {
        (true, true) => {
            let names = fs::read_dir(source).at(source)?.map(|entry| Ok(entry?.file_name()));
            let mut names = names.collect::<io::Result<Vec<_>>>().at(source)?;
            names.sort_by_key(|name| name == last);
            return names.iter().try_for_each(|name| merge(&source.join(name), &destination.join(name), last));
        }
        (false, true) => fs::remove_dir_all(destination).at(destination)?,
        (true, false) if destination.symlink_metadata().is_ok() => fs::remove_file(destination).at(destination)?,
        _ => {}
    }
    fs::rename(source, destination).at(destination)
}
