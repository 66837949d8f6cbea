//! Tests `waveport port`, `doctor PROGRAM` and `setup`. A copy runs on the virtual GPU alone: with no launcher, no
//! search path, no cache and no LLVM.

mod bad_input;
mod layouts;
mod packages;
mod programs;
mod setup;
mod trees;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Ran, Site};

const LIBRARY: &str = "-shared -fPIC";
/// For a build of `views.hip` that others call.
const CALLED: &str = "-DDESCRIBE=blas_internal_describe";

fn build(site: &Site, source: &str, processors: &str, output: &str, flags: &str) {
    fs::create_dir_all(site.path(output).parent().unwrap()).unwrap();
    site.build(source, processors, output, &Vec::from_iter(flags.split_whitespace().chain(["-w"])));
}

fn waveport(site: &Site, words: &str) -> Ran {
    Ran::of(&mut site.waveport(words.split(' ')))
}

/// Returns the report.
#[track_caller]
fn port(site: &Site, words: &str) -> Value {
    serde_json::from_str(&waveport(site, &format!("port --json {words}")).ends_with(0).stdout).unwrap()
}

fn alone(site: &Site, gpus: &str, words: &str) -> Command {
    let mut words = words.split(' ');
    let mut command = Command::new(site.path(words.next().unwrap()));
    command.args(words).current_dir(site.path("")).env_clear().env("PATH", "/absent").env("HSA_ENABLE_SDMA", "0");
    command.env("LD_PRELOAD", site.path("libwaveport_vgpu.so")).env("WAVEPORT_VIRTUAL", gpus);
    // A translation at a launch would fail.
    command.env("WAVEPORT_ENGINE", "llvm").env("WAVEPORT_LLVM", "/absent");
    command
}

fn run(site: &Site, gpus: &str, words: &str) -> Ran {
    Ran::of(&mut alone(site, gpus, words))
}

/// A library like rocBLAS, `FOLDER/libblas.so`, with kernels and a folder of data. It loads `module` from the current
/// folder.
fn blas(site: &Site, folder: &str, processors: &str) {
    let flags = format!("{LIBRARY} {CALLED} -DKERNELS=blas -DMODULE -Wl,-soname,libblas.so --offload-compress");
    build(site, "views", processors, &format!("{folder}/libblas.so"), &flags);
    for processor in processors.split(',') {
        let data = format!("{folder}/blas/library");
        build(
            site,
            "views",
            processor,
            &format!("{data}/Kernels_{processor}.co"),
            "-DKERNELS=tell --offload-device-only",
        );
        fs::write(site.path(&format!("{data}/TensileLibrary_lazy_{processor}.dat")), processor).unwrap();
    }
}

fn use_module(site: &Site, path: &str) {
    fs::copy(site.path(path), site.path("module")).unwrap();
}

/// Each file's bytes, or each link's target.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|entry| !entry.file_type().is_dir());
    let read = |path: &Path| {
        fs::read_link(path).map_or_else(|_| fs::read(path).unwrap(), |it| it.into_os_string().into_encoded_bytes())
    };
    entries.map(|entry| (entry.path().strip_prefix(folder).unwrap().into(), read(entry.path()))).collect()
}
