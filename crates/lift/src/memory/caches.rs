//! Lifts cache policy bits to scopes, and cache write-backs and invalidations to fences.
//!
//! Before gfx12, all processors but gfx94x have one L2 cache, which every store reaches whatever its scope in the IR.
//! They have no bit that tells device scope from system scope.

use waveport_isa::Field;

use crate::context::{Context, Handler, handler};
use crate::ir::{Counter, Fence, Kind, Scope};

/// On gfx94x it is called `sc0`. In an atomic it asks for the old value, and is no part of the scope.
pub(super) const GLC: u64 = 1;
const SC1: u64 = 1 << 4;

pub(super) fn resolve(segment: &str, name: &str) -> Option<Handler> {
    Some(match (segment, name) {
        ("global" | "buffer", "inv") => fence(&[Fence::Invalidate], Counter::Load),
        ("buffer", "wbl2") => fence(&[Fence::WriteBack], Counter::Load),
        ("global", "wb") => fence(&[Fence::WriteBack], Counter::Store),
        ("global", "wbinv") => fence(&[Fence::WriteBack, Fence::Invalidate], Counter::Store),
        ("buffer", "gl0_inv") => invalidate(Scope::Workgroup),
        ("buffer", "gl1_inv" | "wbinvl1" | "wbinvl1_vol" | "invl2") => invalidate(Scope::System),
        ("s", "dcache_inv" | "dcache_inv_vol" | "gl1_inv") => handler(|cx| {
            cx.count_as_scalar();
            cx.builder.effect(Kind::Fence(Fence::InvalidateScalar, Scope::Device), &[]);
        }),
        // Scalar stores are lifted as reaching memory at once, which leaves nothing to write back.
        ("s", "dcache_wb" | "dcache_wb_vol" | "atc_probe" | "atc_probe_buffer") => handler(|cx| cx.count_as_scalar()),
        _ => return None,
    })
}

pub(super) fn scope(cx: &Context<'_>) -> Scope {
    let policy = cx.imm(Field::Cpol);
    if cx.machine.processor.has_scope_field() {
        // A shader engine lies between a workgroup and the device.
        return [Scope::Workgroup, Scope::Device, Scope::Device, Scope::System][policy as usize >> 3 & 3];
    }
    match (cx.machine.processor.has_scope_bits(), policy & SC1 != 0, policy & GLC != 0) {
        (true, true, false) => Scope::Device,
        (true, true, true) | (false, _, true) => Scope::System,
        _ => Scope::Workgroup,
    }
}

pub(super) fn atomic_scope(cx: &Context<'_>) -> Scope {
    match cx.imm(Field::Cpol) & SC1 {
        _ if cx.machine.processor.has_scope_field() => scope(cx),
        0 if cx.machine.processor.has_scope_bits() => Scope::Device,
        _ => Scope::System,
    }
}

fn fence(fences: &'static [Fence], counter: Counter) -> Handler {
    handler(move |cx| {
        cx.count_on(counter, false);
        let scope = if cx.machine.processor.has_scope_bits() { scope(cx) } else { Scope::System };
        fences.iter().for_each(|&fence| cx.builder.effect(Kind::Fence(fence, scope), &[]));
    })
}

/// As in LLVM, these count on nothing.
fn invalidate(scope: Scope) -> Handler {
    handler(move |cx| cx.builder.effect(Kind::Fence(Fence::Invalidate, scope), &[]))
}
