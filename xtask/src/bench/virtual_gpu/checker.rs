//! Measures a launch under `waveport check`, beside a plain virtual run and beside Oclgrind with its checks on.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{PROCESSOR, geometric_mean, standing};
use crate::bench::{Bench, measure};
use crate::suites::output;
use crate::{process, rocm, setup};

/// Oclgrind takes seconds for each. No two work-items write the same result.
const KERNELS: [(&str, u32); 4] = [("tiles", 32), ("unpacking", 128), ("divergent", 512), ("short_waves", 1024)];
const OCLGRIND: [(&str, &str); 4] = [
    ("OPENCL_LIBRARY", "/usr/lib/oclgrind/liboclgrind-rt.so"),
    ("OCLGRIND_DATA_RACES", "1"),
    ("OCLGRIND_UNINITIALIZED", "1"),
    ("RUNS", "1"),
];

fn seconds(command: &mut Command) -> Result<f64> {
    Ok(output(command)?.trim().parse()?)
}

impl Bench {
    pub(in crate::bench) fn checker(&self) -> Result<()> {
        setup::oclgrind()?;
        let (sources, folder) = (process::workspace_root().join("xtask/src/bench/virtual_gpu"), self.folder.path());
        let libraries = rocm::install()?.join("lib");
        measure(self.command("clang-22", "-O2 -o peers").arg(sources.join("peers.c")))?;
        fs::copy(sources.join("kernels.cl"), folder.join("kernels.cl"))?;
        self.prepare_kernels(&folder.join("kernels.cl"), &folder.join("input"))?;
        println!("| Kernel | `check` | Over a plain run | Over the interpreter | Oclgrind | Oclgrind over `check` |");
        println!("|---|---|---|---|---|---|");
        let mut ratios = [const { Vec::new() }; 3];
        for (kernel, groups) in KERNELS {
            let words = format!("opencl kernels.cl {kernel} {groups} input expected");
            let theirs = seconds(self.command(folder.join("peers"), &words).envs(OCLGRIND))?;
            let under = |launcher: &str| {
                let words =
                    format!("{launcher} --virtual {PROCESSOR} ./peers hip k.hsaco {kernel} {groups} input found");
                seconds(self.command(&self.waveport, &words).env("LD_LIBRARY_PATH", &libraries))
            };
            let (plain, interpreted, ours) = (under("run")?, under("run --seed 0")?, under("check")?);
            let is_same = fs::read(folder.join("found"))? == fs::read(folder.join("expected"))?;
            ensure!(is_same, "the checked results of `{kernel}` are not Oclgrind's");
            let row @ [over_plain, over_interpreter, speedup] = [ours / plain, ours / interpreted, theirs / ours];
            println!(
                "| `{kernel}` | {:.0} ms | {over_plain:.0} | {over_interpreter:.1} | {theirs:.2} s | {speedup:.0} |",
                1e3 * ours
            );
            ratios.iter_mut().zip(row).for_each(|(all, ratio)| all.push(ratio));
        }
        let [over_plain, over_interpreter, speedup] = ratios.map(|it| geometric_mean(&it));
        println!("| Geometric mean | | {over_plain:.0} | {over_interpreter:.1} | | {speedup:.0} |");
        let goals = [standing(over_plain <= 10.0, 10.0), standing(speedup >= 5.0, 5.0)];
        println!("| Goal | | At most {} | | | At least {} |", goals[0], goals[1]);
        Ok(())
    }
}
