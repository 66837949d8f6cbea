//! `waveport translate`: translates a file's kernels for another processor.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use waveport::translate::{Options, Outcome, Report, Route};
use waveport::{ErrorKind, Input, Refusal, TargetId};
use waveport_process::messages::count;

use crate::options::{Check, EngineChoice, Ray};
use crate::progress::with_bar;
use crate::{output, verify};

#[derive(clap::Args)]
pub struct Args {
    /// A code object, an offload bundle, or a library or program that holds some
    file: PathBuf,
    /// The processor to translate for, such as gfx942, gfx950:xnack- or MI300X
    #[arg(long, value_name = "GFX")]
    to: TargetId,
    /// The code object to write, or the folder for them if FILE holds any number
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The code to translate [default: the one that will run best on the target]
    #[arg(long, value_name = "GFX")]
    from: Option<TargetId>,
    /// Only this kernel, by symbol or demangled name; may be repeated
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,
    #[command(flatten)]
    choice: EngineChoice,
    /// Let the two source waves in each target wave take turns even where they need not; implies `--engine llvm`
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<ForcedMode>,
    /// If some kernels are refused, still write the others
    #[arg(long)]
    keep_going: bool,
    /// Also compare the output with the source at length, as `verify` does, and write it only if no kernel differs
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    check: Check,
    /// Neither use nor fill the cache of translations
    #[arg(long)]
    no_cache: bool,
    /// Print each kernel's outcome as JSON
    #[arg(long)]
    json: bool,
    /// Show the time that each phase took
    #[arg(long, conflicts_with = "ray")]
    time: bool,
    /// Leave the LLVM IR and the other intermediate files in this folder; implies `--engine llvm`
    #[arg(long, value_name = "DIR", conflicts_with = "ray")]
    keep_files: Option<PathBuf>,
    #[command(flatten)]
    cluster: Ray,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ForcedMode {
    Interleaved,
}

pub fn run(args: Args) -> Result<()> {
    let (input, workers) = (Input::open(&args.file)?, args.cluster.workers()?);
    let options = Options {
        target: args.to,
        from: args.from,
        kernels: args.kernels,
        output: Some(args.output.clone()),
        engine: args.choice.engine,
        keep_going: args.keep_going,
        check: args.check.is_on(),
        verify: args.verify,
        // The cache does not store times.
        use_cache: !args.no_cache && !args.time,
        always_interleave: args.mode.is_some(),
        keep_files_in: args.keep_files,
    };
    let report = match with_bar(|progress| waveport::translate(&input, &options, &workers, progress)) {
        Err(error) if args.json && error.kind == ErrorKind::Refused => {
            let kernels = error.refusals.iter().map(untried_kernel_json);
            output::print_json(&json!({ "kernels": Vec::from_iter(kernels) }))?;
            return Err(error.into());
        }
        report => report?,
    };
    for (phase, time) in report.timings.iter().filter(|_| args.time) {
        log::info!("{phase:>16} {:9.3} s", time.as_secs_f64());
    }
    if report.has_output {
        let done = match report.route {
            Route::Native => "passed through",
            Route::Retag => "retagged",
            Route::Translate => "translated",
        };
        let kernels = count(report.kernels.len() - report.refusals().count(), "kernel");
        log::info!("{done} {kernels} from {} to {}: {}", report.from.processor, args.to, args.output.display());
    }
    if args.json {
        output::print_json(&report_json(&report))?;
    }
    report.verification.iter().try_for_each(verify::conclude_without_list)?;
    Ok(report.check_refusals()?)
}

fn report_json(report: &Report) -> Value {
    let kernels = report.kernels.iter().map(kernel_json);
    let mut document = json!({ "kernels": Vec::from_iter(kernels) });
    report.verification.iter().for_each(|verification| document["verification"] = verify::json(verification));
    document
}

fn kernel_json(Outcome { name, result, method, declined }: &Outcome) -> Value {
    json!({
        "name": name,
        "status": if result.is_ok() { "translated" } else { "refused" },
        "mode": result.as_ref().ok().map(|mode| mode.name()),
        "reason": result.as_ref().err().map(ToString::to_string),
        "engine": method.name(),
        "declined": declined.as_ref().map(ToString::to_string),
    })
}

/// For a kernel that was refused with its whole code object.
fn untried_kernel_json(refusal: &Refusal) -> Value {
    json!({
        "name": refusal.kernel,
        "status": "refused",
        "mode": null,
        "reason": refusal.to_string(),
        "engine": null,
        "declined": null,
    })
}
