//! Tests calls, long jumps, and where a kernel's code ends.

use waveport_emulate::FaultKind;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble_source, compile_c};

use crate::support::{THREADS, c_kernel, check, check_words, input, per_lane, per_lane_with, translations};

#[test]
fn nested_calls_return_to_each_of_their_callers() {
    for linkage in ["static", "__attribute__((visibility(\"default\")))"] {
        let before = format!(
            "__attribute__((noinline)) {linkage} u32 leaf(u32 x) {{ return x * 3 + 1; }}
            __attribute__((noinline)) {linkage} u32 twice(u32 x) {{ return leaf(leaf(x)) + 1; }}
            __attribute__((noinline)) {linkage} u32 tail(u32 x) {{ return twice(x + 1); }}"
        );
        let body = "u32 x = leaf(t); for (u32 n = in[t] % 3; n > 0; n--) x = tail(x); out[t] = twice(x);";
        let twice = |x: u32| (x * 3 + 1) * 3 + 2;
        for optimisation in ["-O0", "-O2"] {
            let expected = |t| twice((0..input(t) % 3).fold(t * 3 + 1, |x, _| twice(x + 1)));
            check_words(&c_kernel(&before, body, optimisation), THREADS, expected);
        }
    }
}

#[test]
fn a_call_instruction_may_use_any_registers_for_its_return_address() {
    let trailer = "triple: v_mul_lo_u32 v2, v2, 3\ns_set_pc_i64 s[20:21]";
    let body = "v_mov_b32 v2, v1\ns_call_i64 s[20:21], triple\nv_add_nc_u32 v2, 1, v2\ns_call_i64 s[20:21], triple";
    check_words(&per_lane_with(body, AsmKernel { trailer, ..AsmKernel::default() }), THREADS, |t| 9 * t + 3);
}

#[test]
fn long_jumps_go_forward_and_backward() {
    let body = "s_mov_b32 s12, s8
        s_get_pc_i64 s[10:11]
        .Lfrom: s_add_co_u32 s10, s10, .Lfar - .Lfrom
        s_add_co_ci_u32 s11, s11, 0
        s_set_pc_i64 s[10:11]
        .Lback: v_add_nc_u32 v2, 1, v2
        s_add_pc_i64 lit(.Lfar - .Lafter)
        .Lafter: .fill 70000, 4, 0xffffffff
        .Lfar: v_lshlrev_b32 v2, 1, v2
        s_sub_co_u32 s12, s12, 1
        s_cbranch_scc1 .Ldone
        s_get_pc_i64 s[10:11]
        .Lhere: s_sub_co_u32 s10, s10, .Lhere - .Lback
        s_sub_co_ci_u32 s11, s11, 0
        s_set_pc_i64 s[10:11]
        .Ldone:";
    check(&body.replace("lit(.Lfar - .Lafter)", "280000"), |t| (2 << (t / 32)) - 2);
}

#[test]
fn a_return_to_another_place_than_predicted_traps() {
    let trailer = "skip: s_lshl_b32 s10, s8, 2\ns_add_co_u32 s30, s30, s10\ns_set_pc_i64 s[30:31]";
    let code =
        per_lane_with("s_call_i64 s[30:31], skip\nv_mov_b32 v2, 1", AsmKernel { trailer, ..AsmKernel::default() });
    for (name, output) in translations(&code) {
        let run = Run::new(&output, "k").args([Arg::zeros(256), Arg::zeros(256)]);
        assert_eq!(run.clone().block([32, 1, 1]).finish().words(0)[..32], [1; 32], "{name}");
        assert_eq!(run.block([64, 1, 1]).fault().kind, FaultKind::Trap, "{name}");
    }
}

#[test]
fn a_label_inside_a_kernel_does_not_end_it_and_data_after_it_is_not_decoded() {
    let body = "v_mov_b32 v2, 1\n.globl inner\ninner: v_add_nc_u32 v2, v2, v1\nlocal: v_add_nc_u32 v2, 1, v2";
    let kernel = AsmKernel { trailer: ".fill 16, 4, 0xffffffff", ..AsmKernel::default() };
    check_words(&per_lane_with(body, kernel), THREADS, |t| t + 2);
}

#[test]
fn a_kernel_that_runs_off_its_end_traps_instead_of_running_the_next_function() {
    let kernel = AsmKernel { body: "v_nop\nEND", trailer: "s_endpgm", ..AsmKernel::default() };
    let code =
        assemble_source(&kernel.source(Processor::GFX1250).replace("END\ns_endpgm", ""), Processor::GFX1250, &[]);
    for (name, output) in translations(&code) {
        assert_eq!(Run::new(&output, "k").args([Arg::zeros(4)]).fault().kind, FaultKind::Trap, "{name}");
    }
}

#[test]
fn a_kernel_without_a_body_keeps_its_symbol_and_traps() {
    let source = "KERNEL void stub(u32 *out) { __builtin_unreachable(); } KERNEL void k(u32 *out) { *out = 5; }";
    for (name, output) in translations(&compile_c(source, Processor::GFX1250, &[])) {
        assert_eq!(Run::new(&output, "stub").args([Arg::zeros(4)]).fault().kind, FaultKind::Trap, "{name}");
        assert_eq!(Run::new(&output, "k").args([Arg::zeros(4)]).finish().words(0), [5], "{name}");
    }
}

#[test]
fn a_trap_fires_only_if_a_half_reaches_it() {
    let code = per_lane("s_cmp_eq_u32 s8, 3\ns_cbranch_scc0 .Lfine\ns_trap 2\n.Lfine: v_mov_b32 v2, v1");
    check_words(&code, 96, |t| t);
    for (name, output) in translations(&code) {
        let run = Run::new(&output, "k").block([97, 1, 1]).args([Arg::zeros(400), Arg::zeros(400)]);
        assert_eq!(run.fault().kind, FaultKind::Trap, "{name}");
    }
}
