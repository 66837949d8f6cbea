//! `waveport port`: writes a copy of installed software that runs on other GPUs.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use serde_json::{Value, json};
use waveport::ErrorKind;
use waveport::port::{AttentionKernels, Counts, Options, Report, Row, used_kernels};
use waveport_install::libraries::{self, AOT_RUNTIME, INTERCEPT};
use waveport_process::messages::{count, printable};

use crate::options::{Check, EngineChoice, Gpus, Ray};
use crate::output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Args {
    /// A program, a shared library, a file of GPU code, a folder or a wheel
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    gpus: Gpus,
    /// The folder to write
    #[arg(short, long, value_name = "DIR", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// The code to translate, for all libraries or as in rocblas=gfx90a,app=gfx1100 [default: the best of each]
    #[arg(long, value_name = "[NAME=]GFX")]
    from: Vec<String>,
    /// Translate now only the kernels in this log, which HSA_HOTSWAP_PROOF_LOG makes `waveport run` write
    #[arg(long, value_name = "LOG")]
    only_used: Option<PathBuf>,
    /// Replace AOTriton with these packs of `aot build --flash` [default: build them, if AOTriton lacks a GPU]
    #[arg(long, value_name = "DIR")]
    attention_packs: Option<PathBuf>,
    #[command(flatten)]
    choice: EngineChoice,
    /// If some kernels are refused, still write the copy
    #[arg(long)]
    keep_going: bool,
    /// Only print the plan, with its size
    #[arg(long)]
    dry_run: bool,
    /// Compare every transcoded kernel with its source, and not only a sample
    #[arg(long, conflicts_with = "no_verify")]
    compare_all: bool,
    #[command(flatten)]
    check: Check,
    /// Neither use nor fill the cache of translations
    #[arg(long)]
    no_cache: bool,
    /// Print the table and the refusals as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: Ray,
}

pub fn run(args: Args) -> Result<()> {
    let options = Options {
        targets: args.gpus.get(),
        output: args.output.unwrap_or_default(),
        hook: libraries::find(INTERCEPT)?,
        attention_runtime: libraries::find(AOT_RUNTIME).ok(),
        attention_packs: args.attention_packs,
        sources: args.from.join(","),
        only: args.only_used.as_deref().map(used_kernels).transpose()?,
        engine: args.choice.get()?,
        check: args.check.is_on() || args.compare_all,
        compares_all: args.compare_all,
        use_cache: !args.no_cache,
        keep_going: args.keep_going,
        dry_run: args.dry_run,
    };
    let workers = args.cluster.workers()?;
    let report = match with_bar(|progress| waveport::port(&args.paths, &options, &workers, progress)) {
        Err(error) if args.json && error.kind == ErrorKind::Refused => {
            output::print_json(&report_json(&Report::default()))?;
            return Err(error.into());
        }
        report => report?,
    };
    match args.json {
        true => output::print_json(&report_json(&report))?,
        false => output::print(|out| Ok(write_table(out, &report, &options)?))?,
    }
    if args.keep_going && !report.refusals.is_empty() {
        log::warn!(
            "{} refused, and will fail if launched; `--json` lists them",
            count(report.refusals.len(), "kernel")
        );
        return Ok(());
    }
    Ok(report.check_refusals()?)
}

fn write_table(out: &mut dyn Write, report: &Report, options: &Options) -> io::Result<()> {
    let width = report.rows.iter().map(|row| row.library.chars().count()).fold("library".len(), usize::max);
    let columns = if options.only.is_some() { 6 } else { 5 };
    let mut write_row = |[library, from, to]: [&str; 3], cells: [String; 6]| {
        let cells = String::from_iter(
            cells[..columns].iter().flat_map(|cell| format!("{cell:>12}").chars().collect::<Vec<_>>()),
        );
        writeln!(out, "{library:width$}  {from:9} {to:7}{cells}")
    };
    let titles = ["native", "retagged", "transcoded", "compiled", "refused", "deferred"];
    write_row(["library", "from", "to"], titles.map(String::from))?;
    for Row { library, target, source, counts, .. } in &report.rows {
        let Counts { native, retagged, transcoded, compiled, refused, deferred } = counts;
        let names = [&*printable(library), source.map_or("none", |it| it.processor.name()), target.name()];
        write_row(names, [native, retagged, transcoded, compiled, refused, deferred].map(ToString::to_string))?;
    }
    for kernels in &report.attention {
        match kernels {
            AttentionKernels::Aotriton => writeln!(out, "attention: AOTriton's own images serve these GPUs")?,
            AttentionKernels::Waveport => writeln!(out, "attention: waveport's kernels take the place of AOTriton's")?,
            AttentionKernels::None => writeln!(out, "attention: none on the GPUs that this release of AOTriton lacks")?,
        }
    }
    match DecimalBytes(report.size) {
        size if report.has_output => writeln!(out, "wrote {}, with {size} of files", options.output.display()),
        size if options.dry_run => writeln!(out, "the copy would have about {size} of files"),
        _ => Ok(()),
    }
}

fn report_json(report: &Report) -> Value {
    let libraries = report.rows.iter().map(|Row { library, target, source, counts, .. }| {
        let mut row = json!(counts);
        row["name"] = library.clone().into();
        row["source"] = source.map(|source| source.processor.name()).into();
        row["target"] = target.name().into();
        row
    });
    let refusals = report.refusals.iter().map(|(row, refusal)| {
        let Row { library, target, .. } = &report.rows[*row];
        json!({ "library": library, "target": target.name(), "kernel": refusal.kernel, "reason": refusal.to_string() })
    });
    json!({
        "libraries": Vec::from_iter(libraries),
        "refusals": Vec::from_iter(refusals),
        "attention": Vec::from_iter(report.attention.iter().map(|kernels| format!("{kernels:?}").to_lowercase())),
        "bytes": report.size,
        "written": report.has_output,
    })
}
