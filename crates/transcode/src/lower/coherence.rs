//! Keeps releases and acquires as strong on the target as they are on the source.
//!
//! Where every store reaches the one L2 cache, a release is only a wait for stores, and before gfx12 an atomic store is
//! a plain one. So on a target that needs more, such a wait gets a write-back, and the stores of a kernel that
//! communicates get a scope.

use std::rc::Rc;

use waveport_isa::Field;
use waveport_lift::ir::{self, Counter, Fence, Scope};
use waveport_target::{Processor, WaitReach};

use super::writer::Writer;
use crate::analysis::Analysis;
use crate::decline::Result;
use crate::instruction::{Draft, Facts, Pair, scope_bits};

/// No atomic store is wider.
const MAX_ATOMIC_DWORDS: u16 = 2;

/// The widest scope for which a processor's release is a wait alone.
fn reach_of_wait(processor: Processor) -> Scope {
    match processor.wait_reach() {
        WaitReach::Workgroup => Scope::Workgroup,
        WaitReach::Device => Scope::Device,
        WaitReach::System => Scope::System,
    }
}

/// The scope that plain stores need on the target, and whether those that are too wide to be atomic need it too.
pub fn store_scope(pair: &Pair, analysis: &Analysis) -> Option<(Scope, bool)> {
    let (source, target) = (pair.source.processor, pair.target.processor);
    let hides_atomic_stores = !source.has_scope_bits() && target.has_scope_bits();
    let scope = if analysis.writes_back_to_system { Scope::System } else { reach_of_wait(source) };
    (hides_atomic_stores && analysis.communicates).then_some((scope, reach_of_wait(target) == Scope::Workgroup))
}

/// `facts` are those of a vector memory instruction of the target.
pub fn with_store_scope(w: &Writer<'_>, facts: Rc<Facts>) -> Result<Rc<Facts>> {
    let Some((scope, includes_wide)) = w.store_scope else { return Ok(facts) };
    let is_store = facts.writes_global_memory() && facts.atomic.is_none();
    if !is_store || !includes_wide && facts.span(Field::Vdata).len() > MAX_ATOMIC_DWORDS {
        return Ok(facts);
    }
    let policy = facts.immediate(Field::Cpol) | scope_bits(scope, w.to());
    w.pair.target.encode(&Draft::of(&facts.inst).with(Field::Cpol, policy))
}

/// At a wait for stores: writes them back if they may be part of a release. Returns whether it has.
pub fn write_back_before_wait(w: &mut Writer<'_>) -> Result<bool> {
    let (scope, pending) = (reach_of_wait(w.from()), w.place.situation.pending);
    if scope <= reach_of_wait(w.to()) || !pending.has_global_write || has_just_done(w, Fence::WriteBack, scope) {
        return Ok(false);
    }
    let mut accesses = w.later_nodes().iter().map(|node| &node.facts).filter(|facts| facts.is_memory());
    let precedes_atomic = accesses.next().is_some_and(|next| next.atomic.is_some());
    // On gfx9, the wait for a load's result waits for stores too. Stores that write through make up for it.
    let writes_through = w.store_scope.is_some_and(|(_, includes_wide)| includes_wide);
    let is_for_load = writes_through && pending.has_global_load && !precedes_atomic;
    let last_write = w.analysis.last_writes[w.place.block];
    let is_followed = w.analysis.leads_to_write[w.place.block] || last_write > Some(w.place.index);
    if is_for_load || !is_followed {
        return Ok(false);
    }
    write_back(w, scope).map(|()| true)
}

fn has_just_done(w: &mut Writer<'_>, fence: Fence, scope: Scope) -> bool {
    let covers = |kind| matches!(kind, ir::Kind::Fence(done, reach) if done == fence && reach >= scope);
    w.block().last().is_some_and(|last| last.does(covers))
}

pub fn lower_cache_instruction(w: &mut Writer<'_>, facts: &Rc<Facts>) -> Result {
    let caches = |it: Processor| (it.wait_reach(), it.has_scope_bits());
    if caches(w.from()) == caches(w.to()) {
        return w.lower(facts);
    }
    for op in &facts.lifted.ops {
        match op.kind {
            ir::Kind::Fence(Fence::WriteBack, scope) if scope > reach_of_wait(w.to()) => write_back(w, scope)?,
            ir::Kind::Fence(Fence::WriteBack, _) => w.wait(&[(Counter::Store, 0)])?,
            ir::Kind::Fence(Fence::Invalidate, scope) => {
                if !facts.lifted.counters.is_empty() {
                    w.wait_for_result(facts)?;
                }
                invalidate(w, scope)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn write_back(w: &mut Writer<'_>, scope: Scope) -> Result {
    let policy = if w.to().has_scope_bits() { scope_bits(scope, w.to()) } else { 0 };
    w.emit(Draft::new("global_wb|buffer_wbl2").with(Field::Cpol, policy))
}

fn invalidate(w: &mut Writer<'_>, scope: Scope) -> Result {
    /// The scopes that span the compute units of one workgroup, on gfx12 and on gfx942.
    const SHADER_ENGINE: i64 = 1 << 3;
    const SC0: i64 = 1;
    let target = w.to();
    if has_just_done(w, Fence::Invalidate, scope) {
        return Ok(());
    }
    if target.has_scope_bits() {
        let narrowest = if target.has_scope_field() { SHADER_ENGINE } else { SC0 };
        let policy = if scope == Scope::Workgroup { narrowest } else { scope_bits(scope, target) };
        return w.emit(Draft::new("global_inv|buffer_inv").with(Field::Cpol, policy));
    }
    let names: &[&str] = match target.has_workgroup_processors() {
        true if scope == Scope::Workgroup => &["buffer_gl0_inv"],
        true => &["buffer_gl1_inv", "buffer_gl0_inv"],
        false if scope > reach_of_wait(target) => &["buffer_invl2", "buffer_wbinvl1_vol"],
        false => &["buffer_wbinvl1_vol"],
    };
    names.iter().try_for_each(|&name| w.emit(Draft::new(name)))
}
