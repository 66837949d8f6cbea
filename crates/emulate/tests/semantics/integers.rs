//! Tests the integer and bit operations of the vector ALU.

use crate::harness::Inputs::Integers;
use crate::harness::{ALL, GFX9, GFX1250, NEWER, Row, check, compare, dwords, examples, halves, word};

fn int24(bits: u32) -> i64 {
    i64::from(bits.cast_signed() << 8 >> 8)
}

fn int16(bits: u32) -> i32 {
    i32::from(bits as i16)
}

fn saturate16(value: i32) -> u32 {
    value.clamp(-0x8000, 0x7fff).cast_unsigned()
}

fn saturate32(value: i64) -> u64 {
    word(value.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}

fn median<T: Ord + Copy>(mut values: [T; 3]) -> T {
    values.sort();
    values[1]
}

fn byte_distance(a: u32, b: u32, masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

fn sliding(r: Row, masked: bool) -> u64 {
    let total = |at: u32| byte_distance((r.wide[0] >> (8 * at)) as u32, r.b, masked) as u16;
    (0..4).map(|at| u64::from(total(at).wrapping_add((r.wide[2] >> (16 * at)) as u16)) << (16 * at)).sum()
}

fn dot(r: Row, width: u32, signed: [bool; 2]) -> i64 {
    let element = |bits: u32, at: u32, signed: bool| {
        let top = bits << (32 - width - at * width);
        if signed { i64::from(top.cast_signed() >> (32 - width)) } else { i64::from(top >> (32 - width)) }
    };
    (0..32 / width).map(|at| element(r.a, at, signed[0]) * element(r.b, at, signed[1])).sum()
}

fn truth_table(table: u32, [a, b, c]: [u32; 3]) -> u32 {
    (0..32).map(|bit| (table >> ((a >> bit & 1) * 4 + (b >> bit & 1) * 2 + (c >> bit & 1)) & 1) << bit).sum()
}

#[test]
fn bit_fields_and_shifts_take_their_amounts_modulo_the_width() {
    check(
        ALL,
        Integers,
        &[
            ("v_bfe_u32 v8, v2, v4, v6", |r| u64::from(r.a >> (r.b % 32)) % (1 << (r.c % 32))),
            ("v_bfe_i32 v8, v2, v4, v6", |r| {
                let spare = 64 - r.c % 32;
                let field = i128::from(r.signed()[0] >> (r.b % 32)) << (64 + spare - 1) << 1;
                word((field >> 64 >> spare) as i32)
            }),
            ("v_bfe_i32 v8, v2, 28, 8", |r| word(r.signed()[0] >> 28)),
            ("v_bfe_i32 v8, v2, 4, 0", |_| 0),
            ("v_bfm_b32 v8, v2, v4", |r| (((1u32 << (r.a % 32)) - 1) << (r.b % 32)).into()),
            ("v_bfi_b32 v8, v2, v4, v6", |r| (r.a & r.b | !r.a & r.c).into()),
            ("v_alignbit_b32 v8, v2, v4, 13", |r| dwords(r.b, r.a) >> 13 & 0xffff_ffff),
            ("v_alignbyte_b32 v8, v2, v4, 7", |r| dwords(r.b, r.a) >> 24 & 0xffff_ffff),
            ("v_ashrrev_i64 v[8:9], v2, v[4:5]", |r| (r.wide[1].cast_signed() >> (r.a % 64)).cast_unsigned()),
            ("v_lshlrev_b64 v[8:9], v2, v[4:5]", |r| r.wide[1] << (r.a % 64)),
            ("v_lshl_add_u64 v[8:9], v[2:3], 3, v[6:7]", |r| (r.wide[0] << 3).wrapping_add(r.wide[2])),
            ("v_add_lshl_u32 v8, v2, v4, v6", |r| r.a.wrapping_add(r.b).wrapping_shl(r.c).into()),
            ("v_xad_u32 v8, v2, v4, v6", |r| (r.a ^ r.b).wrapping_add(r.c).into()),
            ("v_ffbh_u32 v8, v2", |r| if r.a == 0 { word(-1) } else { r.a.leading_zeros().into() }),
            ("v_ffbl_b32 v8, v2", |r| if r.a == 0 { word(-1) } else { r.a.trailing_zeros().into() }),
            ("v_ffbh_i32 v8, v2", |r| match r.a.leading_zeros().max(r.a.leading_ones()) {
                32 => word(-1),
                count => count.into(),
            }),
        ],
    );
}

#[test]
fn every_truth_table_of_bitop3_is_its_function() {
    let rows = Integers.rows();
    let snippets: Vec<_> = (0..256).map(|table| format!("v_bitop3_b32 v8, v2, v4, v6 bitop3:{table}")).collect();
    for &processor in NEWER {
        compare(processor, &snippets, &rows, 32, |table, row| {
            truth_table(table as u32, [rows[row].a, rows[row].b, rows[row].c]).into()
        });
    }
}

#[test]
fn clamp_saturates_products_and_sums() {
    check(
        ALL,
        Integers,
        &[
            ("v_mul_i32_i24 v8, v2, v4", |r| word((int24(r.a) * int24(r.b)) as i32)),
            ("v_mul_hi_i32_i24 v8, v2, v4", |r| word(((int24(r.a) * int24(r.b)) >> 32) as i32)),
            ("v_mul_hi_u32_u24 v8, v2, v4", |r| (u64::from(r.a & 0xff_ffff) * u64::from(r.b & 0xff_ffff)) >> 32),
            ("v_mul_i32_i24 v8, v2, v4 clamp", |r| saturate32(int24(r.a) * int24(r.b))),
            ("v_mad_i32_i24 v8, v2, v4, v6 clamp", |r| saturate32(int24(r.a) * int24(r.b) + i64::from(r.signed()[2]))),
            ("v_mad_u32_u24 v8, v2, v4, v6 clamp", |r| {
                (u64::from(r.a & 0xff_ffff) * u64::from(r.b & 0xff_ffff) + u64::from(r.c)).min(0xffff_ffff)
            }),
            ("v_add_co_u32 v8, VCC, v2, v4 clamp", |r| r.a.saturating_add(r.b).into()),
            ("v_sub_co_u32 v8, VCC, v2, v4 clamp", |r| r.a.saturating_sub(r.b).into()),
            ("v_med3_i32 v8, v2, v4, v6", |r| word(median(r.signed()))),
            ("v_med3_u32 v8, v2, v4, v6", |r| median([r.a, r.b, r.c]).into()),
            ("v_cvt_pk_i16_i32 v8, v2, v4", |r| halves(saturate16(r.signed()[0]), saturate16(r.signed()[1]))),
            ("v_cvt_pk_u16_u32 v8, v2, v4", |r| halves(r.a.min(0xffff), r.b.min(0xffff))),
        ],
    );
    check(
        GFX9,
        Integers,
        &[
            ("v_add_i32 v8, v2, v4 clamp", |r| word(r.signed()[0].saturating_add(r.signed()[1]))),
            ("v_subrev_u32 v8, v2, v4 clamp", |r| r.b.saturating_sub(r.a).into()),
        ],
    );
    check(
        GFX1250,
        Integers,
        &[
            ("v_sub_nc_i32 v8, v2, v4 clamp", |r| word(r.signed()[0].saturating_sub(r.signed()[1]))),
            ("v_add_nc_u64 v[8:9], v[2:3], v[4:5] clamp", |r| r.wide[0].saturating_add(r.wide[1])),
            ("v_mad_nc_u64_u32 v[8:9], v2, v4, v[6:7] clamp", |r| {
                (u64::from(r.a) * u64::from(r.b)).saturating_add(r.wide[2])
            }),
            ("v_add_max_u32 v8, v2, v4, v6", |r| r.a.saturating_add(r.b).max(r.c).into()),
            ("v_maxmin_i32 v8, v2, v4, v6", |r| word(r.signed()[0].max(r.signed()[1]).min(r.signed()[2]))),
            ("v_minmax_u32 v8, v2, v4, v6", |r| r.a.min(r.b).max(r.c).into()),
        ],
    );
}

fn wide_subtraction(r: Row) -> u64 {
    r.wide[1].wrapping_sub(r.wide[0])
}

fn sum_and_carry(r: Row) -> u64 {
    u64::from(r.a) + u64::from(r.b) + u64::from(r.c < r.d)
}

fn signed_carry(r: Row) -> u64 {
    let [a, b, _] = r.signed().map(i128::from);
    u64::from(a * b + i128::from(r.wide[2].cast_signed()) < 0)
}

#[test]
fn carries_go_through_the_named_mask_register() {
    check(
        GFX9,
        Integers,
        &[
            ("v_subrev_co_u32 v8, s[10:11], v2, v4; v_subbrev_co_u32 v9, vcc, v3, v5, s[10:11]", wide_subtraction),
            (
                "v_cmp_lt_u32 vcc, v6, v8; v_addc_co_u32 v8, vcc, v2, v4, vcc; v_cndmask_b32 v9, 0, 1, vcc",
                sum_and_carry,
            ),
            ("v_mad_i64_i32 v[10:11], vcc, v2, v4, v[6:7]; v_cndmask_b32 v8, 0, 1, vcc", signed_carry),
        ],
    );
    check(
        GFX1250,
        Integers,
        &[
            ("v_subrev_co_u32 v8, s10, v2, v4; v_subrev_co_ci_u32 v9, null, v3, v5, s10", wide_subtraction),
            (
                "v_cmp_lt_u32 s10, v6, v8; v_add_co_ci_u32 v8, s11, v2, v4, s10; v_cndmask_b32 v9, 0, 1, s11",
                sum_and_carry,
            ),
            ("v_mad_co_i64_i32 v[10:11], s10, v2, v4, v[6:7]; v_cndmask_b32 v8, 0, 1, s10", signed_carry),
            ("v_cmp_lt_u32 s10, v6, v8; v_sub_co_ci_u32 v8, s11, v2, v4, s10; v_cndmask_b32 v9, 0, -1, s11", |r| {
                u64::from(r.a).wrapping_sub(u64::from(r.b) + u64::from(r.c < r.d))
            }),
        ],
    );
}

#[test]
fn byte_operations_treat_each_byte_alone() {
    check(
        ALL,
        Integers,
        &[
            ("v_lerp_u8 v8, v2, v4, v6", |r| {
                let byte = |at: u32| ((r.a >> at & 255) + (r.b >> at & 255) + (r.c >> at & 1)) >> 1 << at;
                [0, 8, 16, 24].map(byte).into_iter().sum::<u32>().into()
            }),
            ("v_sad_u8 v8, v2, v4, v6", |r| byte_distance(r.a, r.b, false).wrapping_add(r.c).into()),
            ("v_sad_hi_u8 v8, v2, v4, v6", |r| (byte_distance(r.a, r.b, false) << 16).wrapping_add(r.c).into()),
            ("v_msad_u8 v8, v2, v4, v6 clamp", |r| byte_distance(r.a, r.b, true).saturating_add(r.c).into()),
            ("v_sad_u16 v8, v2, v4, 0", |r| {
                ((r.a & 0xffff).abs_diff(r.b & 0xffff) + (r.a >> 16).abs_diff(r.b >> 16)).into()
            }),
            ("v_sad_u32 v8, v2, v4, v6", |r| r.a.abs_diff(r.b).wrapping_add(r.c).into()),
            ("v_qsad_pk_u16_u8 v[8:9], v[2:3], v4, v[6:7]", |r| sliding(r, false)),
            ("v_mqsad_pk_u16_u8 v[8:9], v[2:3], v4, v[6:7]", |r| sliding(r, true)),
            ("v_mqsad_u32_u8 v[16:19], v[2:3], v4, v[4:7]; v_mov_b32 v8, v16; v_mov_b32 v9, v18", |r| {
                let at = |byte: u32| byte_distance((r.wide[0] >> (8 * byte)) as u32, r.b, true);
                dwords(at(0).wrapping_add(r.b), at(2).wrapping_add(r.c))
            }),
        ],
    );
    examples(GFX9, &[("v_sat_pk_u8_i16 v8, v2", [0xffff_0123, 0, 0], 0x00ff)]);
    examples(
        NEWER,
        &[
            ("v_ashr_pk_i8_i32 v8, v2, v4, v6", [0xffff_0000, 0x120, 4], 0xdddd_1280),
            ("v_ashr_pk_u8_i32 v8, v2, v4, v6 op_sel:[0,0,0,1]", [0xffff_0000, 0x1200, 4], 0xff00_dddd),
            ("v_prng_b32 v8, v2", [0x8000_0001, 0, 0], 2 ^ 197),
        ],
    );
    examples(
        GFX1250,
        &[
            ("v_sat_pk4_i4_i8 v8.h, v2", [0x80fe_0903, 0, 0], 0x8e73_dddd),
            ("v_sat_pk4_u4_u8 v8.l, v2", [0x8000_1003, 0, 0], 0xdddd_f0f3),
        ],
    );
}

#[test]
fn dot_products_extend_their_elements_and_saturate_once() {
    check(
        ALL,
        Integers,
        &[
            ("v_dot4_u32_u8 v8, v2, v4, v6 clamp", |r| (dot(r, 8, [false; 2]) as u32).saturating_add(r.c).into()),
            ("v_dot8_u32_u4 v8, v2, v4, v6", |r| (dot(r, 4, [false; 2]) as u32).wrapping_add(r.c).into()),
        ],
    );
    check(
        GFX9,
        Integers,
        &[
            ("v_dot2_i32_i16 v8, v2, v4, v6 clamp", |r| saturate32(dot(r, 16, [true; 2]) + i64::from(r.signed()[2]))),
            ("v_dot2_u32_u16 v8, v2, v4, v6 clamp", |r| {
                (dot(r, 16, [false; 2]) as u64 + u64::from(r.c)).min(0xffff_ffff)
            }),
            ("v_dot4_i32_i8 v8, v2, v4, v6 clamp", |r| saturate32(dot(r, 8, [true; 2]) + i64::from(r.signed()[2]))),
            ("v_dot2c_i32_i16 v8, v2, v4", |r| (dot(r, 16, [true; 2]) as u32).wrapping_add(r.d).into()),
            ("v_dot8c_i32_i4 v8, v2, v4", |r| (dot(r, 4, [true; 2]) as u32).wrapping_add(r.d).into()),
        ],
    );
    check(
        GFX1250,
        Integers,
        &[
            ("v_dot4_i32_iu8 v8, v2, v4, 0 neg_lo:[1,0,0]", |r| word(dot(r, 8, [true, false]) as i32)),
            ("v_dot8_i32_iu4 v8, v2, v4, 0 neg_lo:[0,1,0]", |r| word(dot(r, 4, [false, true]) as i32)),
        ],
    );
}

#[test]
fn gfx9_zeroes_the_other_half_unless_the_instruction_has_op_sel() {
    check(
        GFX9,
        Integers,
        &[
            ("v_add_u16 v8, v2, v4", |r| halves(r.a.wrapping_add(r.b), 0)),
            ("v_ashrrev_i16 v8, v2, v4", |r| halves((int16(r.b) >> (r.a % 16)).cast_unsigned(), 0)),
            ("v_mad_legacy_u16 v8, v2, v4, v6", |r| halves(r.a.wrapping_mul(r.b).wrapping_add(r.c), 0)),
            ("v_mad_u16 v8, v2, v4, v6", |r| r.with_low(r.a.wrapping_mul(r.b).wrapping_add(r.c))),
            ("v_sub_i16 v8, v2, v4 op_sel:[1,0,1] clamp", |r| r.with_high(saturate16(int16(r.a >> 16) - int16(r.b)))),
            ("v_mad_i16 v8, v2, v4, v6 op_sel:[0,1,1,0] clamp", |r| {
                r.with_low(saturate16(int16(r.a) * int16(r.b >> 16) + int16(r.c >> 16)))
            }),
            ("v_med3_u16 v8, v2, v4, v6", |r| r.with_low(median([r.a, r.b, r.c].map(|it| it & 0xffff)))),
            ("v_mad_i32_i16 v8, v2, v4, v6 op_sel:[1,0,0,0]", |r| {
                word((int16(r.a >> 16) * int16(r.b)).wrapping_add(r.signed()[2]))
            }),
        ],
    );
}

#[test]
fn gfx1250_names_halves_and_leaves_the_others_alone() {
    check(
        GFX1250,
        Integers,
        &[
            ("v_mov_b16 v8.h, v2.l", |r| r.with_high(r.a)),
            ("v_add_nc_u16 v8.l, v2.h, v4.l clamp", |r| r.with_low(((r.a >> 16) + (r.b & 0xffff)).min(0xffff))),
            ("v_lshrrev_b16 v8.h, v2.l, v4.h", |r| r.with_high(r.b >> 16 >> (r.a % 16))),
            ("v_cvt_i32_i16 v8, v2.h", |r| word(int16(r.a >> 16))),
            ("v_cvt_u32_u16 v8, v2.l", |r| halves(r.a, 0)),
            ("v_alignbit_b32 v8, v2, v4, v6.h", |r| dwords(r.b, r.a) >> (r.c >> 16 & 31) & 0xffff_ffff),
            ("v_cmp_lt_i16 s10, v2.h, v4.l; v_cndmask_b16 v8.l, v6.l, v6.h, s10", |r| {
                r.with_low(if int16(r.a >> 16) < int16(r.b) { r.c >> 16 } else { r.c })
            }),
            ("v_swap_b16 v8.l, v8.h", |r| r.d.rotate_left(16).into()),
            ("v_mov_b32 v9, v2; v_swap_b16 v8.l, v9.h", |r| r.with_low(r.a >> 16) | halves(r.a, r.d) << 32),
            ("s_mov_b32 s10, 0x12345678; v_or_b16 v8.l, s10, 0 op_sel:[1,0,0]", |r| r.with_low(0x1234)),
        ],
    );
}

#[test]
fn packed_integers_pick_a_half_for_each_result() {
    check(
        ALL,
        Integers,
        &[
            ("v_pk_add_u16 v8, v2, v4 op_sel:[1,0] op_sel_hi:[0,1]", |r| {
                halves((r.a >> 16).wrapping_add(r.b), r.a.wrapping_add(r.b >> 16))
            }),
            ("v_pk_sub_i16 v8, v2, v4 clamp", |r| {
                halves(saturate16(int16(r.a) - int16(r.b)), saturate16(int16(r.a >> 16) - int16(r.b >> 16)))
            }),
            ("v_pk_lshlrev_b16 v8, 3, v4 op_sel_hi:[0,1]", |r| halves(r.b << 3, r.b >> 16 << 3)),
            ("v_pk_add_u16 v8, v2, 3", |r| halves(r.a.wrapping_add(3), r.a >> 16)),
            ("v_pk_add_u16 v8, v2, -2", |r| halves(r.a.wrapping_sub(2), (r.a >> 16).wrapping_sub(1))),
            ("v_pk_mad_u16 v8, v2, v4, v6 clamp", |r| {
                let half = |at: u32| ((r.a >> at & 0xffff) * (r.b >> at & 0xffff) + (r.c >> at & 0xffff)).min(0xffff);
                halves(half(0), half(16))
            }),
        ],
    );
    check(
        GFX9,
        Integers,
        &[("v_pk_mov_b32 v[8:9], v[2:3], v[4:5] op_sel:[1,0]", |r| dwords((r.wide[0] >> 32) as u32, r.b))],
    );
}

#[test]
fn sdwa_selects_parts_of_sources_and_results() {
    check(
        GFX9,
        Integers,
        &[
            ("v_add_u32_sdwa v8, sext(v2), v4 src0_sel:BYTE_2 src1_sel:WORD_1", |r| {
                word(i32::from((r.a >> 16) as i8) + (r.b >> 16).cast_signed())
            }),
            ("v_or_b32_sdwa v8, v2, v4 dst_sel:BYTE_1 dst_unused:UNUSED_PAD", |r| ((r.a | r.b) << 8 & 0xff00).into()),
            ("v_mov_b32_sdwa v8, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", |r| word(i32::from(r.a as i8) << 8)),
            ("v_mov_b32_sdwa v8, v2 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3", |r| {
                r.with_high(r.a >> 24)
            }),
            (
                "v_max_i16_sdwa v8, sext(v2), v4 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_0 src1_sel:WORD_1",
                |r| halves(0, i32::from(r.a as i8).max(int16(r.b >> 16)).cast_unsigned()),
            ),
            (
                "v_cmp_lt_u32_sdwa s[10:11], v2, v4 src0_sel:BYTE_1 src1_sel:BYTE_0; v_cndmask_b32 v8, 0, 1, s[10:11]",
                |r| (((r.a >> 8) as u8) < r.b as u8).into(),
            ),
        ],
    );
}

#[test]
fn both_halves_of_a_dual_instruction_read_before_either_writes() {
    check(
        GFX1250,
        Integers,
        &[
            ("v_mov_b32 v9, v2; v_dual_mov_b32 v8, v9 :: v_dual_mov_b32 v9, v8", |r| dwords(r.a, r.d)),
            ("v_dual_ashrrev_i32 v8, 3, v2 :: v_dual_bitop2_b32 v9, v8, v4 bitop3:0x10", |r| {
                dwords((r.signed()[0] >> 3).cast_unsigned(), r.d & !r.b)
            }),
            (
                "v_cmp_lt_u32 s10, v2, v4; s_not_b32 VCC, s10
             v_dual_cndmask_b32 v8, 5, v2, s10 :: v_dual_cndmask_b32 v9, 6, v4, VCC",
                |r| if r.a < r.b { dwords(r.a, 6) } else { dwords(5, r.b) },
            ),
        ],
    );
}
