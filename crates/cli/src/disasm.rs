//! `waveport disasm`: prints a file's instructions.

use std::path::PathBuf;

use anyhow::Result;
use waveport::disassemble::Options;
use waveport::{Input, TargetId};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, an offload bundle, or a library or program that holds some
    file: PathBuf,
    /// Only this kernel, by its symbol or demangled name
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only the code for this processor, such as gfx942, gfx90a:xnack- or MI300X
    #[arg(long, value_name = "GFX")]
    arch: Option<TargetId>,
}

pub fn run(Args { file, kernel, arch }: Args) -> Result<()> {
    let input = Input::open(file)?;
    output::print(|out| Ok(waveport::disassemble(&input, &Options { kernel, arch }, out)?))
}
