//! The trap instructions that replace each kernel and device function in a placeholder code object.

use waveport_target::{Generation, Processor};

/// `s_trap 2`, before gfx11 and since.
const OLD_TRAP: u32 = 0xbf92_0002;
const TRAP: u32 = 0xbf90_0002;
/// For a processor that may ignore the trap. As in LLVM's code, the wave then aborts its queue itself and halts.
const TRAP_OR_ABORT: &[u32] = &[
    TRAP,
    0xbe80_4c80, // s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)
    0xbf89_fc07, // s_waitcnt lgkmcnt(0)
    0x8b00_ff00, // s_and_b32 s0, s0, 0x3ff
    0x0000_03ff,
    0xbe80_128a, // s_bitset1_b32 s0, 10
    0xbefd_0000, // s_mov_b32 m0, s0
    0xbfb6_0001, // s_sendmsg sendmsg(MSG_INTERRUPT)
    0xbf82_0005, // s_sethalt 5
    0xbfa0_fffe, // s_branch -2
];
/// `v_illegal`, for a function that is shorter than that.
const ILLEGAL: u32 = 0;

/// Code that aborts the dispatch: one instruction, or more if `room` bytes hold them.
pub fn trap_code(target: Processor, room: u64) -> Vec<u8> {
    let words = match target.may_ignore_traps() {
        true if room >= size_of_val(TRAP_OR_ABORT) as u64 => TRAP_OR_ABORT,
        true => &[ILLEGAL],
        false if target.generation() < Generation::Gfx11 => &[OLD_TRAP],
        false => &[TRAP],
    };
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
