//! Reports what `waveport run` would find on this machine, and how to fix what is missing.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use waveport::pipeline::{Llvm, route};
use waveport::{Engine, Error, Result, cache};
use waveport_target::{Processor, TargetId, installed_gpus};

use crate::libraries::{self, INTERCEPT, VIRTUAL_GPU};

const SYSTEM_FOLDERS: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// Each subject, with what was found or what is wrong. `describe_cache` words the cache's state.
pub fn examine(describe_cache: fn(&cache::Cache, cache::Usage) -> String) -> [(&'static str, Result<String>); 5] {
    let cache = stored_translations(describe_cache);
    [("GPU", gpu()), ("ROCm", rocm()), ("LLVM", llvm()), ("libraries", own_libraries()), ("cache", cache)]
}

/// A bare name that is no file here is looked for as a shell would.
pub fn find_program(name: PathBuf) -> PathBuf {
    let path = env::var_os("PATH").filter(|_| !name.exists() && name.components().count() == 1).unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(&name)).find(|path| path.is_file()).unwrap_or(name)
}

/// The command that ports a program, as a shell reads it.
pub fn port_command(program: &Path, targets: &[TargetId]) -> String {
    let quoted = |word: String| match word.chars().all(|c| c.is_alphanumeric() || "/._-+:,=@".contains(c)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let gpus = Vec::from_iter(targets.iter().map(|target| target.processor.name())).join(",");
    // The copy of a folder cannot lie within it.
    let real = program.canonicalize().unwrap_or(program.into());
    let name = format!("{}-ported", real.file_name().unwrap_or_default().to_string_lossy());
    let is_within = env::current_dir().is_ok_and(|here| here.starts_with(&real));
    let output = if is_within { real.with_file_name(name) } else { Path::new(".").join(name) };
    let [input, output] = [Path::new(".").join(program), output]
        .map(|it| quoted(it.components().collect::<PathBuf>().display().to_string()));
    format!("waveport port {input} --to {gpus} -o {output}")
}

fn gpu() -> Result<String> {
    let gpus = installed_gpus();
    if gpus.is_empty() {
        return Ok("none; `waveport run --virtual gfx942` supplies an emulated one".into());
    }
    File::options().read(true).write(true).open("/dev/kfd").map_err(|error| {
        Error::failed(format_args!("cannot open /dev/kfd: {error}"))
            .with_help("join the group `render`, or give the container /dev/kfd and /dev/dri")
    })?;
    let describe = |&gpu: &Processor| {
        let has_sources = Processor::ALL.iter().any(|&from| from != gpu && route(from.into(), gpu.into()).is_some());
        format!("{gpu}{}", if has_sources { "" } else { " (its own code only)" })
    };
    Ok(gpus.iter().map(describe).collect::<Vec<_>>().join(", "))
}

fn rocm() -> Result<String> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let installed = env::var_os("ROCM_PATH").map_or(PathBuf::from("/opt/rocm"), PathBuf::from).join("lib");
    let folders = env::split_paths(&listed).chain([installed]).chain(SYSTEM_FOLDERS.map(PathBuf::from));
    let runtime = folders.filter_map(|folder| folder.join("libhsa-runtime64.so.1").canonicalize().ok()).next();
    let missing = || {
        Error::failed("libhsa-runtime64.so.1 was not found")
            .with_help("install ROCm, and put its `lib` on LD_LIBRARY_PATH; a program that brings its own needs none")
    };
    Ok(runtime.ok_or_else(missing)?.display().to_string())
}

/// A missing LLVM is a problem only if it is the chosen engine.
fn llvm() -> Result<String> {
    match (Llvm::find(), Engine::from_environment()?) {
        (Ok(llvm), _) => Ok(llvm.program().display().to_string()),
        (Err(error), Engine::Llvm) => Err(error.into()),
        (Err(error), _) => Ok(format!(
            "none that is new enough; the transcoder needs none within gfx9, or within gfx10.1 to gfx12.0\n\
             for other pairs and for kernels that it declines: {}",
            error.help().unwrap_or_else(|| error.to_string())
        )),
    }
}

fn own_libraries() -> Result<String> {
    Ok(format!("{}, {}", libraries::find(INTERCEPT)?.display(), libraries::find(VIRTUAL_GPU)?.display()))
}

fn stored_translations(describe: fn(&cache::Cache, cache::Usage) -> String) -> Result<String> {
    let Ok(store) = cache::find() else { return Ok("off".into()) };
    let usage = store.usage().map_err(|error| {
        Error::failed(format_args!("cannot use {}: {error}", store.folder().display()))
            .with_help("set HSA_HOTSWAP_CACHE_DIR to a folder of your own")
    })?;
    Ok(describe(&store, usage))
}
