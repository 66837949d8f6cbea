//! Finds the processors for which a library has Tensile's data files, as rocBLAS and hipBLASLt do.

use std::fs;
use std::path::{Path, PathBuf};

use waveport_process::settings::value;
use waveport_target::Processor;

use super::project_name;

/// As deep as `rocblas/5.2/library/gfx942/`.
const FOLDER_LEVELS: u32 = 4;

/// `path` is the one by which the library was loaded, and `file` the one to which that leads.
pub fn processors(path: &Path, file: &Path) -> Vec<Processor> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let project = project_name(&name);
    let folders = match value(&format!("{}_TENSILE_LIBPATH", project.to_uppercase())) {
        Some(folder) => vec![PathBuf::from(folder)],
        None => vec![path.with_file_name(project), file.with_file_name(project)],
    };
    let mut processors = Vec::new();
    for folder in folders.iter().filter(|_| !project.is_empty()) {
        collect(folder, FOLDER_LEVELS, &mut processors);
        if !processors.is_empty() {
            break;
        }
    }
    processors.sort();
    processors.dedup();
    processors
}

fn collect(folder: &Path, levels: u32, processors: &mut Vec<Processor>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        processors.extend(entry.file_name().to_str().and_then(indexed_processor));
        if levels > 1 && entry.file_type().is_ok_and(|kind| !kind.is_file()) {
            collect(&entry.path(), levels - 1, processors);
        }
    }
}

/// The processor of a file that lists a processor's solutions, such as `TensileLibrary_lazy_gfx942.dat`.
fn indexed_processor(file_name: &str) -> Option<Processor> {
    let rest = file_name.strip_prefix("TensileLibrary_")?;
    let (target, extension) = rest.strip_prefix("lazy_").unwrap_or(rest).split_once('.')?;
    let processor = Processor::from_name(target.split("-xnack").next()?)?;
    (extension.starts_with("dat") || extension == "yaml").then_some(processor)
}
