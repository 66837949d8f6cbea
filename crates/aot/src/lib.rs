//! Builds libraries of Triton kernels ahead of time, with stock Triton and no GPU.
//!
//! A *manifest* is the TOML file that lists the kernels, their argument types and their *configurations*: the settings
//! that affect only speed, such as block sizes and `num_warps`. A *variant* is one combination of the compile-time
//! values that a call dictates (its *functional choices*), such as element types. An *image* is the code object for one
//! variant in one configuration. The output is one *pack* for each target: an archive of images, with the tables that
//! pick one for a call.

#![forbid(unsafe_code)]

mod assemble;
mod bundled;
mod compile;
mod describe;
mod document;
mod error;
mod formula;
mod header;
mod manifest;
mod plan;
mod python;
mod select;
mod signature;
mod targets;
mod tune;
mod tuning;
mod workers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use waveport_aot_pack::Index;
pub use waveport_aot_pack::Storage;
use waveport_cache::Cache;
use waveport_ray::Cluster;
use waveport_target::Processor;

pub use bundled::flash_manifest;
use compile::{Compiled, Compiler};
pub use error::Error;
use error::{Context, Result, indented};
pub use manifest::{Manifest, identifier_from};
use plan::Plan;
pub use python::PACKAGES;
use python::Python;
use select::Selection;
pub use targets::{DEFAULT_TARGETS, parse_targets};
pub use tune::Tuner;
use workers::Workers;

pub struct Builder<'a> {
    pub manifest: &'a Manifest,
    pub targets: &'a [Processor],
    /// Databases, or folders with some.
    pub tuning: &'a [PathBuf],
    /// The value of `full` in the manifest's rules.
    pub is_full: bool,
    /// Such as `T=fp16`. A variant is left out if it has a choice that is named here, but not with its value.
    pub only: &'a [(String, String)],
    pub storage: Storage,
    pub keep_going: bool,
    /// For each image.
    pub seconds: u32,
    /// The most workers; 0 for one on each core.
    pub jobs: usize,
    /// Compiles the images, in place of this machine.
    pub cluster: Option<&'a Cluster>,
    pub cache: &'a Cache,
    /// Where Triton is installed if `python3` has none.
    pub venv: &'a Path,
    pub report: &'a (dyn Fn(Event) + Sync),
}

pub enum Event {
    Installing,
    /// The number of images.
    Planned(usize),
    Finished,
    Warning(String),
}

pub struct Library {
    pub packs: Vec<PackFile>,
    /// The header and the source that links the packs in, by name.
    pub sources: [(String, String); 2],
    pub compiled: usize,
    pub reused: usize,
    pub failures: Vec<Failure>,
}

pub struct PackFile {
    pub name: String,
    pub target: Processor,
    pub images: usize,
    pub bytes: Vec<u8>,
}

pub struct Failure {
    pub target: Processor,
    pub image: String,
    pub message: String,
}

/// For each target, for each kernel, its variants.
type Selections = Vec<Vec<Vec<Selection>>>;

impl Builder<'_> {
    pub fn build(&self) -> Result<Library> {
        self.build_and(self.manifest.keeps_all && self.tuning.is_empty(), |library, _, _, _| Ok(library))
    }

    fn build_and<T>(
        &self,
        keeps_all: bool,
        finish: impl FnOnce(Library, &Python, &[Plan<'_>], &Selections) -> Result<T>,
    ) -> Result<T> {
        let python = Python::find(self.venv, || (self.report)(Event::Installing))?;
        let workers = Workers::new(&python, self.seconds, self.cluster);
        let modules = describe::run(&self.manifest.kernels, &python, &workers, self.cache)?;
        let plans = plan::all(&self.manifest.kernels, &modules)?;
        let tables = tuning::read(self.tuning, &plans, self.targets, &python, self.cache)?;
        let selections = self.select(&plans, &tables, keeps_all)?;
        let compiler = Compiler { workers: &workers, cache: self.cache, fingerprint: python.fingerprint };
        let images = self.compile(&compiler, &plans, &selections)?;
        drop(workers);
        finish(self.assemble(&plans, &selections, images)?, &python, &plans, &selections)
    }

    fn select(&self, plans: &[Plan<'_>], tables: &[tuning::Table], keeps_all: bool) -> Result<Selections> {
        select::check_only(plans, self.only)?;
        let (mut selections, mut ignored) = (Selections::new(), BTreeSet::new());
        for &target in self.targets {
            let (build, mut kernels) = (plan::build_settings(target, self.is_full), Vec::new());
            let mut is_tuned = self.tuning.is_empty();
            for plan in plans {
                let winners = tuning::winners(tables, plan, target, &mut ignored)?;
                is_tuned |= winners.iter().any(|winners| !winners.is_empty());
                let variant = |(choices, winners)| select::run(plan, &build, choices, winners, keeps_all, self.only);
                kernels.push(plan.variants().into_iter().zip(&winners).map(variant).collect::<Result<Vec<_>>>()?);
            }
            if kernels.iter().flatten().all(|variant| variant.candidates.is_empty()) {
                return Err(Error::new(format_args!("nothing is left to build for {target}: every image is disabled")));
            }
            if !is_tuned {
                (self.report)(Event::Warning(format!("the tuning has no rows for these kernels on {target}")));
            }
            selections.push(kernels);
        }
        ignored.into_iter().for_each(|warning| (self.report)(Event::Warning(warning)));
        Ok(selections)
    }

    fn compile(
        &self,
        compiler: &Compiler<'_>,
        plans: &[Plan<'_>],
        selections: &Selections,
    ) -> Result<Vec<Result<Compiled, Failure>>> {
        let mut jobs = Vec::new();
        for (&target, kernels) in self.targets.iter().zip(selections) {
            for (plan, variants) in plans.iter().zip(kernels) {
                jobs.extend(
                    variants.iter().flat_map(|it| it.candidates.iter().map(move |one| (target, plan, it, one))),
                );
            }
        }
        (self.report)(Event::Planned(jobs.len()));
        let images = jobs.into_par_iter().with_max_len(1).map(|(target, plan, selection, candidate)| {
            let image = compiler.run(plan, target, &candidate.settings);
            (self.report)(Event::Finished);
            match image.map_err(|it| Failure {
                target,
                image: assemble::image_key(plan, selection, candidate),
                message: it,
            }) {
                Err(failure) if !self.keep_going => {
                    Err(Error::new(failure).help("`--keep-going` builds the other images"))
                }
                image => Ok(image),
            }
        });
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.jobs).build().cannot("start the workers")?;
        threads.install(|| images.collect())
    }

    fn assemble(
        &self,
        plans: &[Plan<'_>],
        selections: &Selections,
        images: Vec<Result<Compiled, Failure>>,
    ) -> Result<Library> {
        let (library, mut packs) = (&self.manifest.name, Vec::new());
        let mut remaining = images.iter().map(|image| image.as_ref().ok());
        for (&target, kernels) in self.targets.iter().zip(selections) {
            let mut used = Vec::new();
            let kernels =
                plans.iter().zip(kernels).map(|(plan, it)| assemble::kernel(plan, it, &mut remaining, &mut used));
            let index = Index {
                library: library.clone(),
                target: target.name().into(),
                kernels: kernels.collect::<Result<_>>()?,
            };
            let bytes = assemble::pack(&index, &used, self.storage, self.cache)?;
            packs.push(PackFile { name: format!("{library}_{target}.kpack"), target, images: used.len(), bytes });
        }
        let header = header::header(library, plans.iter().map(|plan| &plan.interface));
        let sources = [(format!("{library}.h"), header), (format!("{library}.c"), header::embedding(library, &packs))];
        let [compiled, reused] =
            [true, false].map(|is_new| images.iter().flatten().filter(|it| it.is_new == is_new).count());
        let failures: Vec<_> = images.into_iter().filter_map(Result::err).collect();
        match failures.first() {
            Some(failure) if compiled + reused == 0 => Err(Error::new(format_args!("every image failed; {failure}"))),
            _ => Ok(Library { packs, sources, compiled, reused, failures }),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot compile {} for {}{}", self.image, self.target, indented(&self.message))
    }
}
