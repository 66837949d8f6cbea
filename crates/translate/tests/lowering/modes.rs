//! Tests that a change of MODE affects exactly the operations up to the next change.

use waveport_testkit::AsmKernel;

use crate::support::{THREADS, check, check_words, per_lane_with};

/// `v1 + 1` is a denormal, so doubling it gives 0 where denormals are flushed.
const DOUBLE_DENORMAL: &str = "v_add_nc_u32 v4, 1, v1\nv_add_f32 v5, v4, v4\n";

#[test]
fn a_denormal_window_holds_exactly_its_own_operations() {
    let body = "v_add_nc_u32 v4, 1, v1
        v_add_f32 v5, v4, v4
        s_denorm_mode 15
        v_add_f32 v6, v4, v4
        v_mul_f32 v7, 4.0, v4
        s_denorm_mode 12
        v_mul_f32 v8, 4.0, v4
        v_add3_u32 v2, v5, v6, v8
        s_cmp_eq_u32 s8, 9
        s_cbranch_scc1 .Lunused
        v_lshl_add_u32 v2, v7, 16, v2
        .Lunused:";
    let code = per_lane_with(body, AsmKernel { denormals: [0, 3], ..AsmKernel::default() });
    check_words(&code, THREADS, |t| 2 * (t + 1) + ((4 * (t + 1)) << 16));
}

#[test]
fn a_product_with_one_still_flushes_a_denormal() {
    let body = "v_mul_f32 v4, 1.0, v1\nv_sub_f32 v5, v1, v2\nv_max_num_f32 v6, v1, v1\nv_ldexp_f32 v7, v1, 0
        v_add3_u32 v2, v4, v5, v6\nv_add3_u32 v2, v2, v7, 3";
    check_words(&per_lane_with(body, AsmKernel { denormals: [0, 3], ..AsmKernel::default() }), THREADS, |_| 3);
}

#[test]
fn a_rounding_mode_reaches_singles_and_doubles() {
    // Each sum lies just above a whole number, so rounding up gives the next float.
    let body = "v_add_nc_u32 v4, 1, v1
        v_cvt_f32_u32 v5, v4
        v_cvt_f64_u32 v[6:7], v4
        s_round_mode 5
        v_add_f32 v8, 1, v5
        v_add_f64 v[10:11], 1, v[6:7]
        s_round_mode 0
        v_add_f32 v9, 1, v5
        v_sub_nc_u32 v2, v8, v9
        v_lshl_add_u32 v2, v10, 4, v2";
    check(body, |_| 0x11);
}

#[test]
fn a_rounding_mode_from_the_descriptor_holds_from_the_start() {
    let body = "v_cvt_f32_u32 v4, v1\nv_add_f32 v2, 1, v4";
    let code = per_lane_with(body, AsmKernel { rounding: [1, 0], ..AsmKernel::default() });
    check_words(&code, THREADS, |t| (t as f32).next_up().to_bits());
}

#[test]
fn a_mode_that_only_one_half_sets_holds_for_that_half() {
    let body = format!(
        "s_bitcmp1_b32 s8, 0\ns_cbranch_scc1 .Lkeep\ns_denorm_mode 12\n.Lkeep:\n{DOUBLE_DENORMAL} v_mov_b32 v2, v5"
    );
    check(&body, |t| if t / 32 % 2 == 1 { 2 * (t + 1) } else { 0 });
}

#[test]
fn a_mode_computed_at_run_time_can_be_read_back_and_restored() {
    let body = format!(
        "s_getreg_b32 s10, hwreg(HW_REG_WAVE_MODE, 0, 8)
        s_mul_i32 s11, s8, 3
        s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 4, 2), s11
        {DOUBLE_DENORMAL}
        s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 8), s10
        v_add_f32 v6, v4, v4
        v_lshl_add_u32 v2, v5, 16, v6"
    );
    check(&body, |t| 2 * (t + 1) * if t / 32 == 1 { 0x10001 } else { 1 });
}

#[test]
fn half_overflow_clamps_when_the_descriptor_asks() {
    let body = "v_mov_b32 v4, 0x7bff\nv_add_f16 v2.l, v4.l, v4.l";
    let code = per_lane_with(body, AsmKernel { directives: ".amdhsa_fp16_overflow 1", ..AsmKernel::default() });
    check_words(&code, THREADS, |_| half::f16::MAX.to_bits().into());
}
