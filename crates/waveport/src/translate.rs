//! Translates an input's kernels for another processor.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use rayon::prelude::*;
use waveport_cache::Cache;
use waveport_object::Refusal;
use waveport_process::messages::count;
use waveport_target::{Processor, TargetId};
pub use waveport_translate::{Mode, Route};
use waveport_translate::{Timings, best_source, check_pair, weight};

use crate::error::{Error, ErrorKind, Result};
use crate::input::{Input, Object, SelectedBundle};
use crate::output::{Destination, NamedObject};
use crate::pipeline::{
    Engine, Pipeline, Request, TranslationCache, Workers, checks_by_default, describe_refusal, has_failed_check,
};
pub use crate::pipeline::{Method, Outcome};
use crate::progress::{Meter, OnProgress};
use crate::selection::{Selection, check_found};
use crate::verify::{self, Verification};

/// A message names no more refusals than this.
const MAX_REFUSALS_SHOWN: usize = 10;

#[derive(Clone, Debug)]
pub struct Options {
    pub target: TargetId,
    /// The code to translate. The default is the one that will run best on the target.
    pub from: Option<TargetId>,
    /// Symbols or demangled names. If it is empty, all kernels are translated.
    pub kernels: Vec<String>,
    /// The code object to write, or the folder for them if the input is not itself one. Without it they are returned.
    pub output: Option<PathBuf>,
    /// The default is the one that `WAVEPORT_ENGINE` names. `always_interleave` and `keep_files_in` imply LLVM.
    pub engine: Option<Engine>,
    /// If some kernels are refused, still gives the others.
    pub keep_going: bool,
    /// Compares each kernel briefly with its source. One that differs goes from the transcoder to LLVM, then to LLVM
    /// without optimisation, and is then refused.
    pub check: bool,
    /// Also compares them at length, as [`verify`](crate::verify()) does, and gives no output if one differs.
    pub verify: bool,
    pub use_cache: bool,
    /// Lets two source waves that share a target wave take turns even where they need not.
    pub always_interleave: bool,
    /// Leaves the LLVM IR and the other intermediate files in this folder. The cache is then not used.
    pub keep_files_in: Option<PathBuf>,
}

impl Options {
    pub fn new(target: TargetId) -> Self {
        Self {
            target,
            from: None,
            kernels: Vec::new(),
            output: None,
            engine: None,
            keep_going: false,
            check: checks_by_default(),
            verify: false,
            use_cache: true,
            always_interleave: false,
            keep_files_in: None,
        }
    }

    fn chosen_engine(&self) -> Result<Engine> {
        match (self.engine, self.always_interleave || self.keep_files_in.is_some()) {
            (Some(Engine::Transcode), true) => Err(Error::usage(
                "`--mode interleaved` and `--keep-files` need LLVM, so the engine cannot be `transcode`",
            )),
            (_, true) => Ok(Engine::Llvm),
            (chosen, false) => Engine::or_from_environment(chosen),
        }
    }
}

#[derive(Debug)]
pub struct Report {
    pub from: TargetId,
    pub target: TargetId,
    /// The most work that any code object needed.
    pub route: Route,
    pub kernels: Vec<Outcome>,
    /// Whether the output was written or returned. A refusal without `keep_going` withholds it, as does a difference.
    pub has_output: bool,
    /// The output, if it was given no path.
    pub objects: Vec<NamedObject>,
    /// Set if `verify` was asked for, unless a refusal alone withheld the output.
    pub verification: Option<Verification>,
    /// The time of each phase, summed over threads.
    pub timings: Vec<(&'static str, Duration)>,
}

/// What is wanted from one bundle. Its code is only in memory while a core works on it.
struct Part<'a> {
    bundle: SelectedBundle<'a>,
    kernels: Vec<String>,
    weight: u64,
}

/// A refused kernel is part of the report. An error of the kind [`ErrorKind::Refused`] means that all were refused.
pub fn translate(input: &Input, options: &Options, workers: &Workers, progress: OnProgress<'_>) -> Result<Report> {
    let engine = options.chosen_engine()?;
    let (target, present) = (options.target, input.target_ids()?);
    let best = best_source(target, &present).or(present.iter().copied().max());
    let from = options.from.or(best).unwrap_or(target);
    let parts = survey(input, from, options)?;
    let refuse_all = |error| with_each_kernel(error, &parts);
    check_pair(from.processor, target.processor).map_err(|error| refuse_all(unsupported(input, &error)))?;
    let destination = Destination::create(input, options.output.as_deref())?;

    let keep_files_in = options.keep_files_in.as_deref();
    if let Some(folder) = keep_files_in {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let cache =
        TranslationCache::new(Cache::from_environment().filter(|_| options.use_cache && keep_files_in.is_none()));
    let (meter, timings) =
        (Meter::start("translating", parts.iter().map(|it| it.weight).sum(), progress), Timings::new());
    let pipeline =
        Pipeline { workers, cache: &cache, keep_files_in, timings: &timings, progress: &|done| meter.advance(done) };
    let translate_object = |object: &Object<'_>| translate_object(object, options, engine, &pipeline, &destination);
    let results =
        workers.map(&parts, |part| workers.map(&part.bundle.open()?, translate_object)).map_err(refuse_all)?;
    let (kernels, verdicts): (Vec<_>, Vec<_>) = results.into_iter().flatten().unzip();

    let kernels = kernels.concat();
    let translated = kernels.iter().filter(|outcome| outcome.result.is_ok()).count();
    let is_wanted = translated == kernels.len() || options.keep_going && translated > 0;
    let verification = (options.verify)
        .then(|| Verification::of_unwritten(verdicts.concat(), input, options.output.as_deref(), from, <_>::default()))
        .filter(|verification| is_wanted || verification.found_difference());
    let has_output = is_wanted && !verification.as_ref().is_some_and(Verification::found_difference);
    let objects = if has_output { destination.commit()? } else { Vec::new() };
    let route = kernels.iter().map(|outcome| outcome.method.route()).max();
    let route = route.or_else(|| waveport_translate::route(from, target)).unwrap_or(Route::Translate);
    Ok(Report { from, target, route, kernels, has_output, objects, verification, timings: timings.phases().collect() })
}

fn survey<'a>(input: &'a Input, from: TargetId, options: &Options) -> anyhow::Result<Vec<Part<'a>>> {
    let surveyed = input.bundles(Some(from))?.into_par_iter().map(|bundle| {
        let (objects, mut absences) = (bundle.open()?, Vec::new());
        let mut part = Part { bundle, kernels: Vec::new(), weight: 0 };
        for object in &objects {
            let code = object.parse()?;
            let (selection, absent) = Selection::new(object, &code, &options.kernels)?;
            part.kernels.extend(selection.kernels.iter().map(|kernel| kernel.name.clone()));
            part.weight += selection.kernels.iter().copied().map(weight).sum::<u64>();
            absences.push(absent);
        }
        Ok((part, absences))
    });
    let (mut parts, absences): (Vec<Part<'_>>, Vec<_>) =
        surveyed.collect::<Vec<_>>().into_iter().collect::<anyhow::Result<_>>()?;
    check_found(absences.into_iter().flatten(), input.path())?;
    parts.retain(|part| options.kernels.is_empty() || !part.kernels.is_empty());
    Ok(parts)
}

/// Returns the outcomes of its kernels, and the verdicts on them if those are asked for.
fn translate_object(
    object: &Object<'_>,
    options: &Options,
    engine: Engine,
    pipeline: &Pipeline<'_>,
    destination: &Destination,
) -> Result<(Vec<Outcome>, Vec<verify::Report>)> {
    let code = object.parse()?;
    let (selection, _) = Selection::new(object, &code, &options.kernels)?;
    if !selection.is_wanted(&options.kernels) {
        return Ok(<_>::default());
    }
    let Options { target, always_interleave, check, .. } = *options;
    let request =
        Request { kernels: selection.kernels, always_interleave, check, ..Request::new(&code, target, engine) };
    let run = |request: &Request<'_>| pipeline.run(request).map_err(|error| failure(&object.origin, error));
    let translated = run(&request)?;
    let mut verdicts = Vec::new();
    if options.verify {
        let kernels_that = |is_picked: &dyn Fn(&Outcome) -> bool| {
            let outcomes = request.kernels.iter().zip(&translated.kernels);
            Vec::from_iter(outcomes.filter(|(_, outcome)| is_picked(outcome)).map(|(&kernel, _)| kernel))
        };
        let compare = |output: &[u8], kernels: &[_]| {
            pipeline.workers.run(usize::MAX, || verify::output(&code, output, kernels, <_>::default(), &|_| {}))
        };
        verdicts = compare(&translated.bytes, &kernels_that(&|outcome| outcome.result.is_ok()))?;
        // A kernel that the quick check has stopped gets the full comparison and its report too.
        for (method, engine) in [(Method::Transcode, Engine::Transcode), (Method::Llvm, Engine::Llvm)] {
            let kernels = kernels_that(&|outcome| outcome.method == method && has_failed_check(outcome));
            if !kernels.is_empty() {
                let unchecked =
                    Request { kernels, always_interleave, check: false, ..Request::new(&code, target, engine) };
                verdicts.extend(compare(&run(&unchecked)?.bytes, &unchecked.kernels)?);
            }
        }
    }
    destination.put(object.file_name_for(&target.to_string()), translated.bytes)?;
    Ok((translated.kernels, verdicts))
}

/// A missing LLVM is no fault of the object.
pub(crate) fn failure(origin: impl std::fmt::Display, error: waveport_translate::Error) -> Error {
    let error = Error::from(error);
    if error.help.is_some() { error } else { error.about(format_args!("cannot translate {origin}")) }
}

fn unsupported(input: &Input, error: &waveport_translate::Error) -> Error {
    let present = input.targets().unwrap_or_default().join(", ");
    Error::refused(format_args!("{}: {error}\n  it has code for {present}", input.path().display()))
        .with_help("waveport translates between the processors from gfx900 on, but no wave64 code to gfx12.5")
}

/// Gives every kernel the reason of a refusal that is not about one of them.
fn with_each_kernel(mut error: Error, parts: &[Part<'_>]) -> Error {
    if error.kind == ErrorKind::Refused {
        let reason = error.to_string();
        let refusal = |name: &String| Refusal { kernel: Some(name.clone()), location: None, reason: reason.clone() };
        error.refusals = parts.iter().flat_map(|part| &part.kernels).map(refusal).collect();
    }
    error
}

/// An error that names the first of these refusals, unless there are none.
pub(crate) fn refuse(refusals: Vec<Refusal>, from: Processor, to: Processor) -> Result<()> {
    let shown = refusals.iter().take(MAX_REFUSALS_SHOWN).map(|refusal| describe_refusal(refusal, from, to));
    let rest = (refusals.len() > MAX_REFUSALS_SHOWN)
        .then(|| format!("{} refused in all; `translate --json` lists them", count(refusals.len(), "kernel")));
    let mut error = Error::refused(Vec::from_iter(shown.chain(rest)).join("\nerror: "));
    error.refusals = refusals;
    if error.refusals.is_empty() { Ok(()) } else { Err(error) }
}

impl Report {
    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.kernels.iter().filter_map(|outcome| outcome.result.as_ref().err())
    }

    /// Fails if any kernel was refused.
    pub fn check_refusals(&self) -> Result<()> {
        let others = self.kernels.len() - self.refusals().count();
        refuse(self.refusals().cloned().collect(), self.from.processor, self.target.processor).map_err(|error| {
            match others > 0 && !self.has_output {
                true => {
                    error.with_help(format_args!("`--keep-going` translates the other {}", count(others, "kernel")))
                }
                false => error,
            }
        })
    }
}
