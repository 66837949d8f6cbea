//! Runs rocBLAS's matrix products on virtual GPUs, natively on the source processor and transcoded on the target.
//! Generated inputs seldom reach a product's main loop, and these do.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::bench::Bench;
use crate::bench::measure::measure;
use crate::process;
use crate::suites::{Pair, Rocm, Workplace};

/// The first is small, so that the emulator's time is a small part of its launch.
const PRODUCTS: [&str; 4] = ["f32:64", "f32:256", "f16:64", "f16:256"];
const REFUSAL: &str = "error: cannot translate";

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    instructions: f64,
}

impl Bench {
    pub(super) fn rocblas_products(&self, workplace: &Workplace, pairs: &[Pair]) -> Result<()> {
        // A root shares the folder in which its programs run.
        let folder = tempfile::tempdir_in(workplace.home())?;
        let (source, program) =
            (process::workspace_root().join("xtask/src/bench/transcode/gemm.c"), folder.path().join("gemm"));
        measure(self.command("clang-22", "-O2 -o").arg(&program).arg(source))?;
        let names = PRODUCTS.map(|product| product.replace(':', ", ")).join(" | ");
        println!("\n| Pair | {names} | First launch | Native | Ratio |\n|{}", "---|".repeat(PRODUCTS.len() + 4));
        for pair in pairs {
            let native = Pair { target: pair.source.clone().context("a pair needs its source")?, ..pair.clone() };
            let run = |pair| self.least_costs(workplace, pair, &program);
            let (Some(theirs), Some(ours)) = (run(&native)?, run(pair)?) else {
                println!("| {pair} | declined |{}", " |".repeat(PRODUCTS.len() + 2));
                continue;
            };
            let ratio = |(ours, theirs): (&Cost, &Cost)| format!(" {:.2} |", ours.instructions / theirs.instructions);
            let ratios: String = ours.iter().zip(&theirs).map(ratio).collect();
            let (ours, theirs) = (ours[0].seconds, theirs[0].seconds);
            println!("| {pair} |{ratios} {ours:.3} s | {theirs:.3} s | {:.2} |", ours / theirs);
        }
        Ok(())
    }

    /// The first product's time is the least of several runs. `None` if the transcoder declines a kernel.
    fn least_costs(&self, workplace: &Workplace, pair: &Pair, program: &Path) -> Result<Option<Vec<Cost>>> {
        let Some(mut costs) = run(workplace, pair, program, &PRODUCTS)? else { return Ok(None) };
        for _ in 0..if self.is_quick { 1 } else { 4 } {
            let again = run(workplace, pair, program, &PRODUCTS[..1])?.context("a second run was refused")?;
            costs[0].seconds = costs[0].seconds.min(again[0].seconds);
        }
        Ok(Some(costs))
    }
}

/// Each run starts with an empty cache.
fn run(workplace: &Workplace, pair: &Pair, program: &Path, products: &[&str]) -> Result<Option<Vec<Cost>>> {
    let cache = tempfile::tempdir_in(workplace.home())?;
    let mut command = workplace.launcher(Rocm::Seven, pair);
    command.arg("env").arg(format!("HSA_HOTSWAP_CACHE_DIR={}", cache.path().display())).arg(program).args(products);
    let output = command.output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    if message.contains(REFUSAL) {
        eprint!("{message}");
        return Ok(None);
    }
    ensure!(output.status.success(), "rocBLAS's products failed on {pair}:\n{message}");
    let cost = |line: &str| {
        let [seconds, instructions, _] = Vec::from_iter(line.split(' '))[..] else {
            bail!("a line lacks its three numbers")
        };
        Ok(Cost { seconds: seconds.parse()?, instructions: instructions.parse()? })
    };
    String::from_utf8(output.stdout)?.lines().map(cost).collect::<Result<_>>().map(Some)
}
