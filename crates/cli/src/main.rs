//! The `waveport` command. It only parses arguments and prints results. Each subcommand is one module, with an `Args`
//! struct and a `run` function that calls the library crates.

mod aot;
mod cache;
mod check;
mod disasm;
mod doctor;
mod emulate;
mod extract;
mod inspect;
mod install;
mod manual;
mod options;
mod output;
mod port;
mod progress;
mod recombine;
mod rewrite;
mod run;
mod setup;
mod split;
mod split_wheel;
mod stage;
mod translate;
mod unsplit;
mod verify;

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{FromArgMatches, Parser};
use waveport::{Error, ErrorKind};

/// Inspects, translates and runs AMD GPU machine code, without a GPU.
#[derive(Parser)]
#[command(name = "waveport", version)]
enum Command {
    /// Write a copy of a program, a folder or a wheel that runs on another GPU
    Port(port::Args),
    /// Show a file's targets and kernels
    Inspect(inspect::Args),
    /// Write a file's code objects to a folder
    Extract(extract::Args),
    /// Print a file's instructions, in LLVM's syntax
    Disasm(disasm::Args),
    /// Translate a file's kernels for another processor
    Translate(translate::Args),
    /// Patch gfx1250 code for the A0 stepping, and add entry trampolines
    Rewrite(rewrite::Args),
    /// Run a kernel on the CPU, with strict checks
    Emulate(emulate::Args),
    /// Run two builds of the same kernels on made-up inputs, and compare them
    Verify(verify::Args),
    /// Split an artifact into a host part and one part for each GPU
    Split(split::Args),
    /// Split a Python wheel into a host wheel and one wheel for each GPU
    SplitWheel(split_wheel::Args),
    /// Gather the split output of several builds into packages for groups of GPUs
    Recombine(recombine::Args),
    /// Run a ROCm program, translating its kernels as needed, on a real or a virtual GPU
    Run(run::Args),
    /// Run a HIP program on a virtual GPU, and report stray accesses, unwritten data, races and divergent barriers
    Check(check::Args),
    /// Build libraries of Triton kernels ahead of time
    #[command(subcommand)]
    Aot(aot::Args),
    /// Show, shrink or fill the cache of translations
    Cache(cache::Args),
    /// Write the tree that mirage loads as HotSwap
    Stage(stage::Args),
    /// Install the command, the C libraries, their headers and CMake packages, and the manual
    Install(install::Args),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page
    Man,
    /// Do one task of `--ray`, on a worker
    #[command(hide = true)]
    RayTask,
    /// Check this machine for what `run` needs, or a program for code for this GPU
    Doctor(doctor::Args),
    /// Install LLVM for this user
    Setup(setup::Args),
    /// Put the code of its archives back into a split binary
    Unsplit(unsplit::Args),
}

fn main() -> ExitCode {
    let command = Command::from_arg_matches(&manual::command().get_matches()).unwrap_or_else(|error| error.exit());
    waveport_process::messages::show_on_stderr();
    let result = execute(command);
    // After a signal, an error may only come from the clean-up.
    waveport_process::cleanup::halt_if_stopping();
    result.unwrap_or_else(|error| report(error.into()))
}

fn report(error: Error) -> ExitCode {
    log::error!("{error}");
    error.help.iter().for_each(|help| log::info!("help: {help}"));
    ExitCode::from(match error.kind {
        ErrorKind::Failed => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Refused => 3,
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    waveport_process::cleanup::watch_signals().context("cannot handle signals")?;
    match command {
        Command::Port(args) => port::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Extract(args) => extract::run(args),
        Command::Disasm(args) => disasm::run(args),
        Command::Translate(args) => translate::run(args),
        Command::Rewrite(args) => rewrite::run(args),
        Command::Emulate(args) => emulate::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Split(args) => split::run(args),
        Command::SplitWheel(args) => split_wheel::run(args),
        Command::Recombine(args) => recombine::run(args),
        Command::Run(args) => run::run(args),
        Command::Check(args) => return check::run(args),
        Command::Aot(args) => aot::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Stage(args) => stage::run(args),
        Command::Install(args) => install::run(args),
        Command::Completions(args) => manual::print_completions(args),
        Command::Man => manual::print_page(),
        Command::RayTask => output::print(|out| Ok(waveport::pipeline::serve_ray_task(io::stdin().lock(), out)?)),
        Command::Doctor(args) => doctor::run(args),
        Command::Setup(args) => setup::run(args),
        Command::Unsplit(args) => unsplit::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}
