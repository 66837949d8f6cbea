//! Tests instructions that other translators have misread.

use waveport_testkit::Arg;

use crate::support::{INPUT_WORDS, THREADS, check, for_each_run, input, per_lane};

#[test]
fn a_dual_cndmask_reads_the_register_that_it_names_and_not_vcc() {
    let body = "s_mov_b32 vcc_lo, -1
        v_cmp_gt_u32 s10, 50, v1
        v_dual_cndmask_b32 v2, v1, v3, s10 :: v_dual_mov_b32 v5, v2";
    check(body, |t| if t < 50 { input(t) } else { t });
}

#[test]
fn a_dual_instruction_reads_both_inputs_before_it_writes() {
    check("v_mov_b32 v2, v1\nv_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2\nv_sub_nc_u32 v2, v2, v3", |t| {
        input(t).wrapping_sub(t)
    });
}

#[test]
fn a_carry_chain_reads_the_register_that_it_names_and_not_vcc() {
    let body = "s_mov_b32 vcc_lo, 0\nv_add_co_u32 v4, s10, v3, v3\nv_add_co_ci_u32 v2, s11, v1, 0, s10";
    check(body, |t| t + (input(t) >> 31));
}

#[test]
fn an_atomic_with_a_scalar_base_and_cache_bits_hits_its_own_address() {
    let code = per_lane(
        "v_lshlrev_b32 v4, 2, v1
        global_atomic_add_u32 v2, v4, v1, s[6:7] offset:8 th:TH_ATOMIC_RETURN scope:SCOPE_DEV
        s_wait_loadcnt 0
        s_barrier_signal -1
        s_barrier_wait -1",
    );
    let args = [Arg::zeros(4 * THREADS as usize), Arg::words((0..INPUT_WORDS).map(input))];
    let added = |at: u32| input(at).wrapping_add(at.checked_sub(2).filter(|&t| t < THREADS).unwrap_or(0));
    for_each_run(
        &code,
        |run| run.block([THREADS, 1, 1]).args(args.clone()),
        |outcome, name| {
            assert_eq!(outcome.words(0), Vec::from_iter((2..THREADS + 2).map(input)), "{name}");
            assert_eq!(outcome.words(1), Vec::from_iter((0..INPUT_WORDS).map(added)), "{name}");
        },
    );
}

#[test]
fn a_scalar_load_adds_its_immediate_to_a_scaled_register_offset() {
    check("s_load_b64 s[10:11], s[6:7], s8 offset:16 scale_offset\ns_wait_kmcnt 0\nv_mov_b32 v2, s11", |t| {
        input(t / 32 * 2 + 5)
    });
}

#[test]
fn a_two_address_lds_access_is_not_contiguous() {
    let body = "v_lshlrev_b32 v4, 2, v1
        ds_store_2addr_b32 v4, v1, v3 offset0:0 offset1:200
        ds_load_b32 v5, v4 offset:800
        s_wait_dscnt 0
        ds_store_b32 v4, v5 offset:2048
        ds_load_2addr_stride64_b32 v[6:7], v4 offset0:8 offset1:0
        s_wait_dscnt 0
        v_sub_nc_u32 v2, v6, v7";
    check(body, |t| input(t).wrapping_sub(t));
}

#[test]
fn a_d16_hi_store_writes_the_upper_half() {
    let body = "v_lshlrev_b32 v4, 2, v1
        global_store_d16_hi_b16 v4, v3, s[6:7] offset:4096
        global_store_d16_hi_b8 v4, v3, s[6:7] offset:4099
        ds_store_b32 v4, v2
        ds_store_b16_d16_hi v4, v3
        global_load_b32 v2, v4, s[6:7] offset:4096
        ds_load_b32 v5, v4
        s_wait_loadcnt_dscnt 0
        v_add_nc_u32 v2, v2, v5";
    check(body, |t| {
        let upper = input(t) >> 16;
        (upper << 24 | input(1024 + t) & 0x00ff_0000 | upper).wrapping_add(upper)
    });
}

#[test]
fn op_sel_leaves_an_inline_constant_of_fma_mix_alone() {
    let body = "v_cvt_f32_u32 v4, v1\nv_fma_mix_f32 v2, 1.0, v4, v4 op_sel:[1,0,0] op_sel_hi:[1,0,0]";
    check(body, |t| (2.0 * t as f32).to_bits());
}

#[test]
fn an_integer_clamp_saturates() {
    let body = "v_add_nc_u32 v4, v3, v3 clamp\nv_add_nc_i32 v5, v3, v3 clamp\nv_sub_nc_u32 v6, 50, v1 clamp
        v_xor3_b32 v2, v4, v5, v6";
    check(body, |t| {
        let (unsigned, signed) = (input(t), input(t) as i32);
        unsigned.saturating_add(unsigned) ^ signed.saturating_add(signed) as u32 ^ 50u32.saturating_sub(t)
    });
}

#[test]
fn minmax_takes_the_minimum_first_and_passes_over_a_nan() {
    let body = "v_cvt_f32_u32 v4, v1\nv_mov_b32 v5, 60.0\nv_mov_b32 v6, 0x7f800001
        v_minmax_num_f32 v2, v4, v5, 20.0
        v_minmax_num_f32 v2, v2, v6, v6";
    check(body, |t| (t.clamp(20, 60) as f32).to_bits());
}

#[test]
fn a_three_way_maximum_passes_over_a_signalling_nan() {
    check("v_or_b32 v4, 0x7f800001, v1\nv_cvt_f32_u32 v5, v1\nv_max3_num_f32 v2, 2.0, v4, -v5", |_| 2f32.to_bits());
}

#[test]
fn logic_that_uses_a_term_twice_keeps_its_truth_table() {
    let body = "v_mul_lo_u32 v4, v3, v3\nv_mul_lo_u32 v5, v4, v3
        v_xor_b32 v6, v5, v3\nv_and_b32 v6, v4, v6\nv_not_b32 v7, v6\nv_or_b32 v7, v7, v3\nv_xor_b32 v2, v7, v6";
    check(body, |t| {
        let term = input(t).wrapping_pow(2) & (input(t).wrapping_pow(3) ^ input(t));
        (!term | input(t)) ^ term
    });
}

#[test]
fn shifts_and_conversions_out_of_range_give_the_hardwares_results() {
    let body = "v_lshlrev_b32 v4, v3, v1\nv_cvt_i32_f32 v5, v3\nv_clz_i32_u32 v6, v2\nv_cvt_u32_f32 v7, v3
        v_add3_u32 v2, v4, v5, v6\nv_xor_b32 v2, v2, v7";
    check(body, |t| {
        let float = f32::from_bits(input(t));
        t.wrapping_shl(input(t)).wrapping_add(float as i32 as u32).wrapping_sub(1) ^ float as u32
    });
}
