//! Finds the Python environment that has stock Triton and NumPy. `cargo xtask test` creates it.

use std::env;
use std::path::{Path, PathBuf};

/// Its `python3`: in `WAVEPORT_TRITON`, or else in the workspace's `target/triton/venv`.
#[track_caller]
pub fn python() -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/triton/venv");
    let python = env::var_os("WAVEPORT_TRITON").map_or_else(default, PathBuf::from).join("bin/python3");
    assert!(python.exists(), "{} is missing; `cargo xtask test` installs it", python.display());
    python
}
