//! `waveport run`: replaces this process with the user's program, with waveport's libraries preloaded.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::value_parser;
use waveport::TargetId;
use waveport_install::launcher::{self, COMPUTE_UNITS, MEMORY_MIB, Options, VirtualOptions};

use crate::options::{Check, EngineChoice};

#[derive(clap::Args)]
pub struct Args {
    /// Supply an emulated GPU with this processor, in place of any real ones; a list supplies several
    #[arg(long = "virtual", value_name = "GFX", value_delimiter = ',')]
    virtual_gpus: Vec<TargetId>,
    /// The compute units of each virtual GPU [default: the real card's where libraries pick kernels by them, else few]
    #[arg(long, value_name = "N", requires = "virtual_gpus", value_parser = value_parser!(u64).range(COMPUTE_UNITS.range))]
    compute_units: Option<u64>,
    /// The memory of each virtual GPU, in MiB [default: 16384]
    #[arg(long, value_name = "MIB", requires = "virtual_gpus", value_parser = value_parser!(u64).range(MEMORY_MIB.range))]
    memory: Option<u64>,
    /// Run the virtual GPU on one thread, with waves in the order that this decides
    #[arg(long, value_name = "N", requires = "virtual_gpus")]
    seed: Option<u64>,
    /// At exit, list each kernel's launches, instructions, registers and scratch
    #[arg(long, requires = "virtual_gpus")]
    profile: bool,
    /// Write that list to this file, as a line of JSON for each process
    #[arg(long, value_name = "FILE", requires = "virtual_gpus")]
    profile_json: Option<PathBuf>,
    /// Show the whole program this processor, and use only its code
    #[arg(long = "as", value_name = "GFX")]
    presented: Option<TargetId>,
    /// Also show the source processor's LDS size; what the GPU lacks of it lies in memory, which is slow
    #[arg(long)]
    source_lds: bool,
    /// At exit, list the kernels that were translated, taken from the cache and refused
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    choice: EngineChoice,
    #[command(flatten)]
    check: Check,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let Args { virtual_gpus, presented, source_lds, report, choice, check, command, .. } = args;
    let Args { compute_units, memory: memory_mib, seed, profile, profile_json, .. } = args;
    let virtual_options = VirtualOptions { compute_units, memory_mib, seed, profile, profile_json };
    let (engine, check) = (choice.engine, check.is_on());
    let options = Options { virtual_gpus, virtual_options, presented, source_lds, report, engine, check };
    let error = launcher::command(&command[0], &options)?.args(&command[1..]).exec();
    Err(error).with_context(|| format!("cannot run {}", command[0].display()))
}
