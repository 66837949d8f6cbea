//! Tests that cross-lane operations stay within their source wave, and that the output takes the source's launch.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, assemble, compile_c};

use crate::support::{THREADS, check, check_words, for_each_run, input, per_lane, wave_of};

#[test]
fn each_half_has_its_own_wave_index_in_any_shape_of_workgroup() {
    let body = "s_load_b64 s[4:5], s[0:1], 0
        s_load_b64 s[6:7], s[0:1], 8
        v_bfe_u32 v1, v0, 20, 10
        v_bfe_u32 v2, v0, 10, 10
        v_and_b32 v3, 0x3ff, v0
        s_bfe_u32 s8, ttmp8, 0x50019
        s_wait_kmcnt 0
        v_mad_u32_u24 v1, v1, s7, v2
        v_mad_u32_u24 v1, v1, s6, v3
        v_mbcnt_lo_u32_b32 v2, -1, 0
        v_lshl_add_u32 v2, s8, 5, v2
        global_store_b32 v1, v2, s[4:5] scale_offset";
    let code = assemble(Processor::GFX1250, &AsmKernel { body, dwords: 2, ..AsmKernel::default() });
    for block @ [x, y, z] in [[1024, 1, 1], [10, 7, 3], [1, 1, 97]] {
        let args = [Arg::zeros((4 * x * y * z) as usize), Arg::u32(x), Arg::u32(y)];
        for_each_run(
            &code,
            |run| run.block(block).args(args.clone()),
            |outcome, name| assert_eq!(outcome.words(0), Vec::from_iter(0..x * y * z), "{name}"),
        );
    }
}

#[test]
fn the_output_takes_the_sources_own_launch_and_sees_the_same_sizes() {
    let source = "KERNEL void k(u32 *out) {
        u32 group = (GROUP_Z * 3 + GROUP_Y) * 2 + GROUP_X;
        u32 packet = ((__attribute__((address_space(4))) u32 *)__builtin_amdgcn_dispatch_ptr())[3];
        out[group * 1024 + THREAD_Y * 512 + THREAD_X] = packet * 10000 + __builtin_amdgcn_workgroup_size_x() + group;
    }";
    let expected: Vec<u32> = (0..12 * 1024).map(|at| 1024 * 10000 + 512 + at / 1024).collect();
    for_each_run(
        &compile_c(source, Processor::GFX1250, &[]),
        |run| run.grid([2, 3, 2]).block([512, 2, 1]).args([Arg::zeros(4 * 12 * 1024)]),
        |outcome, name| assert!(outcome.words(0) == expected, "{name}"),
    );
}

#[test]
fn readlane_takes_a_lane_number_that_differs_by_half() {
    let body = "s_mul_i32 s10, s8, 37\nv_readlane_b32 s10, v3, s10\nv_readlane_b32 s11, v3, 9\ns_xor_b32 s10, s10, s11\nv_mov_b32 v2, s10";
    check(body, |t| input((t & !31) + t / 32 * 37 % 32) ^ input((t & !31) + 9));
}

#[test]
fn writelane_takes_a_value_and_a_lane_number_that_differ_by_half() {
    let body =
        "s_add_co_u32 m0, s8, 33\ns_add_co_u32 s10, s8, 100\nv_writelane_b32 v2, s10, m0\nv_writelane_b32 v2, s8, 12";
    check(body, |t| match t % 32 {
        12 => t / 32,
        lane if lane == t / 32 + 1 => t / 32 + 100,
        _ => 0,
    });
}

#[test]
fn readfirstlane_reads_the_first_running_lane_of_the_half() {
    let body = "v_and_b32 v4, 3, v3\nv_cmpx_eq_u32 2, v4\nv_readfirstlane_b32 s10, v3\nv_mov_b32 v2, s10";
    let runs = |t: &u32| input(*t) & 3 == 2;
    check(body, |t| if runs(&t) { input(wave_of(t).find(runs).unwrap()) } else { 0 });
}

#[test]
fn a_scalar_spilled_to_a_lane_without_a_work_item_comes_back_through_scratch() {
    let body = "v_writelane_b32 v4, s8, 31
        s_or_saveexec_b32 s10, -1
        scratch_store_b32 off, v4, off offset:8
        v_mov_b32 v4, 0
        scratch_load_b32 v4, off, off offset:8
        s_wait_loadcnt 0
        s_mov_b32 exec_lo, s10
        v_readlane_b32 s11, v4, 31
        v_mov_b32 v2, s11";
    check(body, |t| t / 32);
}

#[test]
fn a_spill_slot_that_a_loop_overwrites_as_a_vector_is_read_from_the_vector() {
    let body = "v_writelane_b32 v3, 7, 4
        s_mov_b32 s10, 2
        .Lagain:
        v_readlane_b32 s11, v3, 4
        v_add_nc_u32 v2, s11, v2
        v_add_nc_u32 v3, 1, v3
        s_sub_co_u32 s10, s10, 1
        s_cbranch_scc0 .Lagain";
    check(body, |_| 7 + 8 + 9);
}

#[test]
fn a_permute_wraps_within_the_half_and_reads_zero_from_a_lane_that_was_never_launched() {
    let body = "v_lshl_add_u32 v4, v1, 2, 4 * 45\nds_bpermute_b32 v2, v4, v3\ns_wait_dscnt 0";
    check(body, |t| Some((t & !31) + (t + 45) % 32).filter(|&source| source < THREADS).map_or(0, input));
}

#[test]
fn a_forward_permute_stays_within_the_half() {
    let body = "v_lshl_add_u32 v4, v1, 2, 4 * 35\nds_permute_b32 v2, v4, v3\ns_wait_dscnt 0";
    check_words(&per_lane(body), 96, |t| input((t & !31) + (t + 29) % 32));
}

#[test]
fn dpp_keeps_the_old_value_where_its_source_is_off_or_missing() {
    let body = "v_mov_b32 v2, 9\nv_and_b32 v4, 1, v3\nv_cmpx_eq_u32 1, v4\nv_mov_b32_dpp v2, v3 row_shr:1";
    check(body, |t| if t % 16 > 0 && input(t) & input(t - 1) & 1 == 1 { input(t - 1) } else { 9 });
}

#[test]
fn a_swizzle_and_dpp8_stay_within_the_half() {
    let body =
        "ds_swizzle_b32 v4, v3 offset:swizzle(SWAP,16)\ns_wait_dscnt 0\nv_mov_b32_dpp v2, v4 dpp8:[7,6,5,4,3,2,1,0]";
    check_words(&per_lane(body), 96, |t| input(t ^ 23));
}

#[test]
fn permlane16_swap_exchanges_one_half_of_each_register() {
    for (register, kept_below) in [("v4", true), ("v5", false)] {
        let body = format!(
            "v_mov_b32 v4, v1\nv_add_nc_u32 v5, 1000, v1\nv_permlane16_swap_b32 v4, v5\nv_mov_b32 v2, {register}"
        );
        check_words(&per_lane(&body), 96, |t| match (kept_below, t % 32 < 16) {
            (true, true) => t,
            (true, false) => 1000 + t - 16,
            (false, true) => t + 16,
            (false, false) => 1000 + t,
        });
    }
}

#[test]
fn a_relative_register_follows_an_m0_that_differs_by_half() {
    let body = "v_mov_b32 v10, 5\nv_mov_b32 v11, 6\nv_mov_b32 v12, 7\nv_mov_b32 v13, 8\nv_mov_b32 v14, 9
        s_mov_b32 m0, s8
        v_movreld_b32 v11, v3
        v_movrels_b32 v2, v10
        v_add_nc_u32 v2, v2, v12";
    check(body, |t| (5 + t / 32).wrapping_add(if t / 32 == 1 { input(t) } else { 7 }));
}
