//! Tests wave64 masks and cross-lane operations, on targets that lack some of those operations.

use waveport_target::Processor;

use crate::support::{THREADS, c_kernel, check, input, wave64};

const TARGETS: &str = "gfx906 gfx1030 gfx1100 gfx1201";
/// Turns off the lanes whose number is a multiple of 5, and lane 31.
const SOME_LANES: &str = "s_mov_b32 s10, 0x3def7bde\ns_mov_b32 s11, 0xef7bdef7\ns_and_b64 exec, exec, s[10:11]";

fn is_on(thread: u32) -> bool {
    thread < THREADS && !(thread % 64).is_multiple_of(5) && thread % 64 != 31
}

#[test]
fn a_gather_reaches_the_other_half_of_the_wave_and_gets_zero_from_idle_lanes() {
    let body = format!("{SOME_LANES}\nv_and_b32 v4, 0xfc, v3\nds_bpermute_b32 v2, v4, v3");
    check(&wave64(&body), TARGETS, |t| {
        let source = t & 64 | input(t) >> 2 & 63;
        if is_on(t) && is_on(source) { input(source) } else { 0 }
    });
}

#[test]
fn a_scatter_reaches_the_other_half_of_the_wave_and_the_highest_sender_wins() {
    let body = format!("{SOME_LANES}\nv_and_b32 v4, 0xfc, v3\nds_permute_b32 v2, v4, v3");
    check(&wave64(&body), TARGETS, |t| {
        let sender = (t & 64..(t | 63) + 1).rfind(|&other| is_on(other) && input(other) >> 2 & 63 == t % 64);
        sender.filter(|_| is_on(t)).map_or(0, input)
    });
}

#[test]
fn dpp_patterns_that_cross_rows_keep_the_old_value_without_a_source() {
    type SourceLane = fn(u32) -> Option<u32>;
    let patterns: [(&str, SourceLane); 7] = [
        ("wave_shl:1", |lane| (lane < 63).then_some(lane + 1)),
        ("wave_rol:1", |lane| Some((lane + 1) % 64)),
        ("wave_shr:1", |lane| lane.checked_sub(1)),
        ("wave_ror:1", |lane| Some((lane + 63) % 64)),
        ("row_bcast:15", |lane| (lane & !15).checked_sub(1)),
        ("row_bcast:31", |lane| (lane >= 32).then_some(31)),
        ("row_newbcast:4", |lane| Some(lane & !15 | 4)),
    ];
    let step = |(pattern, _): &(&str, SourceLane)| {
        format!(
            "v_mov_b32 v4, v1\nv_mov_b32_dpp v4, v3 {pattern}\nv_alignbit_b32 v2, v2, v2, 3\nv_xor_b32 v2, v2, v4\n"
        )
    };
    let steps: String = patterns.iter().map(step).collect();
    for (masking, is_on) in [("", (|t| t < THREADS) as fn(u32) -> bool), (SOME_LANES, is_on)] {
        check(&wave64(&format!("{masking}\n{steps}")), TARGETS, |t| {
            let read =
                |source: SourceLane| source(t % 64).map(|lane| t & 64 | lane).filter(|&it| is_on(it)).map_or(t, input);
            patterns.iter().filter(|_| is_on(t)).fold(0, |sum, &(_, source)| sum.rotate_right(3) ^ read(source))
        });
    }
}

#[test]
fn the_two_dwords_of_a_mask_may_go_their_own_ways_in_a_loop() {
    let body = "v_cmp_gt_i32 s[10:11], 0, v3
        s_mov_b32 s12, 0
        .Lloop:
        s_and_b64 exec, s[8:9], s[10:11]
        v_lshl_add_u32 v2, 1, s12, v2
        s_mov_b64 exec, s[8:9]
        v_bfe_u32 v4, v3, s12, 1
        v_cmp_eq_u32 vcc, 1, v4
        v_cmp_eq_u32 s[14:15], 0, v4
        s_mov_b32 s10, vcc_lo
        s_mov_b32 s11, s15
        s_add_u32 s12, s12, 1
        s_cmp_lt_u32 s12, 6
        s_cbranch_scc1 .Lloop";
    check(&wave64(body), "gfx906 gfx1201", |t| {
        let bits = if t % 64 < 32 { input(t) } else { !input(t) };
        input(t) >> 31 | (bits & 31) << 1
    });
}

#[test]
fn one_dword_of_exec_can_be_set_alone() {
    let body = "s_and_b32 exec_hi, exec_hi, 0xff00
        v_add_u32 v2, 1, v2
        s_cbranch_execz .Lend
        s_mov_b32 exec_lo, 0
        v_add_u32 v2, 2, v2
        v_readfirstlane_b32 s10, v1
        v_add_u32 v2, s10, v2
        .Lend:";
    check(&wave64(body), "gfx906 gfx1100", |t| match t % 64 {
        0..32 => 1,
        40..48 => 3 + (t & 64) + 40,
        _ => 0,
    });
}

#[test]
fn each_half_of_a_gfx11_wave_multiplies_its_own_copies_of_the_matrices() {
    let body = "typedef _Float16 halves __attribute__((ext_vector_type(16)));
        typedef float floats __attribute__((ext_vector_type(8)));
        halves a, b;
        for (u32 k = 0; k < 16; k++) a[k] = in[t % 32 * 16 + k] % 8, b[k] = in[512 + t % 32 * 16 + k] % 8;
        floats d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, (floats)0);
        out[t] = t < 96 ? (u32)d[0] + 1000 * (u32)d[7] : 0;";
    let cell = |t: u32, element: u32| -> u32 {
        let row = (t & 16) + 2 * element + t % 32 / 16;
        (0..16).map(|k| input(row * 16 + k) % 8 * (input(512 + t % 32 * 16 + k) % 8)).sum()
    };
    let code = c_kernel(Processor::GFX1100, "", body, &[]);
    check(&code, "gfx1201 gfx1250 gfx942 gfx908 gfx1030", |t| if t < 96 { cell(t, 0) + 1000 * cell(t, 7) } else { 0 });
}
