//! Benchmarks building and calling a kernel library, against Triton itself and AOTriton's AKS2 files.

use std::process::Command;

use anyhow::Result;

use super::Bench;
use crate::{process, triton};

impl Bench {
    pub(super) fn kernel_library(&self) -> Result<()> {
        let mut python = Command::new(triton::install()?.join("bin/python"));
        python.current_dir(process::workspace_root().join("tools")).args(["-B", "-m", "aot_suite.bench"]);
        let timer = [env!("CARGO"), "bench", "--quiet", "--package", "waveport-aot-pack", "--bench", "call", "--"];
        process::run(python.arg(&self.waveport).args(timer))
    }
}
