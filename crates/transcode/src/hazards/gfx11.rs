//! The hazards of gfx11: results that are forwarded too early, and lane masks that are overwritten too early.

use std::rc::Rc;

use waveport_isa::Field;
use waveport_target::WaveSize;

use super::{Hazards, Needs, alu_wait, drains, join_entries, lower_to};
use crate::graph::State;
use crate::instruction::{Facts, Kind, Pair, Unit};
use crate::registers::{SGPRS, Scalars, Span, VCC};

/// A transcendental's result is safe after so many vector instructions, or after two other transcendentals.
const TRANSCENDENTAL_REACH: u8 = 6;
/// A wave64 forwards a result to so many later vector instructions.
const FORWARDING_REACH: u8 = 8;

/// A result that may still be on its way.
#[derive(Clone, Copy)]
struct Forwarded {
    span: Span,
    is_transcendental: bool,
    /// Whether a scalar instruction has written EXEC since.
    is_before_exec: bool,
    /// The fewest vector instructions since, and how many of them were transcendentals.
    later: u8,
    later_transcendentals: u8,
}

#[derive(Clone, Default)]
pub struct Forwarding(Vec<Forwarded>);

impl State for Forwarding {
    fn join(&mut self, other: &Self) -> bool {
        let sort = |it: &Forwarded| (it.span, it.is_transcendental, it.is_before_exec);
        join_entries(
            &mut self.0,
            &other.0,
            |a, b| sort(a) == sort(b),
            |own, other| {
                lower_to(&mut own.later, other.later)
                    | lower_to(&mut own.later_transcendentals, other.later_transcendentals)
            },
        )
    }
}

impl Hazards for Forwarding {
    #[inline]
    fn check(&self, facts: &Facts, _: &Pair, needs: &mut Needs) {
        if facts.unit != Unit::Vector || self.0.is_empty() {
            return;
        }
        // DPP and the permutes read their destinations too, as far as LLVM is concerned.
        let keeps = facts.form.has_dpp || facts.kind == Kind::Permlane;
        let read = || self.0.iter().filter(|it| facts.reads_span(it.span) || keeps && facts.writes_span(it.span));
        let is_too_early =
            read().any(|it| it.is_transcendental && it.later < TRANSCENDENTAL_REACH && it.later_transcendentals < 2);
        // A wave64 must not read one VGPR from just before a scalar write to EXEC, and another from just after it.
        let spans_exec = read().any(|it| it.is_before_exec) && read().nth(1).is_some();
        needs.alu_wait |= if is_too_early || spans_exec { alu_wait::VA_VDST } else { 0 };
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        let is_wave64 = pair.wave == WaveSize::W64;
        match facts.unit {
            _ if facts.is_memory() || drains(facts, alu_wait::VA_VDST) => self.0.clear(),
            Unit::Scalar if is_wave64 && facts.writes_exec() => {
                self.0.iter_mut().for_each(|it| it.is_before_exec = true)
            }
            Unit::Vector => {
                let is_transcendental =
                    facts.kind == Kind::Transcendental && pair.target.processor.has_trans_use_hazard();
                self.0.retain_mut(|it| {
                    it.later += 1;
                    it.later_transcendentals += u8::from(is_transcendental);
                    it.later < FORWARDING_REACH
                });
                let result = |&span| Forwarded {
                    span,
                    is_transcendental,
                    is_before_exec: false,
                    later: 0,
                    later_transcendentals: 0,
                };
                self.0.extend(facts.writes.iter().filter(|_| is_transcendental || is_wave64).map(result));
            }
            _ => {}
        }
    }
}

/// In wave64: a register that the vector ALU has read as a lane mask needs a wait after it is next written.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct MaskWrites {
    masks: Scalars,
    /// The fields of the wait that is due.
    owed: u16,
}

impl State for MaskWrites {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        (self.masks, self.owed) = (self.masks | other.masks, self.owed | other.owed);
        before != *self
    }
}

impl Hazards for MaskWrites {
    #[inline]
    fn check(&self, facts: &Facts, _: &Pair, needs: &mut Needs) {
        if facts.kind != Kind::AluWait {
            needs.alu_wait |= self.owed;
        }
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        if pair.wave != WaveSize::W64 {
            return;
        }
        for field in [alu_wait::SA_SDST, alu_wait::VA_VCC, alu_wait::VA_SDST] {
            self.owed &= if drains(facts, field) { !field } else { !0 };
        }
        self.owed |= match facts.unit {
            _ if facts.scalar_writes & self.masks == 0 => 0,
            Unit::Scalar => alu_wait::SA_SDST,
            Unit::Vector if facts.scalar_writes & VCC != 0 => alu_wait::VA_VCC,
            Unit::Vector => alu_wait::VA_SDST,
            _ => 0,
        };
        self.masks &= !facts.scalar_writes;
        if facts.reads_mask {
            let is_named = facts.kind != Kind::DivFmas && facts.inst.opcode().has_field(Field::Src2);
            self.masks |= if is_named { facts.scalars_in(Field::Src2) & (SGPRS | VCC) } else { VCC };
        }
    }
}
