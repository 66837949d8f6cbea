//! Finds a library by its name, in the order in which glibc's dynamic loader looks.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Linking;

const SYSTEM_FOLDERS: [&str; 6] =
    ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];

pub struct Search {
    from_environment: Vec<PathBuf>,
    /// The loader's cache.
    cached: HashMap<String, PathBuf>,
}

impl Search {
    pub fn new() -> Self {
        let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|it| it.stdout).unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        // A line is `NAME (libc6,x86-64) => PATH`, and the first for a name counts.
        let cached =
            listing.lines().rev().filter(|line| line.contains("x86-64)")).filter_map(|line| {
                Some((line.split_whitespace().next()?.to_owned(), line.split_once(" => ")?.1.into()))
            });
        Self { from_environment: env::split_paths(&listed).collect(), cached: cached.collect() }
    }

    /// Through the search paths alone, for the file at `path`. `inherited` is the `DT_RPATH` of those that loaded it.
    pub fn in_paths(&self, name: &str, linking: &Linking, path: &Path, inherited: &[PathBuf]) -> Option<PathBuf> {
        if name.contains('/') {
            let pinned = Linking { search_path: vec![name.into()], ..Linking::default() }.folders(path).pop();
            return pinned.filter(|path| is_library(path));
        }
        let own = linking.folders(path);
        let order = match linking.is_rpath {
            true => [&own[..], inherited, &self.from_environment],
            false => [&self.from_environment[..], &own, &[]],
        };
        order.into_iter().flatten().map(|folder| folder.join(name)).find(|path| is_library(path))
    }

    pub fn in_system(&self, name: &str) -> Option<PathBuf> {
        let in_folders = SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
        self.cached.get(name).cloned().into_iter().chain(in_folders).find(|path| is_library(path))
    }

    /// Whether the loader finds this file with no help. `real` has no links.
    pub fn is_system(&self, name: &str, real: &Path) -> bool {
        !name.contains('/')
            && self.in_system(name).and_then(|path| path.canonicalize().ok()).is_some_and(|it| it == real)
    }
}

/// The loader passes over files for other machines.
fn is_library(path: &Path) -> bool {
    waveport_split::map(path).is_ok_and(|bytes| !matches!(Linking::read(&bytes), Ok(None)))
}
