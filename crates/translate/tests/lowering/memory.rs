//! Tests that memory accesses keep their EXEC masks, their order and their address spaces.

use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, compile_c};

use crate::support::*;

#[test]
fn lanes_that_are_off_do_not_touch_their_wild_addresses() {
    let body = "v_cmp_gt_u32 vcc_lo, 50, v1
        v_cndmask_b32 v4, 0x7fff0000, v1, vcc_lo
        s_mov_b32 exec_lo, vcc_lo
        global_load_b32 v2, v4, s[6:7] offset:4 scale_offset
        ds_store_b8 v4, v1
        s_wait_loadcnt 0";
    check(body, |t| if t < 50 { input(t + 1) } else { 0 });
}

#[test]
fn lanes_exchange_values_through_lds_without_a_barrier() {
    let body = "v_lshlrev_b32 v4, 3, v1
        ds_store_b32 v4, v2 offset:8
        ds_store_b32 v4, v3
        ds_load_b32 v2, v4 offset:8
        s_wait_dscnt 0
        v_and_b32 v5, 31, v1
        v_cmp_ne_u32 vcc_lo, 31, v5
        v_cndmask_b32 v2, 0, v2, vcc_lo";
    check_words(&per_lane(body), 32, |t| if t < 31 { input(t + 1) } else { 0 });
}

#[test]
fn lanes_exchange_values_through_global_memory_without_a_barrier() {
    let body = "global_store_b32 v1, v1, s[6:7] scale_offset
        s_wait_storecnt 0
        v_xor_b32 v4, 1, v1
        global_load_b32 v2, v4, s[6:7] scale_offset
        s_wait_loadcnt 0";
    check_words(&per_lane(body), 96, |t| t ^ 1);
}

#[test]
fn a_scalar_load_is_not_moved_past_a_later_store() {
    let body = "s_load_b32 s10, s[6:7], 4096
        s_wait_kmcnt 0
        global_store_b32 v2, v2, s[6:7] offset:4096
        s_wait_storecnt 0
        s_cmp_eq_u32 s8, 9
        s_cbranch_scc1 .Lunused
        v_mov_b32 v2, s10
        .Lunused:";
    check_words(&per_lane(body), 32, |_| input(1024));
}

/// The polling workgroup starts first, so it sees the flag only if it loads anew each time.
#[test]
fn a_polling_load_stays_in_its_loop() {
    let polls = [
        "global_load_b32 v4, v2, s[6:7]\ns_wait_loadcnt 0\nv_readfirstlane_b32 s10, v4",
        "global_load_b32 v4, v2, s[6:7] scope:SCOPE_DEV\ns_wait_loadcnt 0\nv_readfirstlane_b32 s10, v4",
        "global_load_b128 v[4:7], v2, s[6:7] scope:SCOPE_DEV\ns_wait_loadcnt 0\nv_readfirstlane_b32 s10, v4",
        "s_load_b32 s10, s[6:7], 0\ns_wait_kmcnt 0",
    ];
    for poll in polls {
        let code = per_lane(&format!(
            "s_cmp_eq_u32 ttmp9, 0
            s_cbranch_scc1 .Lpoll
            s_movk_i32 s10, 2000
            .Ldelay: s_sleep 1\ns_sub_co_u32 s10, s10, 1\ns_cbranch_scc0 .Ldelay
            v_mov_b32 v4, 42
            global_store_b32 v2, v4, s[6:7] scope:SCOPE_DEV
            s_endpgm
            .Lpoll: {poll}
            s_cmp_eq_u32 s10, 0
            s_cbranch_scc1 .Lpoll
            v_mov_b32 v2, s10"
        ));
        for_each_run(
            &code,
            |run| run.grid([2, 1, 1]).block([64, 1, 1]).args([Arg::zeros(256), Arg::zeros(256)]),
            |outcome, name| assert_eq!(outcome.words(0), [42; 64], "{name}: {poll}"),
        );
    }
}

#[test]
fn stores_are_waited_for_before_a_barrier() {
    let body = "SHARED u32 lds[128];
        if (in[t] & 1) lds[t] = t, in[1024 + t] = 2 * t; else lds[t] = 7;
        SYNC_THREADS();
        out[t] = lds[127 - t] + in[1024 + 127 - t];";
    let expected = |t: u32| if input(t) & 1 == 1 { 3 * t } else { input(1024 + t).wrapping_add(7) };
    let args = [Arg::zeros(512), Arg::words((0..INPUT_WORDS).map(input))];
    for_each_run(
        &c_kernel("", body, "-O2"),
        |run| run.block([128, 1, 1]).args(args.clone()).require_waits_at_barriers(),
        |outcome, name| assert_eq!(outcome.words(0), Vec::from_iter((0..128).rev().map(expected)), "{name}"),
    );
}

#[test]
fn one_flat_access_reaches_scratch_lds_or_global_memory_lane_by_lane() {
    let before = "__attribute__((noinline)) static void add(u32 *p, u32 x) { *p += x; }";
    let body = "SHARED u32 lds[128];
        u32 own[4] = {1, 2, 3, 4};
        lds[t] = 5;
        add(t % 3 == 0 ? &own[t % 4] : t % 3 == 1 ? (u32 *)&lds[t] : &in[t], 1000);
        out[t] = own[t % 4] + 3 * lds[t] + 5 * in[t];";
    for optimisation in ["-O0", "-O2"] {
        check_words(&c_kernel(before, body, optimisation), THREADS, |t| {
            (t % 4 + 1 + 15 + 1000 * (1 + t % 3 * 2)).wrapping_add(input(t).wrapping_mul(5))
        });
    }
}

#[test]
fn dynamic_lds_follows_the_static_part() {
    let source = "extern LDS u32 dynamic[];
        KERNEL void k(u32 *out) {
            SHARED u32 fixed[100];
            fixed[THREAD_X] = 1000 * THREAD_X, dynamic[THREAD_X] = THREAD_X;
            SYNC_THREADS();
            out[THREAD_X] = fixed[99 - THREAD_X] + dynamic[99 - THREAD_X];
        }";
    for_each_run(
        &compile_c(source, Processor::GFX1250, &[]),
        |run| run.block([100, 1, 1]).dynamic_lds(400).args([Arg::zeros(400)]),
        |outcome, name| assert_eq!(outcome.words(0), Vec::from_iter((0..100).rev().map(|t| 1001 * t)), "{name}"),
    );
}

#[test]
fn registers_that_the_target_has_to_spill_get_scratch() {
    let loads: String =
        (10..250).map(|at| format!("global_load_b32 v{at}, v1, s[6:7] offset:{} scale_offset\n", 4 * at)).collect();
    let sums: String = (10..250).map(|at| format!("v_lshl_add_u32 v2, v2, 1, v{at}\n")).collect();
    let reload = "global_load_b32 v2, v1, s[6:7] scale_offset\ns_wait_loadcnt 0";
    let body = format!("{loads} s_wait_loadcnt 0\ns_barrier_signal -1\ns_barrier_wait -1\n{reload}\n{sums}");
    let code = per_lane_with(&body, AsmKernel { vgprs: 256, ..AsmKernel::default() });
    let output = translate(&code, Processor::GFX942, false).bytes;
    assert!(CodeObject::parse(&output).unwrap().kernels()[0].descriptor.private_segment_size > 0);
    check_words(&code, THREADS, |t| (10..250).fold(input(t), |sum, at| (sum << 1).wrapping_add(input(t + at))));
}

#[test]
fn a_stack_that_grows_at_run_time_does_not_overwrite_the_targets_frame() {
    let body = "u32 count = in[0] % 8 + 20;
        volatile u32 *grown = __builtin_alloca(4 * count);
        for (u32 at = 0; at < count; at++) grown[at] = at * t;
        out[t] = grown[count - 1 - t % 5];";
    for optimisation in ["-O0", "-O2"] {
        check_words(&c_kernel("", body, optimisation), THREADS, |t| (input(0) % 8 + 19 - t % 5) * t);
    }
}

/// The array is too long for registers, and short enough for clang to put it in LDS.
const PRIVATE_ARRAY: &str = "SHARED u32 lds[1024];
    t += THREAD_Y * __builtin_amdgcn_workgroup_size_x();
    u32 own[36];
    for (u32 at = 0; at < 36; at++) own[at] = t * at;
    own[in[t] % 36] = 5;
    lds[t] = own[in[t + 1] % 36];
    SYNC_THREADS();
    out[t] = lds[t ^ 1];";

#[test]
fn a_private_array_that_the_compiler_put_in_lds_moves_to_scratch_if_lds_runs_out() {
    let code = c_kernel("", PRIVATE_ARRAY, "-O2");
    assert!(CodeObject::parse(&code).unwrap().kernels()[0].lds_size > Processor::GFX942.max_lds_bytes());
    let value = |t: u32| if input(t) % 36 == input(t + 1) % 36 { 5 } else { t * (input(t + 1) % 36) };
    let args = [Arg::zeros(4096), Arg::words((0..INPUT_WORDS).map(input))];
    for block @ [x, y, _] in [[1024, 1, 1], [10, 7, 1]] {
        let expected = Vec::from_iter((0..x * y).map(|t| value(t ^ 1)));
        for_each_run(
            &code,
            |run| run.block(block).args(args.clone()),
            |outcome, name| assert_eq!(outcome.words(0)[..expected.len()], expected, "{name}"),
        );
    }
}

#[test]
fn reaching_into_another_work_items_moved_array_traps() {
    let code = c_kernel("", &PRIVATE_ARRAY.replace("in[t + 1] % 36", "in[t + 1]"), "-O2");
    let output = translate(&code, Processor::GFX942, false).bytes;
    let run = Run::new(&output, "k").block([2, 1, 1]).args([Arg::zeros(8), Arg::words([0, 45, 0])]);
    assert_eq!(run.fault().kind, waveport_emulate::FaultKind::Trap);
}

#[test]
fn lds_atomics_that_llvm_has_no_name_for_still_work() {
    let body = "v_lshlrev_b32 v4, 2, v1\nv_mov_b32 v5, 0xff0
        ds_store_b32 v4, v3
        ds_rsub_u32 v4, v1
        ds_mskor_rtn_b32 v6, v4, v5, v1
        ds_load_b32 v2, v4
        s_wait_dscnt 0
        v_add_nc_u32 v2, v2, v6";
    check(body, |t| {
        let reversed = t.wrapping_sub(input(t));
        (reversed & !0xff0 | t).wrapping_add(reversed)
    });
}
