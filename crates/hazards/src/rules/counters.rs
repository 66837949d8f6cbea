//! Checks the errata that LLVM handles where it inserts waits for the memory counters.

use waveport_isa::Flag;

use super::Findings;
use crate::Rule;
use crate::operation::{Kind, Unit};
use crate::program::{Program, State};
use crate::registers::{Span, VCC};

/// For each of several things, an instruction that may have left it unfinished.
#[derive(Clone, Default, PartialEq)]
struct Unfinished([Option<usize>; 2]);

impl State for Unfinished {
    fn join(&mut self, other: &Self) {
        self.0 = [0, 1].map(|index| self.0[index].or(other.0[index]));
    }
}

/// The two counters in gfx9's `s_waitcnt`.
const VMCNT: u16 = 0xc00f;
const LGKMCNT: u16 = 0x0f00;

pub fn check_barriers(program: &Program<'_>, findings: &mut Findings) {
    program.analyse(Unfinished::default(), findings, |Unfinished([vector, other]), node, facts, findings| {
        match (facts.kind, facts.unit) {
            (Kind::Waitcnt, _) => {
                vector.take_if(|_| facts.immediate & VMCNT == 0);
                other.take_if(|_| facts.immediate & LGKMCNT == 0);
            }
            (Kind::Barrier, _) => {
                if let Some(cause) = vector.take().or(other.take()) {
                    findings.add_pair(cause, node, Rule::BarrierDrain);
                }
            }
            // A function waits for everything when it starts.
            (Kind::Call, _) => (*vector, *other) = (None, None),
            (_, Unit::VectorMemory) if !facts.name().starts_with("buffer_wbinv") => *vector = Some(node),
            (_, Unit::Lds | Unit::ScalarMemory) => *other = Some(node),
            _ => {}
        }
    });
}

/// On gfx9 the flag that says whether VCC is zero follows only writes to the whole pair.
pub fn check_vccz(program: &Program<'_>, findings: &mut Findings) {
    if program.iter().all(|(_, facts)| (facts.writes & VCC).count_ones() != 1) {
        return;
    }
    program.analyse(Unfinished::default(), findings, |Unfinished([half_write, _]), node, facts, findings| {
        if facts.writes & VCC != 0 {
            *half_write = (facts.writes & VCC != VCC).then_some(node);
        } else if let Some(cause) = half_write.take_if(|_| facts.kind == Kind::Branch && facts.reads & VCC != 0) {
            findings.add_pair(cause, node, Rule::StaleVccz);
        }
    });
}

/// A load that may be in flight.
#[derive(Clone, Copy, PartialEq)]
struct Load {
    result: Span,
    node: usize,
    /// The fewest loads that have been issued since.
    later: u16,
}

#[derive(Clone, Default, PartialEq)]
struct Loads(Vec<Load>);

impl State for Loads {
    fn join(&mut self, other: &Self) {
        for load in &other.0 {
            match self.0.iter_mut().find(|known| known.result == load.result) {
                Some(known) => known.later = known.later.min(load.later),
                None => self.0.push(*load),
            }
        }
    }
}

/// The counter has six bits, and a load cannot issue while it is full.
const MOST_LOADS: u16 = 63;

pub fn check_load_order(program: &Program<'_>, findings: &mut Findings) {
    program.analyse(Loads::default(), findings, |Loads(loads), node, facts, findings| match (facts.kind, facts.unit) {
        (Kind::CounterWait | Kind::Waitcnt | Kind::Call, _) => {
            let allowed = match facts.name() {
                "s_wait_loadcnt" => facts.immediate & 63,
                "s_wait_loadcnt_dscnt" => facts.immediate >> 8 & 63,
                _ if facts.kind == Kind::CounterWait && facts.name() != "s_wait_idle" => return,
                _ => 0,
            };
            loads.retain(|load| load.later < allowed);
        }
        // Samples and ray queries have counters of their own.
        (_, Unit::VectorMemory) if !facts.has(Flag::Vsample) && !facts.name().starts_with("image_bvh") => {
            let result = facts.results[0];
            if result.is_empty() && facts.name() != "global_inv" {
                return;
            }
            loads.retain_mut(|load| {
                load.later += 1;
                if load.result.overlaps(result) {
                    findings.add_pair(load.node, node, Rule::LoadOrder);
                }
                load.later < MOST_LOADS && !load.result.overlaps(result)
            });
            loads.extend((!result.is_empty()).then_some(Load { result, node, later: 0 }));
        }
        _ => {}
    });
}
