//! gfx12's hazard on SGPRs. Once the vector ALU has read a pair, it is *watched*: a read of either register after a
//! later write may see the old value, unless `s_wait_alu` comes between them.

use std::rc::Rc;

use waveport_isa::Flag;

use super::{Hazards, Needs, alu_wait, drains};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{SGPRS, Scalars, VCC};

const WATCHABLE: Scalars = SGPRS | VCC;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct SgprReads {
    watched: Scalars,
    /// The watched registers with a write that no wait has followed, by the unit that wrote them.
    by_scalar_alu: Scalars,
    by_vector_alu: Scalars,
}

impl State for SgprReads {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.watched |= other.watched;
        self.by_scalar_alu |= other.by_scalar_alu;
        self.by_vector_alu |= other.by_vector_alu;
        before != *self
    }
}

/// Code in another function may read any register.
fn leaves_function(facts: &Facts) -> bool {
    matches!(facts.kind, Kind::Call | Kind::Jump)
}

fn whole_pairs(registers: Scalars) -> Scalars {
    const EVEN: Scalars = Scalars::MAX / 3;
    let firsts = (registers | registers >> 1) & EVEN;
    firsts | firsts << 1
}

impl SgprReads {
    /// The scalar ALU does wait for the vector ALU's writes, and for all of them at once.
    fn after_interlock(mut self, facts: &Facts) -> Self {
        let reads = facts.scalar_reads & self.watched;
        if facts.unit == Unit::Scalar && !leaves_function(facts) {
            if reads & !VCC != 0 {
                self.by_vector_alu &= VCC;
            }
            if reads & self.by_vector_alu & VCC != 0 {
                (self.by_vector_alu, self.by_scalar_alu) = (self.by_vector_alu & !VCC, self.by_scalar_alu & !VCC);
            }
        }
        self
    }
}

impl Hazards for SgprReads {
    #[inline]
    fn check(&self, facts: &Facts, _: &Pair, needs: &mut Needs) {
        let reads = if leaves_function(facts) { WATCHABLE } else { facts.scalar_reads & self.watched };
        if reads == 0 || !matches!(facts.unit, Unit::Scalar | Unit::Vector) {
            return;
        }
        let Self { by_scalar_alu, by_vector_alu, .. } = self.after_interlock(facts);
        // A wait for all recent writes takes little longer than one for those that are read, and spares later waits.
        let is_needed = reads & (by_scalar_alu | by_vector_alu) != 0;
        let field = |registers: Scalars, field: u16| if is_needed && registers != 0 { field } else { 0 };
        needs.alu_wait |= field(by_scalar_alu, alu_wait::SA_SDST)
            | field(by_vector_alu & !VCC, alu_wait::VA_SDST)
            | field(by_vector_alu & VCC, alu_wait::VA_VCC);
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, _: &Pair) {
        match facts.unit {
            Unit::Scalar if facts.kind == Kind::AluWait => {
                let unless = |field, registers: Scalars| if drains(facts, field) { !registers } else { Scalars::MAX };
                self.by_scalar_alu &= unless(alu_wait::SA_SDST, WATCHABLE);
                self.by_vector_alu &= unless(alu_wait::VA_SDST, SGPRS) & unless(alu_wait::VA_VCC, VCC);
            }
            Unit::Scalar | Unit::Vector => {
                *self = self.after_interlock(facts);
                self.watched |= match facts.unit {
                    Unit::Vector => whole_pairs(facts.scalar_reads) & WATCHABLE,
                    _ if facts.kind == Kind::Call => WATCHABLE,
                    _ => 0,
                };
                let mut writes = facts.scalar_writes & self.watched;
                // VCC counts as one register, and only its last writer matters.
                if writes & VCC != 0 {
                    writes |= VCC;
                    (self.by_vector_alu, self.by_scalar_alu) = (self.by_vector_alu & !VCC, self.by_scalar_alu & !VCC);
                }
                *if facts.unit == Unit::Scalar { &mut self.by_scalar_alu } else { &mut self.by_vector_alu } |= writes;
            }
            Unit::VectorMemory if facts.has(Flag::Flat) => {}
            Unit::ScalarMemory | Unit::VectorMemory => (self.by_scalar_alu, self.by_vector_alu) = (0, 0),
            Unit::Lds => {}
        }
    }
}
