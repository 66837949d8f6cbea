//! `waveport check`: runs a program on a virtual GPU, and reports the bugs of its kernels.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use waveport::TargetId;
use waveport::output::OutputFile;
use waveport_check::{Pattern, Suppressions};
use waveport_install::checked_run::{self, Outcome};
use waveport_install::launcher::{Options, VirtualOptions};

#[derive(clap::Args)]
pub struct Args {
    /// The emulated GPU's processor; a list supplies several [default: one that the program has code for]
    #[arg(long = "virtual", value_name = "GFX", value_delimiter = ',')]
    virtual_gpus: Vec<TargetId>,
    /// Report only on kernels whose demangled name holds this text; `*` stands for any characters
    #[arg(long = "kernel", value_name = "PATTERN")]
    kernels: Vec<Pattern>,
    /// Hide the findings that match a `KIND:PATTERN` line of this file
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Also write the findings to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write the findings to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Decides the order in which waves run
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut suppressions = Suppressions::default();
    args.suppress.iter().try_for_each(|path| suppressions.read(path))?;
    let inputs = Vec::from_iter(
        args.suppress.iter().map(PathBuf::as_path).chain([Path::new(&args.command[0])]).filter(|path| path.is_file()),
    );
    let create = |path: &Option<PathBuf>| path.as_ref().map(|path| OutputFile::create(path, &inputs)).transpose();
    let (json, sarif) = (create(&args.json)?, create(&args.sarif)?);
    let options = Options {
        virtual_gpus: args.virtual_gpus,
        virtual_options: VirtualOptions { seed: Some(args.seed), ..VirtualOptions::default() },
        presented: None,
        source_lds: false,
        report: false,
        engine: None,
        check: true,
    };
    let Outcome { mut report, status } = checked_run::run(&args.command, &options)?;
    report.filter(&args.kernels, &suppressions);
    if let Some(file) = json {
        file.commit(&serde_json::to_vec_pretty(&report)?)?;
    }
    if let Some(file) = sarif {
        file.commit(&serde_json::to_vec_pretty(&report.sarif(&std::env::current_dir()?))?)?;
    }
    io::stderr().write_all(report.to_string().as_bytes())?;
    Ok(ExitCode::from(if report.findings.is_empty() { status } else { 1 }))
}
