//! Measures `waveport port` on Debian's rocBLAS, and the start of the ported program beside the original's.

use std::path::Path;

use anyhow::Result;

use super::Bench;
use super::measure::{Memory, measure, with_memory};
use crate::process;
use crate::suites::{Rocm, Workplace};

/// Each GPU that rocBLAS lacks, with the one whose code it gets.
const GPUS: [(&str, &str); 3] = [("gfx1031", "gfx1030"), ("gfx1150", "gfx1102"), ("gfx950", "gfx942")];
const STARTS: usize = 15;

impl Bench {
    pub(super) fn port(&self) -> Result<()> {
        let workplace = Workplace::new(self.roots.clone(), self.waveport.clone(), "auto")?;
        workplace.install_suites(&["gemm"])?;
        let folder = tempfile::tempdir_in(workplace.home())?;
        let source = process::workspace_root().join("xtask/src/bench/transcode/gemm.c");
        let program = folder.path().join("gemm");
        measure(self.command("clang-22", "-O2 -o").arg(&program).arg(source))?;
        // What it takes to enter the root is no part of a start.
        let entering = (0..STARTS).try_fold(f64::MAX, |least, _| {
            measure(&mut workplace.command(Rocm::Seven, ["true"])).map(|seconds| seconds.min(least))
        })?;
        let start = |gpu, program: &Path| {
            measure(workplace.command(Rocm::Seven, workplace.virtual_gpu(gpu)).arg(program).arg("f32:16"))
        };

        println!("| GPU | Source | CPU | Memory | Start | Native start | Ratio |\n|---|---|---|---|---|---|---|");
        for (gpu, source) in GPUS {
            let copy = tempfile::tempdir_in(workplace.home())?;
            let mut port = workplace.command(Rocm::Seven, ["waveport", "port", "--no-cache", "--to", gpu, "-o"]);
            let usage = with_memory(port.arg(copy.path()).arg(&program), Memory::Anonymous)?;
            let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
            for _ in 0..STARTS {
                ours = ours.min(start(gpu, &copy.path().join("bin/gemm"))? - entering);
                theirs = theirs.min(start(source, &program)? - entering);
            }
            let (seconds, memory, ratio) = (usage.cpu_seconds, usage.peak_bytes / 1_000_000, ours / theirs);
            println!("| {gpu} | {source} | {seconds:.0} s | {memory} MB | {ours:.3} s | {theirs:.3} s | {ratio:.2} |");
        }
        Ok(())
    }
}
