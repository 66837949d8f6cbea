//! Installs a Python environment with stock Triton and NumPy, for the tests and for `cargo xtask triton-sweep`.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{process, setup};

/// Names the environment's folder, for the tasks and the tests.
pub const VARIABLE: &str = "WAVEPORT_TRITON";

/// Returns its folder. One that the user names is used as it is.
pub fn install() -> Result<PathBuf> {
    if let Some(folder) = env::var_os(VARIABLE) {
        return Ok(path::absolute(folder)?);
    }
    let folder = process::target_dir().join("triton/venv");
    if !folder.join("bin/pip").exists() {
        setup::python()?;
        process::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
    }
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", "--requirement"];
    let requirements = process::workspace_root().join("tools/triton_suite/requirements.txt");
    process::run(Command::new(folder.join("bin/python")).args(install).arg(requirements))?;
    Ok(folder)
}
