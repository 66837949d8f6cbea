//! Checks the kernel's descriptor against its code and its processor.

use waveport_isa::Flag;
use waveport_object::{Descriptor, Kernel};
use waveport_target::{Processor, WaveSize};

use super::Findings;
use crate::Rule;
use crate::facts::Facts;
use crate::program::Program;
use crate::registers::{FLAT_SCRATCH, VCC};

pub fn check(kernel: &Kernel, processor: Processor, may_replay: bool, program: &Program<'_>, findings: &mut Findings) {
    let Some(entry) = program.entry else { return };
    let descriptor = &kernel.descriptor;
    let allocation = Allocation::of(descriptor, processor, may_replay, program);
    if let Some((node, _)) = program.iter().find(|(_, facts)| !allocation.holds(facts)) {
        findings.add(node, Rule::Allocation);
    }
    if !fits_largest_workgroup(kernel, processor) {
        findings.add(entry, Rule::WorkgroupFit);
    }
    let is_wave32 = descriptor.wave_size(processor) == WaveSize::W32;
    if processor.needs_16_initial_sgprs() && is_wave32 && initial_sgprs(descriptor, processor) < 16 {
        findings.add(entry, Rule::InitialSgprs);
    }
}

/// Whether a workgroup may spread over both compute units of a workgroup processor.
pub fn is_in_wgp_mode(descriptor: &Descriptor) -> bool {
    descriptor.rsrc1 >> 29 & 1 != 0
}

/// How many registers of each kind the code may name.
struct Allocation {
    vgprs: u32,
    agprs: u32,
    sgprs: Option<u32>,
}

/// gfx9 has no more SGPRs, and keeps VCC and the like at the end of a wave's allocation.
const GFX9_SGPRS: u32 = 102;

impl Allocation {
    fn of(descriptor: &Descriptor, processor: Processor, may_replay: bool, program: &Program<'_>) -> Self {
        let total = descriptor.allocated_vgprs(processor);
        let (vgprs, agprs) = match descriptor.accum_offset(processor) {
            Some(offset) => (offset.min(total), total.saturating_sub(offset)),
            None => (total, total),
        };
        let sgprs = processor.allocates_sgprs().then(|| {
            let uses = |test: fn(&Facts) -> bool| program.iter().any(|(_, facts)| test(facts));
            let uses_flat_scratch = |it: &Facts| it.writes & FLAT_SCRATCH != 0 || it.has(Flag::FlatScratch);
            let reserved = match () {
                () if processor.has_architected_scratch() || uses(uses_flat_scratch) => 6,
                () if may_replay => 4,
                () if uses(|it| (it.reads | it.writes) & VCC != 0) => 2,
                () => 0,
            };
            // The field counts blocks of 8, and the hardware allocates blocks of 16.
            (((descriptor.rsrc1 >> 6 & 15) + 1) * 8).next_multiple_of(16) - reserved
        });
        Self { vgprs, agprs, sgprs: sgprs.filter(|&sgprs| sgprs < GFX9_SGPRS) }
    }

    fn holds(&self, facts: &Facts) -> bool {
        let named = (facts.reads | facts.writes) & ((1 << GFX9_SGPRS) - 1);
        self.sgprs.is_none_or(|sgprs| named >> sgprs == 0)
            && facts.spans().all(|span| u32::from(span.limit()) <= if span.is_agpr() { self.agprs } else { self.vgprs })
    }
}

fn fits_largest_workgroup(kernel: &Kernel, processor: Processor) -> bool {
    let descriptor = &kernel.descriptor;
    let wave = descriptor.wave_size(processor);
    let required = kernel.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
    let size = required.filter(|&size| size != 0).unwrap_or(kernel.max_workgroup_size);
    let has_two_simds = processor.has_wave32() && processor.has_wave64() && !is_in_wgp_mode(descriptor);
    let waves_on_one_simd = size.div_ceil(wave.lanes()).div_ceil(if has_two_simds { 2 } else { 4 });
    waves_on_one_simd <= processor.occupancy(wave, descriptor.allocated_vgprs(processor))
}

fn initial_sgprs(descriptor: &Descriptor, processor: Processor) -> u32 {
    let system = descriptor.enable_workgroup_id().into_iter().chain([descriptor.enable_workgroup_info()]);
    descriptor.user_sgpr_count(processor) + system.map(u32::from).sum::<u32>()
}
