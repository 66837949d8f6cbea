//! Draws a seeded sample of a library's code objects and kernels. Only the bundles that are drawn are expanded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use waveport_container::{Container, Label};
use waveport_object::CodeObject;
use waveport_target::Processor;

use crate::bench::measure;
use crate::corpus;
use crate::package::STUB_BYTES;
use crate::suites::{Rocm, Workplace};

/// How much of each library is measured.
#[derive(Clone, Copy)]
pub struct Size {
    pub seed: u64,
    pub objects: usize,
    /// Of each object.
    pub kernels: usize,
    /// How many of those also have their instructions counted.
    pub executed: usize,
    /// Whole objects are timed until they reach so many bytes in all.
    pub timed_bytes: usize,
}

pub struct Object {
    pub path: PathBuf,
    /// The symbols of the kernels that were drawn.
    pub kernels: Vec<String>,
    /// `None` if the object is not timed.
    pub objdump_seconds: Option<f64>,
}

pub struct Library {
    pub name: &'static str,
    /// Files with GPU code, and folders of them.
    paths: Vec<PathBuf>,
}

/// It installs those that are missing.
pub fn libraries(workplace: &Workplace) -> Result<[Library; 4]> {
    workplace.install_suites(&["gemm", "hipblaslt", "llama-ops"])?;
    let path = |rocm, name: &str| workplace.path(rocm, "/usr/lib/x86_64-linux-gnu").join(name);
    let libraries = [
        ("rocBLAS", vec![path(Rocm::Seven, "rocblas/5/library"), path(Rocm::Seven, "librocblas.so.5")]),
        ("hipBLASLt", vec![path(Rocm::Seven, "hipblaslt/library")]),
        ("ggml", vec![path(Rocm::Six, "ggml/backends0/libggml-hip.so")]),
        ("jax-rocm10-pjrt", vec![corpus::fetch("jax-rocm10-pjrt")?.join(crate::bench::LIBRARY)]),
    ];
    Ok(libraries.map(|(name, paths)| Library { name, paths }))
}

/// Writes the objects into `folder`.
pub fn draw(library: &Library, processor: Processor, size: Size, folder: &Path) -> Result<Vec<Object>> {
    let files = code_files(&library.paths)?;
    let maps: Vec<_> = files.iter().map(|file| waveport_split::map(file)).collect::<Result<_, _>>()?;
    let containers: Vec<_> = maps.iter().map(|bytes| Container::parse(bytes)).collect::<Result<_, _>>()?;
    let mut bundles = Vec::from_iter(containers.iter().flat_map(Container::bundles));
    let mut random = SmallRng::seed_from_u64(size.seed);
    bundles.shuffle(&mut random);

    fs::create_dir_all(folder)?;
    let is_wanted = |label: &Label| label.target.is_some_and(|it| it.processor == processor && it.xnack != Some(true));
    let (mut objects, mut timed_bytes) = (Vec::new(), 0);
    for bundle in bundles {
        let Some(entry) = bundle.open_unchecked(is_wanted)?.pop() else { continue };
        let mut kernels = with_body(&CodeObject::parse(&entry.bytes)?);
        if kernels.is_empty() {
            continue;
        }
        kernels.shuffle(&mut random);
        kernels.truncate(size.kernels);
        let path = folder.join(format!("{}-{}.hsaco", library.name, objects.len()));
        fs::write(&path, &entry.bytes)?;
        let is_timed = timed_bytes < size.timed_bytes;
        timed_bytes += if is_timed { entry.bytes.len() } else { 0 };
        let objdump = || measure(Command::new("llvm-objdump-22").arg("-d").arg(&path));
        let objdump_seconds = is_timed.then(objdump).transpose()?;
        objects.push(Object { path, kernels, objdump_seconds });
        if objects.len() == size.objects {
            break;
        }
    }
    Ok(objects)
}

fn code_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::from_iter(paths.iter().filter(|path| path.is_file()).cloned());
    for folder in paths.iter().filter(|path| !path.is_file()) {
        for file in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
            files.extend(Some(file?.path()).filter(|it| it.extension().is_some_and(|it| it == "co" || it == "hsaco")));
        }
    }
    files.sort();
    Ok(files)
}

/// A stub's symbol may have the size 0, and so may that of an assembly kernel. Only the latter's object has much code.
fn with_body(object: &CodeObject<'_>) -> Vec<String> {
    /// More than the padding that follows a stub.
    const MIN_AVERAGE_BYTES: u64 = 2048;
    let kernels = object.kernels();
    let code_bytes = kernels.first().and_then(|first| object.section_at(first.entry)).map_or(0, |text| text.size);
    let is_assembly =
        kernels.iter().all(|it| it.code_size == 0) && code_bytes > MIN_AVERAGE_BYTES * kernels.len() as u64;
    kernels.iter().filter(|kernel| is_assembly || kernel.code_size > STUB_BYTES).map(|it| it.name.clone()).collect()
}
