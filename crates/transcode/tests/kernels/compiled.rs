//! Transcodes clang's builds between all processors of each family, in both wave sizes.

use waveport_object::CodeObject;
use waveport_testkit::{Arg, Run, compile_c, transcode};

use crate::support::{GFX9, INPUT_WORDS, RDNA, input, processors};

const BLOCK: [u32; 3] = [7, 5, 3];
const GRID: [u32; 3] = [2, 3, 2];
const THREADS: u32 = BLOCK[0] * BLOCK[1] * BLOCK[2];

/// It has every id, a table, private arrays in two frames, nested calls, LDS, a barrier and an atomic.
pub const SOURCE: &str = "
    static const u32 TABLE[8] = {3, 1, 4, 1, 5, 9, 2, 6};
    __attribute__((noinline)) static u32 pick(u32 *words, u32 at) { return words[at % 24] + TABLE[at % 8]; }
    __attribute__((noinline)) static u32 shuffle(u32 *words, u32 at) {
        u32 own[24];
        for (u32 i = 0; i < 24; i++) own[i] = pick(words, at + i) ^ i;
        return pick(own, at / 7) + own[at % 5];
    }
    KERNEL void k(u32 *out, u32 *in, u32 *count) {
        SHARED unsigned long long shared[128];
        u32 t = THREAD_X + 7 * (__builtin_amdgcn_workitem_id_y() + 5 * __builtin_amdgcn_workitem_id_z());
        u32 group = GROUP_X + 2 * (__builtin_amdgcn_workgroup_id_y() + 3 * __builtin_amdgcn_workgroup_id_z());
        u32 words[24];
        for (u32 i = 0; i < 24; i++) words[i] = in[t + 128 * i] + group;
        shared[t] = ((unsigned long long)shuffle(words, in[t] >> 8) << 20) / (t + 3);
        SYNC_THREADS();
        _Float16 half = (_Float16)(t % 16) * (_Float16)(group % 4) + (_Float16)0.5f;
        out[105 * group + t] = (u32)shared[104 - t] + (u32)__builtin_fmaxf(2 * half, 9.f) + (unsigned short)in[t + 3000];
        __atomic_fetch_add(count, t, __ATOMIC_RELAXED);
    }";

fn expected(group: u32, t: u32) -> u32 {
    let pick = |words: &[u32], at: u32| words[at as usize % 24].wrapping_add([3, 1, 4, 1, 5, 9, 2, 6][at as usize % 8]);
    let shared = |t: u32| {
        let (words, at) = (Vec::from_iter((0..24).map(|i| input(t + 128 * i).wrapping_add(group))), input(t) >> 8);
        let own = Vec::from_iter((0..24).map(|i| pick(&words, at + i) ^ i));
        (u64::from(pick(&own, at / 7).wrapping_add(own[at as usize % 5])) << 20) / u64::from(t + 3)
    };
    (shared(104 - t) as u32)
        .wrapping_add((2 * (t % 16) * (group % 4) + 1).max(9))
        .wrapping_add(input(t + 3000) & 0xffff)
}

fn check_family(family: &str, flags: &[&str]) {
    let groups: u32 = GRID.iter().product();
    let wanted = Vec::from_iter((0..groups * THREADS).map(|at| expected(at / THREADS, at % THREADS)));
    for source in processors(family) {
        let code = compile_c(SOURCE, source, flags);
        assert!(CodeObject::parse(&code).unwrap().kernels()[0].scratch_size > 0);
        for target in processors(family) {
            let output = transcode(&code, target);
            let args = [Arg::zeros(4 * wanted.len()), Arg::words((0..INPUT_WORDS).map(input)), Arg::zeros(4)];
            let outcome = Run::new(&output, "k").grid(GRID).block(BLOCK).args(args).seed(1).attempt();
            let outcome = outcome.unwrap_or_else(|fault| panic!("{source} to {target}: {fault}"));
            assert!(outcome.words(0) == wanted, "{source} to {target}");
            assert_eq!(outcome.words(2), [groups * THREADS * (THREADS - 1) / 2], "{source} to {target}");
        }
    }
}

#[test]
fn a_compiled_kernel_gives_its_results_between_all_of_gfx9() {
    check_family(GFX9, &[]);
}

#[test]
fn a_compiled_kernel_gives_its_results_between_all_of_rdna_in_wave32() {
    check_family(RDNA, &[]);
}

#[test]
fn a_compiled_kernel_gives_its_results_between_all_of_rdna_in_wave64() {
    check_family(RDNA, &["-mwavefrontsize64"]);
}

#[test]
fn an_unoptimised_kernel_with_flat_pointers_to_its_stack_gives_its_results() {
    check_family("gfx908 gfx942", &["-O0"]);
    check_family("gfx1030 gfx1201", &["-O0"]);
}

#[test]
fn preloaded_arguments_reach_the_kernel_whether_or_not_the_target_preloads_them() {
    check_family("gfx90a gfx942 gfx950", &["-mllvm", "-amdgpu-kernarg-preload-count=3"]);
    let code = compile_c(
        "KERNEL void k(u32 *out, u32 a, u32 b) { out[THREAD_X] = a - b; }",
        processors("gfx942").next().unwrap(),
        &["-mllvm", "-amdgpu-kernarg-preload-count=3"],
    );
    assert_ne!(CodeObject::parse(&code).unwrap().kernels()[0].descriptor.kernarg_preload_length(), 0);
    for target in processors(GFX9) {
        let output = transcode(&code, target);
        let descriptor = CodeObject::parse(&output).unwrap().kernels()[0].descriptor;
        assert_eq!(descriptor.kernarg_preload_length() != 0, target.preloads_arguments());
        assert_eq!(Run::new(&output, "k").args([Arg::zeros(4), Arg::u32(50), Arg::u32(8)]).finish().words(0), [42]);
        // Firmware that preloads nothing starts at the entry itself.
        let mut without_firmware = output.clone();
        let at = output.windows(64).position(|bytes| bytes == descriptor.to_bytes()).unwrap();
        without_firmware[at + 58..at + 60].fill(0);
        assert_eq!(
            Run::new(&without_firmware, "k").args([Arg::zeros(4), Arg::u32(50), Arg::u32(8)]).finish().words(0),
            [42]
        );
    }
}
