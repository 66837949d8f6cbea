//! Builds the command and the environment that run a program with waveport's libraries preloaded.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Path, PathBuf};
use std::process::{self, Command};
use std::{env, io};

use anyhow::{Context, Result};
use rustix::fs::MemfdFlags;
use rustix::io::FdFlags;
use waveport::pipeline::route;
use waveport::{Engine, Error};
pub use waveport_emulate::settings::{COMPUTE_UNITS, MEMORY_MIB};
use waveport_emulate::{Execution, settings};
use waveport_target::{Processor, TargetId, installed_gpus};

use crate::libraries::{self, INTERCEPT, STEPPING, VIRTUAL_GPU};

const MAX_VIRTUAL_GPUS: usize = 16;

/// Copies must be kernels. Each buffer and code object must be an allocation of its own, so that it has bounds.
/// ROCr's legacy IPC can share such a buffer only if its size is whole pages.
const VIRTUAL_RUNTIME: [(&str, &str); 3] =
    [("HSA_ENABLE_SDMA", "0"), ("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"), ("HSA_ENABLE_IPC_MODE_LEGACY", "0")];

#[derive(Clone, Debug)]
pub struct Options {
    /// Emulated GPUs, which take the place of any real ones.
    pub virtual_gpus: Vec<TargetId>,
    pub virtual_options: VirtualOptions,
    /// The processor that the whole program is shown, and whose code alone is used.
    pub presented: Option<TargetId>,
    /// Also shows the source processor's LDS size.
    pub source_lds: bool,
    /// Lists at exit what became of each kernel.
    pub report: bool,
    /// The default is the one that `WAVEPORT_ENGINE` names.
    pub engine: Option<Engine>,
    /// Whether each translation is compared with its source.
    pub check: bool,
}

/// How the virtual GPUs look and run. Each `None` leaves the choice to its environment variable.
#[derive(Clone, Debug, Default)]
pub struct VirtualOptions {
    pub compute_units: Option<u64>,
    pub memory_mib: Option<u64>,
    /// Runs the kernels in the interpreter on one thread, in the order that it decides.
    pub seed: Option<u64>,
    /// Lists each kernel's launches and instructions at exit.
    pub profile: bool,
    /// The file that gets the same as JSON.
    pub profile_json: Option<PathBuf>,
}

impl VirtualOptions {
    /// A wrong variable is reported now, and not when the program first uses the GPU.
    fn apply(&self, program: &mut Command) -> Result<()> {
        Execution::fastest()?;
        for (setting, value) in
            [(COMPUTE_UNITS, self.compute_units), (MEMORY_MIB, self.memory_mib), (settings::SEED, self.seed)]
        {
            match value {
                Some(value) => _ = program.env(setting.variable, value.to_string()),
                None => _ = setting.get()?,
            }
        }
        program.envs(self.profile.then_some((settings::PROFILE, "1")));
        if let Some(path) = &self.profile_json {
            let absolute = File::create(path).and_then(|_| path::absolute(path));
            program.env(settings::PROFILE_JSON, absolute.with_context(|| format!("cannot write {}", path.display()))?);
        }
        Ok(())
    }
}

/// The command for a program. The calling process should become it, since a virtual GPU knows its run by that process's
/// id.
pub fn command(program: &OsStr, options: &Options) -> Result<Command, Error> {
    let mut program = Command::new(program);
    let virtual_gpus = check_virtual(&options.virtual_gpus)?;
    if let Some(target) = options.presented {
        check_presented(target, &if virtual_gpus.is_empty() { installed_gpus() } else { virtual_gpus.clone() })?;
        program.env("HSA_HOTSWAP_PRESENT_ISA", target.to_string());
    }
    if options.source_lds {
        program.env("WAVEPORT_SOURCE_LDS", "1");
    }
    if options.report {
        program.env("WAVEPORT_REPORT", "1");
    }
    match options.engine {
        Some(engine) => _ = program.env(Engine::VARIABLE, engine.name()),
        // A wrong name is reported now, and not at the first launch.
        None => _ = Engine::from_environment()?,
    }
    if !options.check {
        program.env("WAVEPORT_NO_VERIFY", "1");
    }
    // Under mirage there is one already.
    let preloaded = env::var_os("LD_PRELOAD").unwrap_or_default();
    let has_intercept = preloaded.to_string_lossy().split([':', ' ']).any(|it| Path::new(it).ends_with(INTERCEPT));
    let mut to_preload = if has_intercept { Vec::new() } else { vec![libraries::find(INTERCEPT)?] };
    if !virtual_gpus.is_empty() {
        program.env("WAVEPORT_VIRTUAL", names(&options.virtual_gpus, ",")).envs(VIRTUAL_RUNTIME);
        program.env("WAVEPORT_VIRTUAL_RUN", open_launch_mark().context("cannot start the virtual GPU")?);
        to_preload.push(libraries::find(VIRTUAL_GPU)?);
        options.virtual_options.apply(&mut program)?;
    }
    preload(&mut program, &to_preload)?;
    add_stepping_tool(&mut program)?;
    Ok(program)
}

/// Leaves an empty file open for the program, which its processes mark when they launch a kernel, and returns the
/// text by which the virtual GPU finds it.
fn open_launch_mark() -> io::Result<String> {
    /// Above the descriptors that scripts pick by number.
    const LOWEST_DESCRIPTOR: i32 = 100;
    let file = rustix::fs::memfd_create("waveport-launches", MemfdFlags::CLOEXEC)?;
    let file = rustix::io::fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR).unwrap_or(file);
    rustix::io::fcntl_setfd(&file, FdFlags::empty())?;
    let inode = rustix::fs::fstat(&file)?.st_ino;
    Ok(format!("{}:{}:{inode}", process::id(), file.into_raw_fd()))
}

fn names(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn check_presented(source: TargetId, gpus: &[Processor]) -> Result<(), Error> {
    if gpus.is_empty() || gpus.iter().any(|&gpu| route(source, gpu.into()).is_some()) {
        return Ok(());
    }
    let gpus = names(gpus, " or ");
    Err(Error::refused(format_args!("code for {source} cannot be translated for {gpus}")))
}

fn check_virtual(targets: &[TargetId]) -> Result<Vec<Processor>, Error> {
    if targets.len() > MAX_VIRTUAL_GPUS {
        return Err(Error::refused(format_args!("there can be at most {MAX_VIRTUAL_GPUS} virtual GPUs")));
    }
    let is_offered = |processor: &Processor| waveport_emulate::runs(*processor) && !processor.is_generic();
    let check = |target: &TargetId| {
        if is_offered(&target.processor) && target.xnack != Some(true) {
            return Ok(target.processor);
        }
        let offered = names(Processor::ALL.iter().copied().filter(is_offered), ", ");
        Err(Error::refused(format_args!("there is no virtual {target}"))
            .with_help(format_args!("with xnack off, a virtual GPU can be {offered}")))
    };
    targets.iter().map(check).collect()
}

/// ROCr starts it before the intercept, so it lies below that and gets the translations too.
fn add_stepping_tool(program: &mut Command) -> Result<()> {
    const TOOLS: &str = "HSA_TOOLS_LIB";
    let mut tools = env::var_os(TOOLS).unwrap_or_default().into_vec();
    let tool = match libraries::find(STEPPING) {
        // It would be inert.
        Err(_) if installed_gpus().iter().all(|gpu| !gpu.needs_entry_prefix()) => return Ok(()),
        _ if String::from_utf8_lossy(&tools).contains(STEPPING) => return Ok(()),
        tool => tool?.into_os_string().into_vec(),
    };
    // The list splits at spaces, except within quotes.
    let escaped = tool.into_iter().flat_map(|byte| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
    tools.extend((!tools.is_empty()).then_some(b' ').into_iter().chain([b'"']).chain(escaped).chain([b'"']));
    program.env(TOOLS, OsString::from_vec(tools));
    Ok(())
}

/// The user's own libraries stay first, as a sanitizer's runtime must.
fn preload(program: &mut Command, libraries: &[PathBuf]) -> Result<()> {
    let inherited = |name| env::var_os(name).filter(|list| !list.is_empty());
    let mut names: Vec<OsString> = inherited("LD_PRELOAD").into_iter().collect();
    for library in libraries {
        // The list splits at spaces, so such a library is found by its bare name.
        let folder = library.parent().filter(|folder| folder.as_os_str().as_encoded_bytes().contains(&b' '));
        let name = folder.and(library.file_name()).map_or(library.as_path(), Path::new);
        let unlisted = || format!("cannot preload {}", library.display());
        names.push(env::join_paths([name]).with_context(unlisted)?);
        if let Some(folder) = folder {
            let folders = [inherited("LD_LIBRARY_PATH"), Some(env::join_paths([folder]).with_context(unlisted)?)];
            program.env("LD_LIBRARY_PATH", folders.into_iter().flatten().collect::<Vec<_>>().join(":".as_ref()));
        }
    }
    program.env("LD_PRELOAD", names.join(":".as_ref()));
    Ok(())
}
