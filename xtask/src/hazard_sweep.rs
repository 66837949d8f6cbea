//! `cargo xtask hazard-sweep`: transcodes samples of published libraries for every kind of target, and gives the output
//! to both judges of hazards.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use waveport_target::TargetId;

use crate::library_sample::{self, Size};
use crate::suites::{Pair, Workplace};
use crate::{process, setup};

const PAIRS: &str = "gfx906:gfx900 gfx900:gfx906 gfx90a:gfx908 gfx906:gfx90a gfx942:gfx90a gfx90a:gfx942 gfx942:gfx950 \
    gfx1030:gfx1010 gfx1100:gfx1012 gfx1010:gfx1030 gfx1100:gfx1030 gfx1030:gfx1100 gfx1201:gfx1100 gfx1100:gfx1102 \
    gfx1100:gfx1151 gfx1030:gfx1201 gfx1100:gfx1201";
/// Those whose code is also retagged.
const RETAGGED: &str = "gfx1030 gfx1100 gfx1201";

#[derive(clap::Args)]
pub struct Args {
    /// Decides which code objects are drawn
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The code objects of each library and processor
    #[arg(long, value_name = "N", default_value_t = 10)]
    objects: usize,
    /// Only these [default: pairs that reach every kind of target]
    #[arg(long, value_name = "SOURCE:TARGET", value_delimiter = ',')]
    pair: Vec<Pair>,
    /// Where the roots with the libraries lie, and the samples go [default: target/suites]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    setup::llvm()?;
    let folder = path::absolute(args.folder.unwrap_or_else(|| process::target_dir().join("suites")))?;
    let samples = folder.join(format!("samples-{}-{}", args.seed, args.objects));
    // The roots are only read, so no program has to run in them.
    let libraries = library_sample::libraries(&Workplace::new(folder, PathBuf::new(), "transcode")?)?;
    let pairs = if args.pair.is_empty() { Pair::list(PAIRS) } else { args.pair };
    let size = Size { seed: args.seed, objects: args.objects, kernels: 0, executed: 0, timed_bytes: 0 };
    let mut names = Vec::new();
    for pair in pairs.iter().chain(&Pair::list(RETAGGED)) {
        let source = pair.source.as_deref().context("a pair needs its source")?;
        let (processor, folder) = (source.parse::<TargetId>()?.processor, samples.join(source));
        if !folder.exists() {
            libraries.iter().try_for_each(|it| library_sample::draw(it, processor, size, &folder).map(drop))?;
        }
        names.extend((!pair.is_native()).then(|| format!("{source}:{}", pair.target)));
    }
    let mut cargo = process::cargo();
    cargo.args("test --release --package waveport-transcode --test libraries -- --nocapture".split(' '));
    process::run(cargo.env("WAVEPORT_SAMPLES", samples).env("WAVEPORT_SAMPLE_PAIRS", names.join(",")))
}
