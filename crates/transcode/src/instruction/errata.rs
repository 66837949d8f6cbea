//! Tells which instructions a target can encode but does not execute correctly.

use std::ops::Range;

use smallvec::SmallVec;
use waveport_isa::src_mods::{OP_SEL_0, OP_SEL_1};
use waveport_isa::{Content, Field, Flag, Operand, Special};
use waveport_target::Processor;

use super::class::{Kind, Unit};
use super::facts::Facts;
use super::side::Side;
use crate::registers::{self, Span, VCC};

/// Whether an instruction of the target may stand for its twin in the source. A compiler has already avoided the
/// errata that both have.
pub fn allow(facts: &Facts, source: &Side, target: &Side) -> bool {
    let (from, to) = (source.processor, target.processor);
    let is_new = |erratum: fn(Processor) -> bool| erratum(to) && !erratum(from);
    match facts.unit {
        Unit::Scalar | Unit::Lds => true,
        // A load that is issued again needs its address.
        Unit::ScalarMemory => !target.may_replay || source.may_replay || facts.scalar_reads & facts.scalar_writes == 0,
        Unit::VectorMemory if facts.has(Flag::FlatScratch) => allow_scratch(facts, from, to),
        Unit::VectorMemory => offset_range(facts, to).contains(&facts.immediate(Field::Offset)),
        Unit::Vector => match facts.kind {
            _ if exceeds_scalar_buses(facts, to) => false,
            _ if facts.form.has_dpp && !to.has_scalar_dpp_sources() && has_scalar_second_source(facts) => false,
            _ if facts.has(Flag::Vopd) => to.has_gfx12_encodings() || !reads_one_bank_twice(facts),
            Kind::Mad64 => !(is_new(Processor::has_mad_overlap_bug) && facts.reads_result_of(facts)),
            Kind::Shift64 => !(is_new(Processor::has_shift_amount_bug) && is_last_of_block(facts.span(Field::Src0))),
            Kind::Mfma => !(to.has_mfma_constant_bug() && facts.span(Field::Src2).is_empty()),
            Kind::Dot => !(to.has_dot_select_bug() && selects_halves(facts)),
            _ => true,
        },
    }
}

/// The immediate offsets that a vector memory instruction of this sort can have on a processor.
pub fn offset_range(facts: &Facts, processor: Processor) -> Range<i64> {
    let is_gfx10 = processor.has_flat_scratch_register();
    let limit = if is_gfx10 && facts.has(Flag::Flat) { 1 << 11 } else { 1 << 12 };
    match () {
        () if processor.has_gfx12_encodings() => (if facts.has(Flag::Flat) { -(1 << 23) } else { 0 })..1 << 23,
        () if facts.is_flat_segment() && processor.has_rdna1_errata() => 0..1,
        () if facts.has(Flag::FlatGlobal) => -limit..limit,
        () => 0..limit,
    }
}

fn allow_scratch(facts: &Facts, from: Processor, to: Processor) -> bool {
    let [has_scalar, has_vector] = [Field::Saddr, Field::Vaddr].map(|field| facts.inst.opcode().has_field(field));
    let offset = facts.immediate(Field::Offset);
    let terms = u8::from(has_scalar) + u8::from(has_vector) + u8::from(offset != 0);
    let may_be_negative = from.has_signed_scratch_bases() && !to.has_signed_scratch_bases() && has_vector && terms > 1;
    let may_carry = to.has_scratch_swizzle_bug() && !from.has_scratch_swizzle_bug() && has_scalar && has_vector;
    offset_range(facts, to).contains(&offset) && !may_be_negative && !may_carry
}

pub fn exceeds_scalar_buses(facts: &Facts, processor: Processor) -> bool {
    let limit = if processor.has_two_scalar_buses() && facts.kind != Kind::Shift64 { 2 } else { 1 };
    let mut values: SmallVec<[Operand; 4]> = SmallVec::new();
    for (field, content) in facts.inst.contents() {
        let Content::Operand(operand) = content else { continue };
        let is_on_bus = match operand {
            _ if matches!(field, Field::Sdst | Field::Vdst) => false,
            Operand::Special { register: Special::Null, .. } => false,
            // M0 has a path of its own when it selects the lane to write.
            Operand::Special { register: Special::M0, .. } => facts.kind != Kind::WriteLane,
            Operand::Sgpr { .. } | Operand::Ttmp { .. } | Operand::Special { .. } | Operand::Literal(_) => true,
            _ => false,
        };
        values.extend((is_on_bus && !values.contains(&operand)).then_some(operand));
    }
    let names_vcc = values.iter().any(|&value| registers::scalars(value) & VCC != 0);
    values.len() + usize::from(facts.scalar_reads & VCC != 0 && !names_vcc) > limit
}

fn has_scalar_second_source(facts: &Facts) -> bool {
    facts.inst.operand(Field::Src1).is_some_and(|operand| Span::of(operand).is_none())
}

/// gfx12 lets two moves read one bank of VGPRs. No other dual instruction may.
fn reads_one_bank_twice(facts: &Facts) -> bool {
    let [x, y] = [Field::Src0X, Field::Src0Y].map(|field| facts.span(field));
    !x.is_empty() && !y.is_empty() && x.first % 4 == y.first % 4
}

fn is_last_of_block(span: Span) -> bool {
    !span.is_empty() && span.end.is_multiple_of(8)
}

fn selects_halves(dot: &Facts) -> bool {
    // The packed encoding takes each half from its own place when `op_sel` is clear and `op_sel_hi` set.
    let straight = if dot.has(Flag::Vop3p) && dot.name().starts_with("v_dot2") { OP_SEL_1 } else { 0 };
    let modifiers = [Field::Src0Modifiers, Field::Src1Modifiers].map(|field| dot.inst.imm(field));
    modifiers.into_iter().flatten().any(|bits| bits & (OP_SEL_0 | straight) != straight)
}
