//! Reads and writes `artifact_manifest.txt`, which lists an artifact's prefixes, one on each line.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

use crate::error::{At, Result, invalid};
use crate::files;

pub(super) const NAME: &str = "artifact_manifest.txt";

const MAX_SIZE: usize = 16 << 20;
/// More files outside the prefixes than this are only counted.
const MAX_OMISSIONS_NAMED: usize = 50;

/// The distinct prefixes, in the manifest's order.
pub(super) fn read(artifact: &Path) -> Result<Vec<String>> {
    let path = artifact.join(NAME);
    let bytes = files::map(&path).at(&path)?;
    let text = str::from_utf8(&bytes).ok().filter(|text| text.len() <= MAX_SIZE && !text.contains('\0'));
    let text = text.ok_or_else(|| invalid(&path, "it is not UTF-8 text of at most 16 MiB"))?;
    let (mut prefixes, mut seen) = (Vec::new(), HashSet::new());
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let lines = lines.flat_map(|(line, number)| line.split('\r').map(move |line| (line.trim(), number)));
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let Some(prefix) = files::confined(line).filter(|prefix| !prefix.is_empty()) else {
            let rule = "write a relative path with `/` and without `..`";
            return Err(invalid(&path, format!("line {number}: `{line}` is not a folder inside the artifact; {rule}")));
        };
        if seen.insert(prefix.clone()) {
            prefixes.push(prefix);
        }
    }
    Ok(prefixes)
}

/// A warning for each of an artifact's files that lies in no prefix. `output` may be a folder of the artifact.
pub(super) fn omissions(artifact: &Path, prefixes: &[String], output: &Path) -> Result<Vec<String>> {
    let (root, output) = (artifact.canonicalize().at(artifact)?, files::resolve(output)?);
    let is_outside = |path: &Path| {
        path != Path::new(NAME) && root.join(path) != output && prefixes.iter().all(|prefix| path != Path::new(prefix))
    };
    let walk = WalkDir::new(artifact).min_depth(1).sort_by_file_name().into_iter();
    let mut warnings = Vec::new();
    for entry in walk.filter_entry(|entry| entry.path().strip_prefix(artifact).is_ok_and(is_outside)) {
        let entry = entry.map_err(io::Error::from).at(artifact)?;
        if !entry.file_type().is_dir() {
            warnings
                .push(format!("{}: it is left out, since no folder of the manifest holds it", entry.path().display()));
        }
    }
    if let total @ MAX_OMISSIONS_NAMED.. = warnings.len() {
        warnings.truncate(MAX_OMISSIONS_NAMED);
        warnings.push(format!("{}: {total} files are left out in all", artifact.display()));
    }
    Ok(warnings)
}

pub(super) fn write(artifact: &Path, prefixes: &[String]) -> Result<()> {
    let path = artifact.join(NAME);
    files::create_parent(&path)?;
    fs::write(&path, prefixes.iter().flat_map(|prefix| [prefix, "\n"]).collect::<String>()).at(&path)
}
