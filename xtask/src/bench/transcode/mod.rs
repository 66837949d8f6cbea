//! Measures the transcoder on published libraries: the share of kernels that it takes, what they cost on the target,
//! and the time that it needs.

mod products;
mod tally;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use waveport_object::CodeObject;
use waveport_target::{Processor, TargetId, WaveSize};

use super::Bench;
use super::measure::cpu_seconds_of;
use super::output::Verdicts;
use crate::library_sample::{self, Object, Size};
use crate::package;
use crate::suites::{Pair, Workplace};
use tally::{Reasons, Tally};

/// The pairs that have goals.
const PAIRS: &str = "gfx942:gfx950 gfx90a:gfx942 gfx1030:gfx1010 gfx1030:gfx1100 gfx1100:gfx1030 gfx1100:gfx1201";
const OTHER_PAIRS: &str = "gfx900:gfx906 gfx906:gfx90a gfx908:gfx90a gfx90a:gfx908 gfx942:gfx90a gfx1010:gfx1030 \
    gfx1030:gfx1201 gfx1100:gfx1151 gfx1201:gfx1100";

const QUICK: Size = Size { seed: 0, objects: 8, kernels: 6, executed: 2, timed_bytes: 2 << 20 };
const FULL: Size = Size { seed: 0, objects: 30, kernels: 10, executed: 2, timed_bytes: 24 << 20 };
const TRANSCODE: &str = "translate --engine transcode --no-cache --keep-going -o ours";
/// Instructions that `verify` may spend on finding each kernel's inputs.
const BUDGET: &str = "--budget=300000";
const REASONS_SHOWN: usize = 12;

#[derive(Deserialize)]
struct Outcomes {
    kernels: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    name: String,
    reason: Option<String>,
}

impl Bench {
    pub(super) fn transcoder(&self) -> Result<()> {
        let workplace = Workplace::new(self.roots.clone(), self.waveport.clone(), "transcode")?;
        let libraries = library_sample::libraries(&workplace)?;
        let pairs = match (&self.pairs[..], self.is_quick) {
            ([], true) => Pair::list(PAIRS),
            ([], false) => Pair::list(&format!("{PAIRS} {OTHER_PAIRS}")),
            (chosen, _) => chosen.to_vec(),
        };
        let (mut samples, mut reasons) = (BTreeMap::new(), Reasons::default());
        println!("{}", Tally::HEADER);
        for pair in &pairs {
            let from = pair.source.as_deref().context("a pair needs its source")?.parse::<TargetId>()?.processor;
            let mut all = Tally::default();
            for library in &libraries {
                let name = library.name;
                let folder = self.folder.path().join(format!("{name}-{from}"));
                let sample = match samples.entry((name, from)) {
                    Entry::Occupied(drawn) => drawn.into_mut(),
                    Entry::Vacant(place) => place.insert(library_sample::draw(library, from, self.size(), &folder)?),
                };
                let mut tally = Tally::default();
                for object in sample {
                    self.transcode(object, pair, &mut tally, &mut reasons)?;
                }
                if tally.kernels > 0 {
                    println!("| {pair} | {name} {}", tally.cells());
                }
                all.add(tally);
            }
            ensure!(all.kernels > 0, "no library has code for {from}");
            println!("| **{pair}** | all {}", all.cells());
        }
        self.rocblas_products(&workplace, &pairs)?;
        reasons.print(REASONS_SHOWN);
        Ok(())
    }

    fn size(&self) -> Size {
        if self.is_quick { QUICK } else { FULL }
    }

    fn transcode(&self, object: &Object, pair: &Pair, tally: &mut Tally, reasons: &mut Reasons) -> Result<()> {
        let translate = || {
            let mut command = self.command(&self.waveport, &format!("{TRANSCODE} --to {}", pair.target));
            command.arg(&object.path);
            command
        };
        if let Some(seconds) = object.objdump_seconds {
            tally.objdump_seconds += seconds;
            // Status 3 only says that some kernel was declined.
            tally.seconds += cpu_seconds_of(translate().arg("--no-verify"), &[0, 3])?;
        }
        let outcomes: Outcomes = package::json(translate().args(selection(&object.kernels)))?;
        tally.kernels += outcomes.kernels.len();
        let mut taken = Vec::new();
        for Outcome { name, reason } in outcomes.kernels {
            match reason {
                Some(reason) => reasons.add(pair, &reason),
                None => taken.push(name),
            }
        }
        if !taken.is_empty() {
            self.compare_registers(&object.path, &taken, pair.target.parse::<TargetId>()?.processor, tally)?;
            taken
                .iter()
                .take(self.size().executed)
                .try_for_each(|name| self.compare_runs(object, name, pair, tally))?;
        }
        Ok(())
    }

    /// The source's registers are judged on the target too, so that the sizes of the two register files play no part.
    fn compare_registers(&self, source: &Path, names: &[String], target: Processor, tally: &mut Tally) -> Result<()> {
        let files = [fs::read(source)?, fs::read(self.folder.path().join("ours"))?];
        let objects = [CodeObject::parse(&files[0])?, CodeObject::parse(&files[1])?];
        for name in names {
            let needs = |object: &CodeObject<'_>| -> Result<(WaveSize, u32, u32)> {
                let kernel = object.find_kernel(name)?;
                Ok((
                    kernel.wave_size,
                    kernel.descriptor.allocated_vgprs(object.target().processor),
                    kernel.scratch_size,
                ))
            };
            let (wave, source_vgprs, source_scratch) = needs(&objects[0])?;
            let (_, vgprs, scratch) = needs(&objects[1])?;
            tally.taken += 1;
            tally.without_new_scratch += usize::from(scratch <= source_scratch);
            tally.keep_occupancy += usize::from(target.occupancy(wave, vgprs) >= target.occupancy(wave, source_vgprs));
        }
        Ok(())
    }

    fn compare_runs(&self, object: &Object, name: &str, pair: &Pair, tally: &mut Tally) -> Result<()> {
        let only = format!("--kernel={name}");
        let mut verify = self.command(&self.waveport, "verify");
        let verdicts: Verdicts = package::json(verify.arg(&object.path).args(["ours", BUDGET, &only]))?;
        let listing = self.command(&self.waveport, "disasm").arg(&object.path).arg(&only).output()?.stdout;
        let has_wmma = String::from_utf8_lossy(&listing).contains("\tv_wmma_");
        for verdict in verdicts.kernels {
            if verdict.verdict == "different" {
                eprintln!("warning: `{name}` differs from its source, from {pair}");
                tally.different += 1;
            } else if verdict.executed.source.instructions > 0.0 {
                let ratio = verdict.executed.output.instructions / verdict.executed.source.instructions;
                if has_wmma { &mut tally.wmma_ratios } else { &mut tally.ratios }.push(ratio);
            }
        }
        Ok(())
    }
}

fn selection(kernels: &[String]) -> impl Iterator<Item = String> {
    kernels.iter().map(|name| format!("--kernel={name}"))
}
