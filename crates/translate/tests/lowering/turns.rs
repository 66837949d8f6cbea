//! Tests interleaving: two packed waves that wait for each other make progress, and those that never do are not
//! interleaved.

use waveport_translate::Mode;

use crate::support::{THREADS, c_kernel, check, check_words, input, mode, per_lane};

const ATOMICS: &str = "#define LOAD(p) __scoped_atomic_load_n(p, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)
    #define STORE(p, x) __scoped_atomic_store_n(p, x, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP)
    #define WAVE __builtin_amdgcn_readfirstlane(t / 32)";

#[test]
fn two_halves_pass_a_token_back_and_forth() {
    let body = "SHARED u32 token, sum;
        if (t == 0) token = sum = 0;
        SYNC_THREADS();
        u32 seen = 0;
        for (u32 turn = WAVE; turn < 20; turn += 4) {
            while (LOAD(&token) != turn) {}
            seen += sum;
            if (t % 32 == 0) sum += turn, STORE(&token, turn + 1);
        }
        out[t] = seen;";
    for optimisation in ["-O0", "-O2"] {
        let code = c_kernel(ATOMICS, body, optimisation);
        assert_eq!(mode(&code), Mode::Interleaved);
        check_words(&code, THREADS, |t| (t / 32..20).step_by(4).map(|turn| (0..turn).sum::<u32>()).sum());
    }
}

#[test]
fn a_half_waits_for_a_store_that_its_partner_makes_after_the_loop() {
    for waiter in [0, 1] {
        let body = format!(
            "if (WAVE == {waiter}) while (LOAD(&in[1500]) != 77) {{}}
            else STORE(&in[1500], 77);
            out[t] = t + 1;"
        );
        check_words(&c_kernel(ATOMICS, &body, "-O2"), 64, |t| t + 1);
    }
}

#[test]
fn a_half_that_sleeps_before_it_gives_up_lets_its_partner_run() {
    let sleeps = "_Pragma(\"nounroll\") for (u32 i = 0; i < 300; i++) __builtin_amdgcn_s_sleep(127);";
    // The tries are counted at run time, or there is only one and no loop.
    for (waiter, tries) in [(0, "in[0] % 2 + 3"), (0, "1"), (1, "1")] {
        let body = format!(
            "SHARED u32 flag;
            if (t == 0) flag = 0;
            SYNC_THREADS();
            u32 seen = 0;
            if (WAVE == {waiter}) for (u32 left = {tries}; left && !seen; left--) {{ {sleeps} seen = LOAD(&flag); }}
            out[t] = seen;
            if (WAVE != {waiter}) STORE(&flag, 9);"
        );
        check_words(&c_kernel(ATOMICS, &body, "-O2"), 64, |t| if t / 32 == waiter { 9 } else { 0 });
    }
}

#[test]
fn halves_that_leave_one_polling_loop_at_different_times_do_not_block_each_other() {
    let body = "if (t == 0) STORE(&in[1500], 3);
        SYNC_THREADS();
        while (LOAD(&in[1500]) != t / 32) {}
        out[t] = in[1501];
        __builtin_amdgcn_wave_barrier();
        if (t % 32 == 0) in[1501] = t, STORE(&in[1500], t / 32 - 1);
        SYNC_THREADS();
        out[t] += in[1500];";
    check_words(&c_kernel(ATOMICS, body, "-O2"), THREADS, |t| {
        (if t / 32 == 3 { input(1501) } else { (t & !31) + 32 }).wrapping_sub(1)
    });
}

#[test]
fn halves_share_a_lock() {
    let body = "if (t == 0) in[1500] = in[1501] = 0;
        SYNC_THREADS();
        if (t % 32 == 0) {
            while (__scoped_atomic_exchange_n(&in[1500], 1, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)) {}
            in[1501] += t + 1;
            STORE(&in[1500], 0);
        }
        SYNC_THREADS();
        out[t] = in[1501];";
    check_words(&c_kernel(ATOMICS, body, "-O2"), 1024, |_| (0..1024).step_by(32).map(|t| t + 1).sum());
}

#[test]
fn halves_meet_at_different_barrier_instructions() {
    let body = "SHARED u32 lds[128];
        u32 sum = 0;
        if (WAVE & 1) {
            for (u32 round = 0; round < 3; round++) { lds[t] = t * round; SYNC_THREADS(); SYNC_THREADS(); sum += lds[t]; }
        } else {
            for (u32 round = 0; round < 3; round++) { SYNC_THREADS(); sum += lds[t + 32]; lds[t + 32] = 1; SYNC_THREADS(); }
        }
        out[t] = sum;";
    for optimisation in ["-O0", "-O2"] {
        let code = c_kernel(ATOMICS, body, optimisation);
        assert_eq!(mode(&code), Mode::Interleaved);
        check_words(&code, 128, |t| if t / 32 % 2 == 1 { 3 } else { 3 * (t + 32) });
    }
}

#[test]
fn a_barrier_waits_for_the_stores_of_a_half_that_ends_without_it() {
    for stayer in [0, 1] {
        let body = format!(
            "if (WAVE == {stayer}) {{ SYNC_THREADS(); out[t] = in[t ^ 32]; }} else {{ in[t] = t; out[t] = 1; }}"
        );
        check_words(&c_kernel(ATOMICS, &body, "-O2"), 64, |t| if t / 32 == stayer { t ^ 32 } else { 1 });
    }
}

#[test]
fn halves_that_pass_different_numbers_of_barriers_stay_paired_with_the_other_waves() {
    let body = "SHARED u32 clock;
        u32 seen = 0;
        for (u32 round = 0; round < 2 + 2 * WAVE; round++) {
            if (t == 96) clock = round;
            SYNC_THREADS();
            seen += clock;
            SYNC_THREADS();
        }
        out[t] = seen;";
    check_words(&c_kernel(ATOMICS, body, "-O2"), THREADS, |t| (0..2 + t / 32 * 2).sum());
}

#[test]
fn a_half_that_skips_ahead_to_the_next_iteration_does_not_run_a_barrier_alone() {
    let body = "v_lshlrev_b32 v4, 2, v1
        v_xor_b32 v5, 128, v4
        s_mov_b32 s10, 0
        s_mov_b32 s11, 0
        .Lagain:
        s_add_co_u32 s10, s10, 1
        s_cmp_le_u32 s10, s8
        s_cbranch_scc1 .Lagain
        v_add_nc_u32 v6, s11, v1
        ds_store_b32 v4, v6
        s_wait_dscnt 0
        s_barrier_signal -1
        s_barrier_wait -1
        ds_load_b32 v6, v5
        s_wait_dscnt 0
        s_barrier_signal -1
        s_barrier_wait -1
        v_add_nc_u32 v2, v2, v6
        s_add_co_u32 s11, s11, 1
        s_cmp_lt_u32 s11, 3
        s_cbranch_scc1 .Lagain";
    check_words(&per_lane(body), 128, |t| 3 * (t ^ 32) + 3);
}

#[test]
fn work_between_the_parts_of_a_split_barrier_is_kept() {
    let body = "v_lshlrev_b32 v4, 2, v1
        ds_store_b32 v4, v3
        s_wait_dscnt 0
        s_barrier_signal -1
        v_sub_nc_u32 v4, 4 * 112, v4
        global_store_b32 v1, v1, s[6:7] offset:4096 scale_offset
        s_barrier_wait -1
        ds_load_b32 v2, v4
        s_wait_dscnt 0";
    check(body, |t| input(112 - t));
}

#[test]
fn a_wave_may_poll_between_signal_and_wait_for_one_that_is_past_the_barrier() {
    let body = "s_cmp_eq_u32 s8, 0
        s_cbranch_scc1 .Lpoller
        s_barrier_signal -1
        s_barrier_wait -1
        global_store_b32 v2, v2, s[6:7] offset:4096
        s_branch .Ldone
        .Lpoller: s_barrier_signal -1
        .Lagain: global_load_b32 v4, v2, s[6:7] offset:4096
        s_wait_loadcnt 0
        v_cmp_ne_u32 vcc_lo, 0, v4
        s_cbranch_vccnz .Lagain
        s_barrier_wait -1
        .Ldone: v_mov_b32 v2, v1";
    check(body, |t| t);
}

#[test]
fn a_reduction_with_barriers_and_an_early_exit_takes_no_turns() {
    let body = "SHARED u32 lds[128], rounds;
        if (t >= 128) return;
        lds[t] = in[t];
        if (t == 0) rounds = 7;
        SYNC_THREADS();
        for (u32 round = rounds; round-- > 0;) {
            if (t < 1u << round) lds[t] += lds[t + (1 << round)];
            SYNC_THREADS();
        }
        out[t] = lds[0];";
    let code = c_kernel("", body, "-O2");
    assert_eq!(mode(&code), Mode::Packed);
    check_words(&code, 200, |t| if t < 128 { (0..128).map(input).fold(0, u32::wrapping_add) } else { 0 });
}

#[test]
fn a_counted_loop_over_memory_takes_no_turns() {
    let code = c_kernel("", "for (u32 at = t; at < 1000; at += 113) if (in[at] & 4) out[t] += in[at];", "-O2");
    assert_eq!(mode(&code), Mode::Packed);
    check_words(&code, THREADS, |t| {
        (t..1000).step_by(113).map(input).filter(|x| x & 4 != 0).fold(0, u32::wrapping_add)
    });
}

/// Two arms in a row, of which `first` picks one. Wave 1 leaves the first arm early, with `flag` saying whether the
/// second is still to run. `after` follows both.
fn flagged_arms(first: bool, flag: i32, after: &str) -> Vec<u8> {
    let store = "global_store_b32 v1, v2, s[4:5] scale_offset";
    per_lane(&format!(
        "s_load_b32 s10, s[6:7], 0\ns_mov_b32 s11, -1\ns_wait_kmcnt 0
        s_cmp_{}_u32 s10, {}\ns_cbranch_scc1 .Ljoin
        s_mov_b32 s11, {flag}\ns_cmp_eq_u32 s8, 1\ns_cbranch_scc1 .Ljoin
        v_mov_b32 v2, 1\n{store}\ns_mov_b32 s11, 0
        .Ljoin: s_and_b32 vcc_lo, exec_lo, s11\ns_cbranch_vccz .Lend
        s_barrier_signal -1\ns_barrier_wait -1\nv_mov_b32 v2, 2\n{store}
        .Lend: {after}",
        if first { "lg" } else { "eq" },
        input(0)
    ))
}

#[test]
fn halves_that_part_in_one_arm_of_an_if_take_no_turns_in_the_other() {
    for first in [false, true] {
        let code = flagged_arms(first, 0, "s_endpgm");
        assert_eq!(mode(&code), Mode::Packed);
        check_words(&code, THREADS, |t| if first { (t / 32 != 1).into() } else { 2 });
    }
}

#[test]
fn a_half_still_runs_the_arm_that_its_flag_asks_for_and_what_follows_both() {
    check_words(&flagged_arms(true, -1, "s_endpgm"), THREADS, |t| if t / 32 == 1 { 2 } else { 1 });
    check_words(&flagged_arms(true, 0, "v_add_nc_u32 v2, 10, v2"), THREADS, |t| if t / 32 == 1 { 10 } else { 11 });
}

#[test]
fn a_binary_search_takes_no_turns() {
    for middle in ["(low + high) / 2", "low + (high - low) / 2"] {
        let body = format!(
            "SHARED u32 squares[128];
            for (u32 at = t; at < 128; at += {THREADS}) squares[at] = at * at;
            SYNC_THREADS();
            u32 low = t % 3, high = t, wanted = in[t] % 9000;
            while (low < high) {{
                u32 middle = {middle};
                if (squares[middle] < wanted) low = middle + 1; else high = middle;
            }}
            out[t] = low;"
        );
        let code = c_kernel("", &body, "-O2");
        assert_eq!(mode(&code), Mode::Packed, "{middle}");
        check_words(&code, THREADS, |t| (t % 3..t).find(|at| at * at >= input(t) % 9000).unwrap_or(t));
    }
}

#[test]
fn a_search_that_can_stand_still_waits_for_the_other_half() {
    for waiter in [0, 1] {
        let body = format!(
            "u32 low = t, high = t + 1;
            if (WAVE == {waiter}) while (low < high) {{
                u32 middle = (low + high) / 2;
                if (LOAD(&in[1500]) != 77) low = middle; else high = middle;
            }} else STORE(&in[1500], 77);
            out[t] = high;"
        );
        check_words(&c_kernel(ATOMICS, &body, "-O2"), 64, |t| t + u32::from(t / 32 != waiter));
    }
}
