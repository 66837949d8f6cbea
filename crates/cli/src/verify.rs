//! `waveport verify`: runs two builds of the same kernels on generated inputs, and compares their results.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use waveport::verify::{MAX_KERNELS_SHOWN, Options, Report, Search, Verdict, Verification, tolerance};
use waveport::{Input, TargetId, short_name};
use waveport_process::messages::{count, printable};

use crate::options::Stepping;
use crate::output;
use crate::progress::with_bar;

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
    #[arg(long, value_name = "N", default_value_t = Search::default().seed)]
    seed: u64,
    /// The source's instructions that the search for each kernel's inputs may run
    #[arg(long, value_name = "N", default_value_t = Search::default().budget, value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    budget: u64,
    /// Which stepping of gfx1250 runs the output; a0 stops at each fault that `waveport rewrite` patches
    #[arg(long, value_enum, ignore_case = true, default_value = "b0")]
    stepping: Stepping,
    /// Print each kernel's verdict as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (source, output) = (Input::open(&args.source)?, Input::open(&args.output)?);
    let search = Search { seed: args.seed, budget: args.budget, is_output_on_a0: args.stepping == Stepping::A0 };
    let options = Options { kernels: args.kernels, from: args.from, to: args.to, search };
    let verification = with_bar(|progress| waveport::verify(&source, &output, &options, progress))?;
    if args.json {
        output::print_json(&json(&verification))?;
    } else {
        output::print(|out| {
            for Report { name, verdict, reason, .. } in &verification.reports {
                writeln!(out, "{:12} {}: {}", verdict.name(), printable(name), printable(reason))?;
            }
            Ok(())
        })?;
    }
    conclude(&verification)
}

pub fn json(verification: &Verification) -> Value {
    let entry = |report: &Report| {
        let [source, output] = report.stats.map(|stats| {
                json!({ "instructions": stats.instructions, "memory": stats.memory(), "cross_lane": stats.cross_lane })
            });
        let reason = verification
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
            "reproduce": verification.reproduction(report),
            "executed": { "source": source, "output": output },
        })
    };
    json!({ "kernels": verification.reports.iter().map(entry).collect::<Vec<_>>(), "tolerance": tolerance() })
}

/// For `--verify`, which prints no list of verdicts.
pub fn conclude_without_list(verification: &Verification) -> Result<()> {
    for Report { name, reason, .. } in verification.with_verdict(Verdict::Inconclusive).take(MAX_KERNELS_SHOWN) {
        log::warn!("`{}` could not be verified: {reason}", short_name(name));
    }
    conclude(verification)
}

/// Prints the totals, and fails if any kernel differs.
fn conclude(verification: &Verification) -> Result<()> {
    let [same, different, inconclusive] = [Verdict::Same, Verdict::Different, Verdict::Inconclusive]
        .map(|verdict| verification.with_verdict(verdict).count());
    let all = count(verification.reports.len(), "kernel");
    log::info!("compared {all}: {same} same, {different} different, {inconclusive} inconclusive");
    if verification.with_verdict(Verdict::Same).any(|report| report.used_tolerance) {
        log::info!("the tolerance: {}", tolerance());
    }
    Ok(verification.check_differences()?)
}
