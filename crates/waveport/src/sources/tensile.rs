//! Finds the processors for which a library has Tensile's data files, as rocBLAS and hipBLASLt do.

use std::fs;
use std::path::{Path, PathBuf};

use waveport_process::settings::value;
use waveport_target::Processor;

use super::project_name;

/// As deep as `rocblas/5.2/library/gfx942/`.
const FOLDER_LEVELS: u32 = 4;
/// Ollama takes the supported GPUs from the names of these files, so a ported library gets one with this text.
pub(crate) const STAND_IN: &str = "waveport shows this library another processor in place of this one.\n";

/// `path` is the one by which the library was loaded, and `file` the one to which that leads.
pub fn processors(path: &Path, file: &Path) -> Vec<Processor> {
    let mut processors = Vec::from_iter(indexes(path, file).into_iter().map(|(processor, _)| processor));
    processors.dedup();
    processors
}

/// Each file that lists a processor's solutions, in the order of the processors.
pub(crate) fn indexes(path: &Path, file: &Path) -> Vec<(Processor, PathBuf)> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let project = project_name(&name);
    let folders = match value(&format!("{}_TENSILE_LIBPATH", project.to_uppercase())) {
        Some(folder) => vec![PathBuf::from(folder)],
        None => vec![path.with_file_name(project), file.with_file_name(project)],
    };
    let mut indexes = Vec::new();
    for folder in folders.iter().filter(|_| !project.is_empty()) {
        collect(folder, FOLDER_LEVELS, &mut indexes);
        if !indexes.is_empty() {
            break;
        }
    }
    indexes.sort();
    indexes
}

fn collect(folder: &Path, levels: u32, indexes: &mut Vec<(Processor, PathBuf)>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let processor = entry.file_name().to_str().and_then(indexed_processor).filter(|_| !is_stand_in(&entry.path()));
        indexes.extend(processor.map(|processor| (processor, entry.path())));
        if levels > 1 && entry.file_type().is_ok_and(|kind| !kind.is_file()) {
            collect(&entry.path(), levels - 1, indexes);
        }
    }
}

fn is_stand_in(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.len() == STAND_IN.len() as u64)
        && fs::read(path).is_ok_and(|it| it == STAND_IN.as_bytes())
}

/// The processor of a file that lists a processor's solutions, such as `TensileLibrary_lazy_gfx942.dat`.
fn indexed_processor(file_name: &str) -> Option<Processor> {
    let rest = file_name.strip_prefix("TensileLibrary_")?;
    let (target, extension) = rest.strip_prefix("lazy_").unwrap_or(rest).split_once('.')?;
    let processor = Processor::from_name(target.split("-xnack").next()?)?;
    (extension.starts_with("dat") || extension == "yaml").then_some(processor)
}
