//! Finds a split binary's code object for a device, in the order that ROCm's loader uses.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fmt};

use super::{ARCH_PLACEHOLDER, Archive, Error, Marker, key};
use crate::Label;

/// Real ISA names have two. Each one doubles the targets to try.
const MAX_FEATURES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub disabled: bool,
    /// Explains each search on standard error.
    pub debug: bool,
    /// Archives that replace the marker's.
    pub paths: Vec<PathBuf>,
    /// Archives that go before the marker's.
    pub prefix_paths: Vec<PathBuf>,
}

impl Settings {
    pub fn from_environment() -> Self {
        let value = |name| env::var_os(name).unwrap_or_default();
        let is_on = |name| value(name).as_encoded_bytes().first().is_some_and(|&first| first != b'0');
        let paths = |name| env::split_paths(&value(name)).filter(|path| !path.as_os_str().is_empty()).collect();
        Self {
            disabled: is_on("ROCM_KPACK_DISABLE"),
            debug: is_on("ROCM_KPACK_DEBUG"),
            paths: paths("ROCM_KPACK_PATH"),
            prefix_paths: paths("ROCM_KPACK_PATH_PREFIX"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("ROCM_KPACK_DISABLE is set")]
    Disabled,
    #[error("no kpack archive for the device can be opened")]
    NoArchive,
    #[error("no kpack archive has code for the device")]
    NoArch,
    #[error("the device's kpack archives have no entry `{0}`")]
    NoKey(String),
    #[error(transparent)]
    Archive(Error),
}

/// Keeps the archives that it has opened. Threads may share it.
pub struct Loader<B> {
    settings: Settings,
    read_file: fn(&Path) -> io::Result<B>,
    archives: Mutex<HashMap<PathBuf, Arc<Archive<B>>>>,
}

impl<B: AsRef<[u8]>> Loader<B> {
    /// `read_file` gives a file's bytes, best by mapping it.
    pub fn new(settings: Settings, read_file: fn(&Path) -> io::Result<B>) -> Self {
        Self { settings, read_file, archives: Mutex::default() }
    }

    /// The code object of one bundle of `binary`, for the first of `arches` that has one.
    pub fn load(&self, marker: &Marker, binary: &Path, bundle: usize, arches: &[&str]) -> Result<Vec<u8>, LoadError> {
        if self.settings.disabled {
            self.explain(format_args!("{}", LoadError::Disabled));
            return Err(LoadError::Disabled);
        }
        let targets: Vec<_> = arches.iter().flat_map(|arch| compatible_targets(arch)).collect();
        let paths = self.search_paths(marker, binary, &targets);
        let archives: Vec<_> = paths.iter().filter_map(|path| Some((path, self.open(path)?))).collect();
        let key = key(&marker.kernel_name, bundle);
        let mut failure = if archives.is_empty() { LoadError::NoArchive } else { LoadError::NoArch };
        for target in &targets {
            for (path, archive) in archives.iter().filter(|(_, archive)| archive.arches().contains(target)) {
                match archive.get(&key, target).map(|stored| stored.read()) {
                    Some(Ok(object)) => {
                        self.explain(format_args!("{key}: loaded for {target} from {}", path.display()));
                        return Ok(object);
                    }
                    Some(Err(error)) => failure = LoadError::Archive(error),
                    None => failure = LoadError::NoKey(key.clone()),
                }
            }
        }
        self.explain(format_args!("{key}: {failure}"));
        Err(failure)
    }

    /// Each arch for which one bundle of `binary` can be loaded.
    pub fn labels(&self, marker: &Marker, binary: &Path, bundle: usize) -> Vec<Label> {
        let Settings { disabled, paths, prefix_paths, .. } = &self.settings;
        let installed = || [prefix_paths.clone(), marker.archives_present(binary.parent().unwrap_or(binary))].concat();
        let paths = if paths.is_empty() { installed() } else { paths.clone() };
        let (key, mut sizes) = (key(&marker.kernel_name, bundle), BTreeMap::new());
        for archive in paths.iter().rev().filter(|_| !disabled).filter_map(|path| self.open(path)) {
            sizes.extend(archive.objects(&key).map(|(arch, stored)| (arch.to_owned(), stored.size())));
        }
        sizes.iter().enumerate().map(|(position, (arch, &size))| Label::archived(arch, position, size)).collect()
    }

    fn search_paths(&self, marker: &Marker, binary: &Path, targets: &[String]) -> Vec<PathBuf> {
        if !self.settings.paths.is_empty() {
            return self.settings.paths.clone();
        }
        let folder = binary.parent().unwrap_or(binary);
        let mut paths = self.settings.prefix_paths.clone();
        for pattern in &marker.search_paths {
            paths.extend(targets.iter().map(|target| folder.join(pattern.replacen(ARCH_PLACEHOLDER, target, 1))));
        }
        paths.dedup();
        paths
    }

    fn open(&self, path: &Path) -> Option<Arc<Archive<B>>> {
        let skip = |cause: &dyn fmt::Display| self.explain(format_args!("skipped {}: {cause}", path.display()));
        let path = path.canonicalize().map_err(|error| skip(&error)).ok()?;
        let mut archives = self.archives.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(archive) = archives.get(&path) {
            return Some(archive.clone());
        }
        let bytes = (self.read_file)(&path).map_err(|error| skip(&error)).ok()?;
        let archive = Arc::new(Archive::parse(bytes).map_err(|error| skip(&error)).ok()?);
        archives.insert(path, archive.clone());
        Some(archive)
    }

    fn explain(&self, message: fmt::Arguments<'_>) {
        if self.settings.debug {
            log::info!("kpack: {message}");
        }
    }
}

/// The arch with each subset of its features, most specific first.
fn compatible_targets(arch: &str) -> Vec<String> {
    let mut parts = arch.strip_prefix("amdgcn-amd-amdhsa--").unwrap_or(arch).splitn(MAX_FEATURES + 1, ':');
    let processor = parts.next().unwrap_or_default().to_owned();
    parts.fold(vec![processor], |targets, feature| {
        targets.into_iter().flat_map(|target| [format!("{target}:{feature}"), target]).collect()
    })
}

#[test]
fn features_are_dropped_last_first_and_never_added() {
    assert_eq!(
        compatible_targets("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-"),
        ["gfx942:sramecc+:xnack-", "gfx942:sramecc+", "gfx942:xnack-", "gfx942"]
    );
    assert_eq!(compatible_targets("gfx11-generic"), ["gfx11-generic"]);
}
