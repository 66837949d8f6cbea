//! `cargo xtask ray-check`: compares `--ray` with local runs, on a real Ray cluster that uses only the loopback
//! interface.

use std::process::Command;

use anyhow::Result;

use crate::{corpus, process, setup, triton};

pub fn run() -> Result<()> {
    setup::all()?;
    let mut python = Command::new(triton::install()?.join("bin/python"));
    python.arg(process::workspace_root().join("tools/ray_check.py")).arg(process::release_binary()?);
    process::run(python.arg(corpus::fetch("jax-rocm10-plugin")?).args(["translate", "cache", "aot"]))
}
