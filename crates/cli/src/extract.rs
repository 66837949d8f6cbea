//! `waveport extract`: writes a file's code objects to a folder.

use std::path::PathBuf;

use anyhow::Result;
use waveport::extract::Options;
use waveport::{Input, TargetId};

use crate::output::print_paths;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, or a bundle, library, program, kpack archive, wheel or folder that holds some
    file: PathBuf,
    /// Only the code for this processor, such as gfx942, gfx90a:xnack- or MI300X
    #[arg(long, value_name = "GFX")]
    arch: Option<TargetId>,
    /// The folder to write to; other files in it are kept
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Name each file after its id in the bundle, as ROCm's bulk_unbundle does
    #[arg(long)]
    name_by_id: bool,
}

pub fn run(Args { file, arch, output, name_by_id }: Args) -> Result<()> {
    print_paths(waveport::extract(&Input::open(file)?, &Options { output, arch, name_by_id })?)
}
