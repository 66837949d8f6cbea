//! Tunes kernels. It builds every candidate configuration and hands the images to `tuner.py`, which runs them and
//! compares their results with the user's reference implementations.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::describe::to_json;
use crate::error::{Context, Error, Result};
use crate::formula::setting;
use crate::plan::Plan;
use crate::select::{Candidate, Selection};
use crate::tuning::{CONSTANT, INPUT, OPTION, cell, column_names};
use crate::{Builder, Event, bundled};

pub struct Tuner<'a> {
    /// `libwaveport_aot.so`.
    pub runtime: &'a Path,
    pub database: &'a Path,
    /// A variant's cases end at the first that has a larger key.
    pub largest: Option<i64>,
}

impl Tuner<'_> {
    /// `builder` has one target, which is the GPU's.
    pub fn run(&self, builder: &Builder<'_>) -> Result<()> {
        let (library, kernels) = (&builder.manifest.name, &builder.manifest.kernels);
        if kernels.iter().all(|kernel| kernel.cases.is_none()) {
            let error = kernels[0].name.place.error("no kernel has `cases`, so there is nothing to tune with");
            return Err(error.help("name a Python file with a function that yields the kernel's calls and results"));
        }
        builder.build_and(true, |built, python, plans, selections| {
            built.failures.iter().for_each(|failure| (builder.report)(Event::Warning(failure.to_string())));
            let folder = tempfile::tempdir().cannot("create a temporary folder")?;
            waveport_process::cleanup::remove_on_signal(folder.path());
            let tuned = plans.iter().zip(&selections[0]).filter(|(plan, _)| plan.entry.cases.is_some());
            let job = json!({
                "library": library,
                "target": builder.targets[0].name(),
                "largest": self.largest,
                "kernels": tuned.map(|(plan, variants)| kernel(library, plan, variants)).collect::<Vec<_>>(),
            });
            let pack = &built.packs[0];
            for (name, bytes) in [("job.json", job.to_string().as_bytes()), (&pack.name, &pack.bytes)] {
                fs::write(folder.path().join(name), bytes).cannot("write to a temporary folder")?;
            }
            let mut tuner = Command::new(&python.program);
            tuner.arg("-B").arg(bundled::unpack(folder.path())?.join("python/tuner.py"));
            tuner.arg(folder.path()).arg(self.database).env("WAVEPORT_AOT_LIBRARY", self.runtime);
            let status = waveport_process::cleanup::spawn(&mut tuner).and_then(|(mut child, _listed)| child.wait());
            match status.cannot(format_args!("run {}", python.program.display()))? {
                status if status.success() => Ok(()),
                status => Err(Error::new(format_args!("tuning ended with {status}, and nothing was written"))),
            }
        })
    }
}

fn kernel(library: &str, plan: &Plan<'_>, variants: &[Selection]) -> Value {
    let name = &plan.interface.name;
    let keys = plan.keys.iter().map(|&key| &plan.interface.arguments[key].name);
    let variant = |Selection { choices, candidates, .. }: &Selection| {
        let inputs = choices.iter().enumerate().map(|(axis, (_, it))| (column_names(plan, axis).remove(0), cell(it)));
        json!({
            "choices": Map::from_iter(choices.iter().map(|(name, value)| (name.clone(), to_json(value)))),
            "inputs": Map::from_iter(inputs),
            "candidates": candidates.iter().map(|it| json!([it.number, outputs(plan, it)])).collect::<Vec<_>>(),
        })
    };
    json!({
        "name": name,
        "table": format!("{}${name}", library.to_uppercase()),
        "cases": plan.entry.cases.as_ref().map(|path| path.to_string_lossy()),
        "keys": Map::from_iter(keys.map(|key| (key.clone(), format!("{INPUT}{key}").into()))),
        "variants": variants.iter().filter(|it| !it.candidates.is_empty()).map(variant).collect::<Vec<_>>(),
    })
}

/// The columns that a row has if this candidate wins.
fn outputs(plan: &Plan<'_>, candidate: &Candidate) -> Map<String, Value> {
    let is_parameter = |name: &str| plan.function.parameters.iter().any(|parameter| parameter.name == name);
    let options = plan.fixed.iter().filter(|(name, _)| plan.module.options.contains(name) && !is_parameter(name));
    let column = |name: &String| {
        let prefix = if is_parameter(name) { CONSTANT } else { OPTION };
        Some((format!("{prefix}{name}"), cell(setting(&candidate.settings, name)?)))
    };
    candidate.configuration.iter().chain(options).filter_map(|(name, _)| column(name)).collect()
}
