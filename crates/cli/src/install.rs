//! `waveport install`: installs the program, its C libraries and their supporting files under a prefix.

use std::path::PathBuf;

use anyhow::Result;
use clap_complete::Shell;

use crate::manual;
use crate::options::Runtime;

/// Where each shell looks.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/waveport"),
    (Shell::Fish, "share/fish/vendor_completions.d/waveport.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_waveport"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder for `bin/`, `lib/`, `include/` and `share/`, such as /opt/waveport. Other files in it are kept
    #[arg(value_name = "PREFIX")]
    prefix: PathBuf,
    #[command(flatten, next_help_heading = "The runtime of kernel libraries")]
    runtime: Runtime,
}

pub fn run(args: Args) -> Result<()> {
    let mut documents = Vec::from(COMPLETIONS.map(|(shell, path)| (path, manual::completions(shell))));
    documents.push(("share/man/man1/waveport.1", manual::page()?));
    waveport_install::install(&args.prefix, args.runtime.parts(), &documents)?;
    log::info!("installed waveport in {}", args.prefix.display());
    Ok(())
}
