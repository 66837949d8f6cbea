//! Counts the instructions that translated Triton kernels execute, against Triton's own build for the target.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::measure;
use crate::process;

const KERNELS: &str = "crates/translate/tests/triton/kernels";
/// Enough for any operand. No branch depends on the data, so it can be zeros.
const BUFFER_BYTES: usize = 1 << 18;

/// A description, the name of the builds, the grid, and the arguments before the two that Triton adds.
const CASES: [(&str, &str, &str, &str); 2] = [
    ("f16 GEMM, 128 by 128 by 512", "gemm_f16", "1", "buf:zeros buf:zeros buf:zeros u32:128 u32:128 u32:512"),
    (
        "causal attention, 256 by 64",
        "attention_causal_f16",
        "4",
        "buf:zeros buf:zeros buf:zeros buf:zeros u32:256 f32:1",
    ),
];

impl Bench {
    pub(super) fn triton_kernels(&self) -> Result<()> {
        let folder = process::workspace_root().join(KERNELS);
        let launches = fs::read_to_string(folder.join("launches.tsv"))?;
        fs::write(self.folder.path().join("zeros"), vec![0; BUFFER_BYTES])?;
        for (what, name, grid, args) in CASES {
            let [source, native] = ["gfx1250", "gfx942"].map(|processor| format!("{name}.{processor}.hsaco"));
            measure(
                self.command(&self.waveport, "translate --to gfx942 --no-cache -o ours").arg(folder.join(&source)),
            )?;
            fs::copy(folder.join(&native), self.folder.path().join("theirs"))?;
            let count = |file: &str, built_as: &str| {
                let row =
                    launches.lines().map(|line| line.split('\t').collect::<Vec<_>>()).find(|row| row[0] == built_as);
                let [_, kernel, block, lds] = row.context("a build has no launch")?[..].try_into()?;
                let args: String = args.split(' ').chain(["u64:0"; 2]).map(|arg| format!(" --arg {arg}")).collect();
                self.instructions(&format!("{file} --kernel {kernel} --grid {grid} --block {block} --lds {lds}{args}"))
            };
            let (ours, theirs) = (count("ours", &source)?, count("theirs", &native)?);
            println!(
                "| Translated {what} | {ours} instructions | Triton's gfx942 build, {theirs} | {:.2} |",
                ours / theirs
            );
        }
        Ok(())
    }

    pub(super) fn instructions(&self, launch: &str) -> Result<f64> {
        let output = self.command(&self.waveport, &format!("emulate {launch} --out results --json")).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<serde_json::Value>(&output.stdout)?["instructions"].as_f64().context("no count")
    }
}
