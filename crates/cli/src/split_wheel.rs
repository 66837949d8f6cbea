//! `waveport split-wheel`: splits a Python wheel into a host wheel and one wheel for each GPU.

use std::path::PathBuf;

use anyhow::Result;
use waveport::Error;
use waveport::split::Compression;
use waveport::split::{Database, wheel};
use waveport_process::messages::printable;

use crate::options::TranslateTo;
use crate::split::print_report;

#[derive(clap::Args)]
pub struct Args {
    /// A .whl file, or an unpacked wheel
    #[arg(long, value_name = "WHEEL")]
    input: PathBuf,
    /// The folder to write the wheels to
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// What the names of the device packages start with, such as amd-torch-device
    #[arg(long, value_name = "NAME")]
    device_package_prefix: String,
    /// The wheel's folder whose binaries are split, such as torch/
    #[arg(long, value_name = "DIR")]
    overlay_root: String,
    /// More requirements for each device wheel; @GFXARCH@ stands for its processor
    #[arg(long, value_name = "REQUIREMENT", num_args = 0..)]
    device_requires_dist: Vec<String>,
    /// Also move the database files of this kind of wheel to the device wheels
    #[arg(long, value_parser = ["torch-fat"])]
    wheel_type: Option<String>,
    /// The libraries whose database files move, in place of the wheel type's; the names are those of `split`
    #[arg(long, value_name = "NAME", num_args = 0..)]
    databases: Option<Vec<Database>>,
    #[command(flatten)]
    translate: TranslateTo,
    /// How the archives store code objects
    #[arg(long, value_parser = ["zstd", "none"], default_value = "zstd")]
    compression: String,
    /// zstd's level, from 1 to 22
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=22), default_value_t = 3)]
    compression_level: i32,
    /// Write .whl files, or unpacked wheels
    #[arg(long, value_parser = ["wheel", "directory"], default_value = "wheel")]
    output_format: String,
    /// Also write a host wheel from which an installer picks the device wheels itself (PEP 817)
    #[arg(long)]
    generate_variant_wheel: bool,
    /// The end of that wheel's name
    #[arg(long, value_name = "LABEL", default_value = "variant")]
    variant_label: String,
    /// Where to unpack the input [default: the output folder]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Option<PathBuf>,
    /// The number of threads [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Name each file that is rewritten or goes to a device wheel
    #[arg(long)]
    verbose: bool,
    // Builds pass this to ROCm's splitter. This one runs no other program.
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let preset = args.wheel_type.map(|_| Database::of_torch().to_vec());
    let zstd = Compression::Zstd { level: args.compression_level };
    let options = wheel::Options {
        output: args.output_dir,
        device_prefix: args.device_package_prefix,
        overlay_root: args.overlay_root,
        device_requirements: args.device_requires_dist,
        databases: args.databases.or(preset).unwrap_or_default(),
        compression: if args.compression == "none" { Compression::None } else { zstd },
        unpacked: args.output_format == "directory",
        variant_label: args.generate_variant_wheel.then_some(args.variant_label),
        scratch: args.tmp_dir,
        translation: args.translate.translation()?,
    };
    let threads = rayon::ThreadPoolBuilder::new().num_threads(args.jobs.unwrap_or(0)).build()?;
    let (wheels, report) = threads.install(|| wheel::split(&args.input, &options)).map_err(Error::from)?;
    let paths: Vec<_> = wheels.iter().map(|path| printable(&path.display().to_string())).collect();
    print_report(&paths.join("\n"), &report, args.verbose)
}
