//! Stores a job's results in files, in folders or in memory. Files and folders are written completely or not at all.

use std::ffi::OsStr;
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::input::Input;

/// A code object that a job returns, in place of writing it.
#[derive(Clone, Debug)]
pub struct NamedObject {
    /// The name that it would have in a folder.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Takes the code objects that are made from an input. Those for a folder are not held in memory.
pub(crate) struct Destination {
    place: Place,
    held: Mutex<Vec<NamedObject>>,
}

enum Place {
    File(OutputFile),
    Folder(OutputDir),
    Memory,
}

impl Destination {
    /// A code object gives a file, and anything else a folder. Without a path, the objects stay in memory.
    pub fn create(input: &Input, path: Option<&Path>) -> Result<Self> {
        let inputs = Vec::from_iter(input.file());
        let place = match path {
            Some(path) if input.is_code_object()? => Place::File(OutputFile::create(path, &inputs)?),
            Some(path) => Place::Folder(OutputDir::create(path, &inputs)?),
            None => Place::Memory,
        };
        Ok(Self { place, held: Mutex::default() })
    }

    pub fn put(&self, name: String, bytes: Vec<u8>) -> Result<()> {
        if let Place::Folder(folder) = &self.place {
            return folder.write(name, &bytes);
        }
        self.held.lock().unwrap_or_else(PoisonError::into_inner).push(NamedObject { name, bytes });
        Ok(())
    }

    /// Returns the objects that have no path, in the order of their names.
    pub fn commit(self) -> Result<Vec<NamedObject>> {
        let mut held = self.held.into_inner().unwrap_or_else(PoisonError::into_inner);
        held.sort_by(|a, b| a.name.cmp(&b.name));
        match self.place {
            Place::File(file) => file.commit(&held.pop().context("there is no code to write")?.bytes)?,
            Place::Folder(folder) => folder.commit()?,
            Place::Memory => {}
        }
        Ok(held)
    }
}

/// A folder whose new files stay hidden until [`commit`](Self::commit). Files of other names in it are kept.
pub struct OutputDir {
    path: PathBuf,
    staging: TempDir,
    inputs: Vec<PathBuf>,
}

impl OutputDir {
    /// `inputs` are the files that must not be replaced.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let staging = stage_near(path).with_context(|| format!("cannot write to {}", path.display()))?;
        let inputs = inputs.iter().map(fs::canonicalize).collect::<io::Result<_>>()?;
        Ok(Self { path: path.to_owned(), staging, inputs })
    }

    /// `name` is one path component.
    pub fn write(&self, name: impl AsRef<OsStr>, bytes: &[u8]) -> Result<()> {
        let name = name.as_ref();
        self.check_destination(name)?;
        fs::write(self.staging.path().join(name), bytes).with_context(|| self.cannot_write(name))
    }

    /// Lets `make` create a file at any depth. The program chooses `relative`, so it does not come from input.
    pub fn add(&self, relative: &str, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        self.check_replaceable(relative.as_ref())?;
        waveport_process::cleanup::halt_if_stopping();
        let path = self.staging.path().join(relative);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(&path));
        made.with_context(|| self.cannot_write(relative.as_ref()))
    }

    pub fn copy(&self, relative: &str, source: &Path) -> Result<()> {
        self.add(relative, |path| fs::copy(source, path).map(drop))
    }

    pub fn commit(self) -> Result<()> {
        waveport_process::cleanup::without_interruption(|| self.move_into_place())
    }

    fn move_into_place(&self) -> Result<()> {
        // Folders come first, so that one that cannot be made stops it before any file has moved.
        let mut entries = WalkDir::new(&self.staging).into_iter().collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(|entry| !entry.file_type().is_dir());
        for entry in entries {
            let destination = self.path.join(entry.path().strip_prefix(&self.staging)?);
            let failed = |action| format!("cannot {action} {}", destination.display());
            match entry.file_type().is_dir() {
                true => fs::create_dir_all(&destination).with_context(|| failed("create"))?,
                false => fs::rename(entry.path(), &destination).with_context(|| failed("write"))?,
            }
        }
        Ok(())
    }

    fn check_destination(&self, name: &OsStr) -> Result<()> {
        ensure!(Path::new(name).file_name() == Some(name), "{}: that is not a file name", self.cannot_write(name));
        self.check_replaceable(name)
    }

    fn check_replaceable(&self, name: &OsStr) -> Result<()> {
        let destination = self.path.join(name);
        if destination.exists() {
            ensure!(destination.is_file(), "{}: it is not a regular file", self.cannot_write(name));
            ensure!(!self.inputs.contains(&destination.canonicalize()?), "{}: it is an input", self.cannot_write(name));
        }
        Ok(())
    }

    fn cannot_write(&self, name: &OsStr) -> String {
        format!("cannot write {}", self.path.join(name).display())
    }
}

/// A hidden folder on the file system where `path` is or will be, so that a rename can move files there.
fn stage_near(path: &Path) -> Result<TempDir> {
    let path = path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).context("no part of the path exists")?;
    ensure!(existing.is_dir(), "{} is not a folder", existing.display());
    let folder = tempfile::Builder::new().prefix(".waveport-").tempdir_in(existing)?;
    waveport_process::cleanup::remove_on_signal(folder.path());
    Ok(folder)
}

/// One output file. Creating it first makes a bad path fail before the work starts.
pub struct OutputFile {
    folder: OutputDir,
    name: std::ffi::OsString,
}

impl OutputFile {
    /// `inputs` are the files that must not be replaced.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        // A symbolic link is written through, not replaced.
        let path = if path.is_file() { path.canonicalize()? } else { path::absolute(path)? };
        let parts = path.parent().zip(path.file_name());
        let (parent, name) =
            parts.with_context(|| format!("cannot write {}: that is not a file name", path.display()))?;
        let folder = OutputDir::create(parent, inputs)?;
        folder.check_destination(name)?;
        Ok(Self { folder, name: name.to_owned() })
    }

    pub fn commit(self, bytes: &[u8]) -> Result<()> {
        self.folder.write(&self.name, bytes)?;
        self.folder.commit()
    }
}

#[test]
fn an_output_file_appears_only_when_committed_and_never_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("new/out"));
    fs::write(&input, "old").unwrap();
    assert!(OutputFile::create(&input, &[&input]).is_err());
    assert!(OutputFile::create(folder.path(), &[&input]).is_err());
    drop(OutputFile::create(&output, &[&input]).unwrap());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    OutputFile::create(&output, &[&input]).unwrap().commit(b"new").unwrap();
    assert_eq!((fs::read(input).unwrap(), fs::read(output).unwrap()), (b"old".to_vec(), b"new".to_vec()));
}
