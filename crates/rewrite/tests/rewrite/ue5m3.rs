//! Compares the patched UE5M3 conversions with the format's definition, computed in f64.

use waveport_emulate::Erratum;
use waveport_rewrite::Options;
use waveport_testkit::{Arg, Run};

use crate::support::*;

const NAN_CODE: u32 = 0xff;
const GREATEST_CODE: u32 = 0xfe;
/// What the destination holds beforehand.
const OLD: u32 = 0xa1b2_c3d4;

fn value_of(code: u32) -> f64 {
    let (exponent, fraction) = ((code >> 3) as i32, f64::from(code & 7));
    if exponent == 0 { fraction * 2_f64.powi(-17) } else { (1.0 + fraction / 8.0) * 2_f64.powi(exponent - 15) }
}

fn truncated(value: f32) -> u32 {
    (0..=GREATEST_CODE).rfind(|&code| value_of(code) <= value.into()).unwrap_or(0)
}

fn nearest(value: f32) -> u32 {
    let below = truncated(value);
    let middle = (value_of(below) + value_of(below + 1)) / 2.0;
    let rounds_up = f64::from(value) > middle || f64::from(value) == middle && below % 2 == 1;
    if value.is_nan() { NAN_CODE } else { GREATEST_CODE.min(below + u32::from(rounds_up)) }
}

fn stochastic(value: f32, seed: u32) -> u32 {
    match value {
        _ if value.is_nan() => NAN_CODE,
        _ if value <= 0.0 || value.is_infinite() => truncated(value),
        _ => truncated(f32::from_bits((value.to_bits() + (seed >> 12)).min(f32::MAX.to_bits()))),
    }
}

/// Every value of the format and every midpoint, each with its f32 neighbours, and the special values.
fn boundaries() -> Vec<u32> {
    let points = (0..=NAN_CODE).flat_map(|code| [value_of(code), (value_of(code) + value_of(code + 1)) / 2.0]);
    let near = points.flat_map(|point| (-2..=2).map(move |step| (point as f32).to_bits().saturating_add_signed(step)));
    let special = [f32::MAX, f32::INFINITY, f32::NAN, f32::MIN_POSITIVE, f32::from_bits(0x7f80_0001)].map(f32::to_bits);
    near.chain(special).flat_map(|bits| [bits, bits | 1 << 31]).collect()
}

/// Runs `instructions` on each pair in `v4` and `v5`, in the input on B0 and in the output on A0. Both must leave
/// `expected` in `v8` to `v11`.
#[track_caller]
fn check(instructions: &str, pairs: &[[u32; 2]], expected: impl Fn(u32, u32) -> [u32; 4]) {
    let body = format!(
        "s_lshl_b32 s4, ttmp9, 9; v_add_nc_u32 v2, s4, v1; global_load_b64 v[4:5], v2, s[2:3]; s_wait_loadcnt 0
         v_mov_b32 v8, {OLD}; v_mov_b32 v9, v8; v_mov_b32 v10, v8; v_mov_b32 v11, v8
         {instructions}; global_store_b128 v2, v[8:11], s[2:3]; s_endpgm"
    );
    let input = Program::new(&body).build();
    let output = rewrite(&input, B0, A0, Options::default()).bytes;
    assert_eq!(erratum_of(&input, "k", &random_buffer()), Some(Erratum::Ue5m3));
    let words = pairs.iter().flat_map(|&[a, b]| [a, b, 0, 0]).chain([0; RESULTS]);
    let (grid, buffer) = ([pairs.len().div_ceil(LANES) as u32, 1, 1], Arg::words(words));
    for (name, run) in [("A0", Run::new(&output, "k").on_a0()), ("B0", Run::new(&input, "k"))] {
        let results = run.grid(grid).block([LANES as u32, 1, 1]).args([buffer.clone()]).finish().words(0);
        for (&[a, b], actual) in pairs.iter().zip(results.as_chunks::<4>().0) {
            assert!(*actual == expected(a, b), "{name}: {a:#x}, {b:#x} give {actual:x?}, not {:x?}", expected(a, b));
        }
    }
}

#[test]
fn all_256_codes_are_unpacked_from_each_byte() {
    let pairs: Vec<_> =
        (0..=255_u8).map(|it| [u32::from_le_bytes([it, !it, it ^ 0x55, it.wrapping_add(9)]), 0]).collect();
    let instructions = "v_cvt_f32_fp8 v8, v4 clamp; v_cvt_f32_fp8 v9, v4 byte_sel:1 clamp
        v_cvt_f32_fp8 v10, v4 byte_sel:2 clamp; v_mov_b32 v11, v4; v_cvt_f32_fp8 v11, v11 byte_sel:3 clamp";
    let single = |code: u8| if code == 0xff { 0x7fa3_d000 } else { (value_of(code.into()) as f32).to_bits() };
    check(instructions, &pairs, |codes, _| codes.to_le_bytes().map(single));
}

#[test]
fn packing_rounds_to_nearest_even_around_every_boundary() {
    let values = boundaries();
    let pairs: Vec<_> = values.iter().zip(values.iter().rev()).map(|(&a, &b)| [a, b]).collect();
    let instructions = "v_cvt_pk_fp8_f32 v8, v4, v5 clamp; v_cvt_pk_fp8_f32 v9, -v4, |v5| op_sel:[0,0,1] clamp
        v_cvt_pk_fp8_f32 v10, -|v4|, 0x47c00000 clamp; v_mov_b32 v11, v5; v_cvt_pk_fp8_f32 v11, v4, v11 clamp";
    check(instructions, &pairs, |first, second| {
        let (a, b, pack) = (f32::from_bits(first), f32::from_bits(second), |a, b| nearest(a) | nearest(b) << 8);
        let low = |old: u32, codes| old & 0xffff_0000 | codes;
        [
            low(OLD, pack(a, b)),
            OLD & 0xffff | pack(-a, b.abs()) << 16,
            low(OLD, pack(-a.abs(), 98304.0)),
            low(second, pack(a, b)),
        ]
    });
}

#[test]
fn stochastic_rounding_adds_the_seed_and_truncates_around_every_boundary() {
    let seeds = [0, 0xfff, 0x1000, 0x2000, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff];
    let pairs: Vec<_> = boundaries().into_iter().flat_map(|value| seeds.map(|seed| [value, seed])).collect();
    let instructions = "v_cvt_sr_fp8_f32 v8, v4, v5 clamp; v_cvt_sr_fp8_f32 v9, -v4, v5 byte_sel:1 clamp
        v_cvt_sr_fp8_f32 v10, |v4|, v5 byte_sel:2 clamp; v_cvt_sr_fp8_f32 v11, v4, 0x80000000 byte_sel:3 clamp";
    check(instructions, &pairs, |bits, seed| {
        let value = f32::from_bits(bits);
        let forms = [(0, value, seed), (8, -value, seed), (16, value.abs(), seed), (24, value, 1 << 31)];
        forms.map(|(shift, value, seed)| OLD & !(0xff << shift) | stochastic(value, seed) << shift)
    });
}

#[test]
fn conversions_follow_banks_scalar_sources_and_exec() {
    let body = "v_readfirstlane_b32 s4, v4; v_cmp_gt_u32 vcc_lo, 9, v0
        s_set_vgpr_msb 0x40; v_mov_b32 v5, v6; v_mov_b32 v7, v8; s_mov_b32 exec_lo, 0xff0f
        s_set_vgpr_msb 0x44; v_cvt_pk_fp8_f32 v7, s4, v5 clamp; s_set_vgpr_msb 1; v_cvt_f32_fp8 v9, v7 byte_sel:1 clamp
        s_mov_b32 exec_lo, -1; v_mov_b32 v10, v7; s_set_vgpr_msb 0; v_cndmask_b32 v11, v12, v13, vcc_lo";
    Program { vgprs: 512, ..Program::new(body) }.is_cured_of(Erratum::Ue5m3);
}

#[test]
fn a_conversion_with_dpp_is_refused() {
    let site = "v_cvt_pk_fp8_f32_e64_dpp v8, v4, v5 clamp quad_perm:[1,0,3,2]";
    Program::new(site).is_refused("v_cvt_pk_fp8_f32", "DPP");
}
