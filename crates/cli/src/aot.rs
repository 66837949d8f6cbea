//! `waveport aot`: builds and tunes libraries of Triton kernels.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use waveport::aot::{self, BuildOptions, Library, Options, TuneOptions, identifier_from, parse_targets};
use waveport::{Processor, TargetId};
use waveport_install::libraries::{self, AOT_RUNTIME};
use waveport_process::messages::count;

use crate::options::{Ray, Runtime};
use crate::output;
use crate::progress::with_bar;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Compile a manifest's kernels into one pack for each target, with a typed header
    Build(Build),
    /// Find the fastest correct configurations on this machine's GPU, and write them to a database
    Tune(Tune),
    /// Write the runtime: its libraries, headers, CMake package and Python binding
    Sdk {
        /// The folder for `include/` and `lib/`. Other files in it are kept
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        runtime: Runtime,
    },
}

#[derive(clap::Args)]
pub struct Build {
    #[command(flatten)]
    common: Common,
    /// The folder to write to; other files in it are kept
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Processors or trade names, between `,` or `;` [default: the manifest's, or else "MI200;MI300X"]
    #[arg(long, value_name = "GFX[,GFX]...", value_parser = targets)]
    targets: Vec<Targets>,
    /// A tuning database, or a folder of them. It overrides the manifest's
    #[arg(long, value_name = "PATH")]
    tuning: Vec<PathBuf>,
    /// The library's name in files and C functions [default: the manifest's, or else that of its file]
    #[arg(long, value_parser = identifier)]
    name: Option<String>,
    /// How images are stored: compressed together, compressed one by one, or as they are
    #[arg(long, default_value = "solid", value_parser = ["solid", "zstd", "none"])]
    compression: String,
    /// Leave out the images that fail, and build the rest
    #[arg(long)]
    keep_going: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: Ray,
}

#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    common: Common,
    /// The SQLite file to write; its other rows are kept
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The processor of HIP's first device [default: that of this machine's first GPU]
    #[arg(long, value_name = "GFX")]
    target: Option<TargetId>,
    /// End each variant's cases at the first that has a key above this
    #[arg(long, value_name = "N")]
    largest: Option<i64>,
}

#[derive(clap::Args)]
struct Common {
    /// A TOML file that lists the kernels
    #[arg(required_unless_present = "flash")]
    manifest: Option<PathBuf>,
    /// Use waveport's own flash attention in place of a manifest
    #[arg(long, conflicts_with = "manifest")]
    flash: bool,
    /// Make `full` true in the manifest's rules. For flash attention, that builds the full set
    #[arg(long)]
    full: bool,
    /// Only the variants with these values of a choice, such as T=fp16,T=bf16,BLOCK=64
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    only: Vec<(String, String)>,
    /// The most Triton processes [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// For each image
    #[arg(long, value_name = "SECONDS", default_value_t = aot::SECONDS_FOR_EACH_IMAGE, value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    time_limit: u32,
    /// Where compiled images are kept between builds [default: ~/.cache/waveport/aot]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Where to install Triton if python3 has none [default: `venv` in the cache]
    #[arg(long, value_name = "DIR")]
    venv: Option<PathBuf>,
}

#[derive(Clone)]
struct Targets(Vec<Processor>);

fn targets(list: &str) -> Result<Targets, String> {
    parse_targets(list)
        .map(Targets)
        .map_err(|it| [Some(it.message), it.help].into_iter().flatten().collect::<Vec<_>>().join("; "))
}

fn identifier(name: &str) -> Result<String, &'static str> {
    (identifier_from(name) == name).then(|| name.into()).ok_or("it must be a name in C")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or("expected NAME=VALUE")
}

pub fn run(args: Args) -> Result<()> {
    match args {
        Args::Build(args) => build(args),
        Args::Tune(args) => tune(args),
        Args::Sdk { folder, runtime } => {
            waveport_install::sdk(&folder, runtime.parts())?;
            log::info!("wrote the runtime to {}", folder.display());
            Ok(())
        }
    }
}

impl From<Common> for Options {
    fn from(Common { manifest, flash: _, full, only, jobs, time_limit, cache, venv }: Common) -> Self {
        Self {
            manifest,
            is_full: full,
            only,
            jobs: jobs.map(usize::from),
            seconds_for_each_image: time_limit,
            cache,
            venv,
        }
    }
}

fn build(args: Build) -> Result<()> {
    let build = BuildOptions {
        output: args.output,
        targets: args.targets.into_iter().flat_map(|list| list.0).collect(),
        tuning: args.tuning,
        name: args.name,
        storage: match &*args.compression {
            "none" => aot::Storage::Plain,
            "zstd" => aot::Storage::Zstd,
            _ => aot::Storage::Solid,
        },
        keep_going: args.keep_going,
        ray: args.cluster.ray,
    };
    let library = with_bar(|progress| aot::build(&args.common.into(), &build, progress))?;
    print(&library, &build.output, args.json)
}

fn tune(args: Tune) -> Result<()> {
    let (target, runtime) = (args.target.map(|target| target.processor), libraries::find(AOT_RUNTIME)?);
    let tune = TuneOptions { database: args.output, target, largest: args.largest, runtime };
    Ok(with_bar(|progress| aot::tune(&args.common.into(), &tune, progress))?)
}

fn print(library: &Library, folder: &Path, as_json: bool) -> Result<()> {
    let Library { packs, compiled, reused, failures, .. } = library;
    failures.iter().for_each(|failure| log::warn!("{failure}"));
    log::info!("{} compiled, {reused} reused, {} failed", count(*compiled, "image"), failures.len());
    let path = |name: &str| folder.join(name).display().to_string();
    if !as_json {
        let names = packs.iter().map(|pack| &pack.name).chain(library.sources.iter().map(|(name, _)| name));
        return output::print_paths(names.map(|name| folder.join(name)));
    }
    let packs =
        packs.iter().map(|it| json!({ "path": path(&it.name), "target": it.target.name(), "images": it.images }));
    let failed =
        failures.iter().map(|it| json!({ "image": it.image, "target": it.target.name(), "reason": it.message }));
    let (packs, failed): (Vec<_>, Vec<_>) = (packs.collect(), failed.collect());
    output::print_json(&json!({ "packs": packs, "compiled": compiled, "reused": reused, "failed": failed }))
}
