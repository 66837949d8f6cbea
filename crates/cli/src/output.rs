//! Standard output and error, and output files that appear whole or not at all.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

/// Runs `write` on buffered standard output. A reader that leaves early, as `head` does, just ends it.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        result => result,
    }
}

pub fn print_json(document: &impl serde::Serialize) -> Result<()> {
    print(|out| Ok(writeln!(out, "{}", serde_json::to_string(document)?)?))
}

/// Writes to standard error. If that is closed, there is nowhere left to say so.
pub fn message(text: impl Display) {
    let lines: Vec<_> = text.to_string().lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

pub fn warn(text: impl Display) {
    message(format_args!("warning: {text}"));
}

/// Escapes control characters, so that a name from a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// `1 kernel`, `2 kernels`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
        waveport_cleanup::halt_if_stopping();
        let path = self.staging.path().join(relative);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(&path));
        made.with_context(|| self.cannot_write(relative.as_ref()))
    }

    pub fn copy(&self, relative: &str, source: &Path) -> Result<()> {
        self.add(relative, |path| fs::copy(source, path).map(drop))
    }

    pub fn commit(self) -> Result<()> {
        waveport_cleanup::without_interruption(|| self.move_into_place())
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
    waveport_cleanup::remove_on_signal(folder.path());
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
