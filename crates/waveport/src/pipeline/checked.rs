//! Compiles kernels, and compares each with its source in the emulator.
//!
//! A kernel whose results differ is compiled again without optimisation. If they still differ, the kernel is refused.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use waveport_object::{CodeObject, Kernel, Refusal, short_name};
use waveport_translate::{Error, Form, Outcome, Phase, Translation, Translator, without_body};
use waveport_verify::{Options, Report, Verdict, Verifier};

use super::request::Request;

/// So many kernels share one load of the two objects. The number is fixed, so that every machine finds the same.
const KERNELS_PER_LOAD: usize = 16;
const STILL_WRONG: &str = "its translation computes something else, even without optimisation";

/// Whether the check refused the kernel, and not the translator.
pub fn has_failed_check(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_err_and(|refusal| refusal.reason.starts_with(STILL_WRONG))
}

pub fn translate(mut translator: Translator<'_>, request: &Request<'_>) -> Result<Translation, Error> {
    let (mut cautious_kernels, mut refusals) = (Vec::new(), HashMap::<String, Refusal>::new());
    loop {
        let kernels = Vec::from_iter(request.kernels.iter().copied().filter(|it| !refusals.contains_key(&it.name)));
        let mut translation =
            Translator { cautious_kernels: &cautious_kernels, ..translator }.translate(request.object, &kernels)?;
        let differences = match request.check {
            true => translator.timings.time(Phase::Check, || differences(request, &kernels, &translation.bytes))?,
            false => Vec::new(),
        };
        if differences.is_empty() {
            for name in cautious_kernels.iter().filter(|&name| !refusals.contains_key(name)) {
                log::warn!("`{}` is compiled without optimisation, since it was wrong with it", short_name(name));
            }
            translation.kernels = with_refusals(request, translation.kernels, &refusals);
            return Ok(translation);
        }
        for report in differences {
            if cautious_kernels.contains(&report.name) {
                refusals.insert(report.name.clone(), refusal(report));
            } else {
                cautious_kernels.push(report.name);
            }
        }
        translator.progress = &|_| {};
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

/// An outcome for each kernel of the request, given those of the kernels that were compiled last.
fn with_refusals(request: &Request<'_>, compiled: Vec<Outcome>, refusals: &HashMap<String, Refusal>) -> Vec<Outcome> {
    let mut compiled = compiled.into_iter();
    let outcome = |kernel: &&Kernel| match refusals.get(&kernel.name) {
        Some(refusal) => Some(Outcome { name: kernel.name.clone(), result: Err(refusal.clone()) }),
        None => compiled.next(),
    };
    request.kernels.iter().filter_map(outcome).collect()
}
