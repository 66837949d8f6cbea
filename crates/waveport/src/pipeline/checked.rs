//! Compiles kernels, and compares each with its source in the emulator.
//!
//! A kernel whose results differ is compiled again without optimisation. If they still differ, the kernel is refused.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use waveport_object::link::link;
use waveport_object::{CodeObject, Kernel, Refusal, short_name};
use waveport_translate::{Error, Form, Phase, Translator, without_body};
use waveport_verify::{Options, Report, Verdict, Verifier};

use super::outcome::{Outcome, Translation};
use super::request::Request;

/// So many kernels share one load of the two objects. The number is fixed, so that every machine finds the same.
const KERNELS_PER_LOAD: usize = 16;
const STILL_WRONG: &str = "its translation computes something else, even without optimisation";

/// Whether the check refused the kernel, and not the translator.
pub fn has_failed_check(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_err_and(|refusal| refusal.reason.starts_with(STILL_WRONG))
}

pub fn translate(translator: Translator<'_>, request: &Request<'_>) -> Result<Translation, Error> {
    let mut results = translator.compile(request.object, &request.kernels)?;
    let mut is_cautious = vec![false; results.len()];
    let positions: HashMap<&str, usize> = request.kernels.iter().map(|kernel| &*kernel.name).zip(0..).collect();
    loop {
        let compiled = request.kernels.iter().zip(&results);
        let bodies = Vec::from_iter(compiled.filter_map(|(&kernel, it)| Some((kernel, &*it.as_ref().ok()?.body))));
        let bytes = (translator.timings)
            .time(Phase::Link, || link(request.object, request.target, &bodies, request.form.data()))
            .map_err(|error| Error::Refused(error.to_string()))?;
        let kernels = Vec::from_iter(bodies.iter().map(|&(kernel, _)| kernel));
        let differences = match request.check {
            true => translator.timings.time(Phase::Check, || differences(request, &kernels, &bytes))?,
            false => Vec::new(),
        };
        if differences.is_empty() {
            for kernel in kernels.iter().filter(|kernel| is_cautious[positions[&*kernel.name]]) {
                let name = short_name(&kernel.name);
                log::warn!("`{name}` is compiled without optimisation, since it was wrong with it");
            }
            let outcomes = request.kernels.iter().zip(results);
            let outcomes =
                outcomes.map(|(kernel, it)| Outcome { name: kernel.name.clone(), result: it.map(|it| it.mode) });
            return Ok(Translation { bytes, kernels: outcomes.collect() });
        }
        let cautious = Translator { is_cautious: true, progress: &|_| {}, ..translator };
        for report in differences {
            let position = positions[&*report.name];
            results[position] = match std::mem::replace(&mut is_cautious[position], true) {
                true => Err(refusal(report)),
                false => cautious.compile(request.object, &request.kernels[position..=position])?.remove(0),
            };
        }
    }
}

fn differences(request: &Request<'_>, kernels: &[&Kernel], output: &[u8]) -> Result<Vec<Report>, Error> {
    let output = CodeObject::parse(output).map_err(|error| Error::Refused(error.to_string()))?;
    let verifier = match request.form {
        Form::Standalone => Verifier::new(request.object, &output, Options::default()),
        Form::SharingData | Form::LdsInMemory => Verifier::sharing_data(request.object, &output),
    };
    let stubs: HashSet<&str> = without_body(request.object, kernels).iter().map(|kernel| &*kernel.name).collect();
    let kernels = Vec::from_iter(kernels.iter().copied().filter(|kernel| !stubs.contains(&*kernel.name)));
    let check = |kernels| verifier.check(kernels, request.form);
    let mut reports: Vec<Report> = match kernels.len() <= KERNELS_PER_LOAD {
        true => check(&kernels[..]),
        false => kernels.par_chunks(KERNELS_PER_LOAD).flat_map_iter(check).collect(),
    };
    reports.retain(|report| report.verdict == Verdict::Different);
    Ok(reports)
}

fn refusal(Report { name, reason, launch, .. }: Report) -> Refusal {
    let launch = launch.map(|launch| format!("with {launch}, ")).unwrap_or_default();
    let reason = format!("{STILL_WRONG}: {launch}{reason}");
    Refusal { kernel: Some(name), location: None, reason }
}
