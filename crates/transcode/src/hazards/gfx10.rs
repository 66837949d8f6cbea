//! The hazards that came with gfx10: those between gfx10.1's units, and those between close neighbours.

use std::rc::Rc;

use waveport_isa::{Field, Flag};
use waveport_lift::ir::{self, Atomic, Counter};

use super::{Hazards, Needs, alu_wait, drains, wait_states};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{EXEC, SCC, Scalars, VCC, Vectors};

const LDS: u8 = 1;
const VECTOR_MEMORY: u8 = 2;
const FREE_VGPRS_MESSAGE: i64 = 3;

/// On gfx10.1: the reads of scalar registers that another unit's write could overtake.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SharedRegisters {
    by_vector_memory: Scalars,
    by_scalar_memory: Scalars,
    /// Whether a unit other than the vector ALU has read EXEC.
    of_exec: bool,
    /// The kinds of memory that the last access may have used, and those of them that a branch has followed.
    last_access: u8,
    before_branch: u8,
}

impl State for SharedRegisters {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.by_vector_memory |= other.by_vector_memory;
        self.by_scalar_memory |= other.by_scalar_memory;
        self.of_exec |= other.of_exec;
        self.last_access |= other.last_access;
        self.before_branch |= other.before_branch;
        before != *self
    }
}

fn kind_of_memory(facts: &Facts) -> u8 {
    match facts.unit {
        Unit::Lds => LDS,
        Unit::VectorMemory if facts.form.loads_into_lds => LDS,
        Unit::VectorMemory => VECTOR_MEMORY,
        _ => 0,
    }
}

impl Hazards for SharedRegisters {
    #[inline]
    fn check(&self, facts: &Facts, _: &Pair, needs: &mut Needs) {
        let written = facts.scalar_writes & !SCC;
        match facts.unit {
            Unit::Scalar | Unit::ScalarMemory if written & self.by_vector_memory != 0 => {
                needs.alu_wait |= alu_wait::VM_VSRC
            }
            Unit::Vector => {
                needs.scalar_move |= written & self.by_scalar_memory != 0;
                needs.alu_wait |= if self.of_exec && facts.writes_exec() { alu_wait::SA_SDST } else { 0 };
            }
            _ if facts.is_memory() && self.before_branch & !kind_of_memory(facts) != 0 => {
                needs.counts.push((Counter::Store, 0))
            }
            _ => {}
        }
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, _: &Pair) {
        let waits_for = |counter| facts.kind == Kind::CounterWait && facts.does(|it| it == ir::Kind::Wait(counter, 0));
        let reads = facts.scalar_reads | if facts.is_memory() || facts.kind == Kind::Message { EXEC } else { 0 };
        match facts.unit {
            Unit::Vector => {
                self.by_vector_memory = 0;
                self.of_exec &= facts.scalar_writes & (VCC | EXEC) == 0 && !facts.inst.opcode().has_field(Field::Sdst)
                    || facts.kind == Kind::ReadLane
                    || facts.kind == Kind::ReadFirstLane;
                return;
            }
            Unit::ScalarMemory => self.by_scalar_memory |= reads,
            Unit::Scalar => {
                let waits_for_all = facts.name() == "s_waitcnt" && facts.immediate(Field::Simm16) == 0;
                if waits_for_all || drains(facts, alu_wait::VM_VSRC) {
                    self.by_vector_memory = 0;
                }
                if waits_for(Counter::Lds) || !facts.has(Flag::Sopp) && facts.kind != Kind::CounterWait {
                    self.by_scalar_memory = 0;
                }
                self.of_exec &= !drains(facts, alu_wait::SA_SDST);
                if waits_for(Counter::Store) {
                    (self.last_access, self.before_branch) = (0, 0);
                } else if matches!(facts.kind, Kind::Branch | Kind::Jump) {
                    self.before_branch = self.last_access;
                }
            }
            Unit::VectorMemory | Unit::Lds => {
                self.by_vector_memory |= reads;
                (self.last_access, self.before_branch) = (kind_of_memory(facts), 0);
            }
        }
        self.of_exec |= reads & EXEC != 0;
    }
}

/// What the last few instructions were.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Neighbours {
    /// Whether the last vector ALU instruction may be a `v_cmpx`.
    follows_cmpx: bool,
    /// If it may be a WMMA, its result.
    product: Option<Vectors>,
    /// The wait states that an `s_denorm_mode` still needs after a float atomic.
    after_float_atomic: u8,
    follows_other_than_nop: bool,
}

impl State for Neighbours {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.follows_cmpx |= other.follows_cmpx;
        self.product = self.product.into_iter().chain(other.product).reduce(|a, b| a | b);
        self.after_float_atomic = self.after_float_atomic.max(other.after_float_atomic);
        self.follows_other_than_nop |= other.follows_other_than_nop;
        before != *self
    }
}

impl Hazards for Neighbours {
    #[inline]
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs) {
        let processor = pair.target.processor;
        match facts.kind {
            Kind::Permlane if self.follows_cmpx && processor.has_permlane_hazard() => {
                needs.vector_move = facts.inst.operand(Field::Src0)
            }
            Kind::Wmma => {
                let is_addend = |field| field == Field::Vdst || field == Field::Src2 && !facts.has(Flag::IsSwmmac);
                let mut inputs = facts.reads.iter().filter(|&&(field, _)| !is_addend(field));
                needs.vector_nop |= self.product.is_some_and(|result| inputs.any(|&(_, span)| result.meets(span)));
            }
            Kind::DenormMode if processor.has_denormal_mode_hazard() => {
                needs.wait_states = needs.wait_states.max(self.after_float_atomic)
            }
            Kind::Message if facts.immediate(Field::Simm16) == FREE_VGPRS_MESSAGE && self.follows_other_than_nop => {
                needs.wait_states = needs.wait_states.max(1);
            }
            _ => {}
        }
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, _: &Pair) {
        self.follows_other_than_nop = facts.kind != Kind::Nop;
        if facts.unit == Unit::Vector {
            self.follows_cmpx = facts.kind == Kind::Cmpx || self.follows_cmpx && facts.kind == Kind::VectorNop;
            self.product = (facts.kind == Kind::Wmma).then(|| {
                let mut result = Vectors::default();
                result.insert(facts.writes[0]);
                result
            });
        }
        let is_float_atomic = matches!(facts.atomic, Some(Atomic::FloatMin | Atomic::FloatMax | Atomic::CompareSwap));
        self.after_float_atomic = match facts.unit {
            Unit::VectorMemory if is_float_atomic => 3,
            _ if self.after_float_atomic == 0 || facts.unit == Unit::Vector || facts.kind == Kind::CounterWait => 0,
            _ => self.after_float_atomic.saturating_sub(wait_states(facts)),
        };
    }
}
