//! Patches gfx1250 code for the errata of the A0 stepping, and adds entry trampolines.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use rayon::prelude::*;
use serde::Serialize;
use waveport_object::{CodeObject, Refusal};
pub use waveport_rewrite::{Counts, Isa};
use waveport_rewrite::{FunctionReport, Request, Rewritten};
use waveport_target::Processor;

use crate::error::{Error, Result};
use crate::input::{Input, Object, SelectedBundle};
use crate::output::{Destination, NamedObject};
use crate::progress::OnProgress;
use crate::verify::{self, Search, Verification};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What the code was built for. The default is gfx1250 B0.
    pub from: Option<Isa>,
    /// What it will run on, which is the same processor. The default is A0.
    pub to: Option<Isa>,
    /// The code object to write, or the folder for them if the input is not itself one. Without it they are returned.
    pub output: Option<PathBuf>,
    /// Makes every kernel start with a prefetch, so that its first memory operation is in no clause.
    pub entry_trampolines: bool,
    /// For B0: clears the multicast mask of tensor loads that run outside a cluster.
    pub strict: bool,
    /// Compares the output with the source, as [`verify`](crate::verify()) does, and gives none if a kernel differs.
    pub verify: bool,
    /// Whether the report lists kernels and functions. Their names can be a third of a file.
    pub list_functions: bool,
}

#[derive(Debug, Default)]
pub struct Report {
    /// How many code objects there were.
    pub object_count: usize,
    pub trampolines: usize,
    /// The instructions that were patched, by family.
    pub sites: Counts,
    pub kernels: Vec<Function>,
    /// The other functions that were patched.
    pub functions: Vec<Function>,
    /// The output, if it was given no path.
    pub objects: Vec<NamedObject>,
    pub verification: Option<Verification>,
}

#[derive(Debug, Serialize)]
pub struct Function {
    pub name: String,
    /// The name of the output that holds it.
    pub file: String,
    pub sites: BTreeMap<&'static str, u32>,
    /// How a kernel came by its entry trampoline: `present`, `displaced` or `stub`.
    pub entry: Option<&'static str>,
}

struct Job<'a> {
    options: &'a Options,
    request: Request,
    destination: Destination,
    progress: OnProgress<'a>,
}

/// What became of some code objects, and the verdicts on their kernels.
type Tally = (Report, Vec<verify::Report>);

/// Success means that no instruction is left that needs a patch.
pub fn rewrite(input: &Input, options: &Options, progress: OnProgress<'_>) -> Result<Report> {
    let named = options.from.or(options.to).map(|isa| isa.target.processor);
    let processor = named.map_or_else(|| default_processor(input, options), Ok)?;
    let (from, to) = (options.from.unwrap_or(processor.into()), options.to.unwrap_or(processor.into()));
    let passes = waveport_rewrite::Options::from_environment(options.entry_trampolines, options.strict);
    let request = Request::between(from, to, passes).map_err(Error::usage)?;

    let bundles = input.bundles(Some(from.target))?;
    if request.is_copy() {
        // Nothing else would notice that it is damaged.
        input.objects(Some(from.target))?.try_for_each(|object| object?.parse().map(drop))?;
    }
    let job = Job { options, request, destination: Destination::create(input, options.output.as_deref())?, progress };
    let is_code_object = input.is_code_object()?;
    let rewrite_bundle = |bundle: &SelectedBundle<'_>| {
        let rewrite = |all, object| Ok(merged(all, job.rewrite(object, input, is_code_object)?));
        bundle.open()?.into_iter().try_fold(Tally::default(), rewrite)
    };
    // All are tried, so that the error is always that of the first. Verifying spreads one object over the cores.
    let tallies: Vec<Result<Tally>> = match options.verify || bundles.len() == 1 {
        true => bundles.iter().map(rewrite_bundle).collect(),
        false => bundles.par_iter().map(rewrite_bundle).collect(),
    };
    let (mut report, verdicts) =
        tallies.into_iter().try_fold(Tally::default(), |all, one| one.map(|one| merged(all, one)))?;
    report.verification = (options.verify)
        .then(|| Verification::of_unwritten(verdicts, input, options.output.as_deref(), from.target, job.search()));
    if !report.verification.as_ref().is_some_and(Verification::found_difference) {
        report.objects = job.destination.commit()?;
    }
    Ok(report)
}

/// Only gfx1250 has patches, but trampolines are for any processor of its version.
fn default_processor(input: &Input, options: &Options) -> Result<Processor> {
    let present = input.target_ids()?.into_iter().map(|target| target.processor);
    let suitable = present.filter(|it| options.entry_trampolines && it.needs_entry_prefix());
    Ok(suitable.min_by_key(|&it| (!it.has_a0_stepping(), it)).unwrap_or(Processor::GFX1250))
}

impl Job<'_> {
    fn search(&self) -> Search {
        Search { is_output_on_a0: self.request.patches_for_a0(), ..Search::default() }
    }

    fn rewrite(&self, object: Object<'_>, input: &Input, is_whole_input: bool) -> Result<Tally> {
        let own_name = self.options.output.as_ref().filter(|_| is_whole_input).and_then(|path| path.file_name());
        let name = own_name.map_or_else(|| object.file_name(), |name| name.to_string_lossy().into_owned());
        // To copy a whole file from its mapping would bring it into memory twice.
        let bytes = match input.file().filter(|_| is_whole_input) {
            Some(file) => fs::read(file).with_context(|| format!("cannot read {}", file.display()))?,
            None => object.bytes.into_owned(),
        };
        let source = self.options.verify.then(|| bytes.clone());
        let rewritten = self.request.rewrite_owned(bytes).map_err(|error| failure(error, &object.origin))?;
        let mut verdicts = Vec::new();
        if let Some(source) = source {
            let source = CodeObject::parse(&source).context(object.origin)?;
            let kernels = Vec::from_iter(source.kernels());
            verdicts = verify::output(&source, &rewritten.bytes, &kernels, self.search(), self.progress)?;
        }
        let report = self.describe(&rewritten, &name);
        self.destination.put(name, rewritten.bytes)?;
        Ok((report, verdicts))
    }

    fn describe(&self, Rewritten { bytes, report }: &Rewritten, file: &str) -> Report {
        let describe = |function: &FunctionReport| Function {
            name: function.name(bytes).into_owned(),
            file: file.to_owned(),
            sites: function.sites.named().collect(),
            entry: function.entry.map(|entry| entry.name()),
        };
        let list = |all: &[FunctionReport]| all.iter().filter(|_| self.options.list_functions).map(describe).collect();
        Report {
            object_count: 1,
            trampolines: report.trampolines(),
            sites: report.sites,
            kernels: list(&report.kernels),
            functions: list(&report.functions),
            ..Report::default()
        }
    }
}

fn merged((mut all, mut verdicts): Tally, (one, more_verdicts): Tally) -> Tally {
    all.object_count += one.object_count;
    all.trampolines += one.trampolines;
    all.sites += one.sites;
    all.kernels.extend(one.kernels);
    all.functions.extend(one.functions);
    verdicts.extend(more_verdicts);
    (all, verdicts)
}

fn failure(error: waveport_rewrite::Error, origin: &str) -> Error {
    let waveport_rewrite::Error::Refused(refusal) = &error else { return Error::failed(error).about(origin) };
    let mut refused = Error::refused(&error).about(origin);
    let (kernel, location) = (refusal.function.clone(), refusal.location.clone());
    refused.refusals.push(Refusal { kernel, location, reason: refusal.reason.into() });
    refused.object = Some(origin.to_owned());
    refused
}
