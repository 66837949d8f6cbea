//! `waveport run`: becomes the program, with waveport's libraries preloaded.

use std::ffi::OsString;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, io};

use anyhow::{Context, Result};
use rustix::fs::MemfdFlags;
use rustix::io::FdFlags;
use waveport_target::{Generation, Processor, TargetId, installed_gpus};
use waveport_translate::route;

use crate::failure::Failure;

pub const INTERCEPT: &str = "libhotswap_intercept.so";
pub const STEPPING: &str = "libhsa-hotswap.so";
pub const VIRTUAL_GPU: &str = "libwaveport_vgpu.so";
const MAX_VIRTUAL_GPUS: usize = 16;

/// Copies must be kernels. Each buffer and code object must be an allocation of its own, so that it has bounds.
/// ROCr's legacy IPC can share such a buffer only if its size is whole pages.
const VIRTUAL_RUNTIME: [(&str, &str); 3] =
    [("HSA_ENABLE_SDMA", "0"), ("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"), ("HSA_ENABLE_IPC_MODE_LEGACY", "0")];

#[derive(clap::Args)]
pub struct Args {
    /// Supply an emulated GPU with this processor, in place of any real ones; a list supplies several
    #[arg(long = "virtual", value_name = "GFX", value_delimiter = ',')]
    virtual_gpus: Vec<TargetId>,
    /// Show the whole program this processor, and use only its code
    #[arg(long = "as", value_name = "GFX")]
    presented: Option<TargetId>,
    /// Also show the source processor's LDS size; what the GPU lacks of it lies in memory, which is slow
    #[arg(long)]
    source_lds: bool,
    /// At exit, list the kernels that were translated, taken from the cache and refused
    #[arg(long)]
    report: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let mut program = Command::new(&args.command[0]);
    program.args(&args.command[1..]);
    let virtual_gpus = check_virtual(&args.virtual_gpus)?;
    if let Some(target) = args.presented {
        check_presented(target, &if virtual_gpus.is_empty() { installed_gpus() } else { virtual_gpus.clone() })?;
        program.env("HSA_HOTSWAP_PRESENT_ISA", target.to_string());
    }
    if args.source_lds {
        program.env("WAVEPORT_SOURCE_LDS", "1");
    }
    if args.report {
        program.env("WAVEPORT_REPORT", "1");
    }
    // Under mirage there is one already.
    let preloaded = env::var_os("LD_PRELOAD").unwrap_or_default();
    let has_intercept = preloaded.to_string_lossy().split([':', ' ']).any(|it| Path::new(it).ends_with(INTERCEPT));
    let mut libraries = if has_intercept { Vec::new() } else { vec![library(INTERCEPT)?] };
    if !virtual_gpus.is_empty() {
        program.env("WAVEPORT_VIRTUAL", names(&args.virtual_gpus, ",")).envs(VIRTUAL_RUNTIME);
        program.env("WAVEPORT_VIRTUAL_RUN", open_launch_mark().context("cannot start the virtual GPU")?);
        libraries.push(library(VIRTUAL_GPU)?);
    }
    preload(&mut program, &libraries)?;
    add_stepping_tool(&mut program)?;
    Err(program.exec()).with_context(|| format!("cannot run {}", args.command[0].display()))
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

fn check_presented(source: TargetId, gpus: &[Processor]) -> Result<(), Failure> {
    if gpus.is_empty() || gpus.iter().any(|&gpu| route(source, gpu.into()).is_some()) {
        return Ok(());
    }
    let gpus = names(gpus, " or ");
    Err(Failure::refused(format_args!("code for {source} cannot be translated for {gpus}")))
}

fn check_virtual(targets: &[TargetId]) -> Result<Vec<Processor>, Failure> {
    if targets.len() > MAX_VIRTUAL_GPUS {
        return Err(Failure::refused(format_args!("there can be at most {MAX_VIRTUAL_GPUS} virtual GPUs")));
    }
    let is_offered =
        |processor: &Processor| waveport_emulate::runs(*processor) && processor.generic() != Some(*processor);
    let check = |target: &TargetId| {
        if is_offered(&target.processor) && target.xnack != Some(true) {
            return Ok(target.processor);
        }
        let offered = names(Processor::ALL.iter().copied().filter(is_offered), ", ");
        Err(Failure::refused(format_args!("there is no virtual {target}"))
            .help(format_args!("with xnack off, a virtual GPU can be {offered}")))
    };
    targets.iter().map(check).collect()
}

/// One of waveport's C libraries.
pub fn library(name: &str) -> Result<PathBuf> {
    let missing = || {
        Failure::new(format_args!("{name} is missing"))
            .help("`cargo build --release` builds it; keep it beside `waveport`")
    };
    Ok(waveport_libraries::find(name)?.ok_or_else(missing)?)
}

/// ROCr starts it before the intercept, so it lies below that and gets the translations too.
fn add_stepping_tool(program: &mut Command) -> Result<()> {
    const TOOLS: &str = "HSA_TOOLS_LIB";
    let mut tools = env::var_os(TOOLS).unwrap_or_default().into_vec();
    let tool = match library(STEPPING) {
        // It would be inert.
        Err(_) if installed_gpus().iter().all(|gpu| gpu.generation() != Generation::Gfx12_5) => return Ok(()),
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
