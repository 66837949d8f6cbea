//! Checks gfx12.5's hazards. Its transcendentals and WMMA instructions run beside later VALU instructions.

use waveport_isa::{Field, Operand, Special};

use super::Findings;
use super::gfx11::wmma_inputs;
use crate::Rule;
use crate::facts::{Facts, alu_wait};
use crate::operation::{Kind, Unit};
use crate::program::Program;
use crate::registers::Scalars;

const MODE: u16 = 1;
/// STATUS, STATE_PRIV, EXCP_FLAG_PRIV and EXCP_FLAG_USER.
const STATUS_REGISTERS: [u16; 4] = [2, 4, 17, 18];
const SCRATCH_BASE_LO: u16 = 20;
const SCRATCH_BASE_HI: u16 = 21;

pub fn check(program: &Program<'_>, findings: &mut Findings) {
    for (node, facts) in program.iter() {
        let is_after = |count, test: fn(&Facts) -> bool| {
            let earlier =
                program.preceding(node).filter(|(_, it)| it.kind != Kind::SetBanks && it.name() != "s_delay_alu");
            earlier.take(count).filter(|(_, it)| test(it)).count() == count
        };
        let is_status = || STATUS_REGISTERS.contains(&facts.hardware_register());
        match facts.kind {
            Kind::Trans => check_trans(program, node, findings),
            Kind::Wmma => check_wmma(program, node, findings),
            Kind::GetReg if is_status() && !is_after(1, |wait| wait.drains(u16::MAX)) => {
                findings.add(node, Rule::StatusRead);
            }
            Kind::SetReg if facts.immediate == MODE && !is_after(2, |nop| nop.kind == Kind::VectorNop) => {
                findings.add(node, Rule::ModeWrite);
            }
            _ if facts.unit == Unit::Lds && facts.name() == "ds_atomic_async_barrier_arrive_b64" => {
                let waits = |wait: &Facts| wait.drains(alu_wait::VM_VSRC);
                if !is_after(1, waits) || !program.following(node).take(1).any(|(_, next)| waits(next)) {
                    findings.add(node, Rule::AsyncBarrier);
                }
            }
            _ => {}
        }
    }
    for (node, aliases) in program.find_each(scratch_base_aliases) {
        check_scratch_base(program, node, aliases, findings);
    }
}

fn check_trans(program: &Program<'_>, cause: usize, findings: &mut Findings) {
    let first = program.facts(cause);
    program.look_ahead(cause, (), |(), node, second| {
        let depends = second.reads_result_of(first) || first.reads_span(second.results[0]);
        if second.is_valu && second.kind != Kind::Trans && (depends || first.named_writes & second.named_reads != 0) {
            findings.add_pair(cause, node, Rule::TransOverlap);
        }
        !second.is_valu
    });
}

/// How many VALU instructions run beside a WMMA. Those on f32 and f64 inputs run alone.
fn overlapped_instructions(facts: &Facts) -> u8 {
    let name = facts.name();
    let has_8_bit_floats = || [Field::MatrixAFmt, Field::MatrixBFmt].iter().any(|&it| facts.inst.imm(it) <= Some(1));
    let is_slow = name.ends_with("_iu8") || name.ends_with("_iu4") || name.ends_with("f8f6f4") && has_8_bit_floats();
    match name {
        _ if facts.kind != Kind::Wmma || name.ends_with("_f32") || name.ends_with("_f64") => 0,
        _ if name.starts_with("v_swmmac") => 2 << u8::from(is_slow),
        _ => 4 << u8::from(is_slow),
    }
}

fn check_wmma(program: &Program<'_>, cause: usize, findings: &mut Findings) {
    let first = program.facts(cause);
    let overlapped = overlapped_instructions(first);
    if overlapped == 0 {
        return;
    }
    program.look_ahead(cause, 0, |valus, node, second| {
        let written = second.results[0];
        let is_broken = match second.kind {
            Kind::Wmma => overlapped_instructions(second) != 0 && wmma_inputs(second).any(|it| first.writes_span(it)),
            _ if second.kind == Kind::Trans || !second.is_valu || *valus == overlapped => false,
            _ => {
                second.reads_result_of(first)
                    || first.writes_span(written)
                    || wmma_inputs(first).any(|span| span.overlaps(written))
            }
        };
        if is_broken {
            findings.add_pair(cause, node, Rule::WmmaOverlap);
        }
        *valus += u8::from(second.is_valu);
        *valus <= overlapped
    });
}

/// The SGPRs whose recent writes the hardware mistakes for the halves of the scratch base that the instruction reads.
fn scratch_base_aliases(facts: &Facts) -> Option<Scalars> {
    let named = facts.inst.operands().map(|(_, operand)| match operand {
        Operand::Special { register: Special::FlatScratchBaseLo, dwords } => ((1 << dwords) - 1) << 102,
        Operand::Special { register: Special::FlatScratchBaseHi, .. } => 1 << 103,
        _ => 0,
    });
    let fetched = match (facts.kind, facts.hardware_register()) {
        (Kind::GetReg, SCRATCH_BASE_LO) => 1 << 102,
        (Kind::GetReg, SCRATCH_BASE_HI) => 1 << 103,
        _ => 0,
    };
    Some(named.fold(fetched, |all, one| all | one)).filter(|&aliases| aliases != 0)
}

/// Ten later writes to SGPRs end the hazard.
fn check_scratch_base(program: &Program<'_>, node: usize, aliases: Scalars, findings: &mut Findings) {
    program.look_back(node, 0, |writes, cause, first| {
        if first.writes & aliases != 0 {
            findings.add_pair(cause, node, Rule::ScratchBase);
        }
        *writes += u8::from(first.writes != 0 && matches!(first.unit, Unit::Salu | Unit::Valu));
        *writes < 10 && !first.drains(alu_wait::SA_SDST | alu_wait::VA_SDST)
    });
}
