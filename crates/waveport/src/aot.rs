//! Builds and tunes libraries of Triton kernels ahead of time.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::Context;
use waveport_aot_builder::{Builder, DEFAULT_TARGETS, Event, Manifest, PACKAGES, Tuner};
pub use waveport_aot_builder::{Library, Storage, identifier_from, parse_targets};
use waveport_cache::Cache;
use waveport_target::Processor;

use crate::error::{Error, Result};
use crate::output::OutputDir;
use crate::pipeline::join_cluster;
use crate::progress::{Meter, OnProgress};

const CACHE_BYTES: u64 = 16 << 30;
/// The default limit.
pub const SECONDS_FOR_EACH_IMAGE: u32 = 480;

/// What building and tuning share.
#[derive(Clone, Debug)]
pub struct Options {
    /// A TOML file that lists the kernels. `None` stands for waveport's own flash attention.
    pub manifest: Option<PathBuf>,
    /// Makes `full` true in the manifest's rules.
    pub is_full: bool,
    /// Only the variants with these values of these choices.
    pub only: Vec<(String, String)>,
    /// The most Triton processes. The default is one for each core.
    pub jobs: Option<usize>,
    pub seconds_for_each_image: u32,
    /// Where compiled images are kept between builds. The default is `~/.cache/waveport/aot`.
    pub cache: Option<PathBuf>,
    /// Where to install Triton if `python3` has none. The default is `venv` in the cache.
    pub venv: Option<PathBuf>,
}

impl Options {
    /// For the default set of flash attention.
    pub fn flash() -> Self {
        let seconds_for_each_image = SECONDS_FOR_EACH_IMAGE;
        Self {
            manifest: None,
            is_full: false,
            only: Vec::new(),
            jobs: None,
            seconds_for_each_image,
            cache: None,
            venv: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    /// The folder to write to. Other files in it are kept.
    pub output: PathBuf,
    /// If it is empty, the manifest's are taken, or else MI200 and MI300X.
    pub targets: Vec<Processor>,
    /// Tuning databases, or folders of them, that override the manifest's.
    pub tuning: Vec<PathBuf>,
    /// Takes the place of the manifest's name in files and C functions.
    pub name: Option<String>,
    pub storage: Storage,
    /// Leaves out the images that fail, and builds the rest.
    pub keep_going: bool,
    /// The address of a Ray cluster to compile on.
    pub ray: Option<String>,
}

#[derive(Clone, Debug)]
pub struct TuneOptions {
    /// The SQLite file to write. Its other rows are kept.
    pub database: PathBuf,
    /// The processor of HIP's first device. The default is that of this machine's first GPU.
    pub target: Option<Processor>,
    /// Ends each variant's cases at the first that has a key above this.
    pub largest: Option<i64>,
    /// The path of `libwaveport_aot.so`.
    pub runtime: PathBuf,
}

/// Compiles a manifest's kernels, and writes one pack for each target with a typed header.
pub fn build(options: &Options, build: &BuildOptions, progress: OnProgress<'_>) -> Result<Library> {
    let mut project = Project::open(options)?;
    project.manifest.name = build.name.clone().unwrap_or(project.manifest.name);
    let lists = [build.targets.clone(), project.manifest.targets.clone(), parse_targets(DEFAULT_TARGETS)?];
    let mut targets = lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default();
    targets.sort();
    targets.dedup();
    let folder = OutputDir::create(&build.output, &[&project.path])?;
    let cluster = build.ray.as_deref().map(|address| join_cluster(address, &["triton"])).transpose()?;
    let library = project.with_builder(&targets, progress, |builder| {
        let tuning = &[&project.manifest.tuning[..], &build.tuning].concat();
        let cluster = cluster.as_ref();
        let jobs = cluster.filter(|_| builder.jobs == 0).map_or(builder.jobs, |cluster| cluster.width());
        Builder { tuning, storage: build.storage, keep_going: build.keep_going, jobs, cluster, ..builder }.build()
    })?;
    write(&library, folder, &build.output)?;
    for other in Processor::ALL.iter().filter(|other| !targets.contains(other)) {
        let pack = build.output.join(format!("{}_{other}.kpack", project.manifest.name));
        if pack.exists() {
            log::warn!("{} is from an earlier build, and was kept", pack.display());
        }
    }
    Ok(library)
}

fn write(library: &Library, folder: OutputDir, path: &Path) -> Result<()> {
    for (name, text) in &library.sources {
        let old = fs::read(path.join(name)).unwrap_or_default();
        if !old.is_empty() && old.split(|&byte| byte == b'\n').next() != text.lines().next().map(str::as_bytes) {
            let problem = format!("cannot write {}: waveport did not make that file", path.join(name).display());
            return Err(Error::failed(problem).with_help("use another folder, or give the manifest a `name`"));
        }
    }
    let sources = library.sources.iter().map(|(name, text)| (name, text.as_bytes()));
    for (name, bytes) in library.packs.iter().map(|pack| (&pack.name, &pack.bytes[..])).chain(sources) {
        // An unchanged file keeps its date, so that nothing is compiled again for it.
        if !path.join(name).is_file() || fs::read(path.join(name)).ok().as_deref() != Some(bytes) {
            folder.write(name, bytes)?;
        }
    }
    Ok(folder.commit()?)
}

/// Finds the fastest correct configurations on this machine's GPU, and writes them to a database.
pub fn tune(options: &Options, tune: &TuneOptions, progress: OnProgress<'_>) -> Result<()> {
    let project = Project::open(options)?;
    let no_gpu =
        || Error::failed("there is no AMD GPU to tune on").with_help("put `waveport run --virtual GFX --` before it");
    let first = waveport_target::installed_gpus().first().copied().ok_or_else(no_gpu)?;
    let target = &parse_targets(tune.target.unwrap_or(first).name())?;
    let tuner = Tuner { runtime: &tune.runtime, database: &tune.database, largest: tune.largest };
    project.with_builder(target, progress, |builder| tuner.run(&Builder { keep_going: true, ..builder }))
}

struct Project<'a> {
    options: &'a Options,
    path: PathBuf,
    manifest: Manifest,
    cache: Cache,
}

impl<'a> Project<'a> {
    fn open(options: &'a Options) -> Result<Self> {
        let home = || env::home_dir().map(|home| home.join(".cache"));
        let default = || waveport_process::settings::value("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
        let folder = options.cache.clone().or_else(|| Some(default()?.join("waveport/aot")));
        let cache = Cache::new(folder.context("there is no home folder, so `--cache` must be given")?, CACHE_BYTES);
        // It also holds sources that are run, so no other user may be able to write to it.
        let opened = cache.open().with_context(|| format!("cannot use the cache {}", cache.folder().display()));
        let path = match (&options.manifest, opened) {
            (None, opened) => opened.and_then(|()| Ok(waveport_aot_builder::flash_manifest(cache.folder())?))?,
            (Some(path), opened) => {
                opened.unwrap_or_else(|error| log::warn!("{error:#}"));
                path.clone()
            }
        };
        Ok(Self { options, manifest: Manifest::read(&path)?, path, cache })
    }

    fn with_builder<T>(
        &self,
        targets: &[Processor],
        progress: OnProgress<'_>,
        work: impl FnOnce(Builder<'_>) -> Result<T, waveport_aot_builder::Error>,
    ) -> Result<T> {
        let venv = &self.options.venv.clone().unwrap_or_else(|| self.cache.folder().join("venv"));
        let meter = Mutex::new(None);
        let meter = || meter.lock().unwrap_or_else(PoisonError::into_inner);
        let report = &|event| match event {
            Event::Installing => log::info!("installing {} in {}", PACKAGES[0], venv.display()),
            Event::Planned(images) => *meter() = Some(Meter::start("compiling", images as u64, progress)),
            Event::Finished => meter().iter().for_each(|meter| meter.advance(1)),
            Event::Warning(text) => log::warn!("{text}"),
        };
        Ok(work(Builder {
            manifest: &self.manifest,
            targets,
            tuning: &[],
            is_full: self.options.is_full,
            only: &self.options.only,
            storage: Storage::default(),
            keep_going: false,
            seconds: self.options.seconds_for_each_image,
            jobs: self.options.jobs.unwrap_or(0),
            cluster: None,
            cache: &self.cache,
            venv,
            report,
        })?)
    }
}

impl From<waveport_aot_builder::Error> for Error {
    fn from(error: waveport_aot_builder::Error) -> Self {
        let mut converted = Self::failed(error.message);
        converted.help = error.help;
        converted
    }
}
