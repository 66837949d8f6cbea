//! Translates a gfx1250 kernel to each target, with and without forced interleaving, and runs the results.

use waveport_object::Refusal;
use waveport_target::Processor;
use waveport_testkit::{
    Arg, AsmKernel, Outcome, PACKED_TARGETS, Run, Translation, assemble, compile_c, translate_some, try_translate,
};
use waveport_translate::Mode;

/// Those that keep the source's wave size.
const DIRECT_TARGETS: [Processor; 1] = [Processor::GFX1100];
/// The emulator's seed picks the garbage in registers and the order of waves.
const SEEDS: [u64; 2] = [1, 2];
/// Three source waves and part of a fourth: two full halves, then one that is full and one that is not.
pub const THREADS: u32 = 113;
pub const INPUT_WORDS: u32 = 2048;

pub fn translate(code: &[u8], target: Processor, always_interleave: bool) -> Translation {
    try_translate(code, target, always_interleave, |_| true)
}

/// What the analysis decides for the first kernel.
pub fn mode(code: &[u8]) -> Mode {
    translate(code, Processor::GFX942, false).kernels.remove(0).unwrap()
}

pub fn refusal(code: &[u8]) -> Refusal {
    translate(code, Processor::GFX942, false).kernels.remove(0).unwrap_err()
}

/// Each translation, with a name for messages.
pub fn translations(code: &[u8]) -> Vec<(String, Vec<u8>)> {
    let packed = PACKED_TARGETS.into_iter().flat_map(|target| [(target, false), (target, true)]);
    let make = |(target, always_interleave)| {
        let name = format!("{target}{}", if always_interleave { ", interleaved" } else { "" });
        (name, translate_some(code, target, always_interleave, |_| true))
    };
    packed.chain(DIRECT_TARGETS.map(|target| (target, false))).map(make).collect()
}

/// Runs the kernel `k` in the source and in each translation, and hands over each outcome with the form's name.
pub fn for_each_run(code: &[u8], launch: impl Fn(Run<'_>) -> Run<'_>, check: impl Fn(&Outcome, &str)) {
    for (name, code) in [("the source".to_owned(), code.to_vec())].into_iter().chain(translations(code)) {
        for seed in SEEDS {
            let outcome = launch(Run::new(&code, "k")).seed(seed).attempt();
            check(&outcome.unwrap_or_else(|fault| panic!("{name}: {fault}")), &name);
        }
    }
}

pub fn input(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9).rotate_left(13)
}

/// The kernel gets a word for each work-item to fill, and a buffer of [`input`]s that it may change.
pub fn check_words(code: &[u8], threads: u32, expected: impl Fn(u32) -> u32) {
    let args = [Arg::zeros(4 * threads as usize), Arg::words((0..INPUT_WORDS).map(input))];
    let expected: Vec<u32> = (0..threads).map(expected).collect();
    for_each_run(
        code,
        |run| run.block([threads, 1, 1]).args(args.clone()),
        |outcome, name| assert_eq!(outcome.words(0), expected, "{name}"),
    );
}

/// `body` finds the work-item's id in `v1`, its input in `v3`, 0 in `v2`, its wave's index in `s8`, and the inputs'
/// address in `s[6:7]`. It leaves its result in `v2`. `s9` holds the launch's EXEC, which is restored after it.
pub fn per_lane_with(body: &str, kernel: AsmKernel<'_>) -> Vec<u8> {
    let body = format!(
        "s_load_b128 s[4:7], s[0:1], 0
        v_and_b32 v1, 0x3ff, v0
        v_mov_b32 v2, 0
        s_bfe_u32 s8, ttmp8, 0x50019
        s_mov_b32 s9, exec_lo
        s_wait_kmcnt 0
        global_load_b32 v3, v1, s[6:7] scale_offset
        s_wait_loadcnt 0
        {body}
        s_mov_b32 exec_lo, s9
        global_store_b32 v1, v2, s[4:5] scale_offset"
    );
    assemble(Processor::GFX1250, &AsmKernel { body: &body, pointers: 2, true16: true, ..kernel })
}

pub fn per_lane(body: &str) -> Vec<u8> {
    per_lane_with(body, AsmKernel { lds: 8192, scratch: 64, ..AsmKernel::default() })
}

pub fn check(body: &str, expected: impl Fn(u32) -> u32) {
    check_words(&per_lane(body), THREADS, expected);
}

/// `body` is C that sees `t`, the work-item's id, and the buffers `out` and `in`. `before` precedes the kernel.
pub fn c_kernel(before: &str, body: &str, optimisation: &str) -> Vec<u8> {
    let source = format!("{before}\nKERNEL void k(u32 *out, u32 *in) {{ u32 t = THREAD_X;\n{body}\n}}");
    compile_c(&source, Processor::GFX1250, &[optimisation])
}

/// The work-items of `thread`'s source wave.
pub fn wave_of(thread: u32) -> std::ops::Range<u32> {
    thread & !31..THREADS.min((thread | 31) + 1)
}

/// The mask of those for which `holds`.
pub fn ballot(thread: u32, holds: impl Fn(u32) -> bool) -> u32 {
    wave_of(thread).filter(|&other| holds(other)).map(|other| 1 << (other % 32)).sum()
}
