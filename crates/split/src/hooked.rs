//! Adds to a package what lets its libraries see another processor than the real GPU: waveport's hook, and the
//! source processor's data files with their translations.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tempfile::TempDir;
use waveport_target::{Processor, TargetId};

use crate::error::{At, Result};
use crate::scan::{Item, Kind};
use crate::{arch, platform};

pub struct Hooked {
    pub libraries: Vec<HookedLibrary>,
    /// For each added file: its place in the package, its path now, and the processor whose package gets it.
    pub files: Vec<(PathBuf, PathBuf, Option<String>)>,
    /// It holds some of those files.
    pub scratch: TempDir,
}

pub type Relinker = Arc<dyn Fn(&Path) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct HookedLibrary {
    /// Without links, as are the paths of its data.
    pub file: PathBuf,
    /// For each added processor, the one that the library is shown there.
    pub sources: Vec<(Processor, TargetId)>,
    pub data: Vec<PathBuf>,
    /// Makes a copy of the library load the hook.
    pub relink: Relinker,
}

impl HookedLibrary {
    pub fn source_for(&self, target: Processor) -> Option<TargetId> {
        self.sources.iter().find(|(added, _)| *added == target).map(|&(_, source)| source)
    }

    /// `copy` keeps its mode.
    pub(crate) fn relink(&self, copy: &Path) -> Result<()> {
        let mode = platform::mode(&copy.metadata().at(copy)?);
        platform::set_mode(copy, 0o600).and_then(|()| (self.relink)(copy)).at(&self.file)?;
        platform::set_mode(copy, mode).at(copy)
    }
}

impl Hooked {
    /// `items` are those of the prefix, among others. The result holds their files.
    pub(crate) fn add_to(self, items: &mut Vec<Item>, prefix: &str) -> Result<TempDir> {
        let mut added = Vec::new();
        let mut add = |path: &Path, source: &Path, arch: Option<String>| {
            let (metadata, kind) = (source.metadata().at(source)?, arch.map_or(Kind::Plain, Kind::Database));
            added.push(Item {
                source: source.into(),
                prefix: prefix.into(),
                path: path.into(),
                metadata,
                kind,
                hook: None,
            });
            Result::<()>::Ok(())
        };
        self.files.iter().try_for_each(|(place, file, arch)| add(place, file, arch.clone()))?;
        for (number, item) in items.iter_mut().enumerate().filter(|(_, item)| item.prefix == prefix) {
            let Ok(real) = item.source.canonicalize() else { continue };
            for library in &self.libraries {
                if let Some(key) =
                    item.arch().filter(|_| real.is_file() && library.data.iter().any(|it| real.starts_with(it)))
                {
                    let borrowers =
                        library.sources.iter().filter(|(_, source)| arch::serves(key, source.processor.name()));
                    let mut borrowers = borrowers.filter(|(target, _)| !arch::serves(key, target.name()));
                    borrowers.try_for_each(|(target, _)| add(&item.path, &real, Some(target.to_string())))?;
                }
                match item.kind {
                    Kind::Fat(_) if real == library.file => item.hook = Some(library.clone()),
                    Kind::Plain if real == library.file => {
                        let copy = self.scratch.path().join(format!("library-{number}"));
                        fs::copy(&item.source, &copy).at(&copy)?;
                        library.relink(&copy)?;
                        item.source = copy;
                    }
                    _ => {}
                }
            }
        }
        items.extend(added);
        Ok(self.scratch)
    }
}
