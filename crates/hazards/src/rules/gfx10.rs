//! Checks the hazards that came with gfx10. Most are gfx10.1's alone, and no number of wait states ends them.

use waveport_isa::{Field, Flag};

use super::Findings;
use crate::Rule;
use crate::facts::{Facts, alu_wait};
use crate::operation::{Kind, Unit};
use crate::program::{Program, State};
use crate::registers::{EXEC, Scalars};

/// The reads that a later write could overtake.
#[derive(Clone, Default, PartialEq)]
struct Reads {
    by_vector_memory: Scalars,
    by_scalar_memory: Scalars,
    /// Whether a unit other than the VALU has read EXEC.
    of_exec: bool,
    /// The kinds of memory that the last access may have used, as bits.
    last_access: u8,
    /// Those of them that a branch has followed.
    before_branch: u8,
}

const LDS: u8 = 1;
const VECTOR_MEMORY: u8 = 2;
const LGKMCNT: u16 = 0x3f00;

impl State for Reads {
    fn join(&mut self, other: &Self) {
        self.by_vector_memory |= other.by_vector_memory;
        self.by_scalar_memory |= other.by_scalar_memory;
        self.of_exec |= other.of_exec;
        self.last_access |= other.last_access;
        self.before_branch |= other.before_branch;
    }
}

pub fn check_shared_registers(program: &Program<'_>, findings: &mut Findings) {
    program.analyse(Reads::default(), findings, |reads, node, facts, findings| {
        let mut report = |is_broken: bool, rule| is_broken.then(|| findings.add(node, rule));
        report(reads.vector_memory_step(facts), Rule::MemoryToScalarWrite);
        report(reads.scalar_memory_step(facts), Rule::ScalarLoadToVectorWrite);
        report(reads.exec_step(facts), Rule::ExecWriteAfterRead);
        report(reads.branch_step(facts), Rule::LdsBranchMemory);
    });
}

/// Each step applies one instruction, and returns whether that breaks the rule. If so, it goes on as if the missing
/// wait had been there.
impl Reads {
    fn vector_memory_step(&mut self, facts: &Facts) -> bool {
        let is_scalar = matches!(facts.unit, Unit::Salu | Unit::ScalarMemory);
        let is_broken = is_scalar && facts.named_writes & self.by_vector_memory != 0;
        let waits = facts.kind == Kind::Waitcnt && facts.immediate == 0 || facts.drains(alu_wait::VM_VSRC);
        if is_broken || waits || facts.is_valu {
            self.by_vector_memory = 0;
        }
        if facts.is_memory() {
            self.by_vector_memory |= facts.reads;
        }
        is_broken
    }

    fn scalar_memory_step(&mut self, facts: &Facts) -> bool {
        let is_broken = facts.is_valu && facts.writes & self.by_scalar_memory != 0;
        let ends_hazard = match facts.kind {
            _ if self.by_scalar_memory == 0 || facts.unit != Unit::Salu => false,
            Kind::Waitcnt => facts.immediate & LGKMCNT == 0,
            Kind::CounterWait => is_wait_for_zero(facts, "s_waitcnt_lgkmcnt"),
            _ => !facts.has(Flag::Sopp) && facts.name() != "s_version",
        };
        if is_broken || ends_hazard {
            self.by_scalar_memory = 0;
        }
        if facts.unit == Unit::ScalarMemory {
            self.by_scalar_memory |= facts.reads;
        }
        is_broken
    }

    fn exec_step(&mut self, facts: &Facts) -> bool {
        let is_broken = facts.is_valu && facts.writes & EXEC != 0 && self.of_exec;
        let gives_mask = || facts.operation.implicit_writes != 0 || facts.inst.opcode().has_field(Field::Sdst);
        if is_broken || facts.drains(alu_wait::SA_SDST) || self.of_exec && facts.is_valu && gives_mask() {
            self.of_exec = false;
        }
        self.of_exec |= !facts.is_valu && facts.reads & EXEC != 0;
        is_broken
    }

    fn branch_step(&mut self, facts: &Facts) -> bool {
        let access = match facts.unit {
            Unit::Lds => LDS,
            Unit::VectorMemory if facts.is_valu => LDS,
            Unit::VectorMemory => VECTOR_MEMORY,
            _ if facts.kind == Kind::CounterWait && is_wait_for_zero(facts, "s_waitcnt_vscnt") => 0,
            _ => {
                if matches!(facts.kind, Kind::Branch | Kind::SetPc) {
                    self.before_branch = self.last_access;
                }
                return false;
            }
        };
        let is_broken = access != 0 && self.before_branch & !access != 0;
        (self.last_access, self.before_branch) = (access, 0);
        is_broken
    }
}

fn is_wait_for_zero(facts: &Facts, name: &str) -> bool {
    facts.name() == name && facts.immediate == 0 && facts.reads == 0
}

pub fn check_denorm_mode(program: &Program<'_>, findings: &mut Findings) {
    for (node, _) in program.iter().filter(|(_, facts)| facts.kind == Kind::DenormMode) {
        program.look_back(node, 0, |elapsed, cause, first| {
            if first.kind == Kind::FloatAtomic {
                findings.add_pair(cause, node, Rule::AtomicToDenormMode);
            }
            *elapsed += first.wait_states();
            *elapsed < 3 && !first.is_valu && !matches!(first.kind, Kind::Waitcnt | Kind::CounterWait)
        });
    }
}

pub fn check_permlanes(program: &Program<'_>, findings: &mut Findings) {
    for (node, _) in program.iter().filter(|(_, facts)| facts.kind == Kind::Permlane) {
        program.look_back(node, (), |(), cause, first| {
            if first.is_cmpx() {
                findings.add_pair(cause, node, Rule::CmpxPermlane);
            }
            !first.is_valu || first.kind == Kind::VectorNop
        });
    }
}
