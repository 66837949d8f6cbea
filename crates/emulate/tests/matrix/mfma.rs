//! Tests MFMA and SMFMAC. The layouts are those that AMD's Matrix Instruction Calculator prints, extended to gfx950.

use waveport_target::Processor;

use crate::formats::{CHOICES, Format, e8m0};
use crate::harness::{Case, check, check_on, mnemonics, registers};
use crate::product::{A, B, C, D, EXTRAS, Product};

const GFX9: [Processor; 2] = [Processor::GFX942, Processor::GFX950];

fn placed(processor: Processor, mnemonic: &'static str, formats: Option<[Format; 2]>) -> Product {
    let mut product = Product::new(processor, mnemonic, formats);
    let (size, width, k) = (product.rows, product.rows * product.blocks, product.k);
    for operand in [&mut product.a, &mut product.b] {
        match (operand.count, operand.format.bits()) {
            (32, 8) => operand.lies(move |l, e| (l % width, k / 2 * (e / 16) + 16 * (l / width) + e % 16)),
            (16, 16) => operand.lies(move |l, e| (l % width, k / 2 * (e / 8) + 8 * (l / width) + e % 8)),
            (count, _) => operand.lies(move |l, e| (l % width, count * (l / width) + e)),
        }
    }
    let is_double = product.result == Format::Double;
    product.c.lies(move |l, e| {
        let (block, row) = match (size, is_double) {
            (4, true) => (l / 4 % 4, l / 16),
            (_, true) => (0, 4 * e + l / 16),
            (4, _) => (l / 4, e),
            (16, _) => (e / 4, 4 * (l / 16) + e % 4),
            _ => (e / 16, 8 * (e / 4 % 4) + 4 * (l / 32) + e % 4),
        };
        (block * size + row, block * size + l % size)
    });
    if mnemonic.ends_with("xf32") {
        for operand in [&mut product.a, &mut product.b] {
            operand.map(|_, _, _, value| f32::from_bits((value as f32).to_bits() & !0x1fff).into());
        }
    }
    product
}

fn dense(processor: Processor) -> impl Iterator<Item = &'static str> {
    mnemonics(processor, &["v_mfma_f", "v_mfma_i"]).into_iter().filter(|name| !name.ends_with("f8f6f4"))
}

#[test]
fn every_dense_form_multiplies() {
    for (processor, count) in GFX9.into_iter().zip([32, 36]) {
        let cases: Vec<_> = dense(processor).map(|name| placed(processor, name, None).case("")).collect();
        assert_eq!(cases.len(), count);
        check(processor, &cases);
    }
}

#[test]
fn blocks_can_share_one_a() {
    let mut cases = Vec::new();
    for name in dense(Processor::GFX942).filter(|name| name.contains("b_") && !name.contains("f64")) {
        let blocks = Product::new(Processor::GFX942, name, None).blocks;
        for (cbsz, abid) in [(1, 0), (1, 1), (2, 2), (4, 13)].into_iter().filter(|(cbsz, _)| 1 << cbsz <= blocks) {
            let (mut product, lanes) = (placed(Processor::GFX942, name, None), 64 / blocks);
            product.a.permute(move |l| (l / lanes / (1 << cbsz) * (1 << cbsz) + abid) * lanes + l % lanes);
            cases.push(product.case(&format!(" cbsz:{cbsz} abid:{abid}")));
        }
    }
    check(Processor::GFX942, &cases);
}

#[test]
fn the_lanes_of_b_can_be_broadcast_or_rotated() {
    let sources: [fn(usize) -> usize; 7] =
        [|l| l % 32, |l| l % 32 + 32, |l| (l + 16) % 64, |l| l % 16, |l| l % 16 + 16, |l| l % 16 + 32, |l| l % 16 + 48];
    let case = |name, blgp: usize| {
        let mut product = placed(Processor::GFX942, name, None);
        product.b.permute(sources[blgp - 1]);
        product.case(&format!(" blgp:{blgp}"))
    };
    let names = ["v_mfma_f32_16x16x4_f32", "v_mfma_f32_16x16x4_4b_f16"];
    check(Processor::GFX942, &(0..14).map(|index| case(names[index / 7], index % 7 + 1)).collect::<Vec<_>>());
}

#[test]
fn doubles_can_be_negated() {
    let case = |side: usize| {
        let mut product = placed(Processor::GFX942, "v_mfma_f64_16x16x4_f64", None);
        [&mut product.a, &mut product.b, &mut product.c][side].map(|_, _, _, value| -value);
        product.case([" neg:[1,0,0]", " neg:[0,1,0]", " neg:[0,0,1]"][side])
    };
    check(Processor::GFX942, &[0, 1, 2].map(case));
}

#[test]
fn a_constant_stands_for_every_element_of_c() {
    let case = |(name, constant): (_, &str)| {
        let (mut product, value) = (placed(Processor::GFX942, name, None), constant.parse().unwrap());
        product.c.map(move |_, _, _, _| value);
        let text = format!("{}, {constant}", product.start());
        product.case_of(text)
    };
    let cases =
        [("v_mfma_f32_32x32x8_f16", "-4.0"), ("v_mfma_f64_16x16x4_f64", "0.5"), ("v_mfma_i32_16x16x32_i8", "-3")];
    check(Processor::GFX942, &cases.map(case));
}

#[test]
fn accumulation_registers_hold_any_operand_and_exec_is_ignored() {
    let moves = |line: fn(usize) -> String, count| (0..count).map(line).collect::<String>();
    let text = moves(|at| format!("v_accvgpr_write_b32 a{at}, v{};", 32 + at), 4)
        + &moves(|at| format!("v_accvgpr_write_b32 a{}, v{at}; v_accvgpr_mov_b32 a{}, a{0};", 8 + at, 10 + at), 2)
        + "s_mov_b64 exec, 5; v_mfma_f32_16x16x16_f16 a[4:7], a[10:11], v[16:17], a[0:3]; s_mov_b64 exec, -1;"
        + &moves(|at| format!("v_accvgpr_read_b32 v{}, a{};", 64 + at, 4 + at), 4);
    for processor in GFX9 {
        check(processor, &[placed(processor, "v_mfma_f32_16x16x16_f16", None).case_of(text.clone())]);
    }
}

#[test]
fn every_code_of_the_8_bit_floats_keeps_its_value() {
    for processor in GFX9 {
        let case = |index: usize| {
            let name = ["v_mfma_f32_32x32x16_fp8_bf8", "v_mfma_f32_32x32x16_bf8_fp8"][index / 8];
            let mut product = placed(processor, name, None);
            product.hold_codes(index % 8 * 32);
            product.case("")
        };
        check(processor, &(0..16).map(case).collect::<Vec<_>>());
    }
}

#[test]
fn any_two_narrow_formats_multiply_with_and_without_scales() {
    let case = |name: &'static str, (a, b): (usize, usize)| {
        let formats = [a, b].map(|choice| Format::named(CHOICES[choice], Processor::GFX950));
        let (mut product, fields) = (placed(Processor::GFX950, name, Some(formats)), format!(" cbsz:{a} blgp:{b}"));
        if !name.contains("scale") {
            return product.case(&fields);
        }
        let (size, bytes) = (product.rows, [b % 4, a % 4]);
        product
            .fill_extras(8, if a == b { [&[0, 1, 2], &[252, 253, 254, 255]] } else { [&[125, 126, 127, 128, 129]; 2] });
        for (side, operand) in [&mut product.a, &mut product.b].into_iter().enumerate() {
            operand.map(move |lanes, (index, k), _, value| {
                value * e8m0(lanes[k / 32 * size + index].code(EXTRAS[side], 8, bytes[side]))
            });
        }
        let [x, y] = bytes;
        product.case(&format!(", v96, v98 op_sel:[{},{},0] op_sel_hi:[{},{},0]{fields}", x % 2, y % 2, x / 2, y / 2))
    };
    let names = mnemonics(Processor::GFX950, &["f8f6f4"]).into_iter();
    let cases: Vec<_> = names.flat_map(|name| (0..25).map(move |pair| case(name, (pair / 5, pair % 5)))).collect();
    check(Processor::GFX950, &cases);
}

fn sparse(processor: Processor, name: &'static str, cbsz: usize, abid: usize) -> Case {
    let mut product = placed(processor, name, None);
    let (size, count) = (product.rows, product.a.count);
    let set = if cbsz == 0 { abid % (16 / count) } else { 0 };
    product.fill_positions();
    if abid == 1 {
        product.spoil_b();
    }
    product.a.place = Box::new(move |lanes, l, e| {
        (l % size, 2 * count * (l / size) + 4 * (e / 2) + lanes[l].code(EXTRAS[0], 2, set * count + e) as usize)
    });
    let text = format!("{}, v96 cbsz:{cbsz} abid:{abid}", product.start());
    product.case_of(text)
}

#[test]
fn every_sparse_form_multiplies_with_the_chosen_positions_and_ignores_the_rest_of_b() {
    for (processor, count) in GFX9.into_iter().zip([14, 28]) {
        let names = mnemonics(processor, &["smfmac"]);
        assert_eq!(names.len(), count);
        let sets = [[(0, 1), (0, 0)], [(1, 1), (0, 3)]].into_iter().cycle();
        let cases = |(name, sets): (_, [_; 2])| sets.map(|(cbsz, abid)| sparse(processor, name, cbsz, abid));
        check(processor, &names.into_iter().zip(sets).flat_map(cases).collect::<Vec<_>>());
    }
}

/// The MFMAs of gfx908 and then those that gfx90a adds, as gfx942 would spell them.
/// The blocks are those of the calculator's list.
const OLD_NAMES: &str = "f32_32x32x1_2b_f32 f32_16x16x1_4b_f32 f32_4x4x1_16b_f32 f32_32x32x2_f32 f32_16x16x4_f32 \
    f32_32x32x4_2b_f16 f32_16x16x4_4b_f16 f32_4x4x4_16b_f16 f32_32x32x8_f16 f32_16x16x16_f16 i32_32x32x4_2b_i8 \
    i32_16x16x4_4b_i8 i32_4x4x4_16b_i8 i32_32x32x8_i8 i32_16x16x16_i8 f32_32x32x2_2b_bf16 f32_16x16x2_4b_bf16 \
    f32_4x4x2_16b_bf16 f32_32x32x4_bf16 f32_16x16x8_bf16 f32_32x32x4_2b_bf16 f32_16x16x4_4b_bf16 f32_4x4x4_16b_bf16 \
    f32_32x32x8_bf16 f32_16x16x16_bf16 f64_16x16x4_f64 f64_4x4x4_4b_f64";

#[test]
fn every_form_of_gfx908_and_gfx90a_multiplies() {
    for (processor, count) in [(Processor::GFX908, 20), (Processor::GFX90A, 27)] {
        let case = |(index, name): (usize, &str)| {
            let product = placed(processor, format!("v_mfma_{name}").leak(), None);
            let (words, last) = (Vec::from_iter(name.split('_')), product.c.count * product.result.bits() / 32 - 1);
            let suffix = if (20..25).contains(&index) { "_1k" } else { "" };
            let mnemonic = format!("v_mfma_{}_{}{}{suffix}", words[0], words[1], words[words.len() - 1]);
            let [a, b] = [(A, &product.a), (B, &product.b)].map(|(first, it)| registers(first, it.format, it.count));
            let moves = |line: fn(usize) -> String| (0..=last).map(line).collect::<String>();
            let text = moves(|at| format!("v_accvgpr_write_b32 a{at}, v{};", C + at))
                + &format!("{mnemonic} a[0:{last}], {a}, {b}, a[0:{last}];")
                + &moves(|at| format!("v_accvgpr_read_b32 v{}, a{at};", D + at));
            product.case_of(text)
        };
        assert_eq!(mnemonics(processor, &["v_mfma"]).len(), count);
        check(processor, &OLD_NAMES.split(' ').take(count).enumerate().map(case).collect::<Vec<_>>());
    }
}

/// A product whose A is a quarter subnormals, and whose B is large enough for them to count.
fn with_subnormals(processor: Processor, name: &'static str, spelling: &str) -> Case {
    let mut product = placed(processor, name, None);
    let (format, count) = (product.a.format, product.a.count);
    let (smallest_normal, large) = if name.ends_with("bf16") { (0x80, 0x7000) } else { (0x400, 0x7400) };
    for (index, lane) in (0..).zip(&mut product.lanes) {
        (0..count).for_each(|at| lane.set(A, 16, at, smallest_normal - 1 + at as u64 + ((index % 2) << 15)));
        (0..count).for_each(|at| lane.set(B, 16, at, large + index + at as u64));
        lane.0[C..D].fill(0);
    }
    if processor == Processor::GFX90A {
        product.a.map(move |_, _, _, value| if value.abs() < format.value(smallest_normal) { 0.0 } else { value });
    }
    let text = format!("{}, 0", product.start().replace(name, spelling));
    product.case_of(text)
}

#[test]
fn only_gfx90a_flushes_subnormal_factors_wherever_its_code_runs() {
    let forms = [
        ("v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16f16"),
        ("v_mfma_f32_32x32x8_bf16", "v_mfma_f32_32x32x8bf16_1k"),
    ];
    for (source, target) in [(Processor::GFX90A, Processor::GFX942), (Processor::GFX942, Processor::GFX90A)] {
        check_on(source, &[target], &forms.map(|(name, spelling)| with_subnormals(source, name, spelling)));
    }
}
