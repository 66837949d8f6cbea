//! Tests behaviour that differs between generations, and the instructions that only older ones have. The expected
//! results are derived from AMD's manuals, or are what LLVM relies on.

use waveport_target::Processor;
use waveport_testkit::GENERATIONS;

use crate::harness::Inputs::Integers;
use crate::harness::{check, compare, dwords, examples, single};

pub const GFX900: &[Processor] = &[Processor::GFX900];
pub const GFX10: &[Processor] = &[Processor::GFX1010, Processor::GFX1030];
pub const GFX1010: &[Processor] = &[Processor::GFX1010];
pub const GFX11: &[Processor] = &[Processor::GFX1100];
pub const GFX12: &[Processor] = &[Processor::GFX1201];
const BEFORE_GFX11: &[Processor] = &[Processor::GFX900, Processor::GFX1010];

const ONE: u32 = 0x3f80_0000;
const TWO: u32 = 0x4000_0000;
const INFINITY: u32 = 0x7f80_0000;
const NAN: u32 = 0x7fc0_0000;
const MINUS_ZERO: u32 = 1 << 31;

#[test]
fn a_16_bit_result_keeps_the_other_half_from_gfx10_on() {
    examples(GFX900, &[("v_add_f16 v8, v2, v4", [0x3c00, 0x4000, 0], 0x4200), ("v_add_u16 v8, v2, v4", [1, 2, 0], 3)]);
    examples(
        GFX10,
        &[
            ("v_add_f16 v8, v2, v4", [0x3c00, 0x4000, 0], 0xdddd_4200),
            ("v_cvt_f16_f32 v8, v2", [TWO, 0, 0], 0xdddd_4000),
            ("v_add_nc_u16 v8, v2, v4 op_sel:[1,0,1]", [0x5_0001, 2, 0], 0x7_dddd),
            ("v_add_f16_sdwa v8, v2, v4 dst_sel:WORD_0 dst_unused:UNUSED_PAD", [0x3c00, 0x4000, 0], 0x4200),
        ],
    );
    let scalar = "s_mov_b32 s10, -1; s_add_f16 s10, 1.0, 2.0; v_mov_b32 v8, s10";
    examples(
        &[Processor::GFX1151],
        &[("v_add_f16 v8.h, v2.l, v4.l", [0x3c00, 0x4000, 0], 0x4200_dddd), (scalar, [0; 3], 0x4200)],
    );
}

#[test]
fn a_comparison_that_sets_exec_also_sets_vcc_only_on_gfx9() {
    let text = |operands| format!("s_mov_b32 vcc_lo, 6; v_cmpx_eq_u32 {operands}; v_mov_b32 v8, vcc_lo");
    examples(GFX900, &[(&text("vcc, v2, v4"), [7, 7, 0], 1)]);
    examples(&[GFX10, GFX11, GFX12].concat(), &[(&text("v2, v4"), [7, 7, 0], 6)]);
}

#[test]
fn zero_times_infinity_is_zero_in_the_legacy_products_of_singles() {
    let (zero_wins, ordinary) = ([0, INFINITY, ONE], [TWO, TWO, ONE]);
    let cases = |text| [(text, zero_wins, single(1.0)), (text, ordinary, single(5.0))];
    examples(BEFORE_GFX11, &cases("v_mad_legacy_f32 v8, v2, v4, v6"));
    examples(GFX1010, &cases("v_mov_b32 v8, v6; v_mac_legacy_f32 v8, v2, v4"));
    examples(&[Processor::GFX1030], &cases("v_fma_legacy_f32 v8, v2, v4, v6"));
    examples(&[Processor::GFX1030], &cases("v_mov_b32 v8, v6; v_fmac_legacy_f32 v8, v2, v4"));
    examples(GFX11, &cases("v_mov_b32 v8, v6; v_fmac_dx9_zero_f32 v8, v2, v4"));
}

#[test]
fn the_old_multiply_adds_round_twice_and_flush_denormals() {
    // (1 + 2^-12)^2 - 1 loses its last term, 2^-24, if the product is rounded.
    let (inputs, twice, once) = ([0x3f80_0800, 0x3f80_0800, 0xbf80_0000], 0x3a00_0000, 0x3a00_0400);
    examples(
        BEFORE_GFX11,
        &[("v_mad_f32 v8, v2, v4, v6", inputs, twice), ("v_mad_f32 v8, v2, v4, v6", [1, ONE, 0], 0)],
    );
    examples(&[Processor::GFX906], &[("v_fma_mix_f32 v8, v2, v4, v6", inputs, once)]);
    examples(
        GFX900,
        &[
            ("v_mad_mix_f32 v8, v2, v4, v6", inputs, twice),
            ("v_mad_mixhi_f16 v8, v2, v4, v6 op_sel:[1,0,0] op_sel_hi:[1,0,0]", [0x4000_0000, TWO, ONE], 0x4500_dddd),
        ],
    );
}

#[test]
fn ieee_mode_turns_output_scaling_off_before_gfx12() {
    examples(&[GFX10, GFX11].concat(), &[("v_add_f32 v8, v2, v4 mul:2", [ONE, ONE, 0], single(2.0))]);
    examples(GFX12, &[("v_add_f32 v8, v2, v4 mul:2", [ONE, ONE, 0], single(4.0))]);
}

#[test]
fn rdna_dot_products_give_halves_and_take_8_bit_floats() {
    // 1 * 3 + 2 * 4, plus 0.5 or 1.
    examples(
        &[GFX11, GFX12].concat(),
        &[
            ("v_dot2_f16_f16 v8.h, v2, v4, v6.h", [0x4000_3c00, 0x4400_4200, 0x3800_0000], 0x49c0_dddd),
            ("v_dot2_f16_f16 v8.l, -v2, v4, v6.l", [0x4000_3c00, 0x4400_4200, 0x3800], 0xdddd_c940),
            ("v_dot2_bf16_bf16 v8.l, v2, v4, v6.l", [0x4000_3f80, 0x4080_4040, 0x3f00], 0xdddd_4138),
            (
                "v_mov_b32 v8, v6; v_dual_dot2acc_f32_f16 v8, v2, v4 :: v_dual_mov_b32 v9, 7",
                [0x4000_3c00, 0x4400_4200, ONE],
                dwords(12f32.to_bits(), 7),
            ),
        ],
    );
    // E4M3's 1, 2, -3 and 448 times E5M2's 4, 0.5, 1 and 2, less 1.
    let text = "v_dot4_f32_fp8_bf8 v8, v2, v4, v6 neg_lo:[0,0,1]";
    examples(GFX12, &[(text, [0x7ec4_4038, 0x403c_3844, ONE], single(897.0))]);
}

#[test]
fn a_permute_crosses_the_halves_of_a_wave64_except_on_gfx10_and_gfx11() {
    let rows = Integers.rows();
    let snippets = ["v_lshlrev_b32 v10, 2, v4; ds_bpermute_b32 v8, v10, v2".to_owned()];
    for (processors, reach) in [(GFX900, 64), (GFX10, 32), (GFX11, 32), (GFX12, 64)] {
        for &processor in processors {
            let source = |row: usize| row / reach * reach + rows[row].b as usize % reach;
            compare(processor, &snippets, &rows, 64, |_, row| rows[source(row)].a.into());
        }
    }
}

#[test]
fn lane_patterns_cover_all_rows_of_an_rdna_wave64() {
    type SourceRow = fn(usize) -> usize;
    let cases: [(_, SourceRow); 4] = [
        ("v_permlane64_b32 v8, v2", |row| row ^ 32),
        ("s_mov_b32 s10, 0x33333333; v_permlanex16_b32 v8, v2, s10, s10", |row| (row ^ 16) / 16 * 16 + 3),
        ("v_mov_b32_dpp v8, v2 row_xmask:5", |row| row ^ 5),
        ("v_mov_b32_dpp v8, v2 dpp8:[7,6,5,4,3,2,1,0]", |row| row ^ 7),
    ];
    let (rows, snippets) = (Integers.rows(), cases.map(|case| case.0.to_owned()));
    for processor in [Processor::GFX1100, Processor::GFX1201] {
        compare(processor, &snippets, &rows, 64, |case, row| rows[cases[case].1(row)].a.into());
    }
}

/// Runs an instruction on LDS that holds the first input, and yields what it then holds in `v9`.
fn on_lds(text: &str) -> String {
    format!("ds_write_b32 v1, v2; {text}; ds_read_b32 v9, v1")
}

#[test]
fn the_operands_of_an_lds_compare_and_swap_trade_places_in_gfx11() {
    examples(BEFORE_GFX11, &[(&on_lds("ds_cmpst_rtn_b32 v8, v1, v4, v6"), [7, 7, 9], dwords(7, 9))]);
    examples(GFX11, &[(&on_lds("ds_cmpstore_rtn_b32 v8, v1, v4, v6"), [7, 9, 7], dwords(7, 9))]);
}

#[test]
fn a_float_compare_and_swap_takes_both_zeros_as_equal_and_no_nan() {
    let global = |name| {
        format!(
            "v_mov_b32 v10, v6; v_mov_b32 v11, v4; global_store_dword v[12:13], v2, off; WAIT
             {name} v8, v[12:13], v[10:11], off glc; WAIT; global_load_dword v9, v[12:13], off"
        )
    };
    for (processors, text) in [
        (BEFORE_GFX11, on_lds("ds_cmpst_rtn_f32 v8, v1, v4, v6")),
        (GFX10, global("global_atomic_fcmpswap")),
        (GFX11, global("global_atomic_cmpswap_f32")),
    ] {
        let case = |old, expected, new| (text.as_str(), [old, expected, TWO], dwords(old, new));
        let zeros = [case(MINUS_ZERO, 0, TWO), case(0, MINUS_ZERO, TWO), case(0, 0, TWO), case(ONE, 0, ONE)];
        examples(
            processors,
            &[zeros, [case(ONE, ONE, TWO), case(NAN, NAN, NAN), case(ONE, TWO, ONE), case(0, ONE, 0)]].concat(),
        );
    }
}

#[test]
fn lds_can_hold_an_atomics_operand() {
    check(
        BEFORE_GFX11,
        Integers,
        &[
            ("ds_write2_b32 v1, v2, v4 offset1:3; ds_sub_src2_u32 v1 offset:3; ds_read_b32 v8, v1", |r| {
                r.a.wrapping_sub(r.b).into()
            }),
            (
                "ds_write2_b64 v1, v[2:3], v[4:5] offset1:1; v_or_b32 v10, 8, v1; ds_max_src2_u64 v10 offset:0x7ffe
                 ds_read_b64 v[8:9], v10",
                |r| r.wide[0].max(r.wide[1]),
            ),
            (
                "ds_write2_b32 v1, v2, v4 offset1:5; v_or_b32 v10, 5 << 17, v1; ds_write_src2_b32 v10 offset:0x8000; ds_read_b32 v8, v1",
                |r| r.b.into(),
            ),
        ],
    );
}

#[test]
fn a_conditional_exchange_stores_the_dwords_whose_top_bit_is_set() {
    let text = "ds_write_b64 v1, v[2:3]; ds_condxchg32_rtn_b64 v[10:11], v1, v[4:5]; ds_read_b64 v[8:9], v1";
    check(
        &[GFX900, GFX11].concat(),
        Integers,
        &[(text, |r| {
            let [low, high] = [0, 32].map(|at| (r.wide[(r.wide[1] >> at >> 31 & 1) as usize] >> at) as u32);
            let [low_mark, high_mark] = [0, 32].map(|at| (r.wide[1] >> at) as u32 & 1 << 31);
            dwords(low ^ low_mark, high ^ high_mark)
        })],
    );
}

#[test]
fn a_lanes_global_offset_is_unsigned_before_gfx1250() {
    let text = "global_store_dword v[12:13], v2, off; WAIT; s_sub_u32 s10, s8, 0x80000000; s_subb_u32 s11, s9, 0
        global_load_dword v8, v4, s[10:11]";
    examples(&[GFX900, GFX10, GFX11, GFX12].concat(), &[(text, [7, 1 << 31, 0], 7)]);
}

#[test]
fn older_compilers_find_the_apertures_in_a_hardware_register() {
    check(
        &[GFX900, GFX10].concat(),
        Integers,
        &[
            (
                "ds_write_b32 v1, v2; WAIT; s_getreg_b32 s10, hwreg(HW_REG_SH_MEM_BASES, 16, 16)
                 v_mov_b32 v10, v1; v_lshlrev_b32_e64 v11, 16, s10; flat_load_dword v8, v[10:11]",
                |r| r.a.into(),
            ),
            (
                "s_mov_b32 s11, 4; scratch_store_dword off, v4, s11 offset:4; WAIT
                 s_getreg_b32 s10, hwreg(HW_REG_SH_MEM_BASES, 0, 16)
                 v_mov_b32 v10, 8; v_lshlrev_b32_e64 v11, 16, s10; flat_load_dword v8, v[10:11]",
                |r| r.b.into(),
            ),
        ],
    );
}

#[test]
fn a_load_to_lds_is_a_form_of_the_plain_load_before_gfx940() {
    let text = "global_store_dword v[12:13], v2, off; WAIT; s_mov_b32 m0, 0
        global_load_dword v[12:13], off lds; WAIT; ds_read_b32 v8, v1";
    examples(BEFORE_GFX11, &[(text, [7, 0, 0], 7)]);
}

#[test]
fn plain_arithmetic_is_the_same_everywhere() {
    check(
        &GENERATIONS,
        Integers,
        &[
            ("v_mad_u64_u32 v[8:9], VCC, v2, v4, v[6:7]", |r| {
                (u64::from(r.a) * u64::from(r.b)).wrapping_add(r.wide[2])
            }),
            ("v_alignbit_b32 v8, v2, v4, 9", |r| dwords(r.b, r.a) >> 9 & 0xffff_ffff),
            ("v_cmp_lt_i32 VCC, v2, v4; v_cndmask_b32 v8, v2, v4, VCC", |r| {
                r.signed()[0].max(r.signed()[1]).cast_unsigned().into()
            }),
        ],
    );
}

/// The answers follow from the rules that AMD's rocjitsu inferred from hardware, worked by hand.
#[test]
fn rdna3_and_rdna4_cut_the_terms_of_a_dot_product_before_they_add_them() {
    const F16: &str = "v_dot2_f32_f16 v8, v2, v4, v6";
    const BF16: &str = "v_dot2_f32_bf16 v8, v2, v4, v6";
    examples(
        GFX11,
        &[
            // 2 * 1 + 2 * 1 - 4, in units of 2^-23: each product counts one too many.
            (F16, [0x4000_4000, 0x3c00_3c00, 0xc080_0000], single(2f32.powi(-22))),
            (BF16, [0x4000_4000, 0x3f80_3f80, 0xc080_0000], single(2f32.powi(-22))),
            // 2 * 2 - 2 * 2 + 1, in units of 2^-22.
            (F16, [0xc000_4000, 0x4000_4000, ONE], single(1.0 - 2f32.powi(-22))),
            // Terms of one sign are exact, and a subnormal bf16 is zero.
            (F16, [0x4000_4200, 0x4400_4500, ONE], single(24.0)),
            (BF16, [0x0040, 0x7f00, 0], 0),
        ],
    );
    examples(
        GFX12,
        &[
            (F16, [0x4000_4000, 0x3c00_3c00, 0xc080_0000], 0),
            // 1 * 1 - 2^-14 * 2^-14: the second product is rounded down to one unit of 2^-24.
            (F16, [0x8400_3c00, 0x0400_3c00, 0], single(1.0 - 2f32.powi(-24))),
            (BF16, [0x0040, 0x7f00, 0], single(1.0)),
        ],
    );
    examples(
        &[GFX11, GFX12].concat(),
        &[
            (F16, [0x7e00, 0x3c00, NAN], 0xffc0_0a3d),
            (F16, [0x7c00, 0, NAN], 0xffc0_0000),
            (F16, [0x7c00, 0x3c00, 0x7f80_0005], 0x7fc0_0005),
            (BF16, [0x7f00, 0xff00, ONE], 0xff80_0000),
        ],
    );
}

#[test]
fn a_register_field_that_an_instruction_does_not_use_may_hold_anything() {
    examples(
        GFX11,
        &[
            // `v_dual_mov_b32 v8, v2 :: v_dual_mov_b32 v9, v4`, with v5 as each one's second source.
            (".long 0xca100b02, 0x08080b04", [1, 2, 0], dwords(1, 2)),
            // `v_add_nc_u32_e64 v8, v2, v4`, with v6 as a third source.
            (".long 0xd5250008, 0x041a0902", [1, 2, 4], 3),
        ],
    );
}
