//! Tests float results that depend on MODE, including the `IEEE` and `DX10_CLAMP` bits that gfx12 dropped.

use waveport_target::Processor;
use waveport_testkit::AsmKernel;

use crate::support::{THREADS, check, input, results, wave64_on, wave64_with};

const TARGETS: &str = "gfx906 gfx1100 gfx1201";
const ONE: u32 = 0x3f80_0000;

/// Even lanes hold a signalling NaN in `v3`, and odd ones 2. The result is 0 for a NaN.
fn on_nans(instruction: &str) -> String {
    format!(
        "v_and_b32 v4, 1, v1
        v_cmp_eq_u32 vcc, 0, v4
        v_mov_b32 v4, 0x7f800001
        v_cndmask_b32 v3, 2.0, v4, vcc
        {instruction}
        v_cmp_o_f32 vcc, v2, v2
        v_add_u32 v2, 1, v2
        v_cndmask_b32 v2, 0, v2, vcc"
    )
}

#[test]
fn a_signalling_nan_spoils_a_minimum_only_in_ieee_mode() {
    let body = on_nans("v_min_f32 v2, 1.0, v3");
    check(&wave64_with(&body, ".amdhsa_ieee_mode 1"), TARGETS, |t| t % 2 * (ONE + 1));
    check(&wave64_with(&body, ".amdhsa_ieee_mode 0"), TARGETS, |_| ONE + 1);
}

#[test]
fn clamping_keeps_a_nan_only_without_dx10_clamp() {
    let body = on_nans("v_add_f32_e64 v2, v3, v3 clamp");
    check(&wave64_with(&body, ".amdhsa_dx10_clamp 1"), TARGETS, |t| t % 2 * ONE + 1);
    check(&wave64_with(&body, ".amdhsa_dx10_clamp 0"), TARGETS, |t| t % 2 * (ONE + 1));
}

fn with_denormals(processor: Processor, body: &str, mode: u8) -> Vec<u8> {
    wave64_on(processor, body, AsmKernel { denormals: [mode, 3], ..AsmKernel::default() })
}

fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}

/// Some operands and some quotients are denormals.
#[test]
fn a_division_in_a_kernel_that_flushes_rounds_correctly() {
    let window = |mode: u32| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {mode}");
    // The second is no division: its estimate is refined with 2 for 1, and LLVM's own division must not replace it.
    for (one, is_division) in [("1.0", true), ("2.0", false)] {
        let body = format!(
            "v_mul_lo_u32 v4, v3, v3\nv_and_b32 v3, 0xbfffffff, v3\nv_and_b32 v4, 0xf7ffffff, v4
            v_and_b32 v10, 0x7fffffff, v3
            v_div_scale_f32 v5, s[10:11], v4, v4, v10\nv_rcp_f32 v6, v5\nv_div_scale_f32 v7, vcc, v10, v4, v10
            {}
            v_fma_f32 v8, -v5, v6, {one}\nv_fmac_f32 v6, v8, v6\nv_mul_f32 v8, v7, v6
            v_fma_f32 v9, -v5, v8, v7\nv_fmac_f32 v8, v9, v6\nv_fma_f32 v7, -v5, v8, v7
            {}
            v_div_fmas_f32 v7, v7, v6, v8\nv_div_fixup_f32 v2, v7, v4, |v3|",
            window(3),
            window(0)
        );
        let quotient = |t| {
            let [numerator, denominator] = [input(t) & 0x3fff_ffff, input(t).wrapping_mul(input(t)) & 0xf7ff_ffff];
            flush(flush(f32::from_bits(numerator)) / flush(f32::from_bits(denominator))).to_bits()
        };
        let code = with_denormals(Processor::GFX942, &body, 0);
        let of_source = results(&code, "the source");
        assert_eq!((0..THREADS).all(|t| of_source[t as usize] == quotient(t)), is_division);
        check(&code, TARGETS, |t| of_source[t as usize]);
    }
}

#[test]
fn an_unfused_multiply_add_flushes_in_either_mode() {
    let body = "v_and_b32 v3, 0x81ffffff, v3\nv_mad_f32 v2, v3, -0.5, v3";
    for mode in [0, 3] {
        let code = with_denormals(Processor::GFX90A, body, mode);
        check(&code, "gfx906 gfx942 gfx1100", |t| {
            let value = flush(f32::from_bits(input(t) & 0x81ff_ffff));
            flush(flush(value * -0.5) + value).to_bits()
        });
    }
}
