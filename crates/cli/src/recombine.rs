//! `waveport recombine`: merges the `split` outputs of several builds into one package for each group of GPUs.

use std::path::PathBuf;

use anyhow::Result;
use waveport::Error;
use waveport::split::artifact::{self, Shards};
use waveport_process::messages::{count, printable};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Holds a folder for each build, with its output of `split`
    #[arg(long, value_name = "DIR")]
    input_shards_dir: PathBuf,
    /// JSON with the `primary_shard` and the `architecture_groups`
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Take only this artifact, such as blas_lib
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Name the parts that go into each folder
    #[arg(long)]
    verbose: bool,
}

pub fn run(args: Args) -> Result<()> {
    let shards = Shards { folder: args.input_shards_dir, config: args.config, component: args.component };
    let done = artifact::recombine(&shards, &args.output_dir).map_err(Error::from)?;
    done.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print(|out| {
        for (name, parts) in &done.outputs {
            writeln!(out, "{name}: {}", count(parts.len(), "part"))?;
            for part in parts.iter().filter(|_| args.verbose) {
                writeln!(out, "  {}", printable(&part.display().to_string()))?;
            }
        }
        Ok(())
    })
}
