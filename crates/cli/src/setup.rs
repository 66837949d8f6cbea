//! `waveport setup`: installs LLVM for this user.

use anyhow::Result;
use waveport_install::llvm_setup::{DEFAULT_CHANNEL, install};

use crate::output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Args {
    /// The address of a mirror of conda-forge
    #[arg(long, value_name = "URL", default_value = DEFAULT_CHANNEL, hide_default_value = true)]
    channel: String,
}

pub fn run(args: Args) -> Result<()> {
    let (llc, is_new) = with_bar(|progress| install(&args.channel, progress))?;
    let done = if is_new { "installed" } else { "already installed:" };
    output::print(|out| Ok(writeln!(out, "{done} {}", llc.display())?))
}
