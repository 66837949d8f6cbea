//! Makes a memory release as strong on the target as it was on the source.
//!
//! On a processor where every store reaches the one L2 cache, a release is only a wait for stores, and before gfx12 an
//! atomic store is a plain store. Code for gfx900 to gfx908, gfx10 and gfx11 does not even show whether a release has
//! device or system scope. So on a target that needs more, this pass adds a cache write-back to such a wait, and a
//! scope to stores. It skips a kernel that neither waits for its stores nor listens to other workgroups, since the end
//! of the dispatch publishes what that kernel wrote.

use waveport_lift::ir::{Access, Args, Counter, Fence, Int, Kind, Scope, Space, Type, Value};
use waveport_target::{Processor, WaitReach};

use super::waits::{self, Pending};
use crate::graph::reached;
use crate::pairing::Pairing;
use crate::ssa::{Function, Node, Op};

/// LLVM gives a scope to no wider access, except by waiting for each. No atomic store is wider either.
const MAX_DWORDS: usize = 2;

/// The widest scope for which a processor's release is a wait alone.
fn reach_of_wait(processor: Processor) -> Scope {
    match processor.wait_reach() {
        WaitReach::Workgroup => Scope::Workgroup,
        WaitReach::Device => Scope::Device,
        WaitReach::System => Scope::System,
    }
}

/// `pending` is what may be outstanding at the start of each block.
pub fn run(function: &mut Function, pairing: Pairing, pending: &[Pending]) {
    let (source_reach, target_reach) = (reach_of_wait(pairing.source), reach_of_wait(pairing.target));
    if source_reach == Scope::Workgroup || !function.values().any(|value| communicates(&function[value])) {
        return;
    }
    let writes_through = target_reach == Scope::Workgroup;
    let hides_atomic_stores = !pairing.source.has_scope_bits() && pairing.target.has_scope_bits();
    let is_system_release = |value| function[value].kind() == Some(Kind::Fence(Fence::WriteBack, Scope::System));
    let scope =
        if hides_atomic_stores && function.values().any(is_system_release) { Scope::System } else { source_reach };
    if target_reach < source_reach {
        // On gfx9, the wait for a load's result waits for stores too. Stores that write through make up for it.
        let skips_load_waits = writes_through && !pairing.source.has_store_counter();
        write_back_at_waits(function, source_reach, pending, skips_load_waits);
    }
    if writes_through || hides_atomic_stores {
        give_stores_scope(function, scope, writes_through);
    }
}

fn is_global(access: Access) -> bool {
    matches!(access.space, Space::Global | Space::Flat)
}

fn writes_global_memory(node: &Node) -> bool {
    matches!(node.kind(), Some(Kind::Store(access) | Kind::Atomic(_, access)) if is_global(access))
}

fn communicates(node: &Node) -> bool {
    match node.kind() {
        Some(Kind::Load(access)) => is_global(access) && access.scope > Scope::Workgroup,
        Some(Kind::Atomic(_, access)) => is_global(access),
        Some(Kind::Fence(_, scope)) => scope > Scope::Workgroup,
        kind => matches!(kind, Some(Kind::Wait(Counter::Store, _) | Kind::GridBarrier)),
    }
}

/// Puts a write-back before each wait for stores that a write can follow, unless the source has one there.
fn write_back_at_waits(function: &mut Function, scope: Scope, pending: &[Pending], skips_load_waits: bool) {
    let graph = function.graph();
    let writes = |&block: &usize| function.blocks[block].body.iter().any(|&it| writes_global_memory(&function[it]));
    let earlier = (0..graph.len()).filter(writes).flat_map(|block| graph.predecessors[block].clone());
    let leads_to_write = reached(&graph.predecessors, earlier);
    for block in 0..graph.len() {
        let body = std::mem::take(&mut function.blocks[block].body);
        let last_write = body.iter().rposition(|&value| writes_global_memory(&function[value]));
        let (mut awaits_load, mut is_written_back) = (pending[block] & waits::bit(Counter::Load) != 0, false);
        for (position, &value) in body.iter().enumerate() {
            match function[value].kind() {
                Some(Kind::Wait(Counter::Store, _)) => {
                    let is_followed = leads_to_write[block] || last_write > Some(position);
                    let is_for_load =
                        skips_load_waits && awaits_load && !starts_with_atomic(function, &body[position..]);
                    if is_followed && !is_for_load && !std::mem::replace(&mut is_written_back, true) {
                        function.push(block, Op::Wave(Kind::Fence(Fence::WriteBack, scope)), Type::Void, &[]);
                    }
                }
                Some(Kind::Wait(Counter::Load, _)) => awaits_load = false,
                Some(Kind::Load(access)) => awaits_load |= is_global(access),
                Some(Kind::Fence(Fence::WriteBack, own)) => is_written_back |= own >= scope,
                _ => is_written_back &= !writes_global_memory(&function[value]),
            }
            function.blocks[block].body.push(value);
        }
    }
}

/// Whether an atomic is the first access among `values`.
fn starts_with_atomic(function: &Function, values: &[Value]) -> bool {
    let first = values.iter().find(|&&value| waits::started_by(&function[value]) != 0);
    first.is_some_and(|&value| matches!(function[value].kind(), Some(Kind::Atomic(_, access)) if is_global(access)))
}

/// Without `includes_wide`, only the stores that may be atomic get it.
fn give_stores_scope(function: &mut Function, scope: Scope, includes_wide: bool) {
    let is_plain = |access: Access| is_global(access) && access.scope == Scope::Workgroup;
    let is_wanted = |access: Access| includes_wide || usize::from(access.bytes) <= 4 * MAX_DWORDS;
    for block in 0..function.blocks.len() {
        for value in std::mem::take(&mut function.blocks[block].body) {
            match function[value].kind() {
                Some(Kind::Store(access)) if is_plain(access) && is_wanted(access) => {
                    store_in_parts(function, value, Access { scope, ..access });
                }
                _ => function.blocks[block].body.push(value),
            }
        }
    }
}

fn store_in_parts(function: &mut Function, store: Value, access: Access) {
    let Node { args, block, origin, .. } = function[store].clone();
    for (offset, dwords) in (0..).step_by(4 * MAX_DWORDS).zip(args[2..].chunks(MAX_DWORDS)) {
        let sum = [args[1], function.push_constant(Type::B64, offset)];
        let address =
            if offset == 0 { args[1] } else { function.push(block, Op::Wave(Kind::Int(Int::Add)), Type::B64, &sum) };
        let part = Access { bytes: access.bytes.min(4 * dwords.len() as u8), ..access };
        let args: Args = [args[0], address].iter().chain(dwords).copied().collect();
        let part = function.push(block, Op::Wave(Kind::Store(part)), Type::Void, &args);
        function[part].origin = origin;
    }
}
