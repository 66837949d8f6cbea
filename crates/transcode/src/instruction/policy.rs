//! Maps the cache policy bits of a memory instruction from one processor to another.

use waveport_isa::{Field, Flag};
use waveport_lift::ir::Scope;
use waveport_target::Processor;

use super::class::Unit;
use super::facts::Facts;

/// gfx942 calls it `sc0`. In an atomic it asks for the old value, on every processor.
const GLC: i64 = 1;
/// gfx942 calls it `nt`. In gfx12's atomics it has the same meaning.
const SLC: i64 = 2;
const DLC: i64 = 4;
const SC1: i64 = 16;
/// gfx12's hint that the data of a load or a store will not be used again.
const NON_TEMPORAL: i64 = 1;
const TEMPORAL_HINTS: i64 = 7;
const SCOPE_SHIFT: i64 = 3;

fn have_same_bits(first: Processor, second: Processor) -> bool {
    let layout = |it: Processor| (it.has_scope_bits(), it.has_scope_field(), it.needs_dlc_for_coherence());
    layout(first) == layout(second)
}

/// The target's `Cpol` field for a source's instruction.
pub fn map(facts: &Facts, source: Processor, target: Processor) -> i64 {
    let bits = facts.immediate(Field::Cpol);
    if have_same_bits(source, target) || facts.unit == Unit::ScalarMemory && source.counts_wait_states() {
        return bits;
    }
    let Some((access, writes)) = facts.access else { return 0 };
    let is_atomic = facts.atomic.is_some();
    let hint = |it: Processor| if it.has_scope_field() && !is_atomic { NON_TEMPORAL } else { SLC };
    let hints = if source.has_scope_field() && !is_atomic { TEMPORAL_HINTS } else { SLC };
    let is_streaming = bits & hints == hint(source) && !facts.has(Flag::Smrd);
    // Between the two compute units of a workgroup, a load needs the same bit as across the device.
    let scope = match () {
        () if is_atomic && !target.has_scope_bits() => 0,
        () if is_atomic && !target.has_scope_field() => SC1 * i64::from(access.scope == Scope::System),
        () if writes && !target.has_scope_bits() => 0,
        () => scope_bits(access.scope, target),
    };
    scope | if is_streaming { hint(target) } else { 0 } | if is_atomic { bits & GLC } else { 0 }
}

/// The bits that give a load, a store or a cache instruction this scope.
pub fn scope_bits(scope: Scope, processor: Processor) -> i64 {
    match scope {
        Scope::Workgroup => 0,
        Scope::Device if processor.has_scope_field() => 2 << SCOPE_SHIFT,
        Scope::System if processor.has_scope_field() => 3 << SCOPE_SHIFT,
        Scope::Device if processor.has_scope_bits() => SC1,
        Scope::System if processor.has_scope_bits() => SC1 | GLC,
        _ if processor.needs_dlc_for_coherence() => GLC | DLC,
        _ => GLC,
    }
}
