//! Tests gfx1250's buffer instructions, whose descriptors have another layout on the targets.

use waveport_testkit::{Arg, Run};

use crate::support::{INPUT_WORDS, THREADS, check, for_each_run, input, per_lane, translations};

/// Puts a descriptor of the inputs in `s[12:15]`. `high_bits` are those of its last dword.
fn describe(size: u64, high_bits: u32) -> String {
    let (low, middle, high) = ((size << 25) as u32, (size >> 7) as u32, (size >> 39) as u32 | high_bits);
    format!("s_mov_b32 s12, s6\ns_or_b32 s13, s7, {low}\ns_mov_b32 s14, {middle}\ns_mov_b32 s15, {high}\n")
}

/// Rotates `v4` to `v7` apart, and folds them into the result.
const FOLD: &str = "s_wait_loadcnt 0
    v_alignbit_b32 v2, v4, v4, 1\nv_xor_b32 v2, v2, v5\nv_alignbit_b32 v2, v2, v2, 1\nv_xor_b32 v2, v2, v6
    v_alignbit_b32 v2, v2, v2, 1\nv_xor_b32 v2, v2, v7";

fn fold(dword: impl Fn(u32) -> u32) -> u32 {
    (0..4).fold(0, |sum: u32, position| sum.rotate_right(1) ^ dword(position))
}

/// Runs `body`, and checks the inputs that it leaves as well as its results.
fn check_memory(body: &str, result: impl Fn(u32) -> u32, memory: impl Fn(u32) -> u32) {
    let args = [Arg::zeros(4 * THREADS as usize), Arg::words((0..INPUT_WORDS).map(input))];
    for_each_run(
        &per_lane(body),
        |run| run.block([THREADS, 1, 1]).args(args.clone()),
        |outcome, name| {
            assert_eq!(outcome.words(0), Vec::from_iter((0..THREADS).map(&result)), "{name}");
            assert_eq!(outcome.words(1), Vec::from_iter((0..INPUT_WORDS).map(&memory)), "{name}");
        },
    );
}

#[test]
fn each_dword_of_a_scalar_load_is_checked_for_each_half() {
    let load = "s_mul_i32 s10, s8, 0x1004\ns_buffer_load_b128 s[16:19], s[12:15], s10 offset:8\ns_wait_kmcnt 0
        v_mov_b32 v4, s16\nv_mov_b32 v5, s17\nv_mov_b32 v6, s18\nv_mov_b32 v7, s19";
    let word = |index| if index < 1029 { input(index) } else { 0 };
    check(&format!("{}{load}\n{FOLD}", describe(4118, 0)), |t| fold(|dword| word(t / 32 * 1025 + 2 + dword)));
}

#[test]
fn each_dword_of_a_load_is_checked_with_all_three_offsets() {
    let load = "v_lshlrev_b32 v8, 2, v1\ns_mov_b32 s10, 8\nbuffer_load_b128 v[4:7], v8, s[12:15], s10 offen offset:12";
    let word = |index| if index < 100 { input(index) } else { 0 };
    check(&format!("{}{load}\n{FOLD}", describe(402, 0)), |t| fold(|dword| word(t + 5 + dword)));
}

#[test]
fn lanes_that_are_masked_by_their_offset_neither_fault_nor_store() {
    let body = "v_and_b32 v8, 1, v1\nv_cmp_eq_u32 vcc_lo, 1, v8\nv_lshlrev_b32 v8, 4, v1
        v_cndmask_b32 v8, 0x80000000, v8, vcc_lo
        buffer_load_b128 v[4:7], v8, s[12:15], null offen
        buffer_store_b32 v1, v8, s[12:15], null offen offset:4096";
    check_memory(
        &format!("{}{body}\n{FOLD}", describe(0x7fff_fffe, 0)),
        |t| fold(|dword| t % 2 * input(4 * t + dword)),
        |at| at.checked_sub(1024).filter(|at| at % 8 == 4 && at / 4 < THREADS).map_or(input(at), |at| at / 4),
    );
}

#[test]
fn a_store_that_crosses_the_end_keeps_the_dwords_before_it() {
    for words in 200..204 {
        let body = "v_lshlrev_b32 v4, 2, v1\nv_or_b32 v5, 1, v4\nv_or_b32 v6, 2, v4\nv_or_b32 v7, 3, v4
            v_lshlrev_b32 v8, 4, v1\nbuffer_store_b128 v[4:7], v8, s[12:15], null offen";
        check_memory(&(describe(4 * words, 0) + body), |_| 0, |at| if u64::from(at) < words { at } else { input(at) });
    }
}

#[test]
fn offsets_do_not_wrap_and_sizes_may_exceed_32_bits() {
    let below = "s_add_nc_u64 s[6:7], s[6:7], 0xffffffff00000000\n";
    let load = "v_lshlrev_b32 v8, 2, v1\nv_sub_nc_u32 v8, -4, v8
        buffer_load_b32 v2, v8, s[12:15], null offen offset:1024\ns_wait_loadcnt 0";
    check(&format!("{below}{}{load}", describe((1 << 32) + 800, 0)), |t| if t > 55 { input(255 - t) } else { 0 });
    check(&format!("{below}{}{load}", describe((1 << 45) - 1, 0)), |t| input(255 - t));
}

#[test]
fn an_index_counts_strides_and_each_wave_may_have_its_own_size() {
    let body = "s_add_co_u32 s14, s8, 3\nv_and_b32 v8, 31, v1\nv_mov_b32 v9, 4
        buffer_load_b32 v2, v[8:9], s[12:15], null idxen offen\ns_wait_loadcnt 0";
    let word = |t: u32| Some(t % 32 * 6 + 1).filter(|&at| at < 32 * (t / 32 + 3)).map_or(0, input);
    check(&(describe(0, 24 << 12) + body), word);
}

#[test]
fn narrow_loads_extend_and_half_loads_keep_the_other_half() {
    let byte = |at: u32| if at < 101 { input(at / 4).to_le_bytes()[at as usize % 4] } else { 0 };
    let load = |text: &str| {
        format!("{}v_mov_b32 v2, v3\n{text} v2, v1, s[12:15], null offen\ns_wait_loadcnt 0", describe(101, 0))
    };
    check(&load("buffer_load_i8"), |t| byte(t) as i8 as u32);
    check(&load("buffer_load_d16_hi_u8"), |t| input(t) & 0xffff | u32::from(byte(t)) << 16);
}

#[test]
fn an_atomic_out_of_range_returns_zero_and_changes_nothing() {
    let body = "v_lshlrev_b32 v8, 2, v1\nv_mov_b32 v2, v1
        buffer_atomic_add_u32 v2, v8, s[12:15], null offen th:TH_ATOMIC_RETURN\ns_wait_loadcnt 0";
    check_memory(
        &(describe(280, 0) + body),
        |t| if t < 70 { input(t) } else { 0 },
        |at| input(at).wrapping_add(if at < 70 { at } else { 0 }),
    );
}

#[test]
fn a_swizzled_descriptor_traps() {
    let code = per_lane(&(describe(400, 1 << 28) + "buffer_store_b32 v1, off, s[12:15], null"));
    for code in [code.clone()].into_iter().chain(translations(&code).into_iter().map(|(_, code)| code)) {
        let fault = Run::new(&code, "k").args([Arg::zeros(4), Arg::zeros(400)]).fault().to_string();
        assert!(fault.contains("trap"), "{fault}");
    }
}
