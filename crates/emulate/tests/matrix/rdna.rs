//! Tests WMMA and SWMMAC on gfx11 and gfx12. The layouts are those that AMD's Matrix Instruction Calculator prints.

use waveport_target::{Processor, WaveSize};
use waveport_testkit::AsmKernel;

use crate::formats::Format;
use crate::harness::{Case, Lane, check_in, mnemonics, registers};
use crate::product::{A, B, C, D, EXTRAS, Product};
use crate::wmma::approach_limits;

const WAVES: [WaveSize; 2] = [WaveSize::W32, WaveSize::W64];

/// Integers are unsigned in A and signed in B, and saturate near the ends of their range. The third bit of
/// `neg_lo`, which Tensile sets on gfx11, has no effect.
fn product(processor: Processor, wave: usize, name: &'static str) -> (Product, &'static str) {
    let Some((_, bits)) = name.split_once("_iu") else { return (Product::in_wave(processor, wave, name, None), "") };
    let formats = [false, true].map(|is_signed| Format::Integer { bits: bits.parse().unwrap(), is_signed });
    let mut product = Product::in_wave(processor, wave, name, Some(formats));
    approach_limits(&mut product, if name.contains("swmmac") { D } else { C });
    (
        Product { clamps: true, ..product },
        if processor == Processor::GFX1201 { " neg_lo:[0,1,0] clamp" } else { " neg_lo:[0,1,1] clamp" },
    )
}

/// The instruction runs on the lanes that `arrange` makes of the product's, and `restore` undoes that for its result.
fn rearranged(
    product: Product,
    text: String,
    arrange: impl Fn(&[Lane], usize) -> Lane,
    restore: impl Fn(Lane) -> Lane + 'static,
) -> Case {
    let Case { text, lanes: before, judge } = product.case_of(text);
    let lanes = (0..before.len()).map(|lane| arrange(&before, lane)).collect();
    let judge = Box::new(move |_: &[Lane], after: &[Lane]| {
        judge(&before, &Vec::from_iter(after.iter().copied().map(&restore)))
    });
    Case { text, lanes, judge }
}

/// Every lane gets all of its row of A and its column of B, and each element of C a register.
fn gfx11(wave: usize, name: &'static str, half: usize) -> Case {
    let ((mut product, fields), groups) = (product(Processor::GFX1100, wave, name), wave / 16);
    let (count, bits, sums, result_bits) =
        (16 / groups, product.a.format.bits(), product.c.count, product.result.bits());
    [&mut product.a, &mut product.b].into_iter().for_each(|it| it.lies(move |l, e| (l % 16, count * (l / 16) + e)));
    product.c.lies(move |l, e| (groups * e + l / 16, l % 16));
    let place = move |e: usize| if result_bits == 16 { 2 * e + half } else { e };
    let [a, b] = [A, B].map(|first| registers(first, product.a.format, 16));
    let selector = if half == 1 { " op_sel:[0,0,1]" } else { "" };
    let text = format!("{name} v[{D}:{}], {a}, {b}, v[{C}:{}]{selector}{fields}", D + sums - 1, C + sums - 1);
    let arrange = |lanes: &[Lane], l: usize| {
        let mut lane = lanes[l];
        for (first, k) in [A, B].into_iter().flat_map(|first| (0..16).map(move |k| (first, k))) {
            lane.set(first, bits, k, lanes[l % 16 + 16 * (k / count)].code(first, bits, k % count));
        }
        (0..sums).for_each(|e| lane.set(C, result_bits, place(e), lanes[l].code(C, result_bits, e)));
        lane.0[D..D + sums].fill(0x1234_1234);
        lane
    };
    rearranged(product, text, arrange, move |after| {
        let mut lane = after;
        assert!(result_bits == 32 || (0..sums).all(|e| after.code(D, 16, place(e) ^ 1) == 0x1234), "a half is lost");
        (0..sums).for_each(|e| lane.set(D, result_bits, e, after.code(D, result_bits, place(e))));
        lane
    })
}

#[test]
fn every_gfx11_form_multiplies_in_both_wave_sizes() {
    for wave in WAVES {
        let names = mnemonics(Processor::GFX1100, &["wmma"]).into_iter();
        let forms = names.map(|name| (name, 0)).chain([("v_wmma_f16_16x16x16_f16", 1)]);
        let cases: Vec<_> = forms.map(|(name, half)| gfx11(wave.lanes() as usize, name, half)).collect();
        assert_eq!(cases.len(), 7);
        check_in(Processor::GFX1100, wave, AsmKernel::default(), &cases);
    }
}

/// The k of element `e` of B in group `g`. Groups take turns with runs of 64 bits, or 128 in a sparse product. In
/// wave64 groups 2 and 3 take the second half of what 0 and 1 would have in wave32.
fn gfx12_k(wave: usize, (k, bits, is_sparse): (usize, usize, bool), g: usize, e: usize) -> usize {
    let (run, e) = (((64 << usize::from(is_sparse)) / bits).min(k / 2), e + g / 2 * k * 16 / wave);
    2 * run * (e / run) + run * (g % 2) + e % run
}

fn gfx12(wave: usize, name: &'static str, key: usize) -> Case {
    let ((mut product, fields), is_sparse) = (product(Processor::GFX1201, wave, name), name.contains("swmmac"));
    let (bits, count) = (product.a.format.bits(), product.a.count);
    let shape = (product.k, bits, is_sparse);
    product.b.lies(move |l, e| (l % 16, gfx12_k(wave, shape, l / 16, e)));
    product.c.lies(|l, e| (8 * (l / 16 % 2) + 4 * (l / 32) + e, l % 16));
    // An operand that would fill half a register lies in lanes 0 to 31, as it does in wave32.
    let is_short = count * bits == 16;
    let set = key * count * (1 + usize::from(is_short));
    let text = if is_sparse {
        product.fill_positions();
        product.spoil_b();
        product.a.place = Box::new(move |lanes, l, e| {
            (l % 16, gfx12_k(wave, shape, l / 16, 4 * (e / 2)) + lanes[l].code(EXTRAS[0], 2, set + e) as usize)
        });
        format!("{}, v96{}{fields}", product.start(), if key == 0 { "" } else { " index_key:1" })
    } else {
        product.a.lies(move |l, e| (l % 16, gfx12_k(wave, shape, l / 16, e)));
        format!("{}, {}{fields}", product.start(), registers(C, product.c.format, product.c.count))
    };
    let arrange = |lanes: &[Lane], l: usize| {
        let (mut lane, second) = (lanes[l], if is_sparse { (EXTRAS[0], 8, set / 4) } else { (B, 16, 0) });
        for (first, bits, index) in [(A, 16, 0), second].into_iter().filter(|_| is_short) {
            lane.set(first, bits, index + 1, lanes[l ^ 32].code(first, bits, index));
            lane.0[first] = if l < 32 { lane.0[first] } else { u32::MAX };
        }
        lane
    };
    rearranged(product, text, arrange, |lane| lane)
}

#[test]
fn every_dense_and_sparse_gfx12_form_multiplies_in_both_wave_sizes() {
    for wave in WAVES {
        let names = mnemonics(Processor::GFX1201, &["wmma"]).into_iter();
        let keyed = ["v_swmmac_f32_16x16x32_f16", "v_swmmac_i32_16x16x32_iu8", "v_swmmac_i32_16x16x32_iu4"];
        let forms = names.map(|name| (name, 0)).chain(keyed.map(|name| (name, 1)));
        let cases: Vec<_> = forms.map(|(name, key)| gfx12(wave.lanes() as usize, name, key)).collect();
        assert_eq!(cases.len(), 25);
        check_in(Processor::GFX1201, wave, AsmKernel::default(), &cases);
    }
}
