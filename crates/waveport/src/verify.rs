//! Runs two builds of the same kernels in the emulator, on generated inputs, and compares what they write.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use rayon::prelude::*;
use waveport_object::{CodeObject, Kernel, short_name};
use waveport_target::TargetId;
use waveport_translate::best_source;
use waveport_verify::Verifier;
pub use waveport_verify::{Options as Search, Report, Verdict, tolerance};

use crate::error::{Error, Result};
use crate::input::{Input, Object};
use crate::progress::{Meter, OnProgress};
use crate::selection::{Selection, select_all};

/// A message names no more kernels than this.
pub const MAX_KERNELS_SHOWN: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Symbols or demangled names. If it is empty, all of the source's kernels are compared.
    pub kernels: Vec<String>,
    /// The source's code to run. The default is the one that [`translate`](crate::translate()) would choose.
    pub from: Option<TargetId>,
    /// The output's code to run, if it has code for several processors.
    pub to: Option<TargetId>,
    pub search: Search,
}

/// The verdicts on some kernels, and what it takes to get them again.
#[derive(Debug)]
pub struct Verification {
    pub reports: Vec<Report>,
    /// The command line, which lacks only the kernel.
    command: String,
    /// Whether a difference has kept the output from being written.
    is_unwritten: bool,
}

/// A difference is a verdict, not an error.
///
/// ```
/// use waveport::verify::{Options, Verdict};
/// use waveport::{Input, Processor, verify};
///
/// # let build = |source| waveport_testkit::compile_c(source, Processor::GFX942, &[]);
/// let source = Input::from_bytes("source", &build("KERNEL void k(u32 *p) { p[THREAD_X] += 5; }"))?;
/// let output = Input::from_bytes("output", &build("KERNEL void k(u32 *p) { p[THREAD_X] |= 5; }"))?;
/// let verification = verify(&source, &output, &Options::default(), &|_| {})?;
/// assert_eq!(verification.reports[0].verdict, Verdict::Different);
/// # Ok::<(), waveport::Error>(())
/// ```
pub fn verify(source: &Input, output: &Input, options: &Options, progress: OnProgress<'_>) -> Result<Verification> {
    let to = options.to.map_or_else(|| only_target(output), Ok)?;
    let present = source.target_ids()?;
    let from = options.from.or_else(|| best_source(to, &present)).or(present.iter().copied().max()).unwrap_or(to);
    let sources: Vec<Object<'_>> = source.objects(Some(from))?.collect::<anyhow::Result<_>>()?;
    let outputs: Vec<Object<'_>> = output.objects(Some(to))?.collect::<anyhow::Result<_>>()?;
    let [parsed_sources, parsed_outputs]: [anyhow::Result<Vec<_>>; 2] =
        [&sources, &outputs].map(|objects| objects.par_iter().map(Object::parse).collect());
    let (parsed_sources, parsed_outputs) = (parsed_sources?, parsed_outputs?);

    let selections = select_all(&sources, &parsed_sources, &options.kernels, source.path())?;
    let counterparts = counterparts(&selections, &outputs, &parsed_outputs, to);
    if counterparts.iter().all(Option::is_none) && selections.iter().any(|it| !it.kernels.is_empty()) {
        let [output, source] = [output, source].map(|it| it.path().display());
        return Err(Error::failed(format_args!("{output} has none of the kernels that are wanted from {source}")));
    }
    let pairs =
        Vec::from_iter(selections.iter().zip(counterparts).map(|(it, output)| (it.code, output, &it.kernels[..])));
    let flags = [("--from", (present.len() > 1).then_some(from)), ("--to", options.to)];
    let flags: String = flags.iter().filter_map(|(flag, target)| Some(format!(" {flag} {}", (*target)?))).collect();
    let command = command_line(source.path(), output.path(), options.search, &flags);
    Ok(Verification { reports: compare(&pairs, options.search, progress), command, is_unwritten: false })
}

fn only_target(output: &Input) -> Result<TargetId> {
    let (targets, path) = (output.target_ids()?, output.path().display());
    let &first = targets.first().with_context(|| format!("{path} has no code for a known processor"))?;
    if targets.iter().any(|&other| other != first) {
        let message = format!("{path} has code for {}", output.targets()?.join(", "));
        return Err(Error::failed(message).with_help("`--to` picks one"));
    }
    Ok(first)
}

/// For each selection, the output that has most of its kernels. Several objects can have kernels of one name, so a tie
/// goes to the one that is named after the source's, and then to the one in the same position.
fn counterparts<'a>(
    selections: &[Selection<'_>],
    outputs: &[Object<'_>],
    parsed: &'a [CodeObject<'a>],
    to: TargetId,
) -> Vec<Option<&'a CodeObject<'a>>> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for (index, code) in parsed.iter().enumerate() {
        code.kernels().iter().for_each(|kernel| holders.entry(&kernel.name).or_default().push(index));
    }
    let counterpart = |selection: &Selection<'_>| {
        let mut shared = vec![0_usize; parsed.len()];
        selection
            .code
            .kernels()
            .iter()
            .filter_map(|kernel| holders.get(&kernel.name))
            .flatten()
            .for_each(|&index| shared[index] += 1);
        let names = [selection.object.file_name_for(&to.to_string()), selection.object.file_name()];
        let rank = |&index: &usize| {
            let is_namesake = outputs[index].file.is_some_and(|file| names.iter().any(|name| file.ends_with(name)));
            (is_namesake, shared[index], outputs[index].bundle == selection.object.bundle)
        };
        let candidates = selection.kernels.iter().filter_map(|kernel| holders.get(&kernel.name)).flatten().copied();
        candidates.max_by_key(rank).map(|index| &parsed[index])
    };
    selections.iter().map(counterpart).collect()
}

/// A source, its output if there is one, and the source's kernels to compare.
type Pair<'a> = (&'a CodeObject<'a>, Option<&'a CodeObject<'a>>, &'a [&'a Kernel]);

fn compare(pairs: &[Pair<'_>], search: Search, progress: OnProgress<'_>) -> Vec<Report> {
    let meter = &Meter::start("verifying", pairs.iter().map(|pair| pair.2.len() as u64).sum(), progress);
    let reports = pairs.par_iter().flat_map(|&(source, output, kernels)| {
        let verifier = output.map(|output| Verifier::new(source, output, search));
        kernels.par_iter().with_max_len(1).map(move |kernel| {
            let report = verifier.as_ref().map_or_else(|| Report::missing(kernel), |it| it.kernel(kernel));
            meter.advance(1);
            report
        })
    });
    reports.collect()
}

/// Compares kernels of `source` with those of a code object that has just been made of it.
pub(crate) fn output(
    source: &CodeObject<'_>,
    output: &[u8],
    kernels: &[&Kernel],
    search: Search,
    progress: OnProgress<'_>,
) -> anyhow::Result<Vec<Report>> {
    let output = CodeObject::parse(output).context("the output is malformed")?;
    Ok(compare(&[(source, Some(&output), kernels)], search, progress))
}

/// One word for a POSIX shell.
fn quote(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+./:=@".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn command_line(source: &Path, output: &Path, search: Search, flags: &str) -> String {
    // A path that starts with a dash would be read as an option.
    let word = |path: &Path| {
        quote(&format!("{}{}", if path.to_string_lossy().starts_with('-') { "./" } else { "" }, path.display()))
    };
    let mut command = format!("waveport verify {} {}{flags} --seed {}", word(source), word(output), search.seed);
    if search.budget != Search::default().budget {
        command += &format!(" --budget {}", search.budget);
    }
    if search.is_output_on_a0 {
        command += " --stepping a0";
    }
    command
}

impl Verification {
    /// For a job that writes its output only if no kernel differs.
    pub(crate) fn of_unwritten(
        reports: Vec<Report>,
        source: &Input,
        output: Option<&Path>,
        from: TargetId,
        search: Search,
    ) -> Self {
        let command =
            command_line(source.path(), output.unwrap_or("OUTPUT".as_ref()), search, &format!(" --from {from}"));
        Self { reports, command, is_unwritten: true }
    }

    pub fn with_verdict(&self, verdict: Verdict) -> impl Iterator<Item = &Report> {
        self.reports.iter().filter(move |report| report.verdict == verdict)
    }

    pub fn found_difference(&self) -> bool {
        self.with_verdict(Verdict::Different).next().is_some()
    }

    /// The command that shows a kernel's difference again. `None` for any other verdict.
    pub fn reproduction(&self, report: &Report) -> Option<String> {
        (report.verdict == Verdict::Different).then(|| format!("{} --kernel {}", self.command, quote(&report.name)))
    }

    /// Fails if any kernel differs.
    pub fn check_differences(&self) -> Result<()> {
        let Some(command) = self.reports.iter().find_map(|report| self.reproduction(report)) else { return Ok(()) };
        let describe = |report: &Report| {
            let launch = report.launch.as_ref().map(|launch| format!("\n  with {launch}")).unwrap_or_default();
            format!("`{}` is different{launch}\n  {}", short_name(&report.name), report.reason)
        };
        let shown: Vec<_> = self.with_verdict(Verdict::Different).take(MAX_KERNELS_SHOWN).map(describe).collect();
        let precondition =
            if self.is_unwritten { "nothing was written; without `--verify` it is, and then " } else { "" };
        Err(Error::failed(shown.join("\nerror: "))
            .with_help(format_args!("{precondition}this reproduces it: {command}")))
    }
}
