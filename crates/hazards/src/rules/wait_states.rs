//! Checks gfx9's wait states, apart from those after matrix and dot products.
//!
//! Each instruction between two others counts as one *wait state*, and `s_nop N` as N + 1.

use waveport_isa::{Field, Flag, Operand};
use waveport_target::Processor;

use super::Findings;
use crate::Rule;
use crate::facts::{Facts, Source};
use crate::operation::{Kind, Unit};
use crate::program::Program;
use crate::registers::{EXEC, M0, Span, VCC};

pub fn check(processor: Processor, program: &Program<'_>, findings: &mut Findings) {
    for (cause, first) in program.iter() {
        let reach = reach(processor, first);
        if reach == 0 {
            continue;
        }
        program.look_ahead(cause, 0, |elapsed, node, second| {
            let mut need = |wait_states: u8, rule: Rule| {
                if *elapsed < wait_states {
                    findings.add_pair(cause, node, rule);
                }
            };
            if first.is_valu && first.writes != 0 {
                after_valu_writes_scalars(processor, first, second, &mut need);
            }
            if second.reads_result_of(first) {
                before_read_of_result(processor, first, second, &mut need);
            }
            others(processor, first, second, &mut need);
            *elapsed += second.wait_states();
            *elapsed < reach
        });
    }
}

/// The most wait states that any rule here asks for after the instruction.
fn reach(processor: Processor, first: &Facts) -> u8 {
    match first.unit {
        _ if first.is_valu && first.writes != 0 => 5,
        _ if first.kind == Kind::AgprWrite && processor.has_separate_accumulators() => 3,
        Unit::Salu if first.kind == Kind::SetReg => 2,
        Unit::Salu => u8::from(first.writes & M0 != 0),
        Unit::ScalarMemory => 0,
        _ => 2,
    }
}

/// Whether the instruction runs in the matrix unit, and reads VGPRs and EXEC without an interlock.
fn feeds_matrix_unit(processor: Processor, facts: &Facts) -> bool {
    facts.kind == Kind::Mfma || facts.kind == Kind::AgprWrite && processor.has_separate_accumulators()
}

fn after_valu_writes_scalars(processor: Processor, first: &Facts, second: &Facts, need: &mut impl FnMut(u8, Rule)) {
    let writes_exec = first.writes & EXEC != 0;
    if second.unit == Unit::VectorMemory && first.writes & second.reads != 0 {
        need(5, Rule::SgprToMemory);
    }
    if second.is_dpp && writes_exec {
        need(5, Rule::DppSource);
    }
    if feeds_matrix_unit(processor, second) && writes_exec {
        need(4, Rule::MfmaInput);
    }
    if second.kind == Kind::DivFmas && first.writes & VCC != 0 {
        need(4, Rule::DivFmasVcc);
    }
    if matches!(second.kind, Kind::ReadLane | Kind::WriteLane) && first.writes & second.scalars_in(Field::Src1) != 0 {
        need(4, Rule::LaneSelect);
    }
    if second.kind == Kind::Permlane && first.is_cmpx() {
        need(4, Rule::PermlaneSwap);
    }
    if processor.has_forwarding_hazards() && second.is_valu {
        // A read of one half of VCC waits for a write to either.
        let vcc = if second.reads & VCC != 0 { VCC } else { 0 };
        if first.writes & (second.named_reads | vcc) != 0 {
            need(2, Rule::SgprForwarding);
        }
        if writes_exec && matches!(second.kind, Kind::ReadLane | Kind::ReadFirstLane | Kind::WriteLane) {
            need(4, Rule::LaneAccess);
        }
    }
}

fn before_read_of_result(processor: Processor, first: &Facts, second: &Facts, need: &mut impl FnMut(u8, Rule)) {
    if second.is_dpp {
        need(2, Rule::DppSource);
    }
    if !first.is_valu {
        return;
    }
    if processor.has_separate_accumulators() {
        if feeds_matrix_unit(processor, second) && !first.results[0].is_agpr() {
            need(2, Rule::MfmaInput);
        }
        if first.kind == Kind::AgprRead && second.is_memory() {
            need(2, Rule::AccumulatorMove);
        }
    } else if second.kind == Kind::Mfma && !matches!(first.kind, Kind::Mfma | Kind::Dot) {
        need(2, Rule::MfmaInput);
    }
    if second.kind == Kind::Permlane {
        need(2, Rule::PermlaneSwap);
    }
    if processor.has_forwarding_hazards() && second.is_valu {
        // LLVM does not count the part of its destination that SDWA keeps as a source here.
        let is_kept_by_sdwa = |source: &Source| source.field == Field::Vdst && second.has(Flag::Sdwa);
        let is_source = || second.sources.iter().any(|it| first.writes_span(it.span) && !is_kept_by_sdwa(it));
        if first.kind == Kind::Trans && second.kind != Kind::Trans && is_source() {
            need(1, Rule::TransForwarding);
        }
        if matches!(second.kind, Kind::ReadLane | Kind::ReadFirstLane) {
            need(1, Rule::LaneAccess);
        }
    }
}

fn others(processor: Processor, first: &Facts, second: &Facts, need: &mut impl FnMut(u8, Rule)) {
    match first.unit {
        Unit::Salu => {
            let is_access = matches!(second.kind, Kind::GetReg | Kind::SetReg);
            if first.kind == Kind::SetReg && is_access && first.hardware_register() == second.hardware_register() {
                need(2, Rule::HardwareRegister);
            }
            if first.writes & M0 != 0 && second.reads_m0_early {
                need(1, Rule::M0Read);
            }
        }
        Unit::VectorMemory if second.is_valu && second.writes_span(late_store_data(first)) => {
            need(1 + u8::from(processor.has_forwarding_hazards()), Rule::StoreData);
        }
        Unit::Valu if first.kind == Kind::AgprWrite && processor.has_separate_accumulators() => {
            let written = first.results[0];
            if second.kind == Kind::AgprWrite && second.writes_span(written) {
                need(3, Rule::AccumulatorMove);
            }
            for source in second.sources.iter().filter(|source| source.span.overlaps(written)) {
                need(if source.field == Field::Src2 { 1 } else { 3 }, Rule::AccumulatorMove);
            }
        }
        Unit::Valu if first.selects_destination && processor.has_forwarding_hazards() && second.is_valu => {
            let result = first.results[0];
            if second.reads_span(result) || second.writes_span(result) {
                need(1, Rule::PartialResult);
            }
        }
        _ => {}
    }
}

/// The data that a store reads after it has issued. A buffer store with an SGPR offset takes long enough to issue.
fn late_store_data(store: &Facts) -> Span {
    let data = store.source(Field::Vdata);
    let has_register_offset = || !matches!(store.inst.operand(Field::Soffset), None | Some(Operand::InlineInt(_)));
    let is_late = data.dwords() > 2 && store.has(Flag::MayStore) && !store.has(Flag::Mimg) && !has_register_offset();
    if is_late { data } else { Span::default() }
}
