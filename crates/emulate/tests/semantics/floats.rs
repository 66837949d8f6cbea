//! Tests the float operations of the vector ALU.

use crate::formats::{BFLOAT, Format, HALF};
use crate::harness::Inputs::{Bfloats, Halves, Integers, Singles};
use crate::harness::{
    ALL, GFX9, GFX950, GFX1250, NEWER, Row, check, compare, dwords, examples, halves, run, single, word,
};

const ONE: u32 = 0x3f80_0000;
const TWO: u32 = 0x4000_0000;
const THREE: u32 = 0x4040_0000;
const MINUS: u32 = 0x8000_0000;
const INFINITY: u32 = 0x7f80_0000;
const QUIET_NAN: u32 = 0x7fc0_0000;

/// Turns a NaN in `v8` into 1, and anything else into 0.
macro_rules! is_nan {
    ($text:literal) => {
        concat!($text, "; v_cmp_u_f32 VCC, v8, v8; v_cndmask_b32 v8, 0, 1, VCC")
    };
}

fn low(format: Format, r: Row) -> [f64; 3] {
    [r.a, r.b, r.c].map(|bits| format.value(bits))
}

fn high(format: Format, r: Row) -> [f64; 3] {
    [r.a, r.b, r.c].map(|bits| format.value(bits >> 16))
}

fn fused([a, b, c]: [f64; 3]) -> f64 {
    a.mul_add(b, c)
}

fn upper_singles(r: Row) -> [f32; 3] {
    r.wide.map(|bits| f32::from_bits((bits >> 32) as u32))
}

#[test]
fn abs_comes_before_neg_and_clamp_after_the_operation() {
    check(
        ALL,
        Singles,
        &[
            ("v_fma_f32 v8, -|v2|, |v4|, -v6", |r| {
                single((-r.singles()[0].abs()).mul_add(r.singles()[1].abs(), -r.singles()[2]))
            }),
            ("v_subrev_f32 v8, v2, v4 clamp", |r| single((r.singles()[1] - r.singles()[0]).clamp(0.0, 1.0))),
            ("v_fmamk_f32 v8, v2, 0x40400000, v4", |r| single(r.singles()[0].mul_add(3.0, r.singles()[1]))),
            ("v_cmp_lt_f32 VCC, v2, v4; v_cndmask_b32 v8, -v2, |v4|, VCC", |r| {
                let [a, b, _] = r.singles();
                single(if a < b { b.abs() } else { -a })
            }),
            ("v_med3_f32 v8, v2, v4, v6", |r| {
                let mut sorted = r.singles();
                sorted.sort_by(f32::total_cmp);
                single(sorted[1])
            }),
            ("v_cvt_f64_f32 v[10:11], v2; v_add_f64 v[8:9], -v[10:11], 0.5", |r| {
                (0.5 - f64::from(r.singles()[0])).to_bits()
            }),
            ("v_ceil_f64 v[8:9], 0x40041000", |_| 3f64.to_bits()),
        ],
    );
}

#[test]
fn omod_always_applies_on_gfx1250_but_on_gfx9_only_without_ieee_and_denormals() {
    examples(
        GFX1250,
        &[
            ("v_add_f32 v8, v2, v4 div:2", [ONE, THREE, 0], TWO.into()),
            ("v_mul_f32 v8, v2, v4 mul:2", [MINUS, ONE, 0], 0),
            ("v_mul_f32 v8, v2, v4 div:2", [0x0080_0000, ONE, 0], 0),
        ],
    );
    examples(
        GFX9,
        &[
            ("v_add_f32 v8, v2, v4 mul:4", [ONE, ONE, 0], TWO.into()),
            ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_add_f32 v8, v2, v4 mul:4", [ONE, ONE, 0], TWO.into()),
            ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), 0; v_add_f32 v8, v2, v4 mul:4", [ONE, ONE, 0], single(8.0)),
        ],
    );
}

#[test]
fn every_comparison_treats_each_outcome_as_its_name_says() {
    // The outcomes for which each holds: less, equal, greater and unordered.
    let predicates = "lt:l eq:e le:le gt:g lg:lg ge:eg o:leg u:u nge:lu nlg:eu ngt:leu nle:gu neq:lgu nlt:egu";
    let outcomes = [('l', "1.0"), ('e', "2.0"), ('g', "4.0"), ('u', "-1")];
    let pairs = predicates.split(' ').filter_map(|predicate| predicate.split_once(':'));
    let cases = pairs.flat_map(|(name, holds)| {
        outcomes.map(|(outcome, left)| {
            let text = format!("v_mov_b32 v8, 0; v_mov_b32 v4, 2.0; v_cmpx_{name}_f32 {left}, v4; v_mov_b32 v8, 1");
            (text, u64::from(holds.contains(outcome)))
        })
    });
    let (snippets, results): (Vec<_>, Vec<_>) = cases.unzip();
    for &processor in ALL {
        compare(processor, &snippets, &Integers.rows()[..1], 1, |case, _| results[case]);
    }
}

#[test]
fn the_families_of_min_and_max_differ_in_their_nans() {
    examples(
        GFX9,
        &[
            ("v_min_f32 v8, v2, v4", [QUIET_NAN, TWO, 0], TWO.into()),
            (is_nan!("v_min_f32 v8, v2, v4"), [INFINITY + 1, TWO, 0], 1),
            ("v_med3_f32 v8, v2, v4, v6", [THREE, QUIET_NAN, TWO], TWO.into()),
            ("v_mul_legacy_f32 v8, v2, v4", [MINUS, INFINITY, 0], 0),
        ],
    );
    examples(NEWER, &[(is_nan!("v_maximum3_f32 v8, v2, v4, v6"), [ONE, TWO, QUIET_NAN], 1)]);
    examples(
        GFX1250,
        &[
            ("v_min_num_f32 v8, v2, v4", [INFINITY + 1, TWO, 0], TWO.into()),
            ("v_minimum_f32 v8, v2, v4", [0, MINUS, 0], MINUS.into()),
            ("v_minmax_num_f32 v8, v2, v4, v6", [ONE, THREE, TWO], TWO.into()),
            ("v_maximumminimum_f32 v8, v2, v4, v6", [ONE, TWO, THREE], TWO.into()),
            ("v_fma_dx9_zero_f32 v8, v2, v4, v6", [QUIET_NAN, 0, THREE], THREE.into()),
            ("v_mullit_f32 v8, v2, v4, v6", [TWO, THREE, ONE], single(6.0)),
            ("v_mullit_f32 v8, v2, v4, v6", [TWO, THREE, 0], single(f32::MIN)),
        ],
    );
}

/// The face, the two coordinates and twice the major axis, as in OpenGL's table of cube map faces.
fn cube(r: Row) -> [f32; 4] {
    let [x, y, z] = r.singles();
    match x.abs().max(y.abs()).max(z.abs()) {
        major if major == z => [4.0, x, -y, 2.0 * z],
        major if major == -z => [5.0, -x, -y, 2.0 * z],
        major if major == y => [2.0, x, z, 2.0 * y],
        major if major == -y => [3.0, x, -z, 2.0 * y],
        major if major == x => [0.0, -z, -y, 2.0 * x],
        _ => [1.0, z, -y, 2.0 * x],
    }
}

#[test]
fn cube_instructions_pick_the_face_of_the_major_axis() {
    check(
        ALL,
        Singles,
        &[
            ("v_cubeid_f32 v8, v2, v4, v6", |r| single(cube(r)[0])),
            ("v_cubesc_f32 v8, v2, v4, v6", |r| single(cube(r)[1])),
            ("v_cubetc_f32 v8, v2, v4, v6", |r| single(cube(r)[2])),
            ("v_cubema_f32 v8, v2, v4, v6", |r| single(cube(r)[3])),
        ],
    );
}

fn normalized(value: f32, least: f64, greatest: f64) -> u32 {
    ((f64::from(value).clamp(least, 1.0) * greatest).round_ties_even() as i32).cast_unsigned()
}

#[test]
fn conversions_round_and_saturate_as_their_names_say() {
    check(
        ALL,
        Singles,
        &[
            ("v_cvt_flr_i32_f32 v8, v2", |r| word(r.singles()[0].floor() as i32)),
            ("v_cvt_pkrtz_f16_f32 v8, v2, v4", |r| {
                let [a, b, _] = r.singles().map(|value| HALF.round(value.into(), f64::trunc));
                halves(a, b)
            }),
            ("v_cvt_pknorm_i16_f32 v8, v2, v4", |r| {
                halves(normalized(r.singles()[0], -1.0, 32767.0), normalized(r.singles()[1], -1.0, 32767.0))
            }),
            ("v_cvt_pknorm_u16_f32 v8, v2, 1.0", |r| halves(normalized(r.singles()[0], 0.0, 65535.0), 0xffff)),
        ],
    );
    check(
        NEWER,
        Singles,
        &[
            ("v_cvt_pk_f16_f32 v8, v2, v4", |r| {
                halves(HALF.bits(r.singles()[0].into()), HALF.bits(r.singles()[1].into()))
            }),
            ("v_cvt_pk_bf16_f32 v8, v2, -v4", |r| {
                halves(BFLOAT.bits(r.singles()[0].into()), BFLOAT.bits((-r.singles()[1]).into()))
            }),
        ],
    );
    check(
        ALL,
        Integers,
        &[
            ("v_cvt_f32_ubyte2 v8, v2", |r| single(f32::from((r.a >> 16) as u8))),
            ("v_cvt_off_f32_i4 v8, v2", |r| single(f32::from((r.a as i8) << 4) / 256.0)),
        ],
    );
    examples(
        ALL,
        &[
            ("v_cvt_rpi_i32_f32 v8, v2", [(-2.5f32).to_bits(), 0, 0], word(-2)),
            ("v_cvt_rpi_i32_f32 v8, v2", [0.5f32.next_down().to_bits(), 0, 0], 0),
            ("v_cvt_rpi_i32_f32 v8, v2", [8_388_609f32.to_bits(), 0, 0], 8_388_609),
            ("v_cvt_flr_i32_f32 v8, v2", [MINUS | QUIET_NAN, 0, 0], word(i32::MIN)),
            ("v_cvt_pk_u8_f32 v8, v2, v4, v6", [QUIET_NAN, 3, 0x1122_3344], 0x0022_3344),
            ("v_cvt_pk_u8_f32 v8, v2, v4, v6", [3.5f32.to_bits(), 6, 0x1122_3344], 0x1104_3344),
            ("v_cvt_pk_u8_f32 v8, v2, v4, v6", [300f32.to_bits(), 0, 0x1122_3344], 0x1122_33ff),
            ("v_cvt_pknorm_i16_f32 v8, v2, v4", [QUIET_NAN, MINUS | INFINITY, 0], 0x8001_0000),
        ],
    );
    examples(
        NEWER,
        &[
            ("v_cvt_pk_bf16_f32 v8, v2, v4", [0x3f80_8000, 0x3f81_8000, 0], 0x3f82_3f80),
            ("v_cvt_pk_bf16_f32 v8, v2, v4", [0x7f7f_ffff, INFINITY + 1, 0], 0x7fc0_7f80),
        ],
    );
    examples(
        GFX9,
        &[
            ("v_cvt_pkaccum_u8_f32 v8, v2, v4", [THREE, 1, 0], 0xdddd_03dd),
            ("v_cvt_i16_f16 v8, v2", [0xfbff, 0, 0], 0x8000),
            ("v_cvt_f16_i16 v8, v2", [0x1234_fffe, 0, 0], 0xc000),
            ("v_frexp_exp_i16_f16 v8, v2", [0x3400, 0, 0], 0xffff),
        ],
    );
    examples(GFX1250, &[("v_cvt_pk_i16_f32 v8, v2, v4", [(-2.75f32).to_bits(), INFINITY, 0], 0x7fff_fffe)]);
}

#[test]
fn halves_are_rounded_once() {
    check(
        GFX9,
        Halves,
        &[
            ("v_sub_f16 v8, v2, |v4|", |r| HALF.bits(low(HALF, r)[0] - low(HALF, r)[1].abs()).into()),
            ("v_fma_f16 v8, v2, v4, v6 op_sel:[1,1,1,1]", |r| r.with_high(HALF.bits(fused(high(HALF, r))))),
            ("v_fma_legacy_f16 v8, v2, v4, v6", |r| HALF.bits(fused(low(HALF, r))).into()),
            ("v_mul_f16_sdwa v8, -v2, v4 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1", |r| {
                r.with_high(HALF.bits(-high(HALF, r)[0] * low(HALF, r)[1]))
            }),
            ("v_ldexp_f16 v8, v2, -3", |r| HALF.bits(low(HALF, r)[0] / 8.0).into()),
            ("v_pack_b32_f16 v8, v2, -v4 op_sel:[1,0,0]", |r| halves(r.a >> 16, r.b ^ 0x8000)),
        ],
    );
    check(
        GFX1250,
        Halves,
        &[
            ("v_fmac_f16 v8.h, v2.l, v4.h", |r| {
                r.with_high(HALF.bits(fused([low(HALF, r)[0], high(HALF, r)[1], HALF.value(r.d >> 16)])))
            }),
            ("v_fmamk_f16 v8.l, v2.h, 0x4200, v4.l", |r| {
                r.with_low(HALF.bits(fused([high(HALF, r)[0], 3.0, low(HALF, r)[1]])))
            }),
            ("v_mul_f16 v8.h, 0.5, v2.h", |r| r.with_high(HALF.bits(high(HALF, r)[0] / 2.0))),
            ("v_cvt_f32_f16 v8, -v2.h", |r| single(-high(HALF, r)[0] as f32)),
        ],
    );
}

#[test]
fn mad_rounds_its_product_and_has_no_denormals() {
    check(
        GFX9,
        Halves,
        &[("v_mad_f16 v8, v2, v4, v6", |r| {
            let [a, b, c] = low(HALF, r);
            r.with_low(HALF.bits(HALF.value(HALF.bits(a * b)) + c))
        })],
    );
    examples(GFX9, &[("v_mad_legacy_f16 v8, v2, v4, v6", [0x0001, 0x7800, 0], 0)]);
}

#[test]
fn packed_floats_pick_and_negate_a_half_for_each_result() {
    check(
        ALL,
        Halves,
        &[
            ("v_pk_fma_f16 v8, v2, v4, v6 op_sel:[1,1,1] op_sel_hi:[0,0,0] neg_hi:[0,0,1]", |r| {
                let [a, b, c] = low(HALF, r);
                halves(HALF.bits(fused(high(HALF, r))), HALF.bits(fused([a, b, -c])))
            }),
            ("v_pk_add_f16 v8, v2, 1.0", |r| halves(HALF.bits(low(HALF, r)[0] + 1.0), r.a >> 16)),
            ("v_pk_mul_f16 v8, v2, 2.0 op_sel_hi:[1,0] clamp", |r| {
                let [low, high] = [low(HALF, r), high(HALF, r)].map(|[a, ..]| HALF.bits((2.0 * a).clamp(0.0, 1.0)));
                halves(low, high)
            }),
            ("v_mov_b32 v8, v6; v_pk_fmac_f16 v8, v2, v4", |r| {
                halves(HALF.bits(fused(low(HALF, r))), HALF.bits(fused(high(HALF, r))))
            }),
        ],
    );
    check(
        ALL,
        Singles,
        &[
            ("v_pk_add_f32 v[8:9], v[2:3], v[4:5] op_sel:[1,0] op_sel_hi:[0,1] neg_lo:[0,1]", |r| {
                let ([a0, b0, _], [a1, b1, _]) = (r.singles(), upper_singles(r));
                dwords((a1 - b0).to_bits(), (a0 + b1).to_bits())
            }),
            ("v_pk_mul_f32 v[8:9], v[2:3], 2.0 op_sel_hi:[1,0]", |r| {
                dwords((2.0 * r.singles()[0]).to_bits(), (2.0 * upper_singles(r)[0]).to_bits())
            }),
        ],
    );
    examples(
        GFX9,
        &[(
            "s_mov_b32 s10, 2.0; s_mov_b32 s11, 1.0; v_mov_b32 v3, v2; v_pk_mul_f32 v[8:9], v[2:3], s[10:11]",
            [ONE, 0, 0],
            dwords(TWO, ONE),
        )],
    );
}

#[test]
fn mixed_precision_widens_the_sources_that_op_sel_hi_names() {
    check(
        ALL,
        Halves,
        &[
            ("v_fma_mix_f32 v8, -v2, |v4|, v6 op_sel:[1,0,0] op_sel_hi:[1,1,0]", |r| {
                single((-high(HALF, r)[0] as f32).mul_add(low(HALF, r)[1].abs() as f32, r.singles()[2]))
            }),
            ("v_fma_mix_f32 v8, v2, 1.0, 0 op_sel:[0,1,0] op_sel_hi:[1,1,0]", |r| single(low(HALF, r)[0] as f32)),
            ("v_fma_mixhi_f16 v8, v2, v4, 0 op_sel_hi:[1,1,0]", |r| {
                r.with_high(HALF.bits(low(HALF, r)[0] * low(HALF, r)[1]))
            }),
        ],
    );
    check(
        GFX1250,
        Bfloats,
        &[("v_fma_mixlo_bf16 v8, v2, v4, 0 op_sel:[1,0,0] op_sel_hi:[1,1,0]", |r| {
            r.with_low(BFLOAT.bits(high(BFLOAT, r)[0] * low(BFLOAT, r)[1]))
        })],
    );
    // 2 * 3 + 1 * 4 + 1, in f16 and in bf16.
    examples(
        GFX9,
        &[
            ("v_dot2_f32_f16 v8, v2, v4, v6", [0x3c00_4000, 0x4400_4200, ONE], single(11.0)),
            (
                "v_dot2_f32_f16 v8, v2, v4, v6 neg_lo:[0,0,1] neg_hi:[1,0,0]",
                [0x3c00_4000, 0x4400_4200, ONE],
                single(1.0),
            ),
            ("v_mov_b32 v8, v6; v_dot2c_f32_f16 v8, v2, v4", [0x3c00_4000, 0x4400_4200, ONE], single(11.0)),
        ],
    );
    examples(GFX950, &[("v_dot2_f32_bf16 v8, v2, v4, v6", [0x3f80_4000, 0x4080_4040, ONE], single(11.0))]);
}

#[test]
fn bfloat_arithmetic_is_rounded_once() {
    check(
        GFX1250,
        Bfloats,
        &[
            ("v_pk_fma_bf16 v8, v2, v4, v6", |r| {
                halves(BFLOAT.bits(fused(low(BFLOAT, r))), BFLOAT.bits(fused(high(BFLOAT, r))))
            }),
            ("v_pk_add_bf16 v8, v2, v4 neg_hi:[0,1]", |r| {
                let ([a0, b0, _], [a1, b1, _]) = (low(BFLOAT, r), high(BFLOAT, r));
                halves(BFLOAT.bits(a0 + b0), BFLOAT.bits(a1 - b1))
            }),
            ("v_sqrt_bf16 v8.h, |v2.l|", |r| r.with_high(BFLOAT.bits(low(BFLOAT, r)[0].abs().sqrt()))),
            ("v_cvt_f32_bf16 v8, v2.h", |r| halves(0, r.a >> 16)),
        ],
    );
    // 1.0625 squared is 1.12890625, which lies midway between two bf16 values. An addend of 2^-100 decides.
    examples(
        GFX1250,
        &[
            ("v_pk_fma_bf16 v8, v2, v2, v6", [0x3f88_3f88, 0, 0x8d80_0d80], 0x3f90_3f91),
            ("v_pk_fma_bf16 v8, v2, v4, v6", [0x3f88_3f88, 0xbf88_bf88, 0x8d80_0000], 0xbf91_bf90),
        ],
    );
}

#[test]
fn tanh_is_within_a_few_units_in_the_last_place() {
    let rows = Singles.rows();
    let results = run(GFX1250[0], &["v_tanh_f32 v8, v2".to_owned()], &rows, 32);
    for (row, &result) in rows.iter().zip(&results[0]) {
        let expected = single(f64::from(row.singles()[0]).tanh() as f32);
        assert!(result.abs_diff(expected) <= 3, "tanh {} gives {result:#x}, not {expected:#x}", row.singles()[0]);
    }
    examples(
        GFX1250,
        &[
            ("v_tanh_f32 v8, v2", [MINUS, 0, 0], MINUS.into()),
            ("v_tanh_f32 v8, v2", [MINUS | INFINITY, 0, 0], single(-1.0)),
            (is_nan!("v_tanh_f32 v8, v2"), [QUIET_NAN, 0, 0], 1),
            ("v_tanh_f16 v8.l, v2.l", [0x3c00, 0, 0], 0xdddd_3a18),
        ],
    );
}

#[test]
fn each_half_of_a_dual_instruction_finds_its_constant_and_modifiers() {
    check(
        GFX1250,
        Singles,
        &[
            ("v_dual_fmamk_f32 v8, v2, 0x40400000, v4 :: v_dual_fmaak_f32 v9, v3, v6, 0x40400000", |r| {
                let [a, b, c] = r.singles();
                dwords(a.mul_add(3.0, b).to_bits(), upper_singles(r)[0].mul_add(c, 3.0).to_bits())
            }),
            ("v_dual_fmac_f32 v8, -v2, v4 :: v_dual_fma_f32 v9, v4, v2, -v6", |r| {
                let [a, b, c] = r.singles();
                dwords((-a).mul_add(b, f32::from_bits(r.d)).to_bits(), b.mul_add(a, -c).to_bits())
            }),
        ],
    );
}
