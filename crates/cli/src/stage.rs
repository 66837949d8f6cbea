//! `waveport stage`: writes waveport's libraries in the folder layout of AMD's HotSwap, so that the mirage launcher
//! loads them in HotSwap's place.

use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for `lib/`, `llvm-tools/` and `runtime/hotswap_py/`. Other files in it are kept
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    waveport_install::stage(&args.folder)?;
    log::info!("staged {}; set HOTSWAP_HOME to it", args.folder.display());
    Ok(())
}
