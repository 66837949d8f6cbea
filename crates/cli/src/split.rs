//! `waveport split`: splits a build artifact of TheRock, ROCm's build system, into a host part and one part for each
//! GPU.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use waveport::Error;
use waveport::split::artifact::{self, Artifact, Options};
use waveport::split::{Database, Report, Tally};
use waveport_process::messages::{count, printable};

use crate::options::TranslateTo;
use crate::output;

const BATCH: &str = "batch_artifact_parent_dir";

#[derive(clap::Args)]
pub struct Args {
    /// The artifact: a folder with an artifact_manifest.txt
    #[arg(long, value_name = "DIR", required_unless_present = BATCH)]
    artifact_dir: Option<PathBuf>,
    /// What the names of the output's folders start with, such as blas_lib
    #[arg(long, value_name = "NAME", required_unless_present = BATCH)]
    artifact_prefix: Option<String>,
    /// Split each artifact NAME_FAMILY in this folder instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["artifact_dir", "artifact_prefix"])]
    batch_artifact_parent_dir: Option<PathBuf>,
    /// The folder to write to; other runs may share it
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Also move these libraries' files to their GPUs' parts: rocblas, hipblaslt, hipsparselt, aotriton, miopen,
    /// composablekernel, hipkernelprovider, hotswap_cache
    #[arg(long, value_name = "NAME", num_args = 0..)]
    split_databases: Vec<Database>,
    /// Keep only these processors' code and files
    #[arg(long, value_name = "GFX", num_args = 0..)]
    gpu_targets: Vec<String>,
    #[command(flatten)]
    translate: TranslateTo,
    /// Write nothing, and prove that the output of the same command is right
    #[arg(long)]
    check: bool,
    /// Name each file that is rewritten or goes to a GPU's part
    #[arg(long)]
    verbose: bool,
    // Builds pass these to ROCm's splitter. This one runs no other program, and works in the output folder.
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let artifacts = match &args.batch_artifact_parent_dir {
        Some(parent) => Artifact::all_in(parent).map_err(Error::from)?,
        None => Vec::from_iter(
            args.artifact_dir.zip(args.artifact_prefix).map(|(folder, name)| Artifact::new(folder, name)),
        ),
    };
    let options = Options {
        output: args.output_dir,
        databases: args.split_databases,
        targets: args.gpu_targets,
        translation: args.translate.translation()?,
    };
    for artifact in &artifacts {
        let title = printable(&artifact.name);
        if args.check {
            let proof = artifact::check(artifact, &options).map_err(Error::from)?;
            proof.warnings.iter().for_each(|warning| log::warn!("{warning}"));
            let (wrappers, objects) = (count(proof.wrappers, "wrapper"), count(proof.code_objects, "code object"));
            let files = count(proof.files, "file");
            output::print(|out| Ok(writeln!(out, "{title}: {wrappers}, {objects} and {files} match the input")?))?;
        } else {
            print_report(&title, &artifact::split(artifact, &options).map_err(Error::from)?, args.verbose)?;
        }
    }
    Ok(())
}

/// Prints the table of sizes under a title.
pub fn print_report(title: &str, report: &Report, is_verbose: bool) -> Result<()> {
    report.details.iter().filter(|_| is_verbose).for_each(|detail| log::info!("{detail}"));
    report.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print(|out| {
        writeln!(out, "{title}")?;
        write_cells(out, ["target", "code objects", "files", "before", "after"])?;
        write_row(out, "host binaries", &report.host, true)?;
        report.kept.iter().try_for_each(|(arch, tally)| write_row(out, arch, tally, true))?;
        Ok(report.discarded.iter().try_for_each(|(arch, tally)| write_row(out, arch, tally, false))?)
    })
}

fn write_row(out: &mut dyn Write, name: &str, tally: &Tally, is_kept: bool) -> io::Result<()> {
    let (objects, files) = (tally.code_objects.to_string(), tally.files.to_string());
    let after = if is_kept { DecimalBytes(tally.output_size).to_string() } else { "discarded".into() };
    write_cells(out, [name, &objects, &files, &DecimalBytes(tally.input_size).to_string(), &after])
}

fn write_cells(out: &mut dyn Write, [name, objects, files, before, after]: [&str; 5]) -> io::Result<()> {
    writeln!(out, "  {name:<24}{objects:>12}{files:>8}{before:>12}{after:>12}")
}
