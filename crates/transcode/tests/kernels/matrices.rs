//! Tests matrix products against sums that are worked out from the manuals' layouts. All values are small integers
//! times a power of two, so every order of the additions gives the same bits.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble_in, transcode, try_transcode};

use crate::support::{forms, wait};

/// `body` finds a lane's `registers` in `v8` and on. They are stored again after it.
fn kernel(processor: Processor, registers: usize, body: &str) -> Vec<u8> {
    let (wait, row) = (wait(processor), 4 * registers);
    let each = |line: &str| {
        (0..registers)
            .map(|at| line.replace('#', &(8 + at).to_string()) + &format!(" offset:{}\n", 4 * at))
            .collect::<String>()
    };
    let [loads, stores] = ["global_load_dword v#, v0, s[4:5]", "global_store_dword v0, v#, s[4:5]"].map(each);
    let pause = "s_nop 15\ns_nop 15";
    let body = format!(
        "s_load_dwordx2 s[4:5], s[0:1], 0\nv_mul_u32_u24 v0, {row}, v0\n{wait}\n{loads}{wait}\n{body}\n{pause}\n{stores}"
    );
    assemble_in(
        processor,
        processor.default_wave_size(),
        &AsmKernel { body: &body, vgprs: 80, largest_workgroup: 64, ..AsmKernel::default() },
    )
}

/// `lanes` holds each lane's registers, and `expected` what they hold afterwards.
#[track_caller]
fn check(source: Processor, targets: &str, body: &str, lanes: &[Vec<u32>], expected: &[Vec<u32>]) {
    for (name, code) in forms(&kernel(source, lanes[0].len(), body), targets) {
        let run = Run::new(&code, "k").block([lanes.len() as u32, 1, 1]).args([Arg::words(lanes.concat())]).seed(1);
        let actual = run.attempt().unwrap_or_else(|fault| panic!("{name}: {fault}")).words(0);
        for (lane, (actual, expected)) in actual.chunks(lanes[0].len()).zip(expected).enumerate() {
            assert_eq!(actual, expected, "{name}, lane {lane}: {body}");
        }
    }
}

fn pack(bits: usize, codes: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let codes = Vec::from_iter(codes);
    let word =
        |codes: &[u32]| codes.iter().rfold(0, |word: u64, &code| word << bits | u64::from(code) & ((1 << bits) - 1));
    codes.chunks(32 / bits).map(|codes| word(codes) as u32).collect()
}

type Tile = [[i32; 16]; 16];

fn tile(random: &mut SmallRng, least: i32) -> Tile {
    [(); 16].map(|()| [(); 16].map(|()| random.random_range(least..8)))
}

/// `a` and `b` each have k along their second index.
fn dot(a: &Tile, b: &Tile, row: usize, column: usize) -> i32 {
    (0..16).map(|k| a[row][k] * b[column][k]).sum()
}

fn single(value: i32) -> u32 {
    (value as f32).to_bits()
}

fn half(value: i32) -> u32 {
    f16::from_f32(value as f32).to_bits().into()
}

fn bfloat(value: i32) -> u32 {
    bf16::from_f32(value as f32).to_bits().into()
}

fn integer(value: i32) -> u32 {
    value as u32
}

/// A mnemonic's types, its modifiers, the bits and the encoding of an element, the least of A's elements, and the
/// encoding of a sum.
type Form = (&'static str, &'static str, usize, fn(i32) -> u32, i32, fn(i32) -> u32);

const FORMS: [Form; 5] = [
    ("f32_16x16x16_f16", "", 16, half, -8, single),
    ("f32_16x16x16_bf16", "", 16, bfloat, -8, single),
    ("i32_16x16x16_iu8", "neg_lo:[1,1,0] clamp", 8, integer, -8, integer),
    ("i32_16x16x16_iu8", "neg_lo:[0,1,0]", 8, integer, 0, integer),
    ("i32_16x16x16_iu4", "neg_lo:[1,1,0]", 4, integer, -8, integer),
];

#[test]
fn gfx11s_wmma_gives_its_sums_on_gfx12_and_without_matrix_units() {
    let mut random = SmallRng::seed_from_u64(1);
    for (name, modifiers, bits, element, least, sum) in FORMS {
        // Each half of the wave has factors of its own.
        let [a, b] = [least, -8].map(|least| [(); 2].map(|()| tile(&mut random, least)));
        let (c, size) = (tile(&mut random, -8), bits / 2);
        let registers = |first: usize| format!("v[{first}:{}]", first + size - 1);
        let product = |a: usize, b: usize| {
            format!("v_wmma_{name} v[8:15], {}, {}, v[8:15] {modifiers}\n", registers(a), registers(b))
        };
        let lanes = |factors: bool, times: i32| {
            let lane = |lane: usize| {
                let (a, b) = (a[lane / 16], b[lane / 16]);
                let sums = (0..8)
                    .map(|e| sum(c[2 * e + lane / 16][lane % 16] + times * dot(&a, &b, 2 * e + lane / 16, lane % 16)));
                let factor = |tile: &Tile| pack(bits, tile[lane % 16].map(|it| if factors { element(it) } else { 0 }));
                [sums.collect(), factor(&a), factor(&b)].concat()
            };
            Vec::from_iter((0..32).map(lane))
        };
        let once = product(16, 16 + size);
        let clear: String = (16..16 + 2 * size).map(|at| format!("v_mov_b32 v{at}, 0\n")).collect();
        let in_one_lane = |body: &str| format!("s_mov_b32 exec_lo, 1\n{body}s_mov_b32 exec_lo, -1");
        for (body, times, keeps_factors) in [
            (once.clone(), 1, true),
            (once.repeat(3), 3, true),
            (once.repeat(2) + &clear, 2, false),
            (in_one_lane(&once.repeat(2)), 2, true),
            (format!("s_mov_b32 s8, 2\nagain: {once}{once}s_sub_u32 s8, s8, 1\ns_cbranch_scc0 again"), 6, true),
        ] {
            check(Processor::GFX1100, "gfx1030 gfx1151 gfx1201", &body, &lanes(true, 0), &lanes(keeps_factors, times));
        }
        check(Processor::GFX1100, "gfx1010", &once, &lanes(true, 0), &lanes(true, 1));
    }
}

#[test]
fn a_wmma_of_a_matrix_with_itself_into_half_of_each_register_keeps_the_other_half() {
    let mut random = SmallRng::seed_from_u64(2);
    let [a, c] = [-4, -8].map(|least| tile(&mut random, least));
    for (selector, shift) in [("", 0), ("op_sel:[0,0,1]", 16)] {
        let lanes = |times: i32| {
            let lane = |lane: usize| {
                let sum = |e: usize| {
                    half(c[2 * e + lane / 16][lane % 16] + times * dot(&a, &a, 2 * e + lane / 16, lane % 16))
                };
                [
                    Vec::from_iter((0..8).map(|e| (sum(e) | 0x1234_0000).rotate_left(shift))),
                    pack(16, a[lane % 16].map(half)),
                ]
                .concat()
            };
            Vec::from_iter((0..32).map(lane))
        };
        let body = format!("v_wmma_f16_16x16x16_f16 v[8:15], v[16:23], v[16:23], v[8:15] {selector}");
        check(Processor::GFX1100, "gfx1030 gfx1201", &body, &lanes(0), &lanes(1));
    }
}

#[test]
fn gfx12s_wmma_gives_its_sums_on_gfx11() {
    let mut random = SmallRng::seed_from_u64(3);
    for (name, modifiers, bits, element, least, sum) in FORMS {
        let [a, b, c] = [least, -8, -8].map(|least| tile(&mut random, least));
        let lanes = |times: i32| {
            let lane = |lane: usize| {
                let (group, column) = (8 * (lane / 16), lane % 16);
                let sums = (group..group + 8).map(|row| sum(c[row][column] + times * dot(&a, &b, row, column)));
                let factor = |tile: &Tile| pack(bits, tile[column][group..group + 8].iter().map(|&it| element(it)));
                [sums.collect(), factor(&a), factor(&b)].concat()
            };
            Vec::from_iter((0..32).map(lane))
        };
        let size = bits / 4;
        let body = format!(
            "v_wmma_{name} v[8:15], v[16:{}], v[{}:{}], v[8:15] {modifiers}",
            15 + size,
            16 + size,
            15 + 2 * size
        );
        check(Processor::GFX1201, "gfx1100", &body, &lanes(0), &lanes(1));
    }
}

/// Runs a 16 by 16 MFMA on one block. Each factor has `count` codes of `bits` bits in a lane, from `choose`. `value`
/// says what the source reads a code as, for A and for B.
#[track_caller]
fn check_mfma(
    source: Processor,
    targets: &str,
    name: &str,
    (bits, count): (usize, usize),
    choose: impl Fn(&mut SmallRng) -> u32,
    value: impl Fn(usize, u32) -> f64,
) {
    let mut random = SmallRng::seed_from_u64(4);
    let codes =
        [(); 2].map(|()| Vec::from_iter((0..64).map(|_| Vec::from_iter((0..count).map(|_| choose(&mut random))))));
    let size = bits * count / 32;
    let lanes = |times: f64, keeps_factors: bool| {
        let lane = |lane: usize| {
            let term = |row: usize, group: usize, at: usize| {
                value(0, codes[0][row + 16 * group][at]) * value(1, codes[1][lane % 16 + 16 * group][at])
            };
            let sum = |row| {
                (0..4 * count)
                    .fold(0.0, |sum, k| sum + if times == 0.0 { 0.0 } else { times * term(row, k / count, k % count) })
            };
            let encode = |sum: f64| if name.starts_with("i32") { sum as i32 as u32 } else { (sum as f32).to_bits() };
            let factor =
                |side: usize| pack(bits, codes[side][lane].iter().map(|&code| if keeps_factors { code } else { 0 }));
            [Vec::from_iter((0..4).map(|e| encode(sum(4 * (lane / 16) + e)))), factor(0), factor(1)].concat()
        };
        Vec::from_iter((0..64).map(lane))
    };
    let once = format!("v_mfma_{name} v[8:11], v[12:{}], v[{}:{}], v[8:11]\n", 11 + size, 12 + size, 11 + 2 * size);
    let clear: String = (12..12 + 2 * size).map(|at| format!("v_mov_b32 v{at}, 0\n")).collect();
    check(source, targets, &once, &lanes(0.0, true), &lanes(1.0, true));
    check(source, targets, &(once.repeat(2) + &clear), &lanes(0.0, true), &lanes(2.0, false));
}

#[test]
fn gfx90as_mfma_reads_denormals_as_zero_on_targets_that_do_not() {
    // Denormals, and multiples of the least normal numbers.
    let halves = |random: &mut SmallRng| random.random_range(0..16) << 8 | random.random_range(0..2) << 15;
    let flushed = |_, code| Some(f16::from_bits(code as u16)).filter(|it| it.is_normal()).map_or(0.0, f16::to_f64);
    check_mfma(Processor::GFX90A, "gfx942 gfx950", "f32_16x16x16f16", (16, 4), halves, flushed);
    let bfloats = |random: &mut SmallRng| [0x0040, 0x807f, 0x5f00, 0xdf40][random.random_range(0..4)];
    let flushed =
        |_, code| Some(bf16::from_bits(code as u16)).filter(|it| it.is_normal()).map_or(0.0, |it| it.to_f64());
    let small = |random: &mut SmallRng| bfloats(random).min(0x807f) & !0x1000;
    check_mfma(Processor::GFX90A, "gfx942", "f32_16x16x16bf16_1k", (16, 4), small, flushed);
    check_mfma(Processor::GFX90A, "gfx942", "f32_16x16x8bf16", (16, 2), small, flushed);
    let keeping = kernel(Processor::GFX942, 8, "v_mfma_f32_16x16x16_f16 v[8:11], v[12:13], v[14:15], v[8:11]");
    assert!(try_transcode(&keeping, Processor::GFX90A).unwrap_err().reason.contains("denormals"));
}

#[test]
fn an_mfma_of_another_depth_is_padded_or_done_in_two_steps() {
    let (byte, signed) = (|random: &mut SmallRng| random.random_range(0..256), |_, code: u32| f64::from(code as i8));
    check_mfma(Processor::GFX90A, "gfx942 gfx950", "i32_16x16x16i8", (8, 4), byte, signed);
    check_mfma(Processor::GFX942, "gfx90a", "i32_16x16x32_i8", (8, 8), byte, signed);
    let small = |random: &mut SmallRng| half(random.random_range(-8..8));
    check_mfma(Processor::GFX950, "gfx942", "f32_16x16x32_f16", (16, 8), small, |_, code| {
        f16::from_bits(code as u16).to_f64()
    });
    let noisy = |random: &mut SmallRng| single(random.random_range(1..8)) | random.random_range(0..1 << 13);
    check_mfma(Processor::GFX942, "gfx950", "f32_16x16x8_xf32", (32, 2), noisy, |_, code| {
        f32::from_bits(code & !0x1fff).into()
    });
}

/// The value of one of gfx942's 8-bit floats.
fn fnuz(fraction_bits: i32, code: u32) -> f64 {
    let (bias, magnitude) = (1 << (6 - fraction_bits), (code & 0x7f) as i32);
    let (exponent, fraction) = (magnitude >> fraction_bits, magnitude & ((1 << fraction_bits) - 1));
    let size =
        f64::from(fraction + (exponent.min(1) << fraction_bits)) * 2_f64.powi(exponent.max(1) - bias - fraction_bits);
    if code == 0x80 {
        f64::NAN
    } else if code > 0x80 {
        -size
    } else {
        size
    }
}

#[test]
fn gfx942s_8_bit_floats_are_multiplied_as_halves_on_gfx950() {
    for magnitudes in [1..0x14, 0x6c..0x80] {
        let code = |random: &mut SmallRng| random.random_range(magnitudes.clone()) | random.random_range(0..2) << 7;
        check_mfma(Processor::GFX942, "gfx950", "f32_16x16x32_fp8_bf8", (8, 8), code, |side, code| {
            fnuz([3, 2][side], code)
        });
    }
}

#[test]
fn every_one_of_gfx942s_8_bit_floats_converts_to_its_value_and_back() {
    for (name, fraction_bits) in [("fp8", 3), ("bf8", 2)] {
        let body = format!("v_cvt_f32_{name}_sdwa v9, v8 src0_sel:BYTE_1\ns_nop 1\nv_cvt_pk_{name}_f32 v10, v9, -v9");
        let code = kernel(Processor::GFX942, 3, &body);
        for (first, target) in [0, 64, 128, 192].into_iter().zip([Processor::GFX950, Processor::GFX90A].repeat(2)) {
            let lanes = (first..first + 64).flat_map(|code| [code << 8, 0, 0x1234_0000]);
            let words =
                Run::new(&transcode(&code, target), "k").block([64, 1, 1]).args([Arg::words(lanes)]).finish().words(0);
            for (code, lane) in (first..).zip(words.chunks(3)) {
                let (value, negated) = (fnuz(fraction_bits, code), if code & 0x7f == 0 { code } else { code ^ 0x80 });
                assert!(
                    f64::from(f32::from_bits(lane[1])) == value || value.is_nan() && f32::from_bits(lane[1]).is_nan(),
                    "{name} {code:#x}"
                );
                assert_eq!(lane[2], 0x1234_0000 | negated << 8 | code, "{name} {code:#x}");
            }
        }
    }
}
