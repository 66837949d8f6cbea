//! `waveport cache`: shows, shrinks and fills the cache of translations.

use std::path::PathBuf;

use anyhow::{Context, Result};
use waveport::cache::{self, Cache, Usage, WarmOptions};
use waveport::translate::Route;
use waveport::{Input, TargetId};
use waveport_process::messages::count;

use crate::options::{Check, EngineChoice, Ray};
use crate::output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where the cache is and what it holds [default]
    Show,
    /// Remove the least recently used entries beyond the size limit
    Prune,
    /// Remove every entry
    Clear,
    /// Translate each of a file's kernels as its first launch would
    Warm {
        /// A code object, an offload bundle, or a library or program that holds some
        file: PathBuf,
        /// The processor of the GPU on which it will run
        #[arg(long, value_name = "GFX")]
        to: TargetId,
        /// The code to translate, for a program that runs with `--as` [default: what `run` would pick]
        #[arg(long, value_name = "GFX")]
        from: Option<TargetId>,
        #[command(flatten)]
        choice: EngineChoice,
        #[command(flatten)]
        check: Check,
        #[command(flatten)]
        cluster: Ray,
    },
}

pub fn run(args: Args) -> Result<()> {
    let cache = cache::find()?;
    let unusable = || format!("cannot use the cache in {}", cache.folder().display());
    cache.open().with_context(unusable)?;
    let usage = match args.action.unwrap_or(Action::Show) {
        Action::Show => cache.usage(),
        Action::Prune => cache.prune(cache.limit()),
        Action::Clear => cache.prune(0),
        Action::Warm { file, to, from, choice, check, cluster } => {
            let options = WarmOptions { target: to, from, check: check.is_on(), engine: choice.get()? };
            return warm(&cache, &Input::open(file)?, options, &cluster);
        }
    };
    let summary = describe(&cache, usage.with_context(unusable)?);
    output::print(|out| Ok(writeln!(out, "{summary}")?))
}

pub fn describe(cache: &Cache, usage: Usage) -> String {
    let [used, limit] = [usage.bytes, cache.limit()].map(indicatif::BinaryBytes);
    format!("{}: {}, {used} of {limit}", cache.folder().display(), count(usage.entries, "translation"))
}

fn warm(cache: &Cache, input: &Input, options: WarmOptions, cluster: &Ray) -> Result<()> {
    let workers = cluster.workers()?;
    let warmed = with_bar(|progress| cache::warm(cache, input, options, &workers, progress))?;
    if warmed.route == Route::Translate {
        log::info!(
            "translated {}; the cache already had {}",
            count(warmed.new_entries, "kernel"),
            warmed.known_entries
        );
    } else {
        log::info!("its {} code runs on {} without translation", warmed.from, options.target);
    }
    warmed.refused.map_or(Ok(()), |error| Err(error.into()))
}
