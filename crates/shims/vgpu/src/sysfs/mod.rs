//! Provides the driver's files under `/sys` and `/dev/dri`. They are written to a real folder, so that every kind of
//! file access works on them.
//!
//! The folder is named after its contents. All of a user's runs with the same GPUs share it, and it is not deleted.

mod cards;
mod topology;

use std::collections::BTreeMap;
use std::env;
use std::ffi::CString;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use crate::stop::Stop;

/// These hide the machine's own folders.
const FOLDERS: [&str; 6] =
    ["/dev/dri", "/sys/class/drm", "/sys/class/kfd", "/sys/devices/virtual/kfd", "/sys/module/amdgpu", cards::DEVICES];

#[derive(Hash)]
enum Entry {
    Folder,
    File(String),
    Link(String),
}

/// By the path that programs see.
#[derive(Default, Hash)]
struct Tree(BTreeMap<String, Entry>);

impl Tree {
    fn file(&mut self, path: impl Into<String>, contents: impl ToString) {
        self.0.insert(path.into(), Entry::File(contents.to_string() + "\n"));
    }

    fn link(&mut self, path: impl Into<String>, target: impl Into<String>) {
        self.0.insert(path.into(), Entry::Link(target.into()));
    }

    fn folder(&mut self, path: impl Into<String>) {
        self.0.insert(path.into(), Entry::Folder);
    }

    /// Adds what is missing. Other processes may be doing the same.
    fn write(&self, root: &Path) -> io::Result<()> {
        unless_it_exists(DirBuilder::new().mode(0o700).create(root))?;
        let found = fs::symlink_metadata(root)?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it is not a folder of this user's"));
        }
        for (path, entry) in &self.0 {
            let path = root.join(&path[1..]);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            match entry {
                Entry::Folder => unless_it_exists(fs::create_dir(path))?,
                Entry::Link(target) => unless_it_exists(symlink(target, path))?,
                Entry::File(contents) if fs::read(&path).is_ok_and(|found| found == contents.as_bytes()) => {}
                Entry::File(contents) => {
                    let mut file = NamedTempFile::new_in(root)?;
                    file.write_all(contents.as_bytes())?;
                    file.persist(path)?;
                }
            }
        }
        Ok(())
    }
}

fn unless_it_exists(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn make_root() -> PathBuf {
    let mut tree = Tree::default();
    topology::describe(&mut tree);
    cards::describe(&mut tree);
    let mut hasher = DefaultHasher::new();
    (&tree, rustix::process::geteuid().as_raw()).hash(&mut hasher);
    let root = env::temp_dir().join(format!("waveport-vgpu-{:016x}", hasher.finish()));
    path::absolute(&root).and_then(|root| tree.write(&root).map(|()| root)).unwrap_or_else(|error| {
        let root = root.display();
        Stop::failed(format_args!("cannot write the virtual GPU's files to {root}: {error}\nhelp: set TMPDIR")).exit()
    })
}

/// The real path that stands for one of the driver's.
pub fn stand_in(path: &str) -> Option<CString> {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(make_root);
    let is_within = |folder| path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    FOLDERS
        .into_iter()
        .any(is_within)
        .then(|| CString::new([ROOT.as_os_str().as_bytes(), path.as_bytes()].concat()).ok())?
}
