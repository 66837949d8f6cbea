//! Tests that matrix products give the host's result in each of two packed waves, whether both run or only one.

use half::{bf16, f16};
use waveport_testkit::{Arg, AsmKernel};
use waveport_translate::Mode;

use crate::support::{for_each_run, input, mode, per_lane_with};

/// Each work-item has this many dwords of A, then as many of B, and then of C. The result replaces C.
const DWORDS: usize = 8;

/// How the elements of an operand are packed and read. All are small enough that sums of products are exact.
#[derive(Clone, Copy)]
struct Format {
    bits: usize,
    code: fn(u32) -> u32,
    value: fn(u32) -> f64,
}

const F32: Format = Format { bits: 32, code: |x| small(x).to_bits(), value: |code| f32::from_bits(code).into() };
const F16: Format = Format {
    bits: 16,
    code: |x| f16::from_f32(small(x)).to_bits().into(),
    value: |code| f16::from_bits(code as u16).into(),
};
const BF16: Format = Format {
    bits: 16,
    code: |x| bf16::from_f32(small(x)).to_bits().into(),
    value: |code| bf16::from_bits(code as u16).into(),
};
const I8: Format = Format { bits: 8, code: |x| x & 0xff, value: |code| (code as i8).into() };
const U8: Format = Format { value: |code| code.into(), ..I8 };
const I32: Format = Format { bits: 32, code: |x| x % 1000, value: |code| (code as i32).into() };
const FP8: Format = Format { bits: 8, code: |x| 0x30 | x & 0x8f, value: fp8 };
const BF8: Format =
    Format { bits: 8, code: |x| 0x38 | x & 0x87, value: |code| f16::from_bits((code << 8) as u16).into() };

fn small(random: u32) -> f32 {
    (random % 61) as f32 - 30.0
}

fn fp8(code: u32) -> f64 {
    let magnitude = match (code >> 3 & 15, code & 7) {
        (15, 7) => f64::NAN,
        (0, fraction) => f64::from(fraction) / 512.0,
        (exponent, fraction) => f64::from(8 + fraction) * 2f64.powi(exponent as i32 - 10),
    };
    if code & 0x80 == 0 { magnitude } else { -magnitude }
}

#[derive(Clone)]
struct Problem {
    formats: [Format; 3],
    /// The dwords of A, and of B, that the instruction reads.
    dwords: usize,
    words: Vec<u32>,
}

impl Problem {
    fn new(formats: [Format; 3], dwords: usize, threads: usize) -> Self {
        let word = |at: usize| {
            let Format { bits, code, .. } = formats[at / DWORDS % 3];
            (0..32 / bits).map(|element| code(input((4 * at + element) as u32) >> 7) << (element * bits)).sum()
        };
        Self { formats, dwords, words: (0..threads * 3 * DWORDS).map(word).collect() }
    }

    fn element(&self, operand: usize, thread: usize, index: usize) -> f64 {
        let Format { bits, value, .. } = self.formats[operand];
        let word = self.words[(thread * 3 + operand) * DWORDS + index * bits / 32];
        value(word >> (index * bits % 32) & u32::MAX >> (32 - bits))
    }

    /// The element of A times B that is accumulator `index` of `thread`.
    fn product(&self, thread: usize, index: usize) -> f64 {
        let (wave, row, column) = (thread & !31, thread % 32 / 16 * 8 + index, thread % 16);
        let along_k = [0, 16]
            .into_iter()
            .flat_map(|group| (0..self.dwords * 32 / self.formats[0].bits).map(move |at| (wave + group, at)));
        along_k.map(|(first, at)| self.element(0, first + row, at) * self.element(1, first + column, at)).sum()
    }

    /// `body` has A in `v[8:15]`, B in `v[16:23]` and C in `v[24:31]`. `expected` gets the work-item, C and the
    /// product.
    fn check(&self, body: &str, expected: impl Fn(usize, f64, f64) -> f64) {
        self.check_with(body, |thread, index, c| expected(thread, c, self.product(thread, index)));
    }

    /// `expected` gets the work-item, the accumulator's index and C.
    fn check_with(&self, body: &str, expected: impl Fn(usize, usize, f64) -> f64) {
        let threads = self.words.len() / (3 * DWORDS);
        for_each_run(
            &kernel(body),
            |run| run.block([threads as u32, 1, 1]).args([Arg::zeros(4 * threads), Arg::words(self.words.clone())]),
            |outcome, name| {
                let result = Self { words: outcome.words(1), ..self.clone() };
                for (thread, index) in (0..threads & !31).flat_map(|thread| (0..DWORDS).map(move |at| (thread, at))) {
                    let expected = expected(thread, index, self.element(2, thread, index));
                    let actual = result.element(2, thread, index);
                    assert!(
                        actual == expected || actual.is_nan() && expected.is_nan(),
                        "{name}: {body}: {actual}, not {expected}, in {thread}.{index}"
                    );
                }
            },
        );
    }
}

fn kernel(body: &str) -> Vec<u8> {
    let quad = |at: usize| format!("v[{}:{}]", 8 + 4 * at, 11 + 4 * at);
    let loads: String =
        (0..6).map(|at| format!("global_load_b128 {}, v4, s[6:7] offset:{}\n", quad(at), 16 * at)).collect();
    let stores: String =
        (4..6).map(|at| format!("global_store_b128 v4, {}, s[6:7] offset:{}\n", quad(at), 16 * at)).collect();
    per_lane_with(
        &format!("v_mul_u32_u24 v4, 96, v1\n{loads}s_wait_loadcnt 0\n{body}\n{stores}"),
        AsmKernel { lds: 8192, ..AsmKernel::default() },
    )
}

const F16_PRODUCT: &str = "v_wmma_f32_16x16x32_f16 v[24:31], v[8:15], v[16:23], v[24:31]";

fn halves(threads: usize) -> Problem {
    Problem::new([F16, F16, F32], DWORDS, threads)
}

#[test]
fn each_type_of_product_gives_the_hosts_answer() {
    let forms = [
        ("f32_16x16x32_f16", [F16, F16, F32], ""),
        ("f32_16x16x32_bf16", [BF16, BF16, F32], ""),
        ("f32_16x16x64_fp8_fp8", [FP8, FP8, F32], ""),
        ("f32_16x16x64_fp8_bf8", [FP8, BF8, F32], ""),
        ("f32_16x16x64_bf8_fp8", [BF8, FP8, F32], ""),
        ("i32_16x16x64_iu8", [I8, I8, I32], "neg_lo:[1,1,0]"),
        ("i32_16x16x64_iu8", [I8, U8, I32], "neg_lo:[1,0,0]"),
        ("i32_16x16x64_iu8", [U8, U8, I32], ""),
    ];
    for (name, formats, modifiers) in forms {
        let body = format!("v_wmma_{name} v[24:31], v[8:15], v[16:23], v[24:31] {modifiers}");
        Problem::new(formats, DWORDS, 96).check(&body, |_, c, product| c + product);
    }
    let singles = "v_wmma_f32_16x16x4_f32 v[24:31], v[8:9], v[16:17], v[24:31]";
    Problem::new([F32; 3], 2, 96).check(singles, |_, c, product| c + product);
}

#[test]
fn every_8_bit_code_keeps_its_value_through_a_product() {
    for (name, format, one) in [("fp8_fp8", FP8, 0x38), ("bf8_bf8", BF8, 0x3c)] {
        for shift in [0, 8, 16, 24] {
            // Each row of A has one code, and each column of B a 1 at the same k.
            let mut problem = Problem::new([format, format, F32], DWORDS, 512);
            problem.words.fill(0);
            for (code, thread) in (0..512).filter(|thread| thread % 32 < 16).enumerate() {
                problem.words[thread * 3 * DWORDS + 5] = (code as u32) << shift;
                problem.words[(thread * 3 + 1) * DWORDS + 5] = one << shift;
            }
            problem
                .check(&format!("v_wmma_f32_16x16x64_{name} v[24:31], v[8:15], v[16:23], 0"), |_, _, product| product);
        }
    }
}

#[test]
fn lanes_that_were_never_launched_do_not_disturb_the_full_waves() {
    for threads in [32, 48, 64, 80] {
        halves(threads).check(F16_PRODUCT, |_, c, product| c + product);
    }
}

#[test]
fn an_accumulator_goes_around_a_loop_and_through_arithmetic() {
    let doubling: String = (24..32).map(|at| format!("v_mul_f32 v{at}, v5, v{at}\n")).collect();
    let body = format!(
        "v_and_b32 v5, 3, v1\nv_cvt_f32_u32 v5, v5\ns_mov_b32 s10, 2
        .Lagain: {doubling}{F16_PRODUCT}
        s_sub_co_u32 s10, s10, 1\ns_cbranch_scc0 .Lagain"
    );
    assert_eq!(mode(&kernel(&body)), Mode::Packed);
    halves(96).check(&body, |thread, c, product| (0..3).fold(c, |sum, _| sum * (thread % 4) as f64 + product));
}

#[test]
fn a_product_runs_as_often_as_each_half_asks() {
    let body = format!("s_mov_b32 s10, s8\n.Lagain: {F16_PRODUCT}\ns_sub_co_u32 s10, s10, 1\ns_cbranch_scc0 .Lagain");
    halves(96).check(&body, |thread, c, product| c + (thread / 32 + 1) as f64 * product);
}

#[test]
fn a_product_runs_after_the_other_half_has_ended() {
    for leaver in [0, 1] {
        let body = format!("s_cmp_eq_u32 s8, {leaver}\ns_cbranch_scc0 .Lstay\ns_endpgm\n.Lstay: {F16_PRODUCT}");
        halves(64).check(&body, |thread, c, product| if thread / 32 == leaver { c } else { c + product });
    }
}

#[test]
fn a_half_without_work_items_follows_the_other_and_stores_nothing() {
    let body = format!(
        "v_readfirstlane_b32 s10, v1
        .Lagain: s_load_b32 s11, s[6:7], s10\ns_wait_kmcnt 0\ns_sub_co_u32 s10, s10, 32\ns_cbranch_scc0 .Lagain
        s_mov_b32 exec_lo, -1
        {F16_PRODUCT}
        v_mov_b32 v5, s11\nglobal_store_b32 v1, v5, s[4:5] scale_offset"
    );
    halves(96).check(&body, |_, c, product| c + product);
}

#[test]
fn operands_come_from_lds_buffers_that_change_in_each_iteration() {
    // Each work-item's 64 bytes of LDS hold A and B. The second buffer has them the other way round.
    let fill = |first: usize, offset: usize| -> String {
        let store = |at: usize| {
            let register = 8 + (first + 4 * at) % 16;
            format!("ds_store_b128 v5, v[{register}:{}] offset:{}\n", register + 3, offset + 16 * at)
        };
        (0..4).map(store).collect()
    };
    // The buffer's offset is the same in all waves, or only within each wave, or added in two different ways.
    let sums = [
        "v_add_nc_u32 v6, s10, v5\nv_mov_b32 v7, v6",
        "s_lshl_b32 s11, s8, 11\ns_add_co_u32 s11, s11, s10\nv_and_b32 v6, 2047, v5\nv_add_nc_u32 v6, s11, v6\nv_mov_b32 v7, v6",
        "v_add_nc_u32 v6, s10, v5\nv_or_b32 v7, s10, v5",
    ];
    for (sum, threads) in sums.into_iter().flat_map(|sum| [(sum, 32), (sum, 64)]) {
        let body = format!(
            "v_lshlrev_b32 v5, 6, v1\n{}{}s_wait_dscnt 0\ns_mov_b32 s10, 0
            .Lagain: {sum}
            ds_load_b128 v[8:11], v6\nds_load_b128 v[12:15], v7 offset:16
            ds_load_b128 v[16:19], v7 offset:32\nds_load_b128 v[20:23], v6 offset:48\ns_wait_dscnt 0
            {F16_PRODUCT}
            s_addk_co_i32 s10, 4096\ns_cmp_lt_u32 s10, 8192\ns_cbranch_scc1 .Lagain",
            fill(0, 0),
            fill(8, 4096)
        );
        let problem = halves(threads);
        let mut swapped = problem.clone();
        swapped.words.chunks_mut(3 * DWORDS).for_each(|own| own[..2 * DWORDS].rotate_left(DWORDS));
        problem
            .check_with(&body, |thread, index, c| c + problem.product(thread, index) + swapped.product(thread, index));
    }
}

#[test]
fn a_very_long_block_keeps_its_results() {
    let steps: String = (0..4400).map(|at| format!("v_add_f32 v{0}, {1}.0, v{0}\n", 24 + at % 8, 1 + at % 2)).collect();
    let body = format!("{F16_PRODUCT}\n{steps}");
    let problem = halves(64);
    problem.check_with(&body, |thread, index, c| c + problem.product(thread, index) + 550.0 * (1 + index % 2) as f64);
}
