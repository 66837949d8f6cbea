//! Tests the VGPRs beyond the first 256, which `s_set_vgpr_msb` selects.

use waveport_testkit::AsmKernel;

use crate::support::{THREADS, check_words, input, per_lane_with};

/// The operand of `s_set_vgpr_msb` has two bits each for src0, src1, src2 and the destination.
fn check(body: &str, expected: impl Fn(u32) -> u32) {
    check_words(&per_lane_with(body, AsmKernel { vgprs: 1024, lds: 1024, ..AsmKernel::default() }), THREADS, expected);
}

#[test]
fn one_instruction_names_other_registers_on_each_path_to_it() {
    let body = "s_set_vgpr_msb 0x40\nv_add_nc_u32 v4, 1, v3\ns_set_vgpr_msb 0xc0\nv_add_nc_u32 v4, 3, v3
        s_set_vgpr_msb 1\ns_bitcmp0_b32 s8, 0\ns_cbranch_scc1 .Ljoin\ns_set_vgpr_msb 3
        .Ljoin: v_mov_b32 v2, v4\ns_set_vgpr_msb 0";
    check(body, |t| input(t).wrapping_add(1 + t / 32 % 2 * 2));
}

#[test]
fn banks_last_around_a_loop_and_past_a_skipped_region() {
    let body =
        "s_set_vgpr_msb 0x80\nv_mov_b32 v2, v3\nv_cmpx_gt_u32 50, v1\ns_set_vgpr_msb 0x88\ns_cbranch_execz .Ldone
        s_mov_b32 s10, s8
        .Lagain: v_add_nc_u32 v2, v1, v2\ns_sub_co_u32 s10, s10, 1\ns_cbranch_scc0 .Lagain
        .Ldone: s_mov_b32 exec_lo, s9\nv_xor_b32 v2, 1, v2\ns_set_vgpr_msb 2\nv_mov_b32 v2, v2\ns_set_vgpr_msb 0";
    check(body, |t| input(t).wrapping_add(if t < 50 { t * (t / 32 + 1) } else { 0 }) ^ 1);
}

#[test]
fn a_copy_takes_its_two_addresses_from_their_own_banks() {
    let body = "s_set_vgpr_msb 0x40\nv_lshlrev_b32 v8, 2, v1\ns_set_vgpr_msb 0x80\nv_lshlrev_b32 v8, 3, v1
        s_set_vgpr_msb 0x42\nglobal_load_async_to_lds_b32 v8, v8, s[6:7]\ns_wait_asynccnt 0
        s_set_vgpr_msb 1\nds_load_b32 v2, v8\ns_set_vgpr_msb 0\ns_wait_dscnt 0";
    check(body, |t| input(2 * t));
}

#[test]
fn more_live_values_than_the_target_has_registers_all_survive() {
    let each = |line: &dyn Fn(u32, u32) -> String| -> String {
        (1..4)
            .flat_map(|bank| (0..200).map(move |register| (bank, register)))
            .map(|(bank, at)| line(bank, at))
            .collect()
    };
    let loads = each(&|bank, at| {
        format!(
            "s_set_vgpr_msb {}\nglobal_load_b32 v{at}, v1, s[6:7] offset:{} scale_offset\n",
            bank << 6,
            4 * (200 * bank + at)
        )
    });
    let sums = each(&|bank, at| format!("s_set_vgpr_msb {bank}\nv_xor_b32 v2, v{at}, v2\n"));
    let body = format!("{loads}s_wait_loadcnt 0\ns_barrier_signal -1\ns_barrier_wait -1\n{sums}s_set_vgpr_msb 0");
    check(&body, |t| (200..800).fold(0, |sum, at| sum ^ input(t + at)));
}
