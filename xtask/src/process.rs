//! Runs Cargo and other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The values of waveport's `--engine`.
pub const ENGINES: [&str; 3] = ["auto", "transcode", "llvm"];

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

pub fn target_dir() -> PathBuf {
    workspace_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root());
    cargo
}

/// Runs `command` on this terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    ensure!(status.success(), "`{}` failed ({status})", words.join(" ".as_ref()).display());
    Ok(())
}

/// Builds the optimised `waveport` and its libraries, and returns its path.
pub fn release_binary() -> Result<PathBuf> {
    run(cargo().args(["build", "--release"]))?;
    Ok(target_dir().join("release/waveport"))
}
