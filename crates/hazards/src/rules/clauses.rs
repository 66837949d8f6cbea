//! Checks clauses: runs of memory instructions that issue together.

use waveport_isa::Flag;
use waveport_target::{Generation, Processor};

use super::Findings;
use crate::Rule;
use crate::facts::Facts;
use crate::operation::{Kind, Unit};
use crate::program::Program;

/// Adjacent loads form a *soft clause*, all of which is issued again after a page fault. So its sources must survive.
pub fn check_soft(processor: Processor, program: &Program<'_>, findings: &mut Findings) {
    // LLVM looks back over 19 instructions in a function that uses `a0`, and otherwise over 5.
    let uses_a0 = || program.iter().any(|(_, facts)| facts.spans().any(|span| span.is_agpr() && span.first() == 0));
    let window = if processor.has_accumulators() && program.callees.is_empty() && uses_a0() { 19 } else { 5 };
    let forms_clauses =
        |unit| unit == Unit::ScalarMemory || unit == Unit::VectorMemory && processor.counts_wait_states();
    for (node, last) in program.iter().filter(|(_, facts)| forms_clauses(facts.unit)) {
        let earlier = || program.preceding(node).take(window).take_while(|(_, facts)| facts.unit == last.unit);
        if !earlier().any(|(_, facts)| facts.writes != 0 || !facts.results[0].is_empty()) {
            continue;
        }
        let overwrites =
            |writer: &Facts, reader: &Facts| writer.writes & reader.reads != 0 || reader.reads_result_of(writer);
        // Older pairs were judged with their own last instruction, but a load that overwrites its own source is only
        // wrong once another joins it.
        let conflicts = |other: &Facts| overwrites(last, other) || overwrites(other, last) || overwrites(other, other);
        let is_wrong_alone = last.has(Flag::MayStore) || overwrites(last, last);
        if let Some((cause, _)) = earlier().find(|(_, other)| is_wrong_alone || conflicts(other)) {
            findings.add_pair(cause, node, Rule::SoftClause);
        }
    }
}

/// The instructions in one *hard clause*, which `s_clause` announces, must agree in this.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Member {
    unit: Unit,
    is_flat: bool,
    /// Whether it loads, and whether it stores, on processors that tell these apart.
    direction: Option<[bool; 2]>,
}

pub fn check_hard(processor: Processor, program: &Program<'_>, findings: &mut Findings) {
    let is_strict = matches!(processor.generation(), Generation::Gfx11 | Generation::Gfx12);
    let longest = if is_strict { 32 } else { 63 };
    let is_neutral = |facts: &Facts| match facts.kind {
        Kind::Nop | Kind::SetBanks => true,
        // LLVM puts the waits for gfx10.1's hazards into clauses that it has already formed.
        Kind::AluWait => processor.has_rdna1_errata(),
        Kind::CounterWait => processor.has_rdna1_errata() && facts.name() == "s_waitcnt_vscnt",
        _ => facts.unit == Unit::Salu && facts.name() == "s_delay_alu",
    };
    let member = |facts: &Facts| Member {
        unit: facts.unit,
        is_flat: facts.has(Flag::Flat) && !facts.has(Flag::FlatGlobal) && !facts.has(Flag::FlatScratch),
        direction: (is_strict && facts.unit == Unit::VectorMemory)
            .then(|| [facts.has(Flag::MayLoad), facts.has(Flag::MayStore)]),
    };
    for (clause, facts) in program.iter().filter(|(_, facts)| facts.kind == Kind::Clause) {
        let length = usize::from(facts.immediate & 63) + 1;
        if length > longest {
            findings.add(clause, Rule::HardClause);
        }
        let members = || program.following(clause).take(length).filter(|(_, facts)| !is_neutral(facts));
        let first = members().next().map(|(_, facts)| member(facts));
        if let Some((node, _)) = members().find(|(_, facts)| facts.unit == Unit::Salu || Some(member(facts)) != first) {
            findings.add_pair(clause, node, Rule::HardClause);
        }
    }
}
