//! `cargo xtask verify-sweep`: measures `waveport verify` on published kernels, and on kernels with deliberate faults.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{corpus, process, setup};

#[derive(clap::Args)]
pub struct Args {
    /// Packages of the corpus
    #[arg(default_values = ["jax-rocm10-plugin", "jax-rocm10-pjrt"])]
    packages: Vec<String>,
    /// What to translate; may be repeated
    #[arg(long = "pair", value_name = "SOURCE:TARGET", default_values = ["gfx1250:gfx942", "gfx942:gfx1100"])]
    pairs: Vec<String>,
    /// The kernels to take from each package, for each pair
    #[arg(long, default_value_t = 50)]
    sample: u32,
    /// The faults to plant
    #[arg(long, default_value_t = 200)]
    faults: u32,
    /// The seed of the first random kernel
    #[arg(long, default_value_t = 0)]
    first_seed: u32,
    /// The program to test [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let mut sweep = Command::new("python3");
    sweep.arg("-B").arg(process::workspace_root().join("tools/verify_sweep.py"));
    sweep.arg("--waveport").arg(args.waveport.map_or_else(process::release_binary, Ok)?);
    for package in &args.packages {
        sweep.arg("--package").arg(corpus::fetch(package)?);
    }
    let numbers = [("sample", args.sample), ("faults", args.faults), ("first-seed", args.first_seed)];
    sweep.args(numbers.map(|(name, number)| format!("--{name}={number}")));
    process::run(sweep.args(args.pairs.iter().map(|pair| format!("--pair={pair}"))))
}
