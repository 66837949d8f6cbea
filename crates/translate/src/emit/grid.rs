//! Emits the grid-wide barrier of a cooperative launch, for a source that uses global wave sync (GWS).
//!
//! The barrier becomes a counter in the code object. One counter is enough: the runtime runs one cooperative launch at
//! a time, since the hardware too has only one such barrier for each process.

use waveport_lift::ir::Input;

use super::{Emitter, flag};
use crate::ssa::Node;

/// The low 20 bits count the waves that have arrived, and the others the times that the barrier has opened. The counter
/// lies in [`BARRIER_SECTION`](waveport_object::link::BARRIER_SECTION).
pub const DEFINITIONS: &str = r#"
@waveport.arrivals = internal addrspace(1) global i32 0, section ".waveport.barrier"
define internal void @waveport.grid_barrier(i1 %arrives, i32 %others) alwaysinline convergent nounwind {
br i1 %arrives, label %arrive, label %done
arrive:
%before = atomicrmw add ptr addrspace(1) @waveport.arrivals, i32 1 syncscope("agent") acq_rel
%earlier = and i32 %before, u0xfffff
%is_last = icmp eq i32 %earlier, %others
%reset = sub i32 u0xfffff, %others
%change = select i1 %is_last, i32 %reset, i32 0
%changed = atomicrmw add ptr addrspace(1) @waveport.arrivals, i32 %change syncscope("agent") monotonic
br label %wait
wait:
call void @llvm.amdgcn.s.sleep(i32 1)
%now = load atomic i32, ptr addrspace(1) @waveport.arrivals syncscope("agent") acquire, align 4
%difference = xor i32 %now, %before
%is_open = icmp ugt i32 %difference, u0xfffff
br i1 %is_open, label %done, label %wait
done:
ret void
}
"#;

impl Emitter<'_> {
    /// One lane arrives for each source wave.
    pub(super) fn grid_barrier(&mut self, node: &Node) {
        let [others, runs] = [0, 1].map(|at| self.int(node.args[at]));
        let (lanes, own) = (self.ballot(&runs), self.input(Input::LaneIndex));
        let first = self.call(lanes.ty, "cttz", &[&lanes, &flag(false)]);
        let first = self.cast("trunc", &first, "i32");
        let arrives = self.compare("eq", &own, first.name);
        self.line(format_args!("call void @waveport.grid_barrier({arrives}, {others})"));
    }
}
