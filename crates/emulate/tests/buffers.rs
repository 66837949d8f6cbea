//! Tests gfx9's buffer instructions, direct loads to LDS, scalar stores and skipped accesses, and gfx950's transposing
//! loads.

use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Outcome, Run, assemble};

const GFX9: &[Processor] = &[Processor::GFX942, Processor::GFX950];
const GFX950: &[Processor] = &[Processor::GFX950];
const WORDS: u32 = 512;

fn input(index: u32) -> u32 {
    (index + 1).wrapping_mul(0x9e37_79b9).rotate_left(13)
}

/// `body` finds the lane in `v0`, 4 and 16 times that in `v1` and `v2`, the inputs' address in `s[6:7]`, and a
/// descriptor of their first 400 bytes in `s[8:11]`. It leaves its results in `v[4:7]`, which start as zeros.
fn kernel(processor: Processor, body: &str) -> Vec<u8> {
    let body = format!(
        "s_load_dwordx4 s[4:7], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\nv_lshlrev_b32 v2, 4, v0\ns_waitcnt 0
        s_mov_b64 s[8:9], s[6:7]\ns_mov_b32 s10, 400\ns_mov_b32 s11, 0x20000
        v_mov_b64 v[4:5], 0\nv_mov_b64 v[6:7], 0\nds_write_b128 v2, v[4:7]\ns_waitcnt 0
        {}\ns_waitcnt 0\nglobal_store_dwordx4 v2, v[4:7], s[4:5]",
        body.replace(';', "\n")
    );
    assemble(processor, &AsmKernel { body: &body, pointers: 2, lds: 2048, ..AsmKernel::default() })
}

fn launch(code: &[u8]) -> Run<'_> {
    Run::new(code, "k").block([64, 1, 1]).args([Arg::zeros(1024), Arg::words((0..WORDS).map(input))])
}

/// `expected` gets a lane and the position of one of its four results.
#[track_caller]
fn check(processors: &[Processor], body: &str, expected: impl Fn(u32, u32) -> u32) -> Vec<Outcome> {
    let outcomes: Vec<_> = processors.iter().map(|&processor| launch(&kernel(processor, body)).finish()).collect();
    for outcome in &outcomes {
        assert_eq!(outcome.words(0), Vec::from_iter((0..256).map(|at| expected(at / 4, at % 4))), "{body}");
    }
    outcomes
}

fn in_range(index: u32) -> u32 {
    if index < 100 { input(index) } else { 0 }
}

#[test]
fn each_dword_is_checked_with_all_three_offsets() {
    let body = "s_mov_b32 s12, 160; buffer_load_dwordx4 v[4:7], v1, s[8:11], s12 offen offset:8";
    check(GFX9, body, |lane, dword| in_range(lane + 42 + dword));
}

#[test]
fn the_lane_and_immediate_offsets_wrap_together() {
    let body = "v_subrev_u32 v3, 64, v2; buffer_load_dwordx4 v[4:7], v3, s[8:11], 0 offen offset:32";
    check(GFX9, body, |lane, dword| lane.checked_sub(2).map_or(0, |row| in_range(4 * row + dword)));
}

#[test]
fn with_an_index_and_a_stride_the_size_counts_records() {
    let body =
        "s_or_b32 s9, s9, 20 << 16; s_mov_b32 s10, 50; buffer_load_dwordx4 v[4:7], v0, s[8:11], 0 idxen offset:4";
    check(GFX9, body, |lane, dword| if lane < 50 { input(5 * lane + 1 + dword) } else { 0 });
}

#[test]
fn stores_and_atomics_out_of_range_vanish() {
    let body = "s_mov_b32 s10, 408; buffer_store_dwordx4 v[4:7], v2, s[8:11], 0 offen offset:256
        s_mov_b32 s10, 80; v_mov_b32 v4, v0; buffer_atomic_xor v4, v1, s[8:11], 0 offen sc0";
    for outcome in check(GFX9, body, |lane, dword| if lane < 20 && dword == 0 { input(lane) } else { 0 }) {
        let expected = (0..WORDS).map(|at| match at {
            0..20 => input(at) ^ at,
            64..102 => 0,
            _ => input(at),
        });
        assert_eq!(outcome.words(1), Vec::from_iter(expected));
    }
}

#[test]
fn a_load_to_lds_fills_a_dword_for_each_lane_and_zeroes_those_out_of_range() {
    let body = "ds_write_b32 v1, v1 offset:232; s_waitcnt 0; s_mov_b32 m0, 32
        buffer_load_dword v1, s[8:11], 0 offen offset:200 lds; s_waitcnt 0; ds_read_b32 v4, v1 offset:232";
    check(GFX9, body, |lane, dword| if dword == 0 { in_range(lane + 50) } else { 0 });
    let body = "s_mov_b32 m0, 32; global_load_lds_sbyte v1, s[6:7] offset:8; s_waitcnt 0; ds_read_b32 v4, v1 offset:40";
    check(GFX9, body, |lane, dword| if dword == 0 { input(lane + 2) as i8 as u32 } else { 0 });
}

#[test]
fn wide_loads_to_lds_have_slots_of_four_dwords() {
    let body = |load| format!("s_mov_b32 m0, 0; {load}; s_waitcnt 0; ds_read_b128 v[4:7], v2");
    check(GFX950, &body("buffer_load_dwordx4 v1, s[8:11], 0 offen lds"), |lane, dword| input(lane + dword));
    check(
        GFX950,
        &body("global_load_lds_dwordx3 v1, s[6:7]"),
        |lane, dword| if dword < 3 { input(lane + dword) } else { 0 },
    );
}

#[test]
fn transposing_reads_give_each_of_sixteen_lanes_a_column_of_a_matrix() {
    for bits in [16, 8] {
        let body = format!(
            "s_mov_b32 m0, 0; global_load_lds_dwordx4 v2, s[6:7]; s_waitcnt 0
            v_lshlrev_b32 v3, 3, v0; ds_read_b64_tr_b{bits} v[4:5], v3 offset:16"
        );
        // Sixteen lanes address 128 bytes in order, which hold a row-major matrix of sixteen columns.
        let element = |lane: u32, row: u32| {
            let bit = 128 + lane / 16 * 1024 + (16 * row + lane % 16) * bits;
            input(bit / 32) >> (bit % 32) & ((1 << bits) - 1)
        };
        let packed = |lane, dword| (0..32 / bits).map(|at| element(lane, 32 / bits * dword + at) << (at * bits)).sum();
        check(GFX950, &body, |lane, dword| if dword < 2 { packed(lane, dword) } else { 0 });
    }
}

#[test]
fn unsupported_descriptors_and_partial_transposes_trap() {
    let load = "buffer_load_dword v4, v1, s[8:11], 0 offen";
    let descriptors =
        ["s_bitset1_b32 s9, 31", "s_bitset1_b32 s11, 23", "s_mov_b32 s11, 0"].map(|set| format!("{set}; {load}"));
    for body in descriptors.iter().map(String::as_str).chain(["s_mov_b64 exec, 1; ds_read_b64_tr_b16 v[4:5], v2"]) {
        let fault = launch(&kernel(Processor::GFX950, body)).fault().to_string();
        assert!(fault.contains("trap"), "{body}: {fault}");
    }
}

#[test]
fn scalar_stores_and_atomics_happen_once_whatever_exec_is() {
    let body = "s_mov_b64 exec, 0; s_mov_b32 s12, 5; s_mov_b32 s13, -1; s_mov_b32 s14, 12; s_mov_b32 s15, 7
        s_store_dwordx2 s[12:13], s[6:7], 0x4; s_atomic_inc s13, s[6:7], s14; s_atomic_add s15, s[6:7], 0x10 glc
        s_waitcnt 0; s_mov_b64 exec, -1; v_mov_b32 v4, s13; v_mov_b32 v5, s15";
    for outcome in check(GFX9, body, |_, dword| [u32::MAX, input(4), 0, 0][dword as usize]) {
        assert_eq!(outcome.words(1)[..6], [input(0), 5, u32::MAX, input(3) + 1, input(4) + 7, input(5)]);
    }
}

#[test]
fn a_bit_that_is_set_skips_vector_accesses_until_skipping_is_turned_off() {
    let body =
        "s_mov_b32 s12, 2; s_setvskip s12, 1; global_load_dword v4, v1, s[6:7]; global_store_dword v1, v0, s[6:7]
        s_setvskip s12, 2; global_load_dword v5, v1, s[6:7]; s_setvskip s12, 1; s_setvskip 0, 0; v_mov_b32 v6, v0";
    check(GFX9, body, |lane, dword| [0, input(lane), lane, 0][dword as usize]);
    let fault = launch(&kernel(Processor::GFX942, "s_setvskip s10, 0; v_mov_b32 v4, 0")).fault().to_string();
    assert!(fault.contains("under `s_setvskip`"), "{fault}");
}

#[test]
fn a_buffer_load_counts_as_outstanding_until_its_wait() {
    let code = kernel(Processor::GFX942, "buffer_load_dword v4, v1, s[8:11], 0 offen; v_mov_b32 v5, v4");
    let fault = launch(&code).fault().to_string();
    assert!(fault.contains("v4") && fault.contains("wait"), "{fault}");
}

#[test]
fn any_wait_covers_the_lds_reads_that_the_counter_has_no_room_for() {
    let body = |later| {
        let others = "ds_read_b32 v8, v1;".repeat(later);
        format!("ds_read_b32 v4, v1; {others} s_waitcnt vmcnt(0); v_mov_b32 v5, v4")
    };
    check(GFX9, &body(15), |_, _| 0);
    assert!(launch(&kernel(Processor::GFX942, &body(14))).fault().to_string().contains("v4"));
}
