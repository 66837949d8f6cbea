//! Tests instruction sequences that LLVM 22 miscompiles when it can fold them together.

use waveport_target::Processor;
use waveport_testkit::AsmKernel;

use crate::support::{c_kernel, check, input, wave64, wave64_on};

const TARGETS: &str = "gfx906 gfx1100";

#[test]
fn byte_products_that_are_no_dot_product_do_not_become_one() {
    let body = "v_mul_lo_u32 v4, v3, v3
        v_and_b32 v5, 0xff, v3\nv_and_b32 v6, 0xff, v4\nv_bfe_u32 v7, v3, 8, 8\nv_bfe_u32 v8, v4, 8, 8
        v_mul_u32_u24 v5, v5, v6\nv_mul_u32_u24 v7, v7, v8\nv_lshrrev_b32 v7, 8, v7\nv_add_u32 v2, v5, v7";
    check(&wave64(body), TARGETS, |t| {
        let [x, y] = [input(t), input(t).wrapping_mul(input(t))].map(|it| it.to_le_bytes().map(u32::from));
        x[0] * y[0] + ((x[1] * y[1]) >> 8)
    });
}

#[test]
fn the_sign_bytes_of_a_shift_survive_being_joined_to_another_value() {
    let code = wave64("v_ashrrev_i32 v4, 16, v3\nv_lshl_or_b32 v2, v1, 16, v4");
    check(&code, TARGETS, |t| (input(t).cast_signed() >> 16).cast_unsigned() | t << 16);
}

#[test]
fn a_zero_keeps_its_sign_through_a_second_operation() {
    let small = "v_and_b32 v4, 1, v3\nv_cvt_f32_u32 v4, v4";
    let narrowed = wave64(&format!("{small}\nv_mul_f32 v4, -2.0, v4\nv_cvt_f16_f32 v4, v4\nv_and_b32 v2, 0xffff, v4"));
    check(&narrowed, TARGETS, |t| if input(t) & 1 == 0 { 0x8000 } else { 0xc000 });
    let inverted = wave64(&format!("{small}\nv_sub_f32 v4, 0, v4\nv_rcp_f32 v2, v4"));
    check(&inverted, TARGETS, |t| if input(t) & 1 == 0 { f32::INFINITY } else { -1.0 }.to_bits());
}

/// Leaves 0, 1.0, a NaN and 10.0 in turn in `v4`.
const FOUR_FLOATS: &str =
    "v_and_b32 v5, 3, v1\nv_cvt_f32_u32 v4, v5\nv_cmp_ne_u32 vcc, 2, v5\nv_cndmask_b32 v4, -1, v4, vcc
    v_mov_b32 v6, 0x41200000\nv_cmp_ne_u32 vcc, 3, v5\nv_cndmask_b32 v4, v6, v4, vcc";

#[test]
fn a_ballot_of_ordered_inequality_leaves_out_nans_however_it_is_spelled() {
    for comparison in [
        "v_cmp_lg_f32 vcc, 0, v4",
        "v_cmp_lt_f32 vcc, 0, v4\nv_cmp_gt_f32 s[10:11], 0, v4\ns_or_b64 vcc, vcc, s[10:11]",
        "v_cmp_nlg_f32 vcc, 0, v4\ns_andn2_b64 vcc, exec, vcc",
    ] {
        check(&wave64(&format!("{FOUR_FLOATS}\n{comparison}\nv_mov_b32 v2, vcc_lo")), TARGETS, |_| 0xaaaa_aaaa);
    }
}

#[test]
fn a_select_on_ordered_inequality_with_a_constant_gives_that_constant_for_a_nan() {
    let body = format!("{FOUR_FLOATS}\nv_cmp_lg_f32 vcc, v6, v4\nv_add_f32 v7, 1.0, v4\nv_cndmask_b32 v2, v6, v7, vcc");
    check(&wave64(&body), TARGETS, |t| [1_f32, 2.0, 10.0, 10.0][t as usize % 4].to_bits());
}

#[test]
fn a_dpp_row_mask_enables_the_upper_rows_of_a_wave64() {
    let body = "v_mov_b32_dpp v2, v3 quad_perm:[0,0,0,0] row_mask:0xe bank_mask:0xf";
    let code = wave64_on(Processor::GFX90A, body, AsmKernel::default());
    check(&code, "gfx942 gfx1100 gfx1201", |t| if t % 64 < 16 { 0 } else { input(t & !3) });
}

#[test]
fn a_float_atomic_that_becomes_a_loop_keeps_subnormals_in_a_kernel_that_flushes_them() {
    let body = "v_and_b32 v4, 0x3fffff, v3\nglobal_store_dword v0, v4, s[4:5]\ns_waitcnt vmcnt(0)
        global_atomic_add_f32 v0, v4, s[4:5]\ns_waitcnt vmcnt(0)\nglobal_load_dword v2, v0, s[4:5]
        v_add_f32 v4, v4, v4\ns_waitcnt vmcnt(0)\nv_add_u32 v2, v2, v4";
    let code = wave64_on(Processor::GFX942, body, AsmKernel { denormals: [0, 3], ..AsmKernel::default() });
    check(&code, "gfx90a gfx950 gfx1030 gfx1100", |t| 2 * (input(t) & 0x3f_ffff));
}

#[test]
fn a_uniform_comparison_on_the_vector_unit_steers_both_a_branch_and_a_scalar_select() {
    // As an f32, -1 is a NaN.
    let is_less = (i64::from(input(1)) << 32 | i64::from(input(0))) < 5;
    for (comparison, holds) in
        [("lt_i64 vcc, s[12:13], 5", is_less), ("lg_f32 vcc, s12, 0", true), ("lg_f32 vcc, s12, -1", false)]
    {
        let body = format!(
            "s_load_dwordx2 s[12:13], s[6:7], 0\ns_waitcnt lgkmcnt(0)\nv_cmp_{comparison}
            s_and_b64 vcc, exec, vcc\ns_cselect_b32 s10, s12, s13\ns_cbranch_vccnz .Lheld
            global_store_dword v0, v3, s[4:5]\ns_add_u32 s10, s10, 1\n.Lheld: v_mov_b32 v2, s10"
        );
        check(&wave64(&body), TARGETS, |_| if holds { input(0) } else { input(1) + 1 });
    }
}

#[test]
fn an_unsigned_offset_of_2_gib_stays_unsigned_where_the_targets_offsets_are_signed() {
    let body = "u64 base = (u64)in - 0x90000000; u32 offset = 0x90000000 + 4 * t;
        __asm__(\"global_load_b32 %0, %1, %2\\ns_waitcnt vmcnt(0)\" : \"=v\"(out[t]) : \"v\"(offset), \"s\"(base));";
    check(&c_kernel(Processor::GFX1100, "", body, &[]), "gfx1250 gfx1201", input);
}

#[test]
fn a_denormal_is_flushed_beside_a_constant_that_makes_the_operation_trivial() {
    let flushing = |body| wave64_on(Processor::GFX942, body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() });
    check(&flushing("v_and_b32 v4, 0x7fffff, v3\nv_sub_f32 v2, 0, -|v4|"), TARGETS, |_| 0);
    let by_denormal = "v_cvt_f64_u32 v[4:5], v3\nv_mul_f64 v[4:5], v[4:5], 1\nv_or_b32 v2, v4, v5";
    check(&flushing(by_denormal), TARGETS, |_| 0);
}

#[test]
fn an_f32_constant_does_not_become_the_inline_f16_that_has_its_bits() {
    let body = "v_mov_b32 v4, 0x4000\nv_mov_b32 v5, 0x3c00\nv_lshrrev_b32 v6, 10, v1\nv_or_b32 v5, v5, v6
        v_fma_mix_f32 v2, v5, v5, v4 op_sel_hi:[1,1,0]";
    check(&wave64(body), "gfx906 gfx1100 gfx1201", |_| 1_f32.to_bits());
}

#[test]
fn a_dpp_move_stays_apart_from_a_conversion_to_f64() {
    let body = "v_mov_b32_dpp v4, v3 quad_perm:[0,0,0,0] row_mask:0xf bank_mask:0xf bound_ctrl:1
        v_cvt_f64_u32 v[4:5], v4\nv_mov_b32 v2, v5";
    check(&wave64(body), "gfx90a gfx950 gfx1100 gfx1201", |t| (f64::from(input(t & !3)).to_bits() >> 32) as u32);
}

#[test]
fn an_or_with_a_value_that_is_always_all_ones_gives_all_ones() {
    for ones in [
        "v_xnor_b32 v4, v3, v3",
        "v_or_b32 v4, 0x80000000, v3\nv_ashrrev_i32 v4, 31, v4\nv_cmp_tru_f32 vcc, v3, v3\nv_cndmask_b32 v4, v4, -1, vcc",
    ] {
        let body = format!("{ones}\nglobal_store_dword v0, v4, s[4:5]\nv_or_b32 v2, v1, v4");
        check(&wave64(&body), "gfx906 gfx950 gfx1100 gfx1201", |_| u32::MAX);
    }
}

#[test]
fn a_carry_out_does_not_count_the_carry_of_an_earlier_addition() {
    let body = "v_add_u32 v4, 0xf0000000, v3\nv_cmp_ne_u32 vcc, 0, v1\nv_addc_co_u32 v4, vcc, 4, v4, vcc
        global_store_dword v0, v4, s[4:5]\nv_cndmask_b32 v2, 0, 1, vcc";
    let carries = |t| input(t).wrapping_add(0xf000_0000).overflowing_add(4 + u32::from(t != 0)).1;
    check(&wave64(body), "gfx900 gfx950 gfx1100", |t| carries(t).into());
}

#[test]
fn an_or_keeps_the_constant_ones_of_the_only_byte_that_is_used() {
    for ones in [
        "v_or_b32 v4, 0xff, v3\nv_or_b32 v4, v4, v1",
        "v_mul_lo_u32 v4, v3, v1\nv_not_b32 v5, v4\nv_or_b32 v4, v4, v5",
        "v_mov_b32 v5, 0x7fffff\nv_bfi_b32 v4, v3, v5, -1",
    ] {
        let code = wave64(&format!("{ones}\nv_cvt_f32_ubyte0 v2, v4"));
        check(&code, "gfx900 gfx950 gfx1100 gfx1201", |_| 255_f32.to_bits());
    }
}

#[test]
fn f64_rounds_in_the_kernels_mode_after_llvm_has_written_other_fields_of_it() {
    // LLVM writes MODE at the start of a gfx1250 kernel, and around a division that has to keep denormals.
    let body = "float quotient = 3.0f / (float)(in[t] | 1); double sum = quotient, tiny = 0x1p-200;
        __asm__ volatile(\"s_round_mode 4\\nv_add_f64 %0, %0, %1\\ns_round_mode 0\" : \"+v\"(sum) : \"v\"(tiny));
        out[t] = __builtin_bit_cast(u64, sum) & 1;";
    let flags = ["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"];
    check(&c_kernel(Processor::GFX1100, "", body, &flags), "gfx1250 gfx906 gfx1201", |_| 1);
}

#[test]
fn the_sign_byte_of_a_16_bit_shift_survives_being_joined_to_another_value() {
    let code = wave64("v_ashrrev_i16 v4, 8, v3\nv_lshl_or_b32 v2, v1, 8, v4");
    check(&code, TARGETS, |t| u32::from((input(t) as i16 >> 8).cast_unsigned()) | t << 8);
}

#[test]
fn a_denormal_is_flushed_beside_a_zero_from_a_64_bit_subtraction() {
    let body = "v_sub_co_u32 v4, vcc, v3, v3\nv_subb_co_u32 v5, vcc, v4, v4, vcc
        v_and_b32 v6, 0x7fffff, v3\nv_sub_f32 v2, v6, v5";
    let code = wave64_on(Processor::GFX942, body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() });
    check(&code, TARGETS, |_| 0);
}

#[test]
fn a_scalar_anded_with_itself_still_counts_in_the_next_and() {
    for twice in [
        "s_and_b32 s13, s15, 0xffff8000\ns_and_b64 s[14:15], s[12:13], s[14:15]",
        "s_max_u32 s13, s15, s15\ns_and_b32 s15, s13, s15\ns_and_b32 s15, s15, 0xffff8000",
    ] {
        let read = "v_readlane_b32 s15, v3, 0\nv_readlane_b32 s14, v3, 1\nv_readlane_b32 s12, v3, 2";
        let code = wave64(&format!("{read}\n{twice}\nv_mov_b32 v2, s15"));
        check(&code, TARGETS, |t| input(t & !63) & 0xffff_8000);
    }
}

#[test]
fn an_instruction_that_changes_nothing_does_not_join_its_neighbours() {
    for copy in ["v_sad_u8 v5, v4, v4, v4", "v_max_i32 v5, v4, v4"] {
        let code = wave64(&format!("v_ashrrev_i32 v4, 16, v3\n{copy}\nv_lshl_or_b32 v2, v5, 16, v5"));
        check(&code, TARGETS, |t| (input(t).cast_signed() >> 16).cast_unsigned() | input(t) & 0xffff_0000);
    }
}

#[test]
fn a_denormal_f64_from_half_of_a_64_bit_sum_is_flushed() {
    let body = "v_mov_b32 v6, 64\nv_mov_b32 v7, 0\nv_add_co_u32 v9, vcc, v3, v7\nv_addc_co_u32 v6, vcc, v7, v6, vcc
        v_ldexp_f64 v[4:5], |v[6:7]|, -1\nv_mov_b32 v2, v4";
    let code = wave64_on(Processor::GFX942, body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() });
    check(&code, "gfx906 gfx950 gfx1100", |_| 0);
}

#[test]
fn a_fused_multiply_add_of_constants_still_flushes_its_input_and_rounds_to_a_positive_zero() {
    let flushing = |body| wave64_on(Processor::GFX942, body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() });
    check(&flushing("v_and_b32 v4, 0x3ff, v3\nv_fma_f16 v2, 0, -1.0, v4"), TARGETS, |_| 0);
    check(&wave64("v_lshrrev_b32 v4, 10, v1\nv_fma_mixlo_f16 v2, -1.0, v4, 0"), TARGETS, |_| 0);
}

#[test]
fn a_maximum_with_minus_infinity_still_flushes_its_input() {
    let body = "v_and_b32 v4, 0x7fffff, v3\ns_mov_b32 s12, 0xff800000\nv_maximum3_f32 v2, s12, s12, v4";
    check(&wave64_on(Processor::GFX950, body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() }), TARGETS, |_| 0);
}

#[test]
fn a_uniform_16_bit_result_survives_being_joined_to_a_lanes_own_half() {
    let body = "s_load_dword s12, s[6:7], 0\ns_waitcnt 0\nv_sub_i16 v3, 32, s12 clamp\nv_pk_max_u16 v2, v3, v3";
    let low = 32_i16.saturating_sub(input(0) as i16).cast_unsigned();
    check(&wave64(body), TARGETS, |t| input(t) & 0xffff_0000 | u32::from(low));
}

#[test]
fn a_denormal_is_flushed_beside_a_product_of_constants() {
    for product in ["-2.0, 0", "0, -2.0"] {
        let body = format!("v_bcnt_u32_b32 v4, v3, 0\nv_mad_f16 v2, {product}, v4");
        let code = wave64_on(Processor::GFX906, &body, AsmKernel { denormals: [0, 0], ..AsmKernel::default() });
        check(&code, "gfx1151 gfx1030", |_| 0);
    }
}
