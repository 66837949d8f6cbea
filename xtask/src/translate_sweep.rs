//! `cargo xtask translate-sweep`: measures the share of a package's kernels that translate, for each pair of
//! processors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;

use crate::package::{self, Kernel};
use crate::{corpus, process, setup};

/// Each generation is on each side.
const PAIRS: &str = "gfx900:gfx1030 gfx906:gfx942 gfx90a:gfx1100 gfx942:gfx1201 gfx950:gfx908 gfx1010:gfx1151 \
    gfx1030:gfx906 gfx1100:gfx1010 gfx1151:gfx1250 gfx1201:gfx90a gfx1250:gfx950 gfx1200:gfx900";

#[derive(clap::Args)]
pub struct Args {
    /// A package of the corpus
    #[arg(default_value = "jax-rocm10-pjrt")]
    package: String,
    #[arg(long, value_name = "SOURCE:TARGET", value_delimiter = ',', default_values = PAIRS.split_whitespace())]
    pair: Vec<String>,
    /// Kernels for each pair, chosen at random from those that have a body
    #[arg(long, value_name = "N", default_value_t = 200)]
    sample: usize,
    /// Leave out the kernels that have more bytes of LDS
    #[arg(long, value_name = "BYTES", default_value_t = u32::MAX)]
    max_lds: u32,
    /// What translates the kernels
    #[arg(long, default_value = "auto", value_parser = process::ENGINES)]
    engine: String,
    /// Fail below this share, in percent
    #[arg(long, value_name = "N", default_value_t = 99.0)]
    at_least: f64,
    /// The program to test [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Outcomes {
    kernels: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    reason: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    setup::llvm()?;
    let waveport = args.waveport.map_or_else(process::release_binary, Ok)?;
    let package = corpus::fetch(&args.package)?;
    let mut lowest = 100f64;
    println!("| From | To | Kernels | Tried | Translated |\n|---|---|---|---|---|");
    for pair in &args.pair {
        let (from, to) = pair.split_once(':').context("a pair is SOURCE:TARGET")?;
        let folder = tempfile::tempdir()?;
        let mut kernels = package::extract(&waveport, &package, from, folder.path())?;
        kernels.retain(|kernel| kernel.lds_size <= args.max_lds);
        let tried = &kernels[..args.sample.min(kernels.len())];
        let refusals = refusals(&waveport, tried, to, &args.engine)?;
        let share = 100.0 - 100.0 * refusals.values().sum::<usize>() as f64 / tried.len() as f64;
        println!("| {from} | {to} | {} | {} | {share:.1}% |", kernels.len(), tried.len());
        refusals.iter().for_each(|(reason, count)| eprintln!("  {count} refused: {reason}"));
        lowest = lowest.min(share);
    }
    ensure!(lowest >= args.at_least, "only {lowest:.1}% of one pair's kernels translate");
    Ok(())
}

/// How many kernels are refused for each reason. Objects run side by side, since one of a single kernel takes one core.
fn refusals(waveport: &Path, kernels: &[Kernel], to: &str, engine: &str) -> Result<BTreeMap<String, usize>> {
    let translate = |(object, kernels): (&Path, Vec<&Kernel>)| {
        let (mut translate, folder) = (Command::new(waveport), tempfile::tempdir()?);
        translate.arg("translate").arg(object).args([
            "--to",
            to,
            "--engine",
            engine,
            "--no-cache",
            "--keep-going",
            "-o",
        ]);
        translate.arg(folder.path().join("output")).args(package::selection(&kernels));
        let outcomes: Outcomes = package::json(&mut translate)?;
        ensure!(outcomes.kernels.len() == kernels.len(), "{} has kernels without an outcome", object.display());
        Ok(outcomes.kernels)
    };
    let outcomes: Vec<_> =
        package::by_object(kernels).into_iter().par_bridge().map(translate).collect::<Result<_>>()?;
    let mut refusals = BTreeMap::new();
    for reason in outcomes.into_iter().flatten().filter_map(|outcome| outcome.reason) {
        *refusals.entry(reason).or_default() += 1;
    }
    Ok(refusals)
}
