//! `cargo xtask instructions`: generates `docs/instructions.md`, the reference of processors and instructions.

use std::fs;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::process;

pub fn run() -> Result<()> {
    let mut example = process::cargo();
    let output = example.args(["run", "--quiet", "--example", "reference"]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the page could not be made");
    Ok(fs::write(process::workspace_root().join("docs/instructions.md"), output.stdout)?)
}
