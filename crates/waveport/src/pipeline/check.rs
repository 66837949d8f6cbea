//! Judges translated kernels: it compares each with its source in the emulator, and looks for hazards in those that
//! were transcoded.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use waveport_hazards::{Checker, Rule, Violation, check};
use waveport_object::{CodeObject, Kernel, Refusal};
use waveport_translate::{Form, without_body};
use waveport_verify::{Options, Report, Verdict, Verifier};

use super::outcome::Outcome;
use super::request::Request;

/// So many kernels share one load of the two objects. The number is fixed, so that every machine finds the same.
const KERNELS_PER_LOAD: usize = 16;
const IS_WRONG: &str = "its translation computes something else";

/// Whether the comparison refused the kernel, and not an engine.
pub fn has_failed_check(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_err_and(|refusal| refusal.reason.starts_with(IS_WRONG))
}

/// A refusal for each of the source's `kernels` whose counterpart in `output` writes something else. `remark` ends the
/// first clause of its reason.
pub fn differences(request: &Request<'_>, kernels: &[&Kernel], output: &CodeObject<'_>, remark: &str) -> Vec<Refusal> {
    if kernels.is_empty() {
        return Vec::new();
    }
    let verifier = match request.form {
        Form::Standalone => Verifier::new(request.object, output, Options::default()),
        Form::SharingData | Form::LdsInMemory => Verifier::sharing_data(request.object, output),
    };
    let stubs: HashSet<&str> = without_body(request.object, kernels).iter().map(|kernel| &*kernel.name).collect();
    let kernels = Vec::from_iter(kernels.iter().copied().filter(|kernel| !stubs.contains(&*kernel.name)));
    let check = |kernels| verifier.check(kernels, request.form);
    let reports: Vec<Report> = match kernels.len() <= KERNELS_PER_LOAD {
        true => check(&kernels[..]),
        false => kernels.par_chunks(KERNELS_PER_LOAD).flat_map_iter(check).collect(),
    };
    let refusal = |Report { name, reason, launch, .. }| {
        let launch = launch.map(|launch| format!("with {launch}, ")).unwrap_or_default();
        Refusal { kernel: Some(name), location: None, reason: format!("{IS_WRONG}{remark}: {launch}{reason}") }
    };
    reports.into_iter().filter(|report| report.verdict == Verdict::Different).map(refusal).collect()
}

/// A refusal for each of the source's `kernels` whose counterpart in `output` breaks a rule of its processor.
pub fn hazards(source: &CodeObject<'_>, kernels: &[&Kernel], output: &CodeObject<'_>) -> Vec<Refusal> {
    let sources: HashMap<&str, &Kernel> = kernels.iter().map(|&kernel| (&*kernel.name, kernel)).collect();
    let kernels = Vec::from_iter(output.kernels().iter().filter(|kernel| sources.contains_key(&*kernel.name)));
    let judge = |kernels: &[&Kernel]| {
        let mut checker = Checker::new(output, output.target());
        let refusal = |kernel: &&Kernel| {
            // Metadata can allow a larger workgroup than the source itself has room for.
            let overfills = |it: &Violation| it.rule == Rule::WorkgroupFit;
            let is_inherited = || check(source, sources[&*kernel.name], source.target()).iter().any(overfills);
            let violation = checker.check(kernel).into_iter().find(|it| !overfills(it) || !is_inherited())?;
            let reason = format!("its transcoding has a hazard {violation}");
            Some(Refusal { kernel: Some(kernel.name.clone()), location: None, reason })
        };
        Vec::from_iter(kernels.iter().filter_map(refusal))
    };
    match kernels.len() <= KERNELS_PER_LOAD {
        true => judge(&kernels),
        false => {
            kernels.par_chunks(kernels.len().div_ceil(rayon::current_num_threads())).flat_map_iter(judge).collect()
        }
    }
}
