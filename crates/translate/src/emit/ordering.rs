//! Emits waits, fences, barriers and interrupts.
//!
//! LLVM reasons about one thread, but the source's lanes communicate through plain loads and stores. So this module
//! adds wavefront-scope fences, which cost no instruction and keep LLVM from moving, merging or hoisting those
//! accesses.

use waveport_lift::ir::{Access, Counter, Fence, Scope, Space, Value};
use waveport_target::Generation;

use super::{Emitter, Operand, flag};
use crate::ssa::Node;

/// The last access of the block to memory that other lanes can reach.
#[derive(Default)]
pub struct Ordering {
    last: Option<(u64, bool)>,
}

pub fn sync_scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Workgroup => "syncscope(\"workgroup\") ",
        Scope::Device => "syncscope(\"agent\") ",
        Scope::System => "",
    }
}

/// The call that waits for everything on one counter alone.
fn wait_call(generation: Generation, counter: Counter) -> &'static str {
    match (generation, counter) {
        (Generation::Gfx9, Counter::Load | Counter::Store) => "@llvm.amdgcn.s.waitcnt(i32 u0x0f70)",
        (Generation::Gfx10, Counter::Load) => "@llvm.amdgcn.s.waitcnt(i32 u0x3f70)",
        (Generation::Gfx11, Counter::Load) => "@llvm.amdgcn.s.waitcnt(i32 u0x03f7)",
        (Generation::Gfx10 | Generation::Gfx11, Counter::Store) => {
            "asm sideeffect \"s_waitcnt_vscnt null, 0\", \"~{memory}\"()"
        }
        (Generation::Gfx9 | Generation::Gfx10, _) => "@llvm.amdgcn.s.waitcnt(i32 u0xc07f)",
        (Generation::Gfx11, _) => "@llvm.amdgcn.s.waitcnt(i32 u0xfc07)",
        (_, Counter::Load) => "@llvm.amdgcn.s.wait.loadcnt(i16 0)",
        (_, Counter::Store) => "@llvm.amdgcn.s.wait.storecnt(i16 0)",
        (_, Counter::Lds) => "@llvm.amdgcn.s.wait.dscnt(i16 0)",
        (_, Counter::Scalar) => "@llvm.amdgcn.s.wait.kmcnt(i16 0)",
    }
}

impl Emitter<'_> {
    /// Fences before the block's first access, and between two instructions of which one writes.
    pub(super) fn order(&mut self, access: Access, node: &Node, writes: bool) {
        if access.space != Space::Scratch {
            let last = self.ordering.last.replace((node.origin, writes));
            if last.is_none_or(|(origin, wrote)| origin != node.origin && (wrote || writes)) {
                self.line(format_args!("fence syncscope(\"wavefront\") acq_rel"));
            }
        }
    }

    pub(super) fn wait(&mut self, counter: Counter) {
        if counter == Counter::Lds && self.context.source.lds_in_memory {
            self.wait(Counter::Load);
            self.wait(Counter::Store);
        }
        let call = wait_call(self.target().generation(), counter);
        if !self.texts[self.block].trim_end().ends_with(call) {
            self.line(format_args!("call void {call}"));
        }
        self.ordering.last = None;
    }

    pub(super) fn fence(&mut self, fence: Fence, scope: Scope) {
        match fence {
            Fence::Invalidate => self.line(format_args!("fence {}acquire", sync_scope(scope))),
            Fence::WriteBack => self.line(format_args!("fence {}release", sync_scope(scope))),
            Fence::InvalidateScalar => self.line(format_args!("call void @llvm.amdgcn.s.dcache.inv()")),
        }
        self.ordering.last = None;
    }

    pub(super) fn barrier(&mut self) {
        self.fence(Fence::WriteBack, Scope::Workgroup);
        self.line(format_args!("call void @llvm.amdgcn.s.barrier()"));
        self.fence(Fence::Invalidate, Scope::Workgroup);
    }

    /// Each source wave sends its own payload, which it takes from a lane whose condition holds.
    pub(super) fn interrupt_if(&mut self, condition: Value, payload: Value) {
        let (lanes, payload) = (self.lanes_with(condition), self.int(payload));
        let waves: &[i64] = if self.context.pairing.packs() { &[0xffff_ffff, !0xffff_ffff] } else { &[-1] };
        for &wave in waves {
            let senders = self.with_constant("and", &lanes, wave);
            let first = self.call(lanes.ty, "cttz", &[&senders, &flag(false)]);
            let first = self.cast("trunc", &first, "i32");
            let first = self.with_constant("and", &first, (self.context.pairing.target_wave().lanes() - 1).into());
            let payload = self.call("i32", "amdgcn.readlane", &[&payload, &first]);
            self.if_any(&senders, "s_sendmsg sendmsg(MSG_INTERRUPT)", ",{m0},~{memory}", &format!(", {payload}"));
        }
    }

    pub(super) fn lanes_with(&mut self, condition: Value) -> Operand {
        let condition = self.mask_for_ballot(condition);
        self.call(self.target_mask_type(), "amdgcn.ballot", &[&condition])
    }

    /// Runs `assembly` unless `lanes` is empty. The test is in assembly too, so that the block stays whole.
    pub(super) fn if_any(&mut self, lanes: &Operand, assembly: &str, constraints: &str, operands: &str) {
        let (gap, bits) = (self.hazard_gap(), &lanes.ty[1..]);
        let end = ".Lskip${:uid}";
        let code = format!("{gap}\\0As_cmp_eq_u{bits} $0, 0\\0As_cbranch_scc1 {end}\\0A{assembly}\\0A{end}:");
        self.line(format_args!(
            "call void asm sideeffect \"{code}\", \"s{constraints},~{{scc}}\"({lanes}{operands}) convergent"
        ));
    }
}
