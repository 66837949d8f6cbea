//! Tests gfx1250's WMMA and SWMMAC.

use waveport_target::Processor;

use crate::formats::{CHOICES, E5M3, FP4, FP8, Format, I8, U8, e8m0};
use crate::harness::{Case, check, check_on, mnemonics};
use crate::product::{C, D, EXTRAS, Product};

const GFX1250: Processor = Processor::GFX1250;

fn placed(mnemonic: &'static str, formats: Option<[Format; 2]>) -> Product {
    let mut product = Product::new(GFX1250, mnemonic, formats);
    let (k, is_sparse) = (product.k, mnemonic.contains("swmmac"));
    for operand in [&mut product.a, &mut product.b] {
        // The halves of the wave take turns along k, with this many elements each.
        let run = match operand.format.bits() {
            32 => 2,
            16 => 8,
            8 => 16,
            _ => 32,
        } << usize::from(is_sparse);
        operand.lies(move |l, e| (16 * (2 * e / k) + l % 16, 2 * run * (e % (k / 2) / run) + run * (l / 16) + e % run));
    }
    product.c.lies(|l, e| (16 * (e / 8) + 8 * (l / 16) + e % 8, l % 16));
    product
}

fn pairs() -> impl Iterator<Item = ([Format; 2], String)> {
    (0..25).map(|pair| [CHOICES[pair / 5], CHOICES[pair % 5]]).map(|names| {
        let [a, b] = names.map(str::to_uppercase);
        let fields = format!(" matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b}");
        (names.map(|name| Format::named(name, GFX1250)), fields)
    })
}

#[test]
fn every_dense_form_multiplies() {
    let names = mnemonics(GFX1250, &["v_wmma_f", "v_wmma_bf", "v_wmma_i"]).into_iter();
    let names = names.filter(|name| !["16x16x16", "iu4", "f8f6f4"].iter().any(|part| name.contains(part)));
    let mut cases: Vec<_> = names.map(|name| placed(name, None).case("")).collect();
    assert_eq!(cases.len(), 24);
    cases.extend(pairs().map(|(formats, fields)| placed("v_wmma_f32_16x16x128_f8f6f4", Some(formats)).case(&fields)));
    check(GFX1250, &cases);
}

#[test]
fn exec_is_ignored() {
    let mut case = placed("v_wmma_f32_16x16x32_f16", None).case("");
    case.text.insert_str(0, "s_mov_b32 exec_lo, 5;");
    check(GFX1250, &[case]);
}

#[test]
fn modifiers_negate_the_factors_and_take_the_size_of_c() {
    let mut cases = Vec::new();
    for name in ["v_wmma_f32_16x16x32_f16", "v_wmma_f16_16x16x32_f16", "v_wmma_bf16_16x16x32_bf16"] {
        let mut product = placed(name, None);
        product.a.map(|_, _, e, value| if e % 2 == 0 { -value } else { value });
        product.b.map(|_, _, _, value| -value);
        product.c.map(|_, _, _, value| -value.abs());
        cases.push(product.case(" neg_lo:[1,1,1] neg_hi:[0,1,1]"));
    }
    let mut singles = placed("v_wmma_f32_16x16x4_f32", None);
    singles.b.map(|_, _, _, value| -value);
    singles.c.map(|_, _, _, value| value.abs());
    let mut bytes = placed("v_wmma_f16_16x16x128_fp8_bf8", None);
    bytes.c.map(|_, _, _, value| -value);
    cases.extend([singles.case(" neg_lo:[0,1,0] neg_hi:[0,0,1]"), bytes.case(" neg_lo:[0,0,1]")]);
    check(GFX1250, &cases);
}

#[test]
fn a_constant_stands_for_every_element_of_c() {
    let case = |name| {
        let mut product = placed(name, None);
        product.c.map(|_, _, _, _| 4.0);
        let text = format!("{}, 4.0", product.start());
        product.case_of(text)
    };
    check(GFX1250, &["v_wmma_f32_16x16x32_f16", "v_wmma_f16_16x16x32_f16", "v_wmma_bf16_16x16x32_bf16"].map(case));
}

/// Puts the integer addends near the ends of their range.
pub fn approach_limits(product: &mut Product, first: usize) {
    for addend in product.lanes.iter_mut().flat_map(|lane| &mut lane.0[first..first + 8]) {
        *addend = (1_u32 << 31).wrapping_add_signed(addend.cast_signed() >> 16);
    }
}

#[test]
fn integers_of_either_sign_wrap_or_saturate() {
    let case = |index: usize| {
        let (a, b, clamps) = (index % 2, index / 2 % 2, index >= 4);
        let mut product = placed("v_wmma_i32_16x16x64_iu8", Some([[U8, I8][a], [U8, I8][b]]));
        approach_limits(&mut product, C);
        Product { clamps, ..product }.case(&format!(" neg_lo:[{a},{b},0]{}", if clamps { " clamp" } else { "" }))
    };
    check(GFX1250, &(0..8).map(case).collect::<Vec<_>>());
}

#[test]
fn every_code_of_the_8_bit_floats_keeps_its_value() {
    let case = |index: usize| {
        let mut product = placed(["v_wmma_f32_16x16x64_fp8_bf8", "v_wmma_f32_16x16x64_bf8_fp8"][index / 16], None);
        product.hold_codes(index % 16 * 16);
        product.case("")
    };
    check(GFX1250, &(0..32).map(case).collect::<Vec<_>>());
}

/// A format of scales: its name, its values, and some codes near 1.
type Scale = (&'static str, fn(u64) -> f64, &'static [u64]);

const E8: Scale = ("E8", e8m0, &[125, 126, 127, 128, 129]);
const E4: Scale = ("E4M3", |code| FP8.value(code), &[0x31, 0x36, 0x3b, 0x3d, 0x47]);
const E5: Scale = ("E5M3", |code| E5M3.value(code), &[0x71, 0x76, 0x7b, 0x7d, 0x87]);

/// `halves` are those of the wave that hold the scales.
fn scaled(mut product: Product, fields: &str, scales: [Scale; 2], halves: [usize; 2]) -> Case {
    let (block, sources) =
        if product.mnemonic.contains("scale16") { (16, "v[96:97], v[98:99]") } else { (32, "v96, v98") };
    product.fill_extras(8, scales.map(|scale| scale.2));
    for (side, operand) in [&mut product.a, &mut product.b].into_iter().enumerate() {
        operand.map(move |lanes, (index, k), _, value| {
            value * scales[side].1(lanes[16 * halves[side] + index].code(EXTRAS[side], 8, k / block))
        });
    }
    let ([a, b], [a_half, b_half]) = (scales.map(|scale| scale.0), halves);
    product.case(&format!(
        ", {sources}{fields} matrix_a_scale:MATRIX_SCALE_ROW{a_half} matrix_b_scale:MATRIX_SCALE_ROW{b_half} \
         matrix_a_scale_fmt:MATRIX_SCALE_FMT_{a} matrix_b_scale_fmt:MATRIX_SCALE_FMT_{b}"
    ))
}

#[test]
fn each_block_has_its_own_scale() {
    let mut cases = Vec::new();
    for name in mnemonics(GFX1250, &["scale_f32_16x16", "scale16_f32_16x16"]) {
        for (index, (formats, fields)) in pairs().enumerate() {
            let scales = [0, 1]
                .map(|side| if formats[side] == FP4 && formats[1 - side] != FP4 { [E4, E5][index % 2] } else { E8 });
            cases.push(scaled(placed(name, Some(formats)), &fields, scales, [index % 2, index / 2 % 2]));
        }
    }
    for name in mnemonics(GFX1250, &["scale_f32_32x16", "scale16_f32_32x16"]) {
        cases.extend([(E8, 0), (E4, 1), (E5, 0)].map(|(it, half)| scaled(placed(name, None), "", [it; 2], [0, half])));
    }
    check(GFX1250, &cases);
}

#[test]
fn opposite_extreme_scales_cancel_and_a_nan_scale_spoils_its_row_or_column() {
    let (tiny, huge) = (("E8", E8.1, &[0, 1, 2][..]), ("E8", E8.1, &[249, 250, 251, 252, 253, 254, 255][..]));
    let case = |scales| scaled(placed("v_wmma_scale_f32_16x16x128_f8f6f4", Some([FP8; 2])), "", scales, [0, 0]);
    check(GFX1250, &[[tiny, huge], [huge, tiny]].map(case));
}

#[test]
fn a_scalar_of_equal_bytes_scales_every_block_and_the_constant_zero_scales_none() {
    let mut product = placed("v_wmma_scale_f32_16x16x128_f8f6f4", Some([FP8; 2]));
    product.a.map(|_, _, _, value| 4.0 * value);
    let mut case = product.case(", s10, 0");
    case.text.insert_str(0, "s_mov_b32 s10, 0x81818181;");
    check(GFX1250, &[case]);
}

fn sparse(mut product: Product, fields: &str) -> Case {
    let count = product.a.count;
    product.fill_positions();
    product.spoil_b();
    product.a.place = Box::new(move |lanes, l, e| {
        let kept = count * (2 * e / count) + count / 2 * (l / 16) + e % (count / 2);
        (l % 16, 4 * (kept / 2) + lanes[l % 16 + 16 * (kept / count)].code(EXTRAS[0], 2, kept % count) as usize)
    });
    let text = format!("{}, v[96:{}]{fields}", product.start(), 95 + count / 16);
    product.case_of(text)
}

#[test]
fn every_sparse_form_multiplies() {
    let names = mnemonics(GFX1250, &["swmmac"]).into_iter();
    let names = names.filter(|name| !["16x16x32", "iu4", "bf16f32"].iter().any(|part| name.contains(part)));
    let mut cases: Vec<_> = names.map(|name| sparse(placed(name, None), "")).collect();
    assert_eq!(cases.len(), 13);
    let mut integers = placed("v_swmmac_i32_16x16x128_iu8", Some([I8, U8]));
    approach_limits(&mut integers, D);
    let mut halves = placed("v_swmmac_f32_16x16x64_f16", None);
    halves.a.map(|_, _, _, value| -value);
    cases.push(sparse(Product { clamps: true, ..integers }, " neg_lo:[1,0,0] clamp"));
    cases.push(sparse(halves, " neg_lo:[1,0,0] neg_hi:[1,0,0]"));
    check(GFX1250, &cases);
}

#[test]
fn subnormal_factors_survive_on_gfx90a() {
    let cases = ["v_wmma_f32_16x16x32_f16", "v_wmma_f32_16x16x64_bf8_fp8"].map(|name| {
        let mut product = placed(name, None);
        product.hold_codes(0);
        product.case("")
    });
    check_on(GFX1250, &[Processor::GFX90A], &cases);
}
