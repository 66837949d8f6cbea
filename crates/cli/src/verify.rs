//! `waveport verify`: runs two builds of the same kernels on made-up inputs, and compares them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde_json::{Value, json};
use waveport_object::{CodeObject, Kernel};
use waveport_target::TargetId;
use waveport_translate::best_source;
use waveport_verify::{Options, Report, Verdict, Verifier, tolerance};

use crate::emulate::Stepping;
use crate::failure::Failure;
use crate::input::{Input, Object, arches};
use crate::job::{Job, advance, plan, progress_bar};
use crate::output::{self, count};

/// Messages name at most this many kernels of one verdict. The list and `--json` have them all.
const MAX_KERNELS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The original code object, or anything that holds some
    source: PathBuf,
    /// What `translate` or `rewrite` made of it, or any other build of the same kernels
    output: PathBuf,
    /// Only this kernel, by symbol or demangled name; may be repeated
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,
    /// The source's code to run [default: the one that `translate` would choose]
    #[arg(long, value_name = "GFX")]
    from: Option<TargetId>,
    /// The output's code to run, if it has code for several processors
    #[arg(long, value_name = "GFX")]
    to: Option<TargetId>,
    /// Decides the inputs
    #[arg(long, value_name = "N", default_value_t = Options::default().seed)]
    seed: u64,
    /// The source's instructions that the search for each kernel's inputs may run
    #[arg(long, value_name = "N", default_value_t = Options::default().budget, value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    budget: u64,
    /// Which stepping of gfx1250 runs the output; a0 stops at each fault that `waveport rewrite` patches
    #[arg(long, value_enum, ignore_case = true, default_value = "b0")]
    stepping: Stepping,
    /// Print each kernel's verdict as JSON
    #[arg(long)]
    json: bool,
}

/// The verdicts on some kernels, and what it takes to get them again.
pub struct Verification {
    reports: Vec<Report>,
    /// It lacks only the kernel.
    command: String,
}

pub fn run(args: Args) -> Result<()> {
    let (source, output) = (Input::open(&args.source)?, Input::open(&args.output)?);
    let to = args.to.map_or_else(|| only_target(&output), Ok)?;
    let present: Vec<_> = source.labels()?.iter().filter_map(|label| label.target).collect();
    let from = args.from.or_else(|| best_source(to, &present)).or(present.iter().copied().max()).unwrap_or(to);
    let [sources, outputs]: [Vec<Object<'_>>; 2] =
        [source.objects(Some(from))?.collect::<Result<_>>()?, output.objects(Some(to))?.collect::<Result<_>>()?];
    let [parsed_sources, parsed_outputs]: [Result<Vec<_>>; 2] =
        [&sources, &outputs].map(|objects| objects.par_iter().map(Object::parse).collect());
    let (parsed_sources, parsed_outputs) = (parsed_sources?, parsed_outputs?);

    let jobs = plan(&sources, &parsed_sources, &args.kernels, &args.source)?;
    let counterparts = counterparts(&jobs, &outputs, &parsed_outputs, to);
    if counterparts.iter().all(Option::is_none) && jobs.iter().any(|job| !job.kernels.is_empty()) {
        bail!("{} has none of the kernels that are wanted from {}", args.output.display(), args.source.display());
    }
    let options = Options { seed: args.seed, budget: args.budget, is_output_on_a0: args.stepping == Stepping::A0 };
    let pairs: Vec<_> =
        jobs.iter().zip(counterparts).map(|(job, output)| (job.code, output, &job.kernels[..])).collect();
    let flags = [("--from", (present.len() > 1).then_some(from)), ("--to", args.to)];
    let flags: String = flags.iter().filter_map(|(flag, target)| Some(format!(" {flag} {}", (*target)?))).collect();
    let verification = Verification::new(compare(&pairs, options), &args.source, &args.output, options, &flags);
    match args.json {
        true => output::print_json(&verification.json())?,
        false => verification.print()?,
    }
    verification.conclude("")
}

fn only_target(output: &Input) -> Result<TargetId> {
    let labels = output.labels()?;
    let mut targets = labels.iter().filter_map(|label| label.target);
    let first =
        targets.next().with_context(|| format!("{} has no code for a known processor", output.path().display()))?;
    if targets.any(|other| other != first) {
        let message = format!("{} has code for {}", output.path().display(), arches(&labels).join(", "));
        bail!(Failure::new(message).help("`--to` picks one"));
    }
    Ok(first)
}

/// For each job, the output that has most of its kernels. Several objects can have kernels of one name, so a tie goes
/// to the one that is named after the source's, and then to the one in the same position.
fn counterparts<'a>(
    jobs: &[Job<'_>],
    outputs: &[Object<'_>],
    parsed: &'a [CodeObject<'a>],
    to: TargetId,
) -> Vec<Option<&'a CodeObject<'a>>> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for (index, code) in parsed.iter().enumerate() {
        code.kernels().iter().for_each(|kernel| holders.entry(&kernel.name).or_default().push(index));
    }
    let counterpart = |job: &Job<'_>| {
        let mut shared = vec![0_usize; parsed.len()];
        job.code
            .kernels()
            .iter()
            .filter_map(|kernel| holders.get(&kernel.name))
            .flatten()
            .for_each(|&index| shared[index] += 1);
        let names = [job.object.file_name_for(&to.to_string()), job.object.file_name()];
        let rank = |&index: &usize| {
            let is_namesake = outputs[index].file.is_some_and(|file| names.iter().any(|name| file.ends_with(name)));
            (is_namesake, shared[index], outputs[index].bundle == job.object.bundle)
        };
        let candidates = job.kernels.iter().filter_map(|kernel| holders.get(&kernel.name)).flatten().copied();
        candidates.max_by_key(rank).map(|index| &parsed[index])
    };
    jobs.iter().map(counterpart).collect()
}

/// A source, its output if there is one, and the source's kernels to compare.
type Pair<'a> = (&'a CodeObject<'a>, Option<&'a CodeObject<'a>>, &'a [&'a Kernel]);

fn compare(pairs: &[Pair<'_>], options: Options) -> Vec<Report> {
    let bar = progress_bar("verifying", pairs.iter().map(|pair| pair.2.len() as u64).sum());
    let reports = pairs.par_iter().flat_map(|&(source, output, kernels)| {
        let (verifier, bar) = (output.map(|output| Verifier::new(source, output, options)), &bar);
        kernels.par_iter().with_max_len(1).map(move |kernel| {
            let report = verifier.as_ref().map_or_else(|| Report::missing(kernel), |it| it.kernel(kernel));
            advance(bar, 1);
            report
        })
    });
    let reports = reports.collect();
    bar.finish_and_clear();
    reports
}

/// For `--verify`: each item is a source, the bytes of its output, and the kernels to compare.
pub fn outputs<'a>(
    objects: impl Iterator<Item = (&'a CodeObject<'a>, &'a [u8], Vec<&'a Kernel>)>,
    options: Options,
) -> Result<Vec<Report>> {
    let parsed = objects.map(|(source, bytes, kernels)| {
        Ok((source, CodeObject::parse(bytes).context("the output is malformed")?, kernels))
    });
    let parsed: Vec<_> = parsed.collect::<Result<_>>()?;
    let pairs: Vec<_> = parsed.iter().map(|(source, output, kernels)| (*source, Some(output), &kernels[..])).collect();
    Ok(compare(&pairs, options))
}

/// One word for a POSIX shell.
fn quote(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+./:=@".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Verification {
    fn new(reports: Vec<Report>, source: &Path, output: &Path, options: Options, flags: &str) -> Self {
        // A path that starts with a dash would be read as an option.
        let word = |path: &Path| {
            quote(&format!("{}{}", if path.to_string_lossy().starts_with('-') { "./" } else { "" }, path.display()))
        };
        let mut command = format!("waveport verify {} {}{flags} --seed {}", word(source), word(output), options.seed);
        if options.budget != Options::default().budget {
            command += &format!(" --budget {}", options.budget);
        }
        if options.is_output_on_a0 {
            command += " --stepping a0";
        }
        Self { reports, command }
    }

    /// Of [`outputs`], for a command that is about to write them.
    pub fn before_writing(
        reports: Vec<Report>,
        source: &Path,
        output: &Path,
        from: TargetId,
        options: Options,
    ) -> Self {
        Self::new(reports, source, output, options, &format!(" --from {from}"))
    }

    pub fn found_difference(&self) -> bool {
        self.with(Verdict::Different).next().is_some()
    }

    fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Report> {
        self.reports.iter().filter(move |report| report.verdict == verdict)
    }

    fn reproduction(&self, report: &Report) -> Option<String> {
        (report.verdict == Verdict::Different).then(|| format!("{} --kernel {}", self.command, quote(&report.name)))
    }

    pub fn json(&self) -> Value {
        let entry = |report: &Report| {
            let [source, output] = report.stats.map(|stats| {
                json!({ "instructions": stats.instructions, "memory": stats.memory, "cross_lane": stats.cross_lane })
            });
            let reason = self
                .reproduction(report)
                .map_or_else(|| report.reason.clone(), |command| format!("{}; to reproduce: {command}", report.reason));
            json!({
                "name": report.name,
                "verdict": report.verdict.name(),
                "reason": reason,
                "inputs": report.inputs,
                "coverage": report.coverage,
                "used_tolerance": report.used_tolerance,
                "address": report.address.map(|address| format!("{address:#x}")),
                "launch": report.launch,
                "reproduce": self.reproduction(report),
                "executed": { "source": source, "output": output },
            })
        };
        json!({ "kernels": self.reports.iter().map(entry).collect::<Vec<_>>(), "tolerance": tolerance() })
    }

    fn print(&self) -> Result<()> {
        output::print(|out| {
            for Report { name, verdict, reason, .. } in &self.reports {
                writeln!(out, "{:12} {}: {}", verdict.name(), output::printable(name), output::printable(reason))?;
            }
            Ok(())
        })
    }

    /// For `--verify`, which prints no list of verdicts.
    pub fn conclude_unwritten(&self) -> Result<()> {
        for Report { name, reason, .. } in self.with(Verdict::Inconclusive).take(MAX_KERNELS_SHOWN) {
            output::warn(format_args!("`{}` could not be verified: {reason}", output::printable(name)));
        }
        self.conclude("nothing was written; without `--verify` it is, and then ")
    }

    /// Prints the totals, and fails if any kernel differs.
    fn conclude(&self, precondition: &str) -> Result<()> {
        let [same, different, inconclusive] =
            [Verdict::Same, Verdict::Different, Verdict::Inconclusive].map(|verdict| self.with(verdict).count());
        let all = count(self.reports.len(), "kernel");
        output::message(format_args!(
            "compared {all}: {same} same, {different} different, {inconclusive} inconclusive"
        ));
        if self.with(Verdict::Same).any(|report| report.used_tolerance) {
            output::message(format_args!("the tolerance: {}", tolerance()));
        }
        let Some(command) = self.reports.iter().find_map(|report| self.reproduction(report)) else { return Ok(()) };
        let describe = |report: &Report| {
            let launch = report.launch.as_ref().map(|launch| format!("\n  with {launch}")).unwrap_or_default();
            format!("`{}` is different{launch}\n  {}", output::printable(&report.name), report.reason)
        };
        let shown: Vec<_> = self.with(Verdict::Different).take(MAX_KERNELS_SHOWN).map(describe).collect();
        bail!(Failure::new(shown.join("\nerror: ")).help(format_args!("{precondition}this reproduces it: {command}")))
    }
}
