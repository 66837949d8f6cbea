//! Maps waits for memory to the target's counters, and barriers to the target's form.
//!
//! An operation that an expansion adds to a counter only makes later waits stricter. One that it takes away would
//! make them laxer, so it is replaced by a wait for zero.

use std::rc::Rc;

use waveport_isa::{Field, Operand};
use waveport_lift::ir::{self, Counter};

use super::coherence;
use super::writer::Writer;
use crate::analysis::{Node, Pending};
use crate::decline::{Result, require};
use crate::instruction::{Draft, Facts, Kind, Side};
use crate::registers::NULL;

const WORKGROUP_BARRIER: i8 = -1;

pub fn lower(w: &mut Writer<'_>, facts: &Rc<Facts>) -> Result {
    let (from, to, pending) = (w.from(), w.to(), w.place.situation.pending);
    let count = |op: &ir::Op| if let ir::Kind::Wait(counter, count) = op.kind { Some((counter, count)) } else { None };
    let mut counts = Vec::from_iter(facts.lifted.ops.iter().filter_map(count));
    let stores = if from.has_store_counter() { Counter::Store } else { Counter::Load };
    let awaits_stores = counts.iter().any(|&(counter, count)| counter == stores && count < Pending::NO_WAIT);
    if awaits_stores && coherence::write_back_before_wait(w)? {
        counts.push((Counter::Store, 0));
        return w.wait(&counts);
    }
    if from.generation() == to.generation() {
        return w.lower(facts);
    }
    if to.has_split_wait_counters() {
        // A wait that is at its limit in every field says that the counter of loads is full. gfx12's limit is no wait.
        if counts.iter().all(|&(_, count)| count == Pending::NO_WAIT) {
            counts.iter_mut().for_each(|(_, count)| *count -= 1);
        }
        counts.extend(counts.contains(&(Counter::Lds, 0)).then_some((Counter::Scalar, 0)));
        counts.retain(|&(counter, count)| count < Pending::NO_WAIT && pending.counts(counter));
    }
    w.wait(&counts)
}

impl Writer<'_> {
    /// Waits until at most so many operations are outstanding on each counter, as gfx12 has them.
    pub fn wait(&mut self, counts: &[(Counter, u8)]) -> Result {
        instructions(&self.pair.target, counts)?.into_iter().try_for_each(|facts| self.push(facts))
    }

    pub fn wait_for_everything(&mut self) -> Result {
        self.wait(&Counter::ALL.map(|counter| (counter, 0)))
    }

    /// Waits for the result of an instruction that has just been written.
    pub fn wait_for_result(&mut self, facts: &Facts) -> Result {
        self.wait(&Vec::from_iter(facts.lifted.counters.iter().map(|counter| (counter, 0))))
    }
}

/// A processor's instructions for these waits.
pub fn instructions(side: &Side, counts: &[(Counter, u8)]) -> Result<Vec<Rc<Facts>>> {
    let processor = side.processor;
    let least = |wanted| counts.iter().filter(|(counter, _)| *counter == wanted).map(|&(_, it)| u16::from(it)).min();
    let either = |first: Option<u16>, second: Option<u16>| first.into_iter().chain(second).min();
    let [loads, stores, lds, scalars] = Counter::ALL.map(least);
    if processor.has_split_wait_counters() {
        let mut waits = vec![("s_wait_storecnt", stores), ("s_wait_kmcnt", scalars)];
        match loads.zip(lds) {
            Some((loads, lds)) => waits.push(("s_wait_loadcnt_dscnt", Some(loads << 8 | lds))),
            None => waits.extend([("s_wait_loadcnt", loads), ("s_wait_dscnt", lds)]),
        }
        return waits.into_iter().filter_map(|(name, count)| Some(side.control(name, count?))).collect();
    }
    let (loads, stores) = if processor.has_store_counter() { (loads, stores) } else { (either(loads, stores), None) };
    let (shared, mut waits) = (either(lds, scalars), Vec::new());
    if loads.or(shared).is_some() {
        let most_shared = if processor.has_store_counter() { 63 } else { 15 };
        let (loads, shared) = (loads.unwrap_or(63), shared.unwrap_or(63).min(most_shared));
        let operand = match processor.has_contiguous_wait_counts() {
            true => loads << 10 | shared << 4 | 7,
            false => loads & 15 | loads >> 4 << 14 | shared << 8 | 7 << 4,
        };
        waits.push(side.control("s_waitcnt", operand)?);
    }
    if let Some(stores) = stores {
        let draft = Draft::new("s_waitcnt_vscnt").with(Field::Sdst, NULL).with(Field::Simm16, i64::from(stores));
        waits.push(side.encode(&draft)?);
    }
    Ok(waits)
}

/// A split barrier becomes a whole one at its wait, if no branch lies between its two parts.
pub fn barrier(w: &mut Writer<'_>) -> Result {
    let facts = &w.node().facts;
    let is_split = |side: &Side| !side.set.has("s_barrier");
    match (is_split(&w.pair.source), is_split(&w.pair.target)) {
        (false, true) => {
            w.emit(Draft::new("s_barrier_signal").with(Field::Src0, Operand::InlineInt(WORKGROUP_BARRIER)))?;
            w.control("s_barrier_wait", WORKGROUP_BARRIER as u16)
        }
        (true, false) => {
            let signals = |node: &Node| node.facts.name() == "s_barrier_signal";
            let is_barrier = |node: &&Node| node.facts.kind == Kind::Barrier;
            let program = &w.analysis.program;
            let earlier = &program.nodes[program.range(w.place.block).start..w.place.index];
            let partner = match signals(w.node()) {
                true => w.later_nodes().iter().find(is_barrier),
                false => earlier.iter().rfind(is_barrier),
            };
            let is_paired = partner.is_some_and(|partner| signals(partner) != signals(w.node()));
            require(is_paired, "a branch lies between the two parts of a barrier")?;
            if signals(w.node()) { Ok(()) } else { w.control("s_barrier", 0) }
        }
        _ => w.lower(facts),
    }
}
