//! Tests that each of two packed waves has its own lane masks and its own scalar control flow.

use crate::support::{THREADS, ballot, check, check_words, input, per_lane, wave_of};

fn is_odd(thread: u32) -> bool {
    input(thread) & 1 == 1
}

const COMPARE_ODD: &str = "v_and_b32 v4, 1, v3\nv_cmp_eq_u32 s10, 1, v4\n";

#[test]
fn a_compare_mask_read_as_a_number_is_the_halfs_own() {
    check(&format!("{COMPARE_ODD} s_add_co_u32 s10, s10, 7\nv_mov_b32 v2, s10"), |t| ballot(t, is_odd).wrapping_add(7));
}

#[test]
fn a_mask_stays_whole_through_xor_and_saveexec() {
    let body = format!(
        "{COMPARE_ODD} s_and_saveexec_b32 s11, s10
        s_xor_b32 s11, exec_lo, s11
        v_mov_b32 v2, exec_lo
        s_or_saveexec_b32 s11, s11
        s_xor_b32 exec_lo, exec_lo, s11
        v_not_b32 v2, exec_lo"
    );
    check(&body, |t| if is_odd(t) { ballot(t, is_odd) } else { !ballot(t, |other| !is_odd(other)) });
}

#[test]
fn a_mask_computed_by_arithmetic_turns_on_the_halfs_own_lanes() {
    let body = "s_mul_i32 s10, s8, 0x01234567\ns_add_co_u32 s10, s10, 5\ns_and_b32 exec_lo, s9, s10\nv_mov_b32 v2, 1";
    check(body, |t| (t / 32 * 0x0123_4567 + 5) >> (t % 32) & 1);
}

#[test]
fn a_ballot_from_a_loop_whose_trip_count_differs_by_half_is_the_halfs_own() {
    let body = "s_mov_b32 s10, 0
        .Lagain:
        v_bfe_u32 v4, v3, s10, 1
        v_cmp_eq_u32 s11, 1, v4
        s_brev_b32 s11, s11
        s_add_co_u32 s10, s10, 1
        s_cmp_le_u32 s10, s8
        s_cbranch_scc1 .Lagain
        s_brev_b32 s11, s11
        s_mov_b32 exec_lo, s11
        v_mov_b32 v2, s10";
    check(body, |t| (input(t) >> (t / 32) & 1) * (t / 32 + 1));
}

#[test]
fn a_scalar_loop_runs_as_often_as_each_half_asks() {
    let body = "v_readfirstlane_b32 s10, v3
        s_and_b32 s10, s10, 63
        .Lagain:
        s_load_b32 s11, s[6:7], s10 scale_offset
        s_wait_kmcnt 0
        v_add_nc_u32 v2, s11, v2
        s_sub_co_u32 s10, s10, 1
        s_cbranch_scc0 .Lagain";
    check(body, |t| (0..=input(t & !31) & 63).map(input).fold(0, u32::wrapping_add));
}

#[test]
fn an_early_exit_ends_only_its_own_half() {
    for leaver in [0, 1] {
        let body = format!(
            "s_and_b32 s10, s8, 1\ns_cmp_eq_u32 s10, {leaver}\ns_cbranch_scc0 .Lstay\ns_endpgm\n.Lstay: v_mov_b32 v2, v3"
        );
        check(&body, |t| if t / 32 % 2 == leaver { 0 } else { input(t) });
    }
}

#[test]
fn a_branch_on_vcc_tests_the_whole_mask_of_the_half() {
    let body = "v_cmp_eq_u32 vcc_lo, 40, v1\ns_cbranch_vccz .Lnone\nv_mov_b32 v2, 1\n.Lnone:
        v_cmp_eq_u32 vcc_lo, 70, v1\ns_cbranch_vccnz .Lsome\nv_or_b32 v2, 2, v2\n.Lsome:";
    check(body, |t| u32::from(wave_of(t).contains(&40)) | u32::from(!wave_of(t).contains(&70)) << 1);
}

#[test]
fn scalar_code_that_an_empty_exec_skips_has_no_effect_on_that_half() {
    let body = "s_mov_b32 s10, 5
        v_cmpx_eq_u32 40, v1
        s_cbranch_execz .Lskipped
        s_mul_i32 s10, s10, 3
        s_mov_b32 exec_lo, s9
        v_mov_b32 v2, 100
        .Lskipped:
        s_mov_b32 exec_lo, s9
        v_add_nc_u32 v2, s10, v2";
    check(body, |t| if t / 32 == 1 { 115 } else { 5 });
}

#[test]
fn a_scalar_load_that_an_empty_exec_skips_does_not_fault() {
    let body = "s_mov_b64 s[10:11], 0
        v_cmpx_eq_u32 2000, v1
        s_cbranch_execz .Lskipped
        s_load_b32 s12, s[10:11], 0
        s_wait_kmcnt 0
        v_mov_b32 v3, s12
        .Lskipped:
        s_mov_b32 exec_lo, s9
        v_mov_b32 v2, v3";
    check(body, input);
}

#[test]
fn lanes_that_leave_a_loop_early_keep_their_values() {
    let body = "v_and_b32 v4, 15, v3
        s_mov_b32 s10, 0
        .Lagain:
        v_lshl_add_u32 v2, v2, 1, v4
        v_cmp_eq_u32 vcc_lo, 0, v4
        v_add_nc_u32 v4, -1, v4
        s_or_b32 s10, vcc_lo, s10
        s_and_not1_b32 exec_lo, exec_lo, s10
        s_cbranch_execnz .Lagain
        s_or_b32 exec_lo, exec_lo, s10
        v_add_nc_u32 v2, v2, v4";
    check(body, |t| (0..=input(t) & 15).rev().fold(0u32, |sum, count| 2 * sum + count).wrapping_sub(1));
}

#[test]
fn a_loop_with_two_entries_runs_for_each_half() {
    let body = "s_add_co_u32 s10, s8, 2
        s_bitcmp1_b32 s8, 0
        s_cbranch_scc1 .Lsecond
        .Lfirst:
        v_lshlrev_b32 v2, 1, v2
        s_barrier_signal -1
        s_barrier_wait -1
        .Lsecond:
        v_add_nc_u32 v2, v2, v3
        s_sub_co_u32 s10, s10, 1
        s_cbranch_scc0 .Lfirst";
    check(body, |t| input(t).wrapping_mul((1 << (t / 32 + 3)) - 1));
}

#[test]
fn vcc_hi_and_exec_hi_are_plain_registers() {
    check(
        "s_mov_b32 vcc_hi, s8\ns_mov_b32 exec_hi, 77\nv_cmp_eq_u32 vcc_lo, 0, v1\ns_add_co_u32 s10, vcc_hi, exec_hi\nv_mov_b32 v2, s10",
        |t| t / 32 + 77,
    );
}

#[test]
fn a_half_that_was_never_launched_runs_nothing_even_with_exec_set() {
    let body = "s_mov_b32 exec_lo, -1
        v_dual_mov_b32 v4, 0 :: v_dual_mov_b32 v5, 1
        global_atomic_add_u32 v4, v5, s[6:7] offset:4096
        s_wait_storecnt 0
        s_barrier_signal -1
        s_barrier_wait -1
        global_load_b32 v2, v4, s[6:7] offset:4096
        s_wait_loadcnt 0";
    for threads in [1, 32, 33, 70, THREADS] {
        check_words(&per_lane(body), threads, |_| input(1024).wrapping_add(threads.next_multiple_of(32)));
    }
}
