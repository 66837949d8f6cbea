//! Tests the scalar ALU.

use waveport_target::Processor;

use crate::formats::HALF;
use crate::harness::Inputs::{self, Halves, Integers, Singles};
use crate::harness::{ALL, GFX9, GFX1250, Row, compare, halves, single, word};

/// An instruction, and its result and SCC. It finds its inputs in `s[12:13]` and `s[14:15]`, and writes `s[10:11]`,
/// which starts as the fourth input. SCC starts as bit 0 of the third, and an SCC of `None` means that it stays.
type Case = (&'static str, fn(Row) -> (u64, Option<bool>));

#[track_caller]
fn check(processors: &[Processor], inputs: Inputs, cases: &[Case]) {
    let copies = [(12, 2), (13, 3), (14, 4), (15, 5), (16, 6), (10, 8), (11, 9)];
    let before = copies.map(|(to, from)| format!("v_readfirstlane_b32 s{to}, v{from};")).concat();
    let after = ["", "s_cselect_b64 s[10:11], 1, 0;"];
    let snippet = |text, after| format!("{before} s_bitcmp1_b32 s16, 0; {text}; {after} v_mov_b64 v[8:9], s[10:11]");
    let snippets: Vec<_> = cases.iter().flat_map(|case| after.map(|after| snippet(case.0, after))).collect();
    let rows = inputs.rows();
    for &processor in processors {
        compare(processor, &snippets, &rows, 1, |case, row| match cases[case / 2].1(rows[row]) {
            (result, _) if case % 2 == 0 => result,
            (_, flag) => flag.unwrap_or(scc(rows[row])).into(),
        });
    }
}

fn scc(r: Row) -> bool {
    r.c & 1 != 0
}

fn tested(result: u64) -> (u64, Option<bool>) {
    (result, Some(result != 0))
}

fn signed((result, overflow): (i32, bool)) -> (u64, Option<bool>) {
    (word(result), Some(overflow))
}

/// The carry is whatever lies above the dword.
fn carried(exact: u64) -> (u64, Option<bool>) {
    (exact & 0xffff_ffff, Some(exact >> 32 != 0))
}

#[test]
fn arithmetic_sets_scc_to_the_carry_or_the_overflow() {
    check(
        ALL,
        Integers,
        &[
            ("s_add_i32 s10, s12, s14", |r| signed(r.signed()[0].overflowing_add(r.signed()[1]))),
            ("s_sub_i32 s10, s12, s14", |r| signed(r.signed()[0].overflowing_sub(r.signed()[1]))),
            ("s_addk_i32 s10, 0x8001", |r| signed(r.d.cast_signed().overflowing_add(-0x7fff))),
            ("s_add_u32 s10, s12, s14", |r| carried(u64::from(r.a) + u64::from(r.b))),
            ("s_addc_u32 s10, s12, s14", |r| carried(u64::from(r.a) + u64::from(r.b) + u64::from(scc(r)))),
            ("s_subb_u32 s10, s12, s14", |r| carried(u64::from(r.a).wrapping_sub(u64::from(r.b) + u64::from(scc(r))))),
            ("s_lshl3_add_u32 s10, s12, s14", |r| carried(8 * u64::from(r.a) + u64::from(r.b))),
            ("s_mulk_i32 s10, 0xfffd", |r| (word(r.d.cast_signed().wrapping_mul(-3)), None)),
            ("s_mul_hi_i32 s10, s12, s14", |r| {
                (word(((i64::from(r.signed()[0]) * i64::from(r.signed()[1])) >> 32) as i32), None)
            }),
            ("s_min_i32 s10, s12, s14", |r| signed((r.signed()[0].min(r.signed()[1]), r.signed()[0] < r.signed()[1]))),
            ("s_max_u32 s10, s12, s14", |r| (r.a.max(r.b).into(), Some(r.a >= r.b))),
            ("s_abs_i32 s10, s12", |r| tested(r.signed()[0].unsigned_abs().into())),
            ("s_absdiff_i32 s10, s12, s14", |r| {
                tested(r.signed()[0].wrapping_sub(r.signed()[1]).unsigned_abs().into())
            }),
            ("s_cmovk_i32 s10, 0x8000", |r| (if scc(r) { word(-0x8000) } else { r.d.into() }, None)),
            ("s_cmov_b64 s[10:11], s[12:13]", |r| (if scc(r) { r.wide[0] } else { r.d.into() }, None)),
        ],
    );
    check(
        GFX9,
        Integers,
        &[
            ("s_cmpk_lt_i32 s12, 0xfff0", |r| (r.d.into(), Some(r.signed()[0] < -16))),
            ("s_cmpk_le_u32 s12, 0xfff0", |r| (r.d.into(), Some(r.a <= 0xfff0))),
        ],
    );
}

fn extract(value: i128, offset: u32, width: u32, is_signed: bool) -> u64 {
    let bit = |at: u32| match at {
        _ if at < width => value >> (offset + at).min(127) & 1,
        _ if is_signed && width != 0 => value >> (offset + width - 1).min(127) & 1,
        _ => 0,
    };
    (0..64).map(|at| (bit(at) as u64) << at).sum()
}

fn by_quad(bits: u64, place: fn(u32) -> u64) -> u64 {
    (0..16).filter(|quad| bits >> (4 * quad) & 15 != 0).map(place).sum()
}

#[test]
fn bit_operations_work_at_both_widths() {
    check(
        ALL,
        Integers,
        &[
            ("s_bfe_u32 s10, s12, s14", |r| tested(extract(r.a.into(), r.b % 32, r.b >> 16 & 127, false))),
            ("s_bfe_i32 s10, s12, s14", |r| {
                tested(word(extract(r.signed()[0].into(), r.b % 32, r.b >> 16 & 127, true) as i32))
            }),
            ("s_bfe_i64 s[10:11], s[12:13], s14", |r| {
                tested(extract(r.wide[0].cast_signed().into(), r.b % 64, r.b >> 16 & 127, true))
            }),
            ("s_bfe_i64 s[10:11], s[12:13], 0x200000", |r| tested(i64::from(r.signed()[0]).cast_unsigned())),
            ("s_bfm_b64 s[10:11], s12, s14", |r| (((1 << (r.a % 64)) - 1) << (r.b % 64), None)),
            ("s_ashr_i64 s[10:11], s[12:13], s14", |r| tested((r.wide[0].cast_signed() >> (r.b % 64)).cast_unsigned())),
            ("s_brev_b64 s[10:11], s[12:13]", |r| (r.wide[0].reverse_bits(), None)),
            ("s_bcnt0_i32_b64 s10, s[12:13]", |r| tested(r.wide[0].count_zeros().into())),
            ("s_flbit_i32_b64 s10, s[12:13]", |r| {
                (r.wide[0].checked_ilog2().map_or(word(-1), |at| (63 - at).into()), None)
            }),
            ("s_flbit_i32_i64 s10, s[12:13]", |r| match r.wide[0].leading_zeros().max(r.wide[0].leading_ones()) {
                64 => (word(-1), None),
                count => (count.into(), None),
            }),
            ("s_bitset1_b64 s[10:11], s12", |r| (u64::from(r.d) | 1 << (r.a % 64), None)),
            ("s_bitset0_b32 s10, s12", |r| (u64::from(r.d) & !(1 << (r.a % 32)), None)),
            ("s_bitcmp0_b64 s[12:13], s14", |r| (r.d.into(), Some(r.wide[0] >> (r.b % 64) & 1 == 0))),
            ("s_wqm_b64 s[10:11], s[12:13]", |r| tested(by_quad(r.wide[0], |quad| 15 << (4 * quad)))),
            ("s_quadmask_b64 s[10:11], s[12:13]", |r| tested(by_quad(r.wide[0], |quad| 1 << quad))),
            ("s_quadmask_b32 s10, s12", |r| tested(by_quad(r.a.into(), |quad| 1 << quad))),
            ("s_bitreplicate_b64_b32 s[10:11], s12", |r| {
                ((0..64).map(|at| u64::from(r.a >> (at / 2) & 1) << at).sum(), None)
            }),
            ("s_sext_i32_i8 s10, s12", |r| (word((r.a as i8).into()), None)),
            ("s_sext_i32_i16 s10, s12", |r| (word((r.a as i16).into()), None)),
            ("s_pack_lh_b32_b16 s10, s12, s14", |r| (halves(r.a, r.b >> 16), None)),
            ("s_orn2_b64 s[10:11], s[12:13], s[14:15]", |r| tested(r.wide[0] | !r.wide[1])),
            ("s_nand_b32 s10, s12, s14", |r| tested((!(r.a & r.b)).into())),
        ],
    );
}

#[test]
fn a_short_literal_is_extended_as_the_wide_operand_says() {
    check(
        GFX9,
        Integers,
        &[
            ("s_mov_b64 s[10:11], 0x80000001", |_| (0x8000_0001, None)),
            ("s_ashr_i64 s[10:11], 0x80000000, 4", |_| tested(0xffff_ffff_f800_0000)),
            ("s_mov_b64 s[10:11], 1.0", |_| (1f64.to_bits(), None)),
        ],
    );
    check(
        GFX1250,
        Integers,
        &[("s_add_nc_u64 s[10:11], s[12:13], 0x123456789", |r| (r.wide[0].wrapping_add(0x1_2345_6789), None))],
    );
}

#[test]
fn saveexec_yields_the_old_mask_and_wrexec_the_new_one() {
    check(
        GFX9,
        Integers,
        &[
            ("s_mov_b64 exec, s[14:15]; s_andn2_saveexec_b64 s[10:11], s[12:13]; s_mov_b64 exec, 1", |r| {
                (r.wide[1], Some(r.wide[0] & !r.wide[1] != 0))
            }),
            ("s_mov_b64 exec, s[14:15]; s_andn1_wrexec_b64 s[10:11], s[12:13]; s_mov_b64 exec, 1", |r| {
                tested(!r.wide[0] & r.wide[1])
            }),
        ],
    );
    check(
        GFX1250,
        Integers,
        &[(
            "s_mov_b32 exec_lo, s14; s_or_not0_saveexec_b32 s20, s12; s_mov_b32 s10, exec_lo; s_mov_b32 exec_lo, 1",
            |r| tested((!r.a | r.b).into()),
        )],
    );
}

#[test]
fn scalar_floats_round_as_vector_floats_do() {
    check(
        GFX1250,
        Singles,
        &[
            ("s_sub_f32 s10, s12, s14", |r| (single(r.singles()[0] - r.singles()[1]), None)),
            ("s_fmac_f32 s10, s12, s14", |r| {
                (single(r.singles()[0].mul_add(r.singles()[1], f32::from_bits(r.d))), None)
            }),
            ("s_fmamk_f32 s10, s12, 0x40400000, s14", |r| (single(r.singles()[0].mul_add(3.0, r.singles()[1])), None)),
            ("s_fmaak_f32 s10, s12, s14, 0x40400000", |r| (single(r.singles()[0].mul_add(r.singles()[1], 3.0)), None)),
            ("s_cvt_i32_f32 s10, s12", |r| (word(r.singles()[0] as i32), None)),
            ("s_cvt_f16_f32 s10, s12", |r| (HALF.bits(r.singles()[0].into()).into(), None)),
            ("s_cmp_nge_f32 s12, s14", |r| (r.d.into(), Some(r.singles()[0] < r.singles()[1]))),
            ("v_s_sqrt_f32 s10, 4.0 mul:4", |_| (single(8.0), None)),
        ],
    );
    check(
        GFX1250,
        Halves,
        &[
            ("s_mul_f16 s10, s12, s14", |r| (HALF.bits(HALF.value(r.a) * HALF.value(r.b)).into(), None)),
            ("s_cvt_hi_f32_f16 s10, s12", |r| (single(HALF.value(r.a >> 16) as f32), None)),
            ("s_cmp_lt_f16 s12, 1.0", |r| (r.d.into(), Some(HALF.value(r.a) < 1.0))),
        ],
    );
}
