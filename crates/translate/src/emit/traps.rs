//! Emits traps, which abort the dispatch, also on processors that may ignore `s_trap`.

use waveport_lift::ir::Value;
use waveport_target::Processor;

use super::Emitter;

const TRAP: &str = "s_trap 2";
/// What LLVM puts after a trap that may be ignored. It does the trap handler's work: it sends an interrupt with the
/// queue's doorbell and the abort bit, and halts. Nothing runs after it, so it may overwrite any register.
const TRAP_OR_ABORT: &str = "s_trap 2\\0As_waitcnt lgkmcnt(0)\\0A\
    s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)\\0As_waitcnt lgkmcnt(0)\\0A\
    s_and_b32 s0, s0, 0x3ff\\0As_bitset1_b32 s0, 10\\0As_mov_b32 m0, s0\\0As_sendmsg sendmsg(MSG_INTERRUPT)\\0A\
    s_sethalt 5\\0As_branch -2";

fn assembly(target: Processor) -> &'static str {
    if target.may_ignore_traps() { TRAP_OR_ABORT } else { TRAP }
}

/// The end of a block. It is no `unreachable`, from which LLVM would conclude that the way here is never taken.
pub fn exit(target: Processor) -> String {
    format!("call void asm sideeffect \"{}\", \"\"()\nret void", assembly(target))
}

impl Emitter<'_> {
    pub(super) fn trap_if(&mut self, condition: Value) {
        let lanes = self.lanes_with(condition);
        self.if_any(&lanes, assembly(self.context.pairing.target), "", "");
    }
}
