//! Lists what a folder holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::WalkDir;
use waveport_container::{Container, Error};
use waveport_split::map;

use crate::{HIP, Linking};

/// What lies at one place of the input or of the copy.
#[derive(Clone, Debug)]
pub enum Member {
    File(PathBuf),
    Folder(PathBuf),
    /// With its target.
    Link(PathBuf),
    /// A file that the input lacks, with its contents.
    New(Vec<u8>),
}

/// By their paths from `root`, which has no links. A link to GPU software outside the folder counts as that software.
pub fn of_folder(root: &Path) -> Result<BTreeMap<PathBuf, Member>> {
    let (mut members, mut pending) = (BTreeMap::new(), vec![(root.to_owned(), PathBuf::new())]);
    let mut taken = vec![(root.to_owned(), PathBuf::new())];
    while let Some((start, start_place)) = pending.pop() {
        for entry in WalkDir::new(&start).min_depth(usize::from(start == root)).sort_by_file_name() {
            let entry = entry?;
            let (path, kind) = (entry.path().to_owned(), entry.file_type());
            let place: PathBuf = start_place.iter().chain(path.strip_prefix(&start)?).collect();
            let outside = kind.is_symlink().then(|| path.canonicalize().ok()).flatten();
            let outside = outside.filter(|real| !real.starts_with(root) && !root.starts_with(real));
            let copy = |real: &Path| {
                taken
                    .iter()
                    .find_map(|(from, to)| Some(to.iter().chain(real.strip_prefix(from).ok()?).collect::<PathBuf>()))
            };
            let member = match outside {
                Some(real) if let Some(copy) = copy(&real) => Member::Link(root.join(copy)),
                Some(real) if holds_gpu_software(&real) => {
                    taken.push((real.clone(), place.clone()));
                    pending.push((real, place));
                    continue;
                }
                Some(real) if start != root => Member::Link(real),
                _ if kind.is_dir() => Member::Folder(path),
                _ if kind.is_file() => Member::File(path),
                _ if kind.is_symlink() => Member::Link(fs::read_link(&path)?),
                _ => bail!("{}: it is not a file, a folder or a symbolic link", path.display()),
            };
            members.insert(place, member);
        }
    }
    Ok(members)
}

pub fn has_code(bytes: &[u8]) -> bool {
    matches!(Container::parse(bytes), Ok(_) | Err(Error::Split | Error::Bundle { .. }))
}

fn holds_gpu_software(path: &Path) -> bool {
    let uses_hip = |linking: Linking| linking.needed.iter().chain(&linking.soname).any(|name| name.starts_with(HIP));
    let mut files = WalkDir::new(path).into_iter().flatten().filter_map(|entry| map(entry.path()).ok());
    files.any(|bytes| has_code(&bytes) || Linking::read(&bytes).is_ok_and(|it| it.is_some_and(uses_hip)))
}
