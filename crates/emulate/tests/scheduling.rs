//! Tests that waves that wait for each other make progress, and that a deadlock is reported.

use std::collections::HashSet;

use waveport_emulate::{Execution, Fault, FaultKind, HostCode};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Outcome, PROCESSORS, Run, assemble, compile_c};

const ATOMICS: &str = "
    #define GET(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define SET(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
";

/// The reference, and then threads with and without compiled code.
fn executions() -> impl Iterator<Item = Execution> {
    let threaded = |host_code| Execution { threads: 3.try_into().unwrap(), host_code, hot_after: 3 };
    [Execution::REFERENCE, threaded(None), threaded(HostCode::available().last())].into_iter()
}

trait Everywhere {
    /// All executions must leave the same first word in the first buffer.
    fn finish_everywhere(&self) -> Outcome;
    fn fault_everywhere(&self) -> Fault;
}

impl Everywhere for Run<'_> {
    fn finish_everywhere(&self) -> Outcome {
        let first_word = |outcome: &Outcome| outcome.buffers.first().map(|buffer| buffer[..4].to_vec());
        let outcomes = executions().map(|execution| self.clone().execution(execution).finish());
        outcomes
            .reduce(|earlier, later| Some(later).filter(|it| first_word(it) == first_word(&earlier)).unwrap())
            .unwrap()
    }

    fn fault_everywhere(&self) -> Fault {
        let faults = executions().map(|execution| self.clone().execution(execution).fault());
        faults.reduce(|earlier, later| Some(later).filter(|it| it.kind == earlier.kind).unwrap()).unwrap()
    }
}

fn compile(body: &str, processor: Processor) -> Vec<u8> {
    compile_c(&format!("{ATOMICS} KERNEL void k(u32 *p) {{ {body} }}"), processor, &[])
}

#[test]
fn a_barrier_orders_lds_between_all_waves_of_the_largest_workgroup() {
    let body = "SHARED u32 tile[1024]; tile[THREAD_X] = GLOBAL_X; SYNC_THREADS(); p[GLOBAL_X] = tile[1023 - THREAD_X];";
    for processor in PROCESSORS {
        let code = compile(body, processor);
        let outcome = Run::new(&code, "k")
            .grid([3, 1, 1])
            .block([1024, 1, 1])
            .args([Arg::zeros(4 * 3072)])
            .race_free()
            .finish_everywhere();
        assert!(outcome.words(0).into_iter().eq((0..3072).map(|item| item ^ 1023)), "{processor}");
    }
}

#[test]
fn a_wave_that_has_ended_does_not_hold_up_a_barrier() {
    for processor in PROCESSORS {
        let code = compile("if (THREAD_X >= 64) return; SYNC_THREADS(); *p = 1;", processor);
        assert_eq!(Run::new(&code, "k").block([256, 1, 1]).args([Arg::zeros(4)]).finish_everywhere().words(0), [1]);
    }
}

#[test]
fn waves_take_turns_through_memory() {
    let body = "if (THREAD_X % 64) return;
                for (u32 turn = THREAD_X / 64; turn < 40; turn += 2) { while (GET(p) != turn); SET(p, turn + 1); }";
    for processor in PROCESSORS {
        let code = compile(body, processor);
        assert_eq!(Run::new(&code, "k").block([128, 1, 1]).args([Arg::zeros(4)]).finish_everywhere().words(0), [40]);
    }
}

#[test]
fn every_workgroup_can_wait_for_the_one_after_it() {
    let body = "while (GET(p) != 99 - GROUP_X) __builtin_amdgcn_s_sleep(1); SET(p, 100 - GROUP_X);";
    for processor in PROCESSORS {
        let code = compile(body, processor);
        assert_eq!(Run::new(&code, "k").grid([100, 1, 1]).args([Arg::zeros(4)]).finish_everywhere().words(0), [100]);
    }
}

#[test]
fn a_spinner_that_changes_memory_does_not_keep_later_workgroups_out() {
    let code =
        compile("if (GROUP_X == 29) SET(p, 1); while (!GET(p)) __sync_fetch_and_add(p + 1, 1);", Processor::GFX942);
    assert_eq!(Run::new(&code, "k").grid([30, 1, 1]).args([Arg::zeros(8)]).finish_everywhere().words(0)[0], 1);
}

#[test]
fn the_first_workgroup_can_wait_for_a_grid_larger_than_the_device() {
    let code = compile("if (GROUP_X) __sync_fetch_and_add(p, 1); else while (GET(p) != 49999);", Processor::GFX1250);
    assert_eq!(Run::new(&code, "k").grid([50_000, 1, 1]).args([Arg::zeros(4)]).finish_everywhere().words(0), [49_999]);
}

#[test]
fn the_largest_grid_starts_without_room_for_all_its_workgroups() {
    let code = compile("if (GROUP_X == 1000) __builtin_trap();", Processor::GFX942);
    let fault = Run::new(&code, "k").grid([u32::MAX; 3]).args([Arg::zeros(4)]).fault_everywhere();
    assert_eq!((fault.kind, fault.place.unwrap().workgroup), (FaultKind::Trap, [1000, 0, 0]));
}

#[test]
fn spinning_on_memory_that_nothing_will_change_is_a_deadlock() {
    for processor in PROCESSORS {
        for body in [
            "while (!GET(p));",
            "while (__atomic_exchange_n(p, 1, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(2);",
            "while (!GET(p)) SYNC_THREADS();",
            "if (THREAD_X < 64) while (!GET(p)); SYNC_THREADS(); SET(p, 1);",
        ] {
            let code = compile(body, processor);
            let fault =
                Run::new(&code, "k").grid([2, 1, 1]).block([128, 1, 1]).args([Arg::zeros(4)]).fault_everywhere();
            assert_eq!(fault.kind, FaultKind::SpinDeadlock { unstarted: 0 }, "{processor}: {body}");
        }
    }
}

#[test]
fn waiting_at_a_barrier_without_arriving_is_a_deadlock() {
    let code =
        assemble(Processor::GFX1250, &AsmKernel { body: "s_barrier_wait -1", pointers: 0, ..AsmKernel::default() });
    let fault = Run::new(&code, "k").block([64, 1, 1]).fault_everywhere();
    assert_eq!(fault.kind, FaultKind::BarrierDeadlock);
    assert!(fault.place.unwrap().instruction.starts_with("s_barrier_wait"));
}

#[test]
fn a_long_computation_without_stores_is_no_deadlock() {
    let code = compile("u32 x = *p; for (u32 i = 0; i < 100000; i++) x = x * x + i; *p = x;", Processor::GFX1250);
    let expected = (0..100_000).fold(3, |x: u32, i| x.wrapping_mul(x).wrapping_add(i));
    assert_eq!(Run::new(&code, "k").args([Arg::words([3])]).finish_everywhere().words(0), [expected]);
}

#[test]
fn a_wave_that_repeats_itself_between_barriers_is_no_deadlock_while_another_counts() {
    let body = "v_readfirstlane_b32 s5, v0
                s_mov_b32 s6, 0
                v_mov_b32 v1, 0
                ds_write_b32 v1, v1
                s_waitcnt lgkmcnt(0)
                s_cmp_eq_u32 s5, 0
                s_cbranch_scc1 counter
        dawdle: s_add_u32 s6, s6, 1
                s_cmp_lt_u32 s6, 100
                s_sleep 1
                s_cbranch_scc1 dawdle
                s_mov_b32 s6, 0
                s_barrier
                ds_read_b32 v2, v1
                s_waitcnt lgkmcnt(0)
                v_cmp_eq_u32 vcc, 0, v2
                s_cbranch_vccnz dawdle
                s_endpgm
       counter: s_barrier
                s_add_u32 s6, s6, 1
                s_cmp_lt_u32 s6, 200
                s_cbranch_scc1 counter
                v_mov_b32 v2, 1
                ds_write_b32 v1, v2";
    let code = assemble(Processor::GFX942, &AsmKernel { body, pointers: 0, lds: 4, ..AsmKernel::default() });
    Run::new(&code, "k").block([128, 1, 1]).finish_everywhere();
}

#[test]
fn waiting_for_the_clock_is_no_deadlock() {
    let body = "u64 end = __builtin_readcyclecounter() + 400000; while (__builtin_readcyclecounter() < end); *p = 1;";
    let code = compile(body, Processor::GFX942);
    assert_eq!(Run::new(&code, "k").args([Arg::zeros(4)]).finish_everywhere().words(0), [1]);
}

/// Whether eight seeds give eight results, and one seed always the same.
fn depends_on_the_seed_alone(run: &Run<'_>) -> bool {
    let result = |seed| run.clone().seed(seed).finish().buffers;
    (0..8).map(result).collect::<HashSet<_>>().len() == 8 && result(3) == result(3)
}

#[test]
fn the_seed_decides_the_order_of_waves() {
    let code = compile("p[1 + __sync_fetch_and_add(p, 1)] = GLOBAL_X;", Processor::GFX1250);
    assert!(depends_on_the_seed_alone(
        &Run::new(&code, "k").grid([2, 1, 1]).block([256, 1, 1]).args([Arg::zeros(4096)])
    ));
}

#[test]
fn registers_lds_and_scratch_start_as_seeded_garbage() {
    for read in ["", "v_mov_b32 v2, s40", "ds_read_b32 v2, v0", "scratch_load_dword v2, v0, off"] {
        let body =
            &format!("s_load_dwordx2 s[8:9], s[0:1], 0\n {read}\n s_waitcnt 0\n global_store_dword v0, v2, s[8:9]");
        let code = assemble(Processor::GFX942, &AsmKernel { body, lds: 4, scratch: 4, ..AsmKernel::default() });
        assert!(depends_on_the_seed_alone(&Run::new(&code, "k").args([Arg::zeros(4)])), "{read}");
    }
}

#[test]
fn waves_that_keep_in_step_all_load_before_any_stores_what_it_has_loaded() {
    // A second barrier is missing between the load and the store.
    let body = "SHARED volatile u32 tile[256]; tile[THREAD_X] = THREAD_X; SYNC_THREADS();
                tile[THREAD_X] = tile[255 - THREAD_X + p[THREAD_X]] + 1000; SYNC_THREADS(); p[THREAD_X] = tile[THREAD_X];";
    for processor in PROCESSORS {
        let code = compile(body, processor);
        let launch = |seed| Run::new(&code, "k").block([256, 1, 1]).args([Arg::zeros(1024)]).seed(seed);
        let is_right = |run: Run<'_>| run.finish().words(0).into_iter().eq((1000..1256).rev());
        assert!((0..30).all(|seed| is_right(launch(seed).keep_waves_in_step())), "{processor}");
        assert!(
            executions().all(|execution| is_right(launch(0).keep_waves_in_step().execution(execution))),
            "{processor}"
        );
        assert!(!(0..30).all(|seed| is_right(launch(seed))), "{processor}");
    }
}

#[test]
fn atomics_of_different_threads_lose_nothing() {
    let body = "for (u32 i = 0; i < 40; i++) {
                  __sync_fetch_and_add(p, 1);
                  __sync_fetch_and_add((u64 *)p + 1, 0x100000001);
                  __scoped_atomic_fetch_add((float *)p + 1, 1.0f, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
                }";
    let (code, count) = (compile(body, Processor::GFX942), 100 * 128 * 40);
    for execution in executions() {
        let run = Run::new(&code, "k").grid([100, 1, 1]).block([128, 1, 1]).args([Arg::zeros(16)]).execution(execution);
        assert_eq!(run.finish().words(0), [count, (count as f32).to_bits(), count, count], "{execution:?}");
    }
}

#[test]
fn a_lock_protects_plain_accesses_between_threads() {
    let body = "for (u32 i = 0; i < 50; i++) {
                  while (__atomic_exchange_n(p + 1, 1, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(1);
                  *p += 1;
                  SET(p + 1, 0);
                }";
    for processor in PROCESSORS {
        let code = compile(body, processor);
        assert_eq!(Run::new(&code, "k").grid([60, 1, 1]).args([Arg::zeros(8)]).finish_everywhere().words(0), [3000, 0]);
    }
}

#[test]
fn a_deadlock_of_many_waves_on_several_threads_is_reported() {
    let code = compile("while (!GET(p));", Processor::GFX1100);
    let fault = Run::new(&code, "k").grid([9, 1, 1]).block([256, 1, 1]).args([Arg::zeros(4)]).fault_everywhere();
    assert_eq!(fault.kind, FaultKind::SpinDeadlock { unstarted: 0 });
}

#[test]
fn a_fault_on_one_thread_ends_the_workgroups_that_wait_on_others() {
    let code =
        compile("if (GROUP_X == 7) p[1 << 20] = 1; while (!GET(p)) __sync_fetch_and_add(p + 1, 1);", Processor::GFX942);
    let fault = Run::new(&code, "k").grid([8, 1, 1]).args([Arg::zeros(8)]).fault_everywhere();
    assert!(matches!(fault.kind, FaultKind::Memory(_)) && fault.place.unwrap().workgroup == [7, 0, 0]);
}

#[test]
fn each_workgroup_of_a_long_grid_runs_once_with_its_own_ids() {
    let body = "u32 group = (GROUP_Z * 7 + GROUP_Y) * 300 + GROUP_X, item = (THREAD_Z * 3 + THREAD_Y) * 5 + THREAD_X;
                p[group * 45 + item] += group * 45 + item;";
    let (code, items) = (compile(body, Processor::GFX1100), 300 * 7 * 2 * 45);
    for execution in executions() {
        let run =
            Run::new(&code, "k").grid([300, 7, 2]).block([5, 3, 3]).args([Arg::zeros(4 * items)]).execution(execution);
        assert!(run.finish().words(0).into_iter().eq(0..items as u32), "{execution:?}");
    }
}
