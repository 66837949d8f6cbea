//! `cargo xtask triton-sweep`: runs the Triton kernel tests of `tools/triton_suite`, in their own Python environment.

use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{process, setup, triton};

const FIXTURES: &str = "crates/translate/tests/triton/kernels";

#[derive(clap::Args)]
pub struct Args {
    /// Run only the cases whose names contain one of these
    #[arg(value_name = "NAME")]
    filters: Vec<String>,
    /// May be repeated; the target may be `rewrite` [default: gfx1250 to gfx942 and gfx950]
    #[arg(long = "pair", value_name = "SOURCE:TARGET")]
    pairs: Vec<String>,
    /// The program to test [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
    /// Run nothing, and compile the kernels that are committed for the tests again
    #[arg(long, conflicts_with_all = ["filters", "waveport"])]
    write_fixtures: bool,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let (tools, work) = (process::workspace_root().join("tools"), process::target_dir().join("triton"));
    let mut suite = Command::new(triton::install()?.join("bin/python"));
    let (action, path) = match args.waveport {
        _ if args.write_fixtures => ("--write-fixtures", process::workspace_root().join(FIXTURES)),
        Some(program) => ("--waveport", path::absolute(program)?),
        None => ("--waveport", process::release_binary()?),
    };
    suite.current_dir(tools).args(["-m", "triton_suite", "--work"]).arg(&work);
    suite.args(args.pairs.iter().map(|pair| format!("--pair={pair}")));
    process::run(suite.arg(action).arg(path).args(args.filters))
}
