//! `cargo xtask rewrite-sweep`: rewrites whole packages for gfx1250 A0, then uses LLVM's tools to look for instructions
//! that still need a patch.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{corpus, process, setup};

#[derive(clap::Args)]
pub struct Args {
    /// Packages of the corpus
    #[arg(default_values = ["jax-rocm10-pjrt", "jax-rocm10-plugin"])]
    packages: Vec<String>,
    /// The program to test [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    waveport: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let waveport = args.waveport.map_or_else(process::release_binary, |it| Ok(path::absolute(it)?))?;
    let scan = process::workspace_root().join("tools/stepping_scan.py");
    for package in &args.packages {
        for flag in [None, Some("--entry-trampolines")] {
            let rewrite = |from: &Path, to: &Path| {
                process::run(Command::new(&waveport).arg("rewrite").arg(from).arg("-o").arg(to).args(flag))
            };
            let (once, twice) = (tempfile::tempdir()?, tempfile::tempdir()?);
            rewrite(&corpus::fetch(package)?, once.path())?;
            rewrite(once.path(), twice.path())?;
            ensure!(contents(once.path())? == contents(twice.path())?, "rewriting {package} again changes it");
            process::run(Command::new("python3").arg(&scan).arg(once.path()).args(flag))?;
        }
    }
    Ok(())
}

/// Of a folder's files, whatever their names.
fn contents(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let mut files = fs::read_dir(folder)?.map(|file| Ok(fs::read(file?.path())?)).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}
