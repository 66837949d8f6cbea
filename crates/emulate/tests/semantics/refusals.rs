//! Tests that an instruction that cannot be emulated faithfully stops the kernel with a reason.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble};

use crate::harness::expand;

#[track_caller]
fn check(processor: Processor, cases: &[(&str, &str)]) {
    for (text, reason) in cases {
        let code = assemble(processor, &AsmKernel { body: &expand(text, processor), ..<_>::default() });
        let fault = Run::new(&code, "k").args([Arg::zeros(4)]).fault().to_string();
        assert!(fault.contains(reason), "{text}: {fault}");
    }
}

#[test]
fn gfx1250_refusals_name_the_feature() {
    check(
        Processor::GFX1250,
        &[
            ("s_barrier_signal -3", "cluster barriers have no equivalent"),
            ("s_barrier_wait 1", "named barriers"),
            ("s_barrier_signal m0", "named barriers"),
            ("s_sendmsg sendmsg(MSG_GS_ALLOC_REQ)", "messages"),
            ("s_getreg_b32 s0, hwreg(HW_REG_HW_ID1)", "hardware register"),
            ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "register banks"),
            ("v_cvt_sr_pk_f16_f32 v0, v0, v0, v0", "stochastic roundings to 16-bit floats"),
            ("v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:1", "such scale selectors"),
            ("v_wmma_ld_scale_paired_b32 v0, v1", "scale loads"),
            ("v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32 index_key:1", "index keys"),
            ("v_pk_add_u16 v0, v0, v0 neg_lo:[1,0]", "modifiers"),
        ],
    );
}

#[test]
fn gfx9_refusals_name_the_feature() {
    check(
        Processor::GFX942,
        &[
            ("v_mfma_f32_16x16x4_f32 v[0:3], v0, v1, v[0:3] cbsz:1", "modifiers"),
            ("s_scratch_load_dword s0, s[0:1], 0", "scalar scratch accesses"),
            ("s_set_gpr_idx_on 0, gpr_idx(DST); s_mov_b32 m0, 0", "writes to M0"),
            ("s_set_gpr_idx_on 0, gpr_idx(SRC0); v_lshlrev_b32 v0, v0, v0", "indexed registers"),
            ("v_cvt_i32_f32 v0, v0 mul:2", "modifiers"),
        ],
    );
}

#[test]
fn scales_whose_meaning_is_unconfirmed_trap() {
    let product = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 0, s4, 0";
    let conversion = "v_mov_b32 v1, 3.0; v_cvt_scalef32_pk8_fp4_f16 v2, v[4:7], v1";
    check(Processor::GFX1250, &[(&format!("s_mov_b32 s4, 0x7f; {product}"), "trap"), (conversion, "trap")]);
}

#[test]
fn a_packed_conversion_to_halves_traps_under_another_rounding_mode() {
    check(Processor::GFX1250, &[("s_round_mode 4; v_cvt_pk_f16_f32 v0, v0, v0", "trap")]);
}
