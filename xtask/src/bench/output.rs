//! Compares the LLVM engine's translations of published kernels with the vendor's own builds of them for the target.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Bench;
use super::measure::measure;
use crate::corpus;
use crate::package::{self, Kernel};

const PACKAGES: [&str; 2] = ["jax-rocm10-plugin", "jax-rocm10-pjrt"];
const SAMPLE: usize = 60;
/// Instructions that `verify` may spend on finding each kernel's inputs.
const BUDGET: &str = "--budget=300000";

/// The register file of one SIMD, by LLVM's `AMDGPUBaseInfo.cpp`.
struct Target {
    name: &'static str,
    vgprs: u32,
    granule: u32,
    max_waves: u32,
}

const GFX942: Target = Target { name: "gfx942", vgprs: 512, granule: 8, max_waves: 8 };
const GFX1030: Target = Target { name: "gfx1030", vgprs: 1024, granule: 16, max_waves: 16 };
const PAIRS: [(&str, Target); 3] = [("gfx90a", GFX942), ("gfx1100", GFX1030), ("gfx1250", GFX942)];

impl Target {
    fn occupancy(&self, kernel: &Kernel) -> u32 {
        let has_many_scalars = self.name.starts_with("gfx9") && kernel.sgpr_count > 100;
        let max_waves = self.max_waves - u32::from(has_many_scalars);
        max_waves.min(self.vgprs / kernel.vgpr_count.max(1).next_multiple_of(self.granule))
    }
}

#[derive(Deserialize)]
pub struct Verdicts {
    pub kernels: Vec<Verdict>,
}

#[derive(Deserialize)]
pub struct Verdict {
    pub verdict: String,
    pub executed: Executed,
}

#[derive(Deserialize)]
pub struct Executed {
    pub source: Counts,
    pub output: Counts,
}

#[derive(Deserialize)]
pub struct Counts {
    pub instructions: f64,
    memory: f64,
    cross_lane: f64,
}

#[derive(Default)]
struct Comparison {
    kernels: usize,
    keep_occupancy: usize,
    without_new_scratch: usize,
    /// Of the kernels that did real work, and gave the results of the vendor's build.
    runs: Vec<Executed>,
}

impl Comparison {
    /// Over the kernels that have such instructions in both builds.
    fn geometric_mean(&self, count: fn(&Counts) -> f64) -> f64 {
        let ratios = self.runs.iter().map(|run| count(&run.output) / count(&run.source));
        let logarithms: Vec<f64> = ratios.map(f64::ln).filter(|it| it.is_finite()).collect();
        (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
    }

    fn print(&self, pair: &str) {
        let [all, memory, cross_lane]: [fn(&Counts) -> f64; 3] =
            [|it| it.instructions, |it| it.memory, |it| it.cross_lane];
        let [all, memory, cross_lane] = [all, memory, cross_lane].map(|count| self.geometric_mean(count));
        println!(
            "| Instructions executed, {pair}, {} kernels | memory {memory:.2}, cross-lane {cross_lane:.2} | \
             the vendor's build | {all:.2} |",
            self.runs.len()
        );
        let [occupancy, scratch] = [self.keep_occupancy, self.without_new_scratch].map(|it| 100 * it / self.kernels);
        println!(
            "| Registers, {pair}, {} kernels | occupancy no lower for {occupancy}%, no new scratch for {scratch}% | \
             the vendor's build | |",
            self.kernels
        );
    }
}

impl Bench {
    pub(super) fn translated_kernels(&self) -> Result<()> {
        for (from, target) in PAIRS {
            let mut comparison = Comparison::default();
            for name in PACKAGES {
                self.compare_package(&corpus::fetch(name)?, from, &target, &mut comparison)?;
            }
            comparison.print(&format!("{from} to {}", target.name));
        }
        Ok(())
    }

    fn compare_package(&self, package: &Path, from: &str, target: &Target, comparison: &mut Comparison) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let [sources, vendors] =
            [from, target.name].map(|arch| package::extract(&self.waveport, package, arch, &folder.path().join(arch)));
        let (sources, vendors) = (sources?, vendors?);
        let mut vendors: HashMap<&str, &Kernel> = vendors.iter().map(|it| (it.name.as_str(), it)).collect();
        let both = sources.iter().filter_map(|source| Some((source, vendors.remove(source.name.as_str())?)));
        for (source, vendor) in both.take(SAMPLE) {
            let only = format!("--kernel={}", source.name);
            let options = format!("translate --to {} --engine llvm --no-cache -o ours", target.name);
            measure(self.command(&self.waveport, &options).arg(&source.object).arg(&only))?;
            let ours = package::kernels_of(&self.waveport, &self.folder.path().join("ours"))?;
            let ours = ours.first().context("the output has no kernel")?;
            comparison.kernels += 1;
            comparison.keep_occupancy += usize::from(target.occupancy(ours) >= target.occupancy(vendor));
            comparison.without_new_scratch += usize::from(ours.scratch_size == 0 || vendor.scratch_size != 0);

            let mut verify = self.command(&self.waveport, "verify");
            let verdicts: Verdicts = package::json(verify.arg(&vendor.object).args(["ours", BUDGET, &only]))?;
            ensure!(verdicts.kernels.len() == 1, "{} has no verdict", source.name);
            let same = verdicts.kernels.into_iter().filter(|it| it.verdict == "same");
            comparison.runs.extend(same.map(|it| it.executed));
        }
        Ok(())
    }
}
