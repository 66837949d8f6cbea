//! Tests the patches for the WMMA instructions that A0 lacks. The inputs make every sum exact, so splitting an
//! instruction in two must not change any bit of the result.

use rand::Rng;
use waveport_emulate::Erratum;
use waveport_rewrite::Options;

use crate::support::*;

const SETTLE: &str = "v_nop; v_nop; v_nop; v_nop";
const FORMATS: [(&str, u32); 5] = [("FP8", 16), ("BF8", 16), ("FP6", 12), ("BF6", 12), ("FP4", 8)];

/// `v4` to `v7` are scales from 1/2 to 4, and `v40` to `v55` small integers. The rest has only the bits of `factors`.
#[track_caller]
fn check(program: Program<'_>, factors: u32) {
    let mut at = 0..;
    let buffer = buffer(|rng| match at.next().unwrap() / 128 {
        0 => (rng.random::<u32>() & 0x0303_0303) + 0x7e7e_7e7e,
        9..=12 => (rng.random_range(-8..8) as f32).to_bits(),
        _ => rng.random::<u32>() & factors,
    });
    let input = program.build();
    assert_eq!(erratum_of(&input, "k", &buffer), Some(Erratum::MissingProduct));
    let expected = on_b0(&input, "k", &buffer);
    assert!((40..64).any(|it| expected[position(it, 1)] != expected[RESULTS + position(it, 1)]));
    assert_same(&expected, &on_a0(&rewrite(&input, B0, A0, Options::default()).bytes, "k", &buffer));
}

/// Both 8-bit formats read these bytes as 0 or 2, with either sign.
const BYTES: u32 = 0xc0c0_c0c0;

#[test]
fn every_product_with_k_128_is_two_with_k_64() {
    for types in ["fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"] {
        let body = format!(
            "v_wmma_f32_16x16x128_{types} v[40:47], v[8:23], v[24:39], v[40:47] neg_lo:[0,0,1]
             v_wmma_f32_16x16x128_{types} v[48:55], v[24:39], v[8:23], v[48:55] matrix_b_reuse neg_hi:[0,0,1]
             v_wmma_f16_16x16x128_{types} v[56:59], v[8:23], v[24:39], 1.0; {SETTLE}"
        );
        check(Program::new(&body), BYTES);
    }
}

#[test]
fn a_product_of_32_rows_passes_its_addend_and_negation_to_both_halves() {
    for addend in ["v[40:55] neg_lo:[0,0,1]", "2.0"] {
        check(Program::new(&format!("v_wmma_f32_32x16x128_f4 v[40:55], v[8:23], v[24:31], {addend}; {SETTLE}")), !0);
    }
}

fn scaled(a: usize, b: usize, modifiers: &str) -> String {
    let ((a_format, a_width), (b_format, b_width)) = (FORMATS[a], FORMATS[b]);
    format!(
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[40:47], v[8:{}], v[24:{}], v[40:47], v[4:5], v[6:7] \
         matrix_a_fmt:MATRIX_FMT_{a_format} matrix_b_fmt:MATRIX_FMT_{b_format} {modifiers}; {SETTLE}",
        7 + a_width,
        23 + b_width
    )
}

#[test]
fn scales_for_blocks_of_16_work_with_every_format() {
    let modifiers = ["neg_lo:[0,0,1]", "matrix_a_scale:MATRIX_SCALE_ROW1", "matrix_b_scale:MATRIX_SCALE_ROW1", "", ""];
    for (a, b) in [(0, 1), (1, 4), (2, 2), (3, 0), (4, 3), (4, 4)] {
        check(Program::new(&scaled(a, b, modifiers[a])), BYTES);
    }
    check(Program::new(&scaled(4, 4, "")), !0);
}

#[test]
fn scales_borrow_registers_when_the_first_bank_is_full() {
    for vgprs in [240, 256, 1008 - 16] {
        check(Program { vgprs, ..Program::new(&scaled(0, 0, "")) }, BYTES);
    }
}

#[test]
fn a_half_that_starts_in_the_next_bank_switches_to_it() {
    let copy =
        |to: u32, from: u32, count: u32| (0..count).map(move |it| format!("v_mov_b32 v{}, v{};", to + it, from + it));
    let [low, high, back] = [copy(248, 8, 8), copy(0, 16, 8), copy(40, 40, 8)].map(String::from_iter);
    // The product is `v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[248:263], v[24:39], v[40:47]`, with D in the second
    // bank.
    let body = format!(
        "{low} s_set_vgpr_msb 0x40; {high} .long 0xcc800028, 0x1ca231f8; {SETTLE}; s_set_vgpr_msb 1; {back} s_set_vgpr_msb 0"
    );
    check(Program { vgprs: 320, ..Program::new(&body) }, BYTES);
}

#[test]
fn a_first_result_that_would_overwrite_a_later_input_is_refused() {
    for product in [
        "v_wmma_f32_16x16x128_fp8_fp8 v[16:23], v[8:23], v[24:39], 0",
        "v_wmma_f32_16x16x128_fp8_fp8 v[32:39], v[8:23], v[24:39], 0",
        "v_wmma_f32_32x16x128_f4 v[24:39], v[8:23], v[24:31], 0",
        "v_wmma_f32_32x16x128_f4 v[48:63], v[8:23], v[24:31], v[40:55]",
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[8:23], v[24:39], 0, v[4:5], v[6:7]",
    ] {
        Program::new(product).is_refused("v_wmma", "would overwrite");
    }
}

#[test]
fn scaled_products_that_cannot_be_split_are_refused() {
    Program::new("v_wmma_scale_f32_32x16x128_f4 v[40:55], v[8:23], v[24:31], 0, v4, v5")
        .is_refused("v_wmma", "32 rows");
    Program::new("v_wmma_scale16_f32_32x16x128_f4 v[40:55], v[8:23], v[24:31], 0, v[4:5], v[6:7]")
        .is_refused("v_wmma", "32 rows");
    Program::new(&scaled(0, 0, "").replace("v[4:5]", "s[4:5]")).is_refused("v_wmma", "scales");
    Program { vgprs: 1008, ..Program::new(&scaled(0, 0, "")) }.is_refused("v_wmma", "too many");
}
