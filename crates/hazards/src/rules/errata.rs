//! Checks the rules that one instruction can break by itself.

use smallvec::SmallVec;
use waveport_isa::{Field, Flag, Operand, Special, src_mods};
use waveport_object::{CodeObject, Kernel};
use waveport_target::Processor;

use super::Findings;
use super::descriptor::is_in_wgp_mode;
use crate::Rule;
use crate::facts::{Facts, Source};
use crate::operation::{Kind, Unit};
use crate::program::Program;
use crate::registers::{self, M0, Span, VCC};

pub fn check(
    object: &CodeObject<'_>,
    kernel: &Kernel,
    processor: Processor,
    program: &Program<'_>,
    findings: &mut Findings,
) {
    // Only the compiler knows an address's alignment, and it takes care only if its own target has the erratum.
    let may_misalign = processor.has_rdna1_errata()
        && !object.target().processor.has_rdna1_errata()
        && is_in_wgp_mode(&kernel.descriptor);
    let vgprs = kernel.descriptor.accum_offset(processor).unwrap_or(u32::MAX);
    let broken_rule = |facts: &Facts| match facts.unit {
        _ if !facts.inst.has_legal_operands() => Some(Rule::IllegalOperand),
        Unit::Salu => in_scalar(processor, facts),
        Unit::Valu => in_vector(processor, vgprs, facts),
        Unit::VectorMemory | Unit::Lds => {
            in_offset(processor, facts).or((may_misalign && is_wide_lds_access(facts)).then_some(Rule::LdsAlignment))
        }
        Unit::ScalarMemory | Unit::Graphics => None,
    };
    for (node, rule) in program.find_each(broken_rule) {
        if rule != Rule::MadOverlap || !spoils_only_unused_half(program, node) {
            findings.add(node, rule);
        }
    }
}

/// How far the search for a use of a result goes.
const USE_DISTANCE: u8 = 64;

/// LLVM also uses a 64-bit multiply-add for its low half alone. It then leaves the addend's high half undefined, and
/// may put the result there. That spoils only the result's high half, which nothing may read.
fn spoils_only_unused_half(program: &Program<'_>, node: usize) -> bool {
    let reads = |facts: &Facts, span: Span| {
        let is_defined = |source: &Source| facts.kind != Kind::Mad64 || source.field != Field::Src2;
        // An instruction that writes one half of a register also reads it, to keep the other.
        let mut sources = facts
            .sources
            .iter()
            .filter(|it| it.field != Field::Vdst)
            .map(|it| if is_defined(it) { it.span } else { it.span.dword(0) });
        sources.any(|source| source.overlaps(span))
    };
    let mad = program.facts(node);
    let high_half = mad.results[0].dword(1);
    let mut is_harmless = !reads(mad, mad.results[0]);
    program.look_ahead(node, 0, |distance, _, later| {
        is_harmless &= !reads(later, high_half);
        *distance += 1;
        // Past a skipped block, a read may be of a value that only that block defines.
        let may_skip = later.name() == "s_cbranch_execz";
        is_harmless && !may_skip && !later.writes_span(high_half) && *distance < USE_DISTANCE
    });
    is_harmless
}

fn in_scalar(processor: Processor, facts: &Facts) -> Option<Rule> {
    match facts.kind {
        _ if !processor.has_rdna1_errata() => None,
        Kind::Branch if facts.immediate == 0x3f => Some(Rule::BranchOffset),
        _ => (facts.name() == "s_inst_prefetch").then_some(Rule::InstPrefetch),
    }
}

/// `vgprs` is the size of the VGPRs' share of the allocation.
fn in_vector(processor: Processor, vgprs: u32, facts: &Facts) -> Option<Rule> {
    let is_last_of_block = |end: u32| end != 0 && end.is_multiple_of(8) && end >= vgprs;
    let is_plain_fp8_conversion = || matches!(facts.name(), "v_cvt_f32_fp8" | "v_cvt_f32_bf8") && facts.has(Flag::Vop1);
    match facts.kind {
        _ if exceeds_constant_bus(processor, facts) => Some(Rule::ConstantBus),
        Kind::Mad64 if processor.has_mad_overlap_bug() && facts.reads_result_of(facts) => Some(Rule::MadOverlap),
        Kind::Shift64 if processor.has_shift_amount_bug() => {
            is_last_of_block(facts.source(Field::Src0).limit().into()).then_some(Rule::ShiftAmount)
        }
        Kind::Mfma if processor.has_mfma_constant_bug() => {
            facts.source(Field::Src2).is_empty().then_some(Rule::MfmaConstant)
        }
        Kind::Dot if processor.has_dot_select_bug() && selects_halves(facts) => Some(Rule::DotSelect),
        _ => (processor.has_fnuz_floats() && is_plain_fp8_conversion()).then_some(Rule::Fp8Conversion),
    }
}

fn selects_halves(dot: &Facts) -> bool {
    // The packed encoding takes each half from its own place when `op_sel` is clear and `op_sel_hi` set.
    let is_packed = dot.has(Flag::Vop3p) && dot.name().starts_with("v_dot2");
    let mask = src_mods::OP_SEL_0 | if is_packed { src_mods::OP_SEL_1 } else { 0 };
    let modifiers = [Field::Src0Modifiers, Field::Src1Modifiers].map(|field| dot.inst.imm(field));
    modifiers.into_iter().flatten().any(|bits| bits & mask != mask & src_mods::OP_SEL_1)
}

fn exceeds_constant_bus(processor: Processor, facts: &Facts) -> bool {
    let limit = if processor.has_two_scalar_buses() && facts.kind != Kind::Shift64 { 2 } else { 1 };
    let mut values: SmallVec<[Operand; 4]> = SmallVec::new();
    for (field, operand) in facts.inst.operands() {
        let is_on_bus = match operand {
            _ if matches!(field, Field::Sdst | Field::Vdst) => false,
            Operand::Special { register: Special::Null | Special::LdsDirect, .. } => false,
            // M0 has a path of its own when it selects the lane to write.
            Operand::Special { register: Special::M0, .. } => facts.kind != Kind::WriteLane,
            Operand::Sgpr { .. } | Operand::Ttmp { .. } | Operand::Special { .. } => true,
            Operand::Literal(_) | Operand::Literal64(_) => true,
            _ => false,
        };
        if is_on_bus && !values.contains(&operand) {
            values.push(operand);
        }
    }
    let named = values.iter().fold(0, |all, &value| all | registers::scalars(value));
    let implicit = [VCC, M0].into_iter().filter(|&it| facts.operation.implicit_reads & it != 0 && named & it == 0);
    values.len() + implicit.count() > limit
}

fn is_flat_segment(facts: &Facts) -> bool {
    facts.name().starts_with("flat_")
}

fn in_offset(processor: Processor, facts: &Facts) -> Option<Rule> {
    let offset = facts.inst.imm(Field::Offset).filter(|&offset| offset != 0)?;
    if facts.has(Flag::FlatScratch) {
        let is_wrong = processor.counts_wait_states() || processor.has_rdna1_errata() && offset % 4 != 0;
        return (offset < 0 && is_wrong).then_some(Rule::ScratchOffset);
    }
    (processor.has_rdna1_errata() && is_flat_segment(facts)).then_some(Rule::FlatOffset)
}

/// Whether it may load or store more than a dword of LDS at one address, which need not be aligned to that size.
fn is_wide_lds_access(facts: &Facts) -> bool {
    let name = facts.name();
    match facts.unit {
        Unit::Lds => ["ds_read_b", "ds_write_b"]
            .iter()
            .any(|prefix| name.strip_prefix(prefix).is_some_and(|bits| matches!(bits, "64" | "96" | "128"))),
        _ => is_flat_segment(facts) && name.contains("_dwordx"),
    }
}
