//! Tests asynchronous copies to and from LDS, and transposing loads.

use waveport_testkit::Arg;

use crate::support::{INPUT_WORDS, check, check_words, for_each_run, input, per_lane};

const BARRIER: &str = "s_barrier_signal -1\ns_barrier_wait -1";
/// Copies the first 512 inputs to LDS, with 128 work-items.
const FILL: &str = "v_lshlrev_b32 v8, 4, v1\nglobal_load_async_to_lds_b128 v8, v8, s[6:7]\ns_wait_asynccnt 0";

#[test]
fn the_immediate_offset_of_a_copy_moves_both_ends() {
    let body = "v_lshlrev_b32 v8, 3, v1\nv_add_nc_u32 v8, 64, v8
        global_load_async_to_lds_b64 v8, v1, s[6:7] offset:40 scale_offset
        s_wait_asynccnt 0\nds_load_b32 v2, v8 offset:44\ns_wait_dscnt 0";
    check(body, |t| input(2 * t + 11));
}

#[test]
fn a_lane_whose_lds_address_is_beyond_all_lds_copies_nothing() {
    let body = "v_lshlrev_b32 v9, 2, v1\nds_store_b32 v9, v1\ns_wait_dscnt 0\nv_cmp_gt_u32 vcc_lo, 50, v1
        v_cndmask_b32 v8, 0x7fffffff, v9, vcc_lo\nv_cndmask_b32 v10, 0x7fff0000, v9, vcc_lo
        global_load_async_to_lds_b32 v8, v10, s[6:7]
        s_wait_asynccnt 0\nds_load_b32 v2, v9\ns_wait_dscnt 0";
    check(body, |t| if t < 50 { input(t) } else { t });
}

#[test]
fn each_of_several_copies_in_a_row_leaves_out_its_own_lanes() {
    // Copy `at` leaves out the work-items from `ends[at]` on, and EXEC those below `first`.
    for (ends, first) in
        [([200; 6], 0), ([200; 6], 40), ([200, 70, 200, 0, 100, 200], 0), ([9, 200, 200, 200, 200, 65], 5)]
    {
        let each = |text: &dyn Fn(u32) -> String| (0..6).map(text).collect::<String>();
        let clear = each(&|at| format!("ds_store_b32 v9, v1 offset:{}\n", 512 * at));
        let copy = each(&|at| {
            let (end, offset) = (ends[at as usize], 512 * at);
            format!(
                "v_cmp_gt_u32 vcc_lo, {end}, v1\nv_cndmask_b32 v8, 0x7fff0000, v9, vcc_lo
                v_cndmask_b32 v10, 0x7fff0000, v9, vcc_lo
                global_load_async_to_lds_b32 v8, v10, s[6:7] offset:{offset}\n"
            )
        });
        let mix = each(&|at| {
            format!(
                "ds_load_b32 v4, v9 offset:{}\ns_wait_dscnt 0\nv_alignbit_b32 v2, v2, v2, 1\nv_xor_b32 v2, v2, v4\n",
                512 * at
            )
        });
        let body = format!(
            "v_lshlrev_b32 v9, 2, v1\n{clear}s_wait_dscnt 0\nv_cmpx_le_u32 {first}, v1
            {copy}s_mov_b32 exec_lo, s9\ns_wait_asynccnt 0\n{mix}"
        );
        let word = |t: u32, at: u32| if (first..ends[at as usize]).contains(&t) { input(128 * at + t) } else { t };
        check(&body, |t| (0..6).fold(0, |sum: u32, at| sum.rotate_right(1) ^ word(t, at)));
    }
}

#[test]
fn a_load_between_two_copies_sees_only_the_first() {
    let body = "v_lshlrev_b32 v8, 2, v1\nv_add_nc_u32 v9, 512, v8
        global_load_async_to_lds_b32 v8, v8, s[6:7]\ns_wait_asynccnt 0\nds_load_b32 v2, v8\ns_wait_dscnt 0
        global_load_async_to_lds_b32 v8, v9, s[6:7]\ns_wait_asynccnt 0\nds_load_b32 v4, v8\ns_wait_dscnt 0
        v_sub_nc_u32 v2, v2, v4";
    check(body, |t| input(t).wrapping_sub(input(t + 128)));
}

#[test]
fn a_store_to_the_lds_address_that_masks_a_lane_is_dropped() {
    let body = "v_lshlrev_b32 v9, 2, v1\nds_store_b32 v9, v1 offset:64\nv_cmp_gt_u32 vcc_lo, 50, v1
        v_cndmask_b32 v8, 0x7fffffff, v9, vcc_lo\nds_store_b32 v8, v3 offset:64
        ds_load_b32 v2, v9 offset:64\ns_wait_dscnt 0";
    check(body, |t| if t < 50 { input(t) } else { t });
}

#[test]
fn a_wait_for_copies_makes_them_visible_to_other_waves() {
    let body = format!(
        "{FILL}\n{BARRIER}
        v_sub_nc_u32 v9, 127, v1\nv_lshlrev_b32 v9, 4, v9
        global_store_async_from_lds_b128 v8, v9, s[6:7]\ns_wait_asynccnt 0\n{BARRIER}
        global_load_b32 v2, v9, s[6:7] offset:4\ns_wait_loadcnt 0"
    );
    let args = [Arg::zeros(512), Arg::words((0..INPUT_WORDS).map(input))];
    for_each_run(
        &per_lane(&body),
        |run| run.block([128, 1, 1]).args(args.clone()).require_waits_at_barriers(),
        |outcome, name| assert_eq!(outcome.words(0), Vec::from_iter((0..128).map(|t| input(4 * t + 1))), "{name}"),
    );
}

/// Work-item `t` addresses the row at 16 times `t * 5 % 128`, and `source` names the lane that gives an element.
fn check_transpose(load: &str, bits: u32, dwords: u32, source: impl Fn(u32, u32) -> u32) {
    let mix: String =
        (4..4 + dwords).map(|at| format!("v_alignbit_b32 v2, v2, v2, 1\nv_xor_b32 v2, v2, v{at}\n")).collect();
    let body = format!(
        "{FILL}\n{BARRIER}\nv_mul_u32_u24 v8, 80, v1\nv_and_b32 v8, 2047, v8\n{load}\ns_wait_loadcnt_dscnt 0\n{mix}"
    );
    let (per_dword, per_row) = (32 / bits, 32 * dwords / bits);
    let element = |t: u32, position| {
        let (row, column) = ((t & !31 | source(t % 32, position)) * 5 % 128, t % per_row);
        input(4 * row + column / per_dword) >> (column % per_dword * bits) & ((1 << bits) - 1)
    };
    let dword = |t, at| (0..per_dword).map(|part| element(t, at * per_dword + part) << (part * bits)).sum::<u32>();
    check_words(&per_lane(&body), 128, |t| (0..dwords).fold(0, |sum: u32, at| sum.rotate_right(1) ^ dword(t, at)));
}

#[test]
fn sixteen_bit_elements_are_transposed_in_blocks_of_eight_lanes() {
    let block = |lane, element| lane / 8 * 8 + element;
    check_transpose("ds_load_tr16_b128 v[4:7], v8", 16, 4, block);
    check_transpose("global_load_tr16_b128 v[4:7], v8, s[6:7]", 16, 4, block);
}

#[test]
fn bytes_and_nibbles_come_from_two_runs_of_lanes() {
    let byte_rows = |lane, element| lane / 16 * 16 + lane / 8 % 2 * 4 + [0, 1, 2, 3, 8, 9, 10, 11][element as usize];
    check_transpose("ds_load_tr8_b64 v[4:5], v8", 8, 2, byte_rows);
    let whole_address = "v_mov_b32 v9, 0\nv_add_nc_u64 v[8:9], s[6:7], v[8:9]\nglobal_load_tr8_b64 v[4:5], v[8:9], off";
    check_transpose(whole_address, 8, 2, byte_rows);
    check_transpose("ds_load_tr4_b64 v[4:5], v8", 4, 2, |lane, element| lane / 16 * 8 + element / 8 * 16 + element % 8);
}

#[test]
fn one_active_lane_makes_all_lanes_transpose_and_none_makes_none() {
    let body = format!(
        "{FILL}\nv_mov_b32 v4, 7\ns_and_b32 exec_lo, s8, 1\nds_load_tr16_b128 v[4:7], v8
        s_mov_b32 exec_lo, s9\ns_wait_dscnt 0\nv_and_b32 v2, 0xffff, v4"
    );
    let first = |t: u32| input(t / 8 * 32 + t % 8 / 2) >> (t % 2 * 16) & 0xffff;
    check_words(&per_lane(&body), 128, |t| if t / 32 % 2 == 1 { first(t) } else { 7 });
}
