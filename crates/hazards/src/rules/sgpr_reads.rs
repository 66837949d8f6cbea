//! Checks gfx12.0's hazard on SGPRs. Once the VALU has read a pair of SGPRs, it is *watched*: a read of either after a
//! later write may see the old value, unless `s_wait_alu` comes between them.

use waveport_isa::Flag;

use super::Findings;
use crate::Rule;
use crate::facts::{Facts, alu_wait};
use crate::operation::{Kind, Unit};
use crate::program::{Program, State};
use crate::registers::{GENERAL, Scalars, VCC};

#[derive(Clone, Default, PartialEq)]
struct Watched(Scalars);

impl State for Watched {
    fn join(&mut self, other: &Self) {
        self.0 |= other.0;
    }
}

/// The watched registers with a write that no wait has followed, by the unit that wrote them.
#[derive(Clone, Default, PartialEq)]
struct Unsettled {
    by_salu: Scalars,
    by_valu: Scalars,
}

impl State for Unsettled {
    fn join(&mut self, other: &Self) {
        self.by_salu |= other.by_salu;
        self.by_valu |= other.by_valu;
    }
}

fn whole_pairs(registers: Scalars) -> Scalars {
    const EVEN: Scalars = Scalars::MAX / 3;
    let firsts = (registers | registers >> 1) & EVEN;
    (firsts | firsts << 1) & GENERAL
}

/// The registers that are watched after the instruction has read its sources.
fn watch(watched: Scalars, facts: &Facts) -> Scalars {
    match facts.unit {
        Unit::Valu => watched | whole_pairs(facts.reads),
        _ if facts.kind == Kind::Call => GENERAL,
        _ => watched,
    }
}

pub fn check(is_wave64: bool, program: &Program<'_>, findings: &mut Findings) {
    // So many `ds_nop` in a row make the VALU forget what it has read.
    let flush = if is_wave64 { 8 } else { 4 };
    let mut watched_before = vec![0; program.nodes.len()];
    program.analyse(Watched(GENERAL), findings, |Watched(watched), node, facts, _| {
        watched_before[node] = *watched;
        let earlier_nops = || program.preceding(node).take(flush).take_while(|(_, it)| it.kind == Kind::LdsNop).count();
        *watched = if facts.kind == Kind::LdsNop && earlier_nops() + 1 >= flush { 0 } else { watch(*watched, facts) };
    });
    program.analyse(Unsettled::default(), findings, |unsettled, node, facts, findings| {
        let leaves_function =
            facts.kind == Kind::Call || facts.kind == Kind::SetPc && program.nodes[node].target.is_none();
        if unsettled.step(facts, watched_before[node], leaves_function) {
            findings.add(node, Rule::SgprRead);
        }
    });
}

impl Unsettled {
    /// Applies an instruction, and returns whether a wait is missing before it. If so, it assumes that wait.
    fn step(&mut self, facts: &Facts, watched: Scalars, leaves_function: bool) -> bool {
        match facts.unit {
            Unit::Salu if facts.kind == Kind::AluWait => self.wait(facts.immediate),
            Unit::Salu | Unit::Valu => {
                let needed = self.read(facts, watched, leaves_function);
                self.wait(!needed);
                self.write(facts, watch(watched, facts));
                return needed != 0;
            }
            Unit::ScalarMemory => *self = Self::default(),
            Unit::VectorMemory if !facts.has(Flag::Flat) => *self = Self::default(),
            _ => {}
        }
        false
    }

    /// `counts` is the operand of an `s_wait_alu`.
    fn wait(&mut self, counts: u16) {
        if counts & alu_wait::SA_SDST == 0 {
            self.by_salu = 0;
        }
        if counts & alu_wait::VA_SDST == 0 {
            self.by_valu &= VCC;
        }
        if counts & alu_wait::VA_VCC == 0 {
            self.by_valu &= !VCC;
        }
    }

    /// The fields of `s_wait_alu` that must be 0 first. Code in another function may read any register.
    fn read(&mut self, facts: &Facts, watched: Scalars, leaves_function: bool) -> u16 {
        let reads = if leaves_function { GENERAL } else { facts.reads & watched };
        // The SALU does wait for the VALU's writes, and for all of them at once.
        if facts.unit == Unit::Salu && !leaves_function {
            if reads & !VCC != 0 {
                self.by_valu &= VCC;
            }
            if reads & self.by_valu & VCC != 0 {
                self.by_valu &= !VCC;
                self.by_salu &= !VCC;
            }
        }
        let field = |registers: Scalars, field: u16| if reads & registers != 0 { field } else { 0 };
        field(self.by_salu, alu_wait::SA_SDST)
            | field(self.by_valu & !VCC, alu_wait::VA_SDST)
            | field(self.by_valu & VCC, alu_wait::VA_VCC)
    }

    fn write(&mut self, facts: &Facts, watched: Scalars) {
        let mut writes = facts.writes & watched;
        // VCC counts as one register, and only its last writer matters.
        if writes & VCC != 0 {
            writes |= VCC;
            self.by_salu &= !VCC;
            self.by_valu &= !VCC;
        }
        *if facts.unit == Unit::Salu { &mut self.by_salu } else { &mut self.by_valu } |= writes;
    }
}
