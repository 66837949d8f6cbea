//! Chooses the rules that apply to a processor. Each module holds the rules that share an analysis.

mod clauses;
mod counters;
mod descriptor;
mod errata;
mod gfx10;
mod gfx11;
mod gfx125;
mod matrix;
mod sgpr_reads;
mod wait_states;

use waveport_object::{CodeObject, Kernel};
use waveport_target::{TargetId, WaveSize, Wmma};

use crate::Rule;
use crate::program::Program;

/// A violation, in terms of a program's nodes.
pub struct Finding {
    pub node: usize,
    pub rule: Rule,
    pub cause: Option<usize>,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, node: usize, rule: Rule) {
        self.0.push(Finding { node, rule, cause: None });
    }

    fn add_pair(&mut self, cause: usize, node: usize, rule: Rule) {
        self.0.push(Finding { node, rule, cause: Some(cause) });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

pub fn apply(object: &CodeObject<'_>, kernel: &Kernel, target: TargetId, program: &Program<'_>) -> Vec<Finding> {
    let processor = target.processor;
    let may_replay = processor.supports_xnack() && target.xnack != Some(false);
    let is_wave64 = kernel.descriptor.wave_size(processor) == WaveSize::W64;
    let mut findings = Findings::default();
    let found = &mut findings;

    descriptor::check(kernel, processor, may_replay, program, found);
    errata::check(object, kernel, processor, program, found);
    if may_replay {
        clauses::check_soft(processor, program, found);
    }
    if processor.counts_wait_states() {
        wait_states::check(processor, program, found);
        counters::check_vccz(program, found);
    } else {
        clauses::check_hard(processor, program, found);
    }
    if processor.has_accumulators() {
        matrix::check(processor, program, found);
    }
    if processor.drains_before_barriers() {
        counters::check_barriers(program, found);
    }
    if processor.has_rdna1_errata() {
        gfx10::check_shared_registers(program, found);
    }
    if processor.has_denormal_mode_hazard() {
        gfx10::check_denorm_mode(program, found);
    }
    if processor.has_permlane_hazard() {
        gfx10::check_permlanes(program, found);
    }
    if processor.has_trans_use_hazard() {
        gfx11::check_trans_uses(program, found);
    }
    if processor.may_ignore_traps() {
        gfx11::check_traps(program, found);
    }
    if processor.has_wave64_hazards() && is_wave64 {
        gfx11::check_partial_forwarding(program, found);
        gfx11::check_mask_writes(program, found);
    }
    if processor.has_sgpr_read_hazard() {
        sgpr_reads::check(is_wave64, program, found);
    }
    if processor.reorders_load_results() {
        counters::check_load_order(program, found);
    }
    match processor.wmma() {
        Some(Wmma::Replicated | Wmma::Shared) => {
            gfx11::check_wmma(program, found);
            gfx11::check_deallocation(program, found);
        }
        Some(Wmma::Deep) => {
            gfx11::check_wmma(program, found);
            gfx125::check(program, found);
        }
        None => {}
    }
    findings.0
}
