//! `waveport unsplit`: puts a split binary's GPU code back into it, which makes it a fat binary again.

use std::path::PathBuf;

use anyhow::Result;
use waveport_process::messages::printable;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A library or program that `split` or `split-wheel` wrote, installed together with its archives
    file: PathBuf,
    /// The fat binary to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let arches = waveport::split::unsplit(&args.file, &args.output)?;
    output::print(|out| Ok(writeln!(out, "{}: {}", args.output.display(), printable(&arches.join(", ")))?))
}
