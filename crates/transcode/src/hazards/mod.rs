//! Inserts the waits that the target needs where its hardware does not interlock.
//!
//! The rules are LLVM's. `docs/hazards.md` lists them, with the two judges that check this module's output.

mod gfx10;
mod gfx11;
mod gfx12;
mod gfx9;
mod loads;
mod mfma;
mod soft_clauses;

use std::rc::Rc;

use smallvec::SmallVec;
use waveport_isa::{Field, Operand, Special};
use waveport_lift::ir::Counter;

use crate::code::{Code, Line};
use crate::decline::Result;
use crate::graph::State;
use crate::instruction::{Draft, Facts, Kind, Pair, Side};
use crate::lower::wait_instructions;
use crate::registers::{NULL, special};

/// The fields of `s_wait_alu`. Each is waited for by being 0.
mod alu_wait {
    pub const SA_SDST: u16 = 1;
    pub const VA_VCC: u16 = 1 << 1;
    pub const VM_VSRC: u16 = 7 << 2;
    pub const VA_SDST: u16 = 7 << 9;
    pub const VA_VDST: u16 = 15 << 12;
}

/// What must come before an instruction.
#[derive(Default, PartialEq)]
struct Needs {
    wait_states: u8,
    /// The fields of [`alu_wait`].
    alu_wait: u16,
    vector_nop: bool,
    /// A move of this VGPR to itself, where the hardware would discard a `v_nop` too early.
    vector_move: Option<Operand>,
    /// Any scalar ALU instruction that is no mere wait.
    scalar_move: bool,
    /// A write of all of VCC.
    vcc_refresh: bool,
    counts: SmallVec<[(Counter, u8); 2]>,
}

/// The hazards of one kind that earlier instructions have left open.
trait Hazards: State + Default {
    /// Adds what must come before the instruction.
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs);

    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair);
}

/// Two kinds together. Each is left alone on a processor that lacks it.
impl<A: Hazards, B: Hazards> Hazards for (A, B) {
    #[inline]
    fn check(&self, facts: &Facts, pair: &Pair, needs: &mut Needs) {
        self.0.check(facts, pair, needs);
        self.1.check(facts, pair, needs);
    }

    #[inline]
    fn step(&mut self, facts: &Rc<Facts>, pair: &Pair) {
        self.0.step(facts, pair);
        self.1.step(facts, pair);
    }
}

impl<A: State, B: State> State for (A, B) {
    fn join(&mut self, other: &Self) -> bool {
        self.0.join(&other.0) | self.1.join(&other.1)
    }
}

pub fn run(code: &mut Code, pair: &Pair) -> Result {
    use {gfx9::*, gfx10::*, gfx11::*, gfx12::*, loads::*, soft_clauses::*};
    match pair.target.processor {
        it if it.counts_wait_states() => insert::<(WaitStates, (SoftClause, Counters))>(code, pair),
        it if it.has_rdna1_errata() => insert::<((SharedRegisters, Neighbours), (SoftClause, Loads))>(code, pair),
        it if it.has_sgpr_read_hazard() => insert::<((SgprReads, Neighbours), Loads)>(code, pair),
        it if it.has_wave64_hazards() => insert::<((Forwarding, MaskWrites), (Neighbours, Loads))>(code, pair),
        _ if pair.source.processor.has_true16() => insert::<(Neighbours, Loads)>(code, pair),
        _ => insert::<Neighbours>(code, pair),
    }
}

fn insert<H: Hazards>(code: &mut Code, pair: &Pair) -> Result {
    let mut insertions: Vec<Vec<(usize, Rc<Facts>)>> = vec![Vec::new(); code.blocks.len()];
    let mut result = Ok(());
    code.graph().forward(H::default(), |position, hazards| {
        let Some(block) = code.blocks.get(position) else { return };
        insertions[position].clear();
        for (index, Line { facts, .. }) in block.lines.iter().enumerate() {
            let mut needs = Needs::default();
            hazards.check(facts, pair, &mut needs);
            if needs != Needs::default() {
                for wait in
                    instructions(&needs, &pair.target).inspect_err(|it| result = Err(it.clone())).unwrap_or_default()
                {
                    hazards.step(&wait, pair);
                    insertions[position].push((index, wait));
                }
            }
            hazards.step(facts, pair);
        }
    });
    for (block, waits) in code.blocks.iter_mut().zip(insertions).filter(|(_, waits)| !waits.is_empty()) {
        let mut waits = waits.into_iter().peekable();
        for (index, line) in std::mem::take(&mut block.lines).into_iter().enumerate() {
            block
                .lines
                .extend(std::iter::from_fn(|| waits.next_if(|&(before, _)| before == index)).map(|(_, it)| it.into()));
            block.lines.push(line);
        }
    }
    result
}

fn instructions(needs: &Needs, target: &Side) -> Result<Vec<Rc<Facts>>> {
    /// One `s_nop` gives no more on every processor.
    const MAX_WAIT_STATES: u8 = 8;
    let mut waits = if needs.counts.is_empty() { Vec::new() } else { wait_instructions(target, &needs.counts)? };
    if needs.alu_wait != 0 {
        waits.push(target.control("s_wait_alu|s_waitcnt_depctr", !needs.alu_wait)?);
    }
    if needs.scalar_move {
        waits.push(target.encode(&Draft::alu("s_mov_b32", NULL, &[0.into()]))?);
    }
    if needs.vcc_refresh {
        let vcc = special(Special::VccLo, 2);
        waits.push(target.encode(&Draft::alu("s_mov_b64", vcc, &[vcc.into()]))?);
    }
    if needs.vector_nop {
        waits.push(target.encode(&Draft::new("v_nop"))?);
    }
    if let Some(register) = needs.vector_move {
        waits.push(target.encode(&Draft::alu("v_mov_b32", register, &[register.into()]))?);
    }
    for first in (0..needs.wait_states).step_by(MAX_WAIT_STATES.into()) {
        waits.push(target.control("s_nop", u16::from((needs.wait_states - first).min(MAX_WAIT_STATES) - 1))?);
    }
    Ok(waits)
}

/// How many wait states an instruction puts between its neighbours.
fn wait_states(facts: &Facts) -> u8 {
    if facts.kind == Kind::Nop { (facts.immediate(Field::Simm16) & 15) as u8 + 1 } else { 1 }
}

/// Whether it is an `s_wait_alu` that waits for these fields.
fn drains(facts: &Facts, fields: u16) -> bool {
    facts.kind == Kind::AluWait && facts.immediate(Field::Simm16) as u16 & fields == 0
}

/// Adds the entries of another path. Of two entries for one thing, `keep` leaves the more demanding in the first.
fn join_entries<T: Clone>(
    own: &mut Vec<T>,
    other: &[T],
    is_same: impl Fn(&T, &T) -> bool,
    keep: impl Fn(&mut T, &T) -> bool,
) -> bool {
    other.iter().fold(false, |has_changed, entry| match own.iter_mut().find(|known| is_same(known, entry)) {
        Some(known) => keep(known, entry) || has_changed,
        None => {
            own.push(entry.clone());
            true
        }
    })
}

/// Lowers a count to another, and returns whether that has changed it.
fn lower_to(count: &mut u8, other: u8) -> bool {
    std::mem::replace(count, other.min(*count)) > other
}
