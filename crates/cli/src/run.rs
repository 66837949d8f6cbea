//! `waveport run`: replaces this process with the user's program, with waveport's libraries preloaded.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use waveport::TargetId;
use waveport_install::launcher::{self, Options};

use crate::options::{Check, EngineChoice};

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
    #[command(flatten)]
    choice: EngineChoice,
    #[command(flatten)]
    check: Check,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(Args { virtual_gpus, presented, source_lds, report, choice, check, command }: Args) -> Result<()> {
    let options = Options { virtual_gpus, presented, source_lds, report, engine: choice.engine, check: check.is_on() };
    let error = launcher::command(&command[0], &options)?.args(&command[1..]).exec();
    Err(error).with_context(|| format!("cannot run {}", command[0].display()))
}
