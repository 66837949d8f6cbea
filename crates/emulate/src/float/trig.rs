//! Computes sine and cosine of an angle in revolutions (1.0 is 2π), and the f64 range reduction of `v_trig_preop_f64`.

use std::f64::consts::TAU;

use waveport_lift::ir::Type;

use super::format::Format;
use super::{Rounding, exact};

/// The first 1,200 bits after the point of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

const SEGMENT_BITS: u32 = 53;

/// Above this biased exponent, the leading bits of 2/π only add whole turns.
const SKIPPING_EXPONENT: u32 = 1077;

/// From this biased exponent on, segments are scaled up so that they do not underflow.
const SCALING_EXPONENT: u32 = 1968;

/// Exact at every quarter turn.
pub fn sin(turns: f64) -> f64 {
    let reduced = turns - turns.round_ties_even();
    if turns == 0.0 {
        turns
    } else if reduced.abs() > 0.25 {
        ((0.5_f64.copysign(reduced) - reduced) * TAU).sin()
    } else {
        (reduced * TAU).sin()
    }
}

pub fn cos(turns: f64) -> f64 {
    ((0.25 - (turns - turns.round_ties_even()).abs()) * TAU).sin()
}

/// One segment of the bits of 2/π that matter for reducing the f64 `x`.
pub fn preop(x: u64, segment: u64) -> u64 {
    let exponent = Type::B64.biased_exponent(x) as u32;
    let skipped = (segment as u32 & 31) * SEGMENT_BITS + exponent.saturating_sub(SKIPPING_EXPONENT);
    let word = |index: u32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let bits = (window << (skipped % 64) >> (128 - SEGMENT_BITS)) as u64;
    let scale = if exponent >= SCALING_EXPONENT { 128 } else { 0 } - (SEGMENT_BITS + skipped) as i32;
    exact::scaled_product(Type::B64, Rounding::TowardZero, (bits as f64).to_bits(), Type::B64.one(), scale)
}
