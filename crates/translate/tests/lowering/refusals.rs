//! Tests that code with no faithful translation is refused, with the place and the reason.

use waveport_testkit::AsmKernel;

use crate::support::{c_kernel, per_lane, per_lane_with, refusal};

#[track_caller]
fn assert_refused(code: &[u8], parts: &[&str]) {
    let message = refusal(code).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn an_instruction_without_a_translation_is_named() {
    for instruction in ["ds_load_tr6_b96 v[4:6], v1", "s_barrier_signal -3", "s_sendmsg sendmsg(MSG_GS_ALLOC_REQ)"] {
        assert_refused(&per_lane(instruction), &["at .text+0x", instruction]);
    }
}

#[test]
fn an_unknown_opcode_is_not_skipped() {
    assert_refused(&per_lane(".long 0xbfff0000"), &["at .text+0x"]);
}

#[test]
fn a_jump_whose_target_comes_from_memory_is_refused() {
    assert_refused(&per_lane("s_set_pc_i64 s[6:7]"), &["s_set_pc_i64 s[6:7]", "only known at run time"]);
}

#[test]
fn shared_lds_beyond_the_targets_is_refused_with_both_sizes() {
    let body = "SHARED u32 lds[1024][20]; for (u32 at = 0; at < 20; at++) lds[t][at] = in[at];
        SYNC_THREADS(); out[t] = lds[t ^ 1][in[t] % 20];";
    assert_refused(&c_kernel("", body, "-O2"), &["81920 bytes of LDS", "gfx942 has 65536"]);
}

#[test]
fn a_barrier_wait_without_its_signal_is_refused() {
    assert_refused(&per_lane("s_barrier_wait -1"), &["s_barrier_wait", "do not alternate"]);
    let body = "s_cmp_eq_u32 s8, 0\ns_cbranch_scc1 .Lwait\ns_barrier_signal -1\n.Lwait: s_barrier_wait -1";
    assert_refused(&per_lane(body), &["do not alternate"]);
}

#[test]
fn storing_and_polling_inside_a_split_barrier_is_refused() {
    let body = "s_barrier_signal -1
        global_store_b32 v1, v1, s[4:5] scale_offset
        .Lagain: s_load_b32 s10, s[6:7], 0\ns_wait_kmcnt 0\ns_cmp_eq_u32 s10, 0\ns_cbranch_scc1 .Lagain
        s_barrier_wait -1";
    assert_refused(&per_lane(body), &["global_store_b32", "cannot split a barrier"]);
}

#[test]
fn a_register_beyond_the_allocation_is_refused() {
    assert_refused(&per_lane_with("v_mov_b32 v200, 0", AsmKernel::default()), &["v200", "64 vector registers"]);
}
