//! Runs seeded kernels, with control flow and masks that no compiler would emit, before and after translation.

use std::fmt::Write;
use std::ops::Range;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use waveport_target::Processor;
use waveport_testkit::{Arg, Run};

use crate::support::{INPUT_WORDS, THREADS, input, per_lane, translate};

/// Set to the first of many more seeds to try.
const SEED_VARIABLE: &str = "WAVEPORT_TANGLE_SEED";
const SEEDS: Range<u64> = 80..120;
const MORE_SEEDS: u64 = 500;
const TARGETS: [Processor; 4] = [Processor::GFX942, Processor::GFX950, Processor::GFX1030, Processor::GFX906];

/// `S` stands for any scalar, `M` for a mask, `V` for a vector register, `L` for a launched lane and `N` for a number.
const INSTRUCTIONS: [&str; 30] = [
    "v_mad_u32_u24 V, V, N, V",
    "v_xor_b32 V, S, V",
    "v_add_nc_u32 V, M, V",
    "v_mov_b32 V, N",
    "v_mov_b32 V, S",
    "v_cndmask_b32 V, V, V, M",
    "v_and_b32 v9, N, V\nv_cmp_gt_u32 M, N, v9",
    "v_cmp_gt_u32 M, N + 30, v8",
    "v_cmpx_ne_u32 V, V",
    "s_add_co_u32 S, S, N",
    "s_mul_i32 S, S, S",
    "s_bcnt1_i32_b32 S, M",
    "s_bitcmp1_b32 S, N\ns_cselect_b32 M, -1, 0",
    "s_mov_b32 M, exec_lo",
    "s_mov_b32 M, 0",
    "s_or_b32 M, M, M",
    "s_and_not1_b32 M, M, exec_lo",
    "s_xor_b32 M, exec_lo, M",
    "s_and_saveexec_b32 M, M",
    "s_and_not1_b32 exec_lo, exec_lo, M",
    "s_and_b32 s22, M, s23\ns_or_b32 exec_lo, exec_lo, s22",
    "s_mov_b32 exec_lo, s23",
    "v_readlane_b32 S, V, L",
    "v_writelane_b32 V, S, L",
    "v_readfirstlane_b32 S, V",
    "v_lshlrev_b32 v9, 2, V\nds_bpermute_b32 V, v9, V\ns_wait_dscnt 0",
    "v_and_b32 v9, 255, V\nglobal_load_b32 V, v9, s[6:7] scale_offset\ns_wait_loadcnt 0",
    "s_and_b32 s22, S, 255\ns_load_b32 S, s[6:7], s22 scale_offset\ns_wait_kmcnt 0",
    "global_store_b32 v8, V, s[6:7] offset:4096 scale_offset",
    // Each wave hands a value to the next, in the half of the LDS that its count of barriers picks.
    "s_mov_b32 s22, exec_lo\ns_mov_b32 exec_lo, s9\ns_xor_b32 s20, s20, 1024\nv_lshl_add_u32 v9, v8, 2, s20
    ds_store_b32 v9, V offset:128\ns_wait_dscnt 0\ns_barrier_signal -1\ns_barrier_wait -1
    ds_load_b32 V, v9\ns_wait_dscnt 0\ns_mov_b32 exec_lo, s22",
];

const BRANCHES: [&str; 6] = [
    "s_cbranch_execz",
    "s_cbranch_execz",
    "s_cbranch_execnz",
    "s_and_b32 vcc_lo, exec_lo, M\ns_cbranch_vccnz",
    "s_bitcmp1_b32 S, 1\ns_cbranch_scc1",
    "s_bitcmp0_b32 s21, 0\ns_cbranch_scc1",
];

fn fill(template: &str, random: &mut SmallRng) -> String {
    let operand = |letter| match letter {
        'S' => format!("s{}", random.random_range(10..13)),
        'M' => format!("s{}", random.random_range(13..16)),
        'V' => format!("v{}", random.random_range(4..8)),
        'L' => random.random_range(0..3).to_string(),
        'N' => random.random_range(0..20).to_string(),
        other => other.to_string(),
    };
    template.chars().map(operand).collect()
}

/// `s23` holds the lanes that may be turned on, `v8` the work-item, and `s21` how many jumps back are left.
fn kernel(seed: u64, write_body: fn(&mut String, &mut SmallRng)) -> String {
    let random = &mut SmallRng::seed_from_u64(seed);
    let mut text = format!(
        "v_lshlrev_b32 v9, 2, v1\nds_store_2addr_b32 v9, v2, v2 offset1:32\nv_add_nc_u32 v9, 1024, v9
        ds_store_2addr_b32 v9, v2, v2 offset1:32\ns_wait_dscnt 0\ns_barrier_signal -1\ns_barrier_wait -1
        s_mov_b32 s23, {}\ns_mov_b32 exec_lo, s23\nv_mbcnt_lo_u32_b32 v8, -1, 0\nv_lshl_add_u32 v8, s8, 5, v8
        v_mov_b32 v4, v8\nv_mul_lo_u32 v5, v8, 0x9e3779b9\nv_mov_b32 v6, 0\nv_lshrrev_b32 v7, 3, v8
        s_mov_b32 s10, s8\ns_mov_b32 s11, 3\ns_mov_b32 s12, 0\ns_mov_b32 s13, 0\ns_mov_b32 s14, s9
        v_cmp_gt_i32 s15, 0, v5\ns_mov_b32 s20, 0\ns_mov_b32 s21, 12\n",
        if random.random_ratio(1, 4) { "-1" } else { "s9" }
    );
    write_body(&mut text, random);
    let results = ["v4", "v5", "v6", "v7", "s10", "s11", "s12", "s13", "s14", "s15", "s22"];
    text += "s_mov_b32 s22, exec_lo\ns_mov_b32 exec_lo, s9\n";
    for result in results.into_iter().filter(|_| random.random()) {
        writeln!(text, "v_mul_lo_u32 v2, v2, 31\nv_add_nc_u32 v2, {result}, v2").unwrap();
    }
    text
}

fn tangle(text: &mut String, random: &mut SmallRng) {
    let blocks = random.random_range(3..12);
    for block in 0..blocks {
        writeln!(text, ".L{block}:").unwrap();
        for _ in 0..random.random_range(1..7) {
            let choices = if random.random_ratio(1, 12) { &INSTRUCTIONS[29..] } else { &INSTRUCTIONS[..29] };
            writeln!(text, "{}", fill(choices.choose(random).unwrap(), random)).unwrap();
        }
        let branch = fill(BRANCHES.choose(random).unwrap(), random);
        *text += &match random.random_range(0..10) {
            0..3 => format!(
                "s_sub_co_u32 s21, s21, 1\ns_cbranch_scc1 .L{blocks}\n{branch} .L{}\n",
                random.random_range(0..=block)
            ),
            3..8 => format!("{branch} .L{}\n", blocks.min(block + random.random_range(2..4))),
            8 if random.random_ratio(1, 3) => format!("{branch} .L{}\ns_endpgm\n", block + 1),
            _ => String::new(),
        };
    }
    writeln!(text, ".L{blocks}:").unwrap();
}

/// Regions as compilers make them, around mostly vector code. The rest may look at the idle lanes, or wake them.
fn nest(text: &mut String, random: &mut SmallRng, depth: u32) {
    const MASK_UPDATE: &str = "s_and_not1_b32 s13, s13, exec_lo\nv_cmp_gt_u32 vcc_lo, V, V\ns_or_b32 s13, s13, vcc_lo";
    /// Shorter regions lose their branch.
    const PADDING: &str = ".rept 12\nv_nop\n.endr\n";
    let (saved, counter) = (format!("s{}", 24 + depth), format!("v{}", 10 + depth));
    for _ in 0..random.random_range(1..4) {
        let label = format!(".L{}", text.len());
        let inner = |text: &mut String, random: &mut SmallRng, head: String, tail: String| {
            *text += &(fill(&head, random).replace('@', &label) + if random.random_ratio(3, 4) { PADDING } else { "" });
            nest(text, random, depth + 1);
            *text += &fill(&tail, random).replace('@', &label);
        };
        let test =
            if random.random() { "v_and_b32 v9, 31, V\nv_cmp_gt_u32 vcc_lo, N, v9" } else { "s_mov_b32 vcc_lo, M" };
        let enter = format!("{test}\ns_and_saveexec_b32 {saved}, vcc_lo\n");
        let leave = format!("s_or_b32 exec_lo, exec_lo, {saved}\n");
        match random.random_range(if depth < 3 { 0 } else { 4 }..10) {
            0..2 => inner(text, random, enter + "s_cbranch_execz @\n", format!("@: {leave}")),
            2 => {
                let head = format!("{enter}s_xor_b32 {saved}, exec_lo, {saved}\ns_cbranch_execz @\n");
                inner(text, random, head, format!("@: s_and_not1_saveexec_b32 {saved}, {saved}\n"));
                inner(text, random, "s_cbranch_execz @_else\n".into(), format!("@_else: {leave}"));
            }
            3 => {
                // The scalar count ends the loop even if the body turns lanes on again.
                let (count, done) = (format!("s{}", 30 + depth), saved.as_str());
                let head = format!("v_and_b32 {counter}, 3, V\ns_mov_b32 {done}, 0\ns_mov_b32 {count}, 0\n@:\n");
                let tail = format!(
                    "v_cmp_ge_u32 vcc_lo, {count}, {counter}\ns_add_co_u32 {count}, {count}, 1
                    s_or_b32 {done}, vcc_lo, {done}\ns_and_not1_b32 exec_lo, exec_lo, {done}\ns_cbranch_execnz @\n{leave}"
                );
                inner(text, random, head, tail);
            }
            4 => writeln!(text, "{}", fill(MASK_UPDATE, random)).unwrap(),
            5 | 6 => writeln!(text, "{}", fill(INSTRUCTIONS[..29].choose(random).unwrap(), random)).unwrap(),
            _ => writeln!(text, "{}", fill(INSTRUCTIONS[..6].choose(random).unwrap(), random)).unwrap(),
        }
    }
}

fn compare_with_translations(write_body: fn(&mut String, &mut SmallRng)) {
    let first = std::env::var(SEED_VARIABLE).ok().map(|seed| seed.parse::<u64>().unwrap());
    let args = [Arg::zeros(4 * THREADS as usize), Arg::words((0..INPUT_WORDS).map(input))];
    for seed in first.map_or(SEEDS, |first| first..first + MORE_SEEDS) {
        let threads = if seed % 3 == 0 { 67 } else { THREADS };
        let run =
            |code: &[u8]| Run::new(code, "k").block([threads, 1, 1]).args(args.clone()).attempt().map(|it| it.buffers);
        let text = kernel(seed, write_body);
        let code = per_lane(&text);
        let translation = translate(&code, TARGETS[seed as usize % 4], seed % 5 == 0);
        assert!(translation.kernels[0].is_ok(), "seed {seed}: {:?}", translation.kernels[0]);
        let (expected, actual) = (run(&code).unwrap(), run(&translation.bytes));
        assert!(actual.as_ref() == Ok(&expected), "seed {seed}: {:?}\n{text}", actual.err());
    }
}

#[test]
fn tangled_kernels_give_the_same_result_after_translation() {
    compare_with_translations(tangle);
}

#[test]
fn nested_regions_give_the_same_result_after_translation() {
    compare_with_translations(|text, random| {
        *text += "v_mov_b32 v10, 0\nv_mov_b32 v11, 0\nv_mov_b32 v12, 0\n";
        (0..3).for_each(|_| nest(text, random, 0));
    });
}
