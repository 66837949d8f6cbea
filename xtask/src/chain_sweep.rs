//! `cargo xtask chain-sweep`: runs many random instruction sequences before and after translation, and compares the
//! results.

use anyhow::Result;

use crate::{process, setup};

#[derive(clap::Args)]
pub struct Args {
    /// Each seed gives 100 chains for each pair
    #[arg(long, value_name = "FIRST-LAST", default_value = "100-199")]
    seeds: String,
    /// May be repeated; `/64` after the source asks for wave64 [default: the tests' pairs for the engine]
    #[arg(long = "pair", value_name = "SOURCE:TARGET")]
    pairs: Vec<String>,
    /// What translates the chains
    #[arg(long, default_value = "llvm", value_parser = ["llvm", "transcode"])]
    engine: String,
}

/// The chains go straight to the translator, so no check stands between a wrong one and the comparison.
pub fn run(args: Args) -> Result<()> {
    setup::llvm()?;
    let mut cargo = process::cargo();
    cargo.args("test --release --package waveport-translate --test chains -- --nocapture".split(' '));
    cargo.arg(format!("through_{}", if args.engine == "llvm" { "llvm" } else { "the_transcoder" }));
    cargo.envs((!args.pairs.is_empty()).then(|| ("WAVEPORT_CHAIN_PAIRS", args.pairs.join(","))));
    process::run(cargo.env("WAVEPORT_CHAIN_SEEDS", args.seeds))
}
