//! Checks the hazards that came with gfx11.

use smallvec::SmallVec;
use waveport_isa::Field;

use super::Findings;
use crate::Rule;
use crate::facts::{Facts, alu_wait};
use crate::operation::{Kind, Unit};
use crate::program::{Program, State};
use crate::registers::{EXEC, GENERAL, Scalars, Span, VCC};

/// Whether all earlier VALU results have been written once the instruction has issued.
fn waits_for_results(facts: &Facts) -> bool {
    facts.is_memory() || facts.unit == Unit::Graphics || facts.drains(alu_wait::VA_VDST)
}

/// A transcendental's result is safe after six other VALU instructions, or two other transcendentals.
pub fn check_trans_uses(program: &Program<'_>, findings: &mut Findings) {
    for (cause, first) in program.iter().filter(|(_, facts)| facts.kind == Kind::Trans) {
        program.look_ahead(cause, (0, 0), |(valus, transcendentals), node, second| {
            if second.is_valu && second.reads_result_of(first) {
                findings.add_pair(cause, node, Rule::TransUse);
                return false;
            }
            *valus += u8::from(second.is_valu);
            *transcendentals += u8::from(second.kind == Kind::Trans);
            *valus <= 5 && *transcendentals <= 1 && !waits_for_results(second)
        });
    }
}

/// What a search backwards from a reader has met. Positions count the VALU instructions between there and the reader.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Forwarding {
    position: u8,
    /// A bit for each source whose last write has been met.
    written: u8,
    /// The position of the nearest such write.
    nearest: Option<u8>,
    /// Whether a scalar write to EXEC has been met since.
    is_before_exec: bool,
}

/// A wave64 must not read one VGPR from just before a scalar write to EXEC, and another from just after it. The hazard
/// needs at most two VALU instructions between the two writes, and at most four between the second and the reader.
pub fn check_partial_forwarding(program: &Program<'_>, findings: &mut Findings) {
    for (node, reader) in program.iter().filter(|(_, facts)| facts.is_valu && facts.sources.len() > 1) {
        let sources: SmallVec<[Span; 4]> = reader.sources.iter().map(|source| source.span).collect();
        program.look_back(node, Forwarding::default(), |met, cause, first| {
            if waits_for_results(first) {
                return false;
            }
            if !first.is_valu {
                met.is_before_exec |= first.unit == Unit::Salu && first.writes & EXEC != 0 && met.nearest.is_some();
                return true;
            }
            let written = sources.iter().rfold(0, |bits, &span| bits << 1 | u8::from(first.writes_span(span)));
            if written & !met.written != 0 {
                if met.is_before_exec {
                    findings.add_pair(cause, node, Rule::PartialForwarding);
                    return false;
                }
                met.written |= written;
                met.nearest.get_or_insert(met.position);
            }
            met.position += 1;
            met.position <= met.nearest.map_or(4, |nearest| nearest + 3)
        });
    }
}

/// The registers whose present values the VALU has read as lane masks.
#[derive(Clone, Default, PartialEq)]
struct Masks(Scalars);

impl State for Masks {
    fn join(&mut self, other: &Self) {
        self.0 |= other.0;
    }
}

pub fn check_mask_writes(program: &Program<'_>, findings: &mut Findings) {
    program.analyse(Masks::default(), findings, |Masks(masks), node, facts, findings| {
        if facts.writes & *masks != 0 && matches!(facts.unit, Unit::Salu | Unit::Valu) {
            let field = match facts.unit {
                Unit::Salu => alu_wait::SA_SDST,
                _ if facts.writes & VCC != 0 => alu_wait::VA_VCC,
                _ => alu_wait::VA_SDST,
            };
            // Several writes can share a wait, if nothing between them reads an SGPR.
            let is_too_late = |next: &Facts| next.reads & GENERAL != 0 || next.kind == Kind::Branch;
            let mut until_needed = program.following(node).take_while(|(_, next)| !is_too_late(next));
            if !until_needed.any(|(_, next)| next.drains(field)) {
                findings.add(node, Rule::MaskWrite);
            }
        }
        *masks &= !facts.writes;
        if facts.operation.reads_mask {
            let is_implicit = facts.operation.implicit_reads & VCC != 0;
            *masks |= if is_implicit { VCC } else { facts.scalars_in(Field::Src2) & GENERAL };
        }
    });
}

/// The two factors of a WMMA, and the index of a sparse one.
pub fn wmma_inputs(facts: &Facts) -> impl Iterator<Item = Span> {
    let addend = if facts.operation.accumulates { facts.results[0] } else { facts.source(Field::Src2) };
    let sources = facts.sources.iter().filter(move |source| source.field != Field::Src2 || source.span != addend);
    sources.filter(|source| matches!(source.field, Field::Src0 | Field::Src1 | Field::Src2)).map(|source| source.span)
}

pub fn check_wmma(program: &Program<'_>, findings: &mut Findings) {
    for (node, second) in program.iter().filter(|(_, facts)| facts.kind == Kind::Wmma) {
        program.look_back(node, (), |(), cause, first| {
            if first.kind == Kind::Wmma && wmma_inputs(second).any(|span| first.writes_span(span)) {
                findings.add_pair(cause, node, Rule::WmmaSource);
            }
            !first.is_valu
        });
    }
}

const DEALLOCATE_VGPRS: u16 = 3;

pub fn check_deallocation(program: &Program<'_>, findings: &mut Findings) {
    let frees_vgprs = |facts: &Facts| facts.kind == Kind::Message && facts.immediate == DEALLOCATE_VGPRS;
    for (node, _) in program.iter().filter(|(_, facts)| frees_vgprs(facts)) {
        program.look_back(node, (), |(), cause, first| {
            if first.kind != Kind::Nop {
                findings.add_pair(cause, node, Rule::DeallocNop);
            }
            false
        });
    }
}

const ABORT: u16 = 2;

/// Where the trap does nothing, the wave itself must fetch its queue's doorbell and raise the interrupt.
pub fn check_traps(program: &Program<'_>, findings: &mut Findings) {
    for (node, _) in program.iter().filter(|(_, facts)| facts.kind == Kind::Trap && facts.immediate == ABORT) {
        if !program.following(node).take(4).any(|(_, next)| next.name() == "s_sendmsg_rtn_b32") {
            findings.add(node, Rule::IgnoredTrap);
        }
    }
}
