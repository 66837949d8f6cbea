//! Tests the paths that only compiled code has. `Run` compares each launch with the interpreter's, on each kind of host
//! code, so the other tests cover the instructions themselves.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use waveport_emulate::{FaultKind, HostCode};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble, compile_c};

const BYTES: u32 = 2048;
const ROUNDS: u32 = 60;

#[test]
fn this_machine_runs_compiled_code() {
    assert!(HostCode::available().next().is_some(), "without AVX2, the tests compare the interpreter with nothing");
}

/// Offsets of one size for 64 lanes, in the patterns that kernels use. `u32::MAX` leaves a lane out.
fn pattern(random: &mut SmallRng, size: u32) -> Vec<u32> {
    let (unit, last) = (size.min(4), BYTES - size);
    let stride = *[0, size, size, 2 * size, unit, 68].choose(random).unwrap();
    let (period, is_reversed) = (1 << random.random_range(1..7), random.random_bool(0.1));
    let start = *[0, last, last - 31 * size, random.random_range(0..=last) / unit * unit].choose(random).unwrap();
    let [absent, stray] = [(); 2].map(|()| *[0.0, 0.0, 0.05, 0.5].choose(random).unwrap());
    let offset = |lane: u32| match () {
        () if random.random_bool(absent) => u32::MAX,
        () if random.random_bool(stray) => random.random_range(0..=last) / unit * unit,
        () => (start + stride * (if is_reversed { 63 - lane } else { lane } % period)).min(last),
    };
    (0..64).map(offset).collect()
}

#[test]
fn loads_and_stores_of_every_size_follow_any_pattern_of_addresses() {
    let mut random = SmallRng::seed_from_u64(1);
    let data = Vec::from_iter((0..BYTES).map(|_| random.random::<u8>()));
    for (processor, size) in
        [Processor::GFX1100, Processor::GFX942].into_iter().flat_map(|it| [1, 2, 4, 8, 12, 16].map(|size| (it, size)))
    {
        // Each round has instructions of its own, so that one pattern does not decide how the next is loaded.
        let source = format!(
            "#define COPY(to, from) __builtin_memcpy(__builtin_assume_aligned(to, {unit}), __builtin_assume_aligned(from, {unit}), {size})
            KERNEL void k(u8 *data, u32 *offsets, u8 *loaded, u8 *stored) {{
              SHARED u8 tile[{BYTES}] __attribute__((aligned(16)));
              for (u32 i = THREAD_X; i < {BYTES}; i += 64) tile[i] = data[i];
              SYNC_THREADS();
              _Pragma(\"unroll\") for (u32 round = 0; round < {ROUNDS}; round++) {{
                u32 item = 64 * round + THREAD_X, offset = offsets[item];
                if (offset == -1) continue;
                COPY(loaded + 32 * item, data + offset);
                COPY(loaded + 32 * item + 16, (u8 *)tile + offset);
                COPY(stored + {BYTES} * round + offset, data + offset);
              }}
            }}",
            unit = size.min(4)
        );
        let offsets = Vec::from_iter((0..ROUNDS).flat_map(|_| pattern(&mut random, size)));
        let (mut loaded, mut stored) = (vec![0; 32 * offsets.len()], vec![0; (BYTES * ROUNDS) as usize]);
        let args = [
            Arg::Buffer(data.clone()),
            Arg::words(offsets.clone()),
            Arg::Buffer(loaded.clone()),
            Arg::Buffer(stored.clone()),
        ];
        let outcome =
            Run::new(&compile_c(&source, processor, &[]), "k").block([64, 1, 1]).args(args).race_free().finish();
        for (item, &offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != u32::MAX) {
            let bytes = &data[offset as usize..][..size as usize];
            [0, 16].into_iter().for_each(|half| loaded[32 * item + half..][..bytes.len()].copy_from_slice(bytes));
            stored[item / 64 * BYTES as usize + offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        assert!(outcome.buffers[2] == loaded && outcome.buffers[3] == stored, "{size} bytes on {processor}");
    }
}

/// Runs a loop of 300 rounds, with the round in `s6`, a pointer in `s[8:9]` and four times the lane in `v1`.
fn fault_in_loop(body: &str) -> (FaultKind, String) {
    let body = &format!(
        "s_load_b64 s[8:9], s[0:1], 0\n v_lshlrev_b32 v1, 2, v0\n s_mov_b32 s6, 0\n s_waitcnt 0
        again: {body}\n s_add_u32 s6, s6, 1\n s_cmp_lt_u32 s6, 300\n s_cbranch_scc1 again"
    );
    let code = assemble(Processor::GFX1100, &AsmKernel { body, lds: 1024, ..AsmKernel::default() });
    let fault = Run::new(&code, "k").block([32, 1, 1]).args([Arg::zeros(1024)]).fault();
    (fault.kind, fault.place.unwrap().instruction)
}

#[test]
fn the_first_lane_that_leaves_its_buffer_or_lds_faults_in_a_hot_loop() {
    let (kind, at) = fault_in_loop("ds_load_b32 v2, v1\n v_add_nc_u32 v1, 4, v1\n s_waitcnt 0");
    assert_eq!((kind, &*at), (FaultKind::OutsideLds { address: 1024, bytes: 4, size: 1024 }, "ds_load_b32 v2, v1"));
    for access in ["global_load_b32 v2, v1, s[8:9]", "global_store_b32 v1, v2, s[8:9]"] {
        let (kind, at) = fault_in_loop(&format!("{access}\n v_add_nc_u32 v1, 4, v1\n s_waitcnt 0"));
        assert!(kind.to_string().ends_with("at offset 1024 of one of 1024 bytes") && at == access, "{kind}");
    }
}

#[test]
fn a_wait_that_one_late_round_skips_is_missed() {
    let body = "global_load_b32 v2, v1, s[8:9]\n global_load_b32 v3, v1, s[8:9]\n s_waitcnt vmcnt(1)
                s_cmp_eq_u32 s6, 250\n s_cbranch_scc1 use\n s_waitcnt vmcnt(0)
           use: v_mov_b32 v4, v2\n v_mov_b32 v5, v3";
    assert_eq!(
        fault_in_loop(body),
        (FaultKind::UsedBeforeWait { register: "v3".into() }, "v_mov_b32_e32 v5, v3".into())
    );
}
