//! Tests LDS accesses that are out of range on purpose.

use waveport_emulate::FaultKind;
use waveport_target::Processor;
use waveport_testkit::{Arg, Run, translate, translations};

use crate::support::{THREADS, c_kernel, input, processors};

/// C for [`c_kernel`], with `size` bytes of LDS. It stores, adds and loads at `size`, near there and far away.
/// Only the word in range may count, so each work-item's result is its input.
pub fn probes(size: u32) -> String {
    format!(
        "u32 zero = in[0] - {}u;
        #define AT(address) ((volatile LDS u32 *)(zero + (address)))
        *AT({size} - 4 - 4 * t) = in[t];
        u32 places[] = {{{size} + 4 * t, {size} + 508 + 4 * t, 0xf00000 + 4 * t, -4 - 4 * t}}, sum = 0;
        for (int i = 0; i < 4; i++) *AT(places[i]) = 7;
        SYNC_THREADS();
        for (int i = 0; i < 4; i++) sum += __atomic_fetch_add(AT(places[i]), 3, __ATOMIC_RELAXED);
        SYNC_THREADS();
        for (int i = 0; i < 4; i++) sum += *AT(places[i]);
        out[GROUP_X * {THREADS} + t] = sum + *AT({size} - 4 - 4 * t);",
        input(0)
    )
}

fn launch(code: &[u8], lds: u32) -> Run<'_> {
    let args = [Arg::zeros(4 * THREADS as usize), Arg::words((0..1024).map(input))];
    Run::new(code, "k").block([THREADS, 1, 1]).dynamic_lds(lds).args(args).seed(1)
}

#[test]
fn a_load_gives_zero_and_a_store_is_dropped_also_where_the_target_has_larger_blocks_of_lds() {
    for (source, size, targets) in [
        (Processor::GFX90A, 1536, "gfx942 gfx950 gfx1030 gfx1201"),
        (Processor::GFX942, 65536, "gfx950"),
        (Processor::GFX1010, 512, "gfx950 gfx1100 gfx1250"),
        (Processor::GFX1250, 2048, "gfx942 gfx950"),
    ] {
        let code = c_kernel(source, "", &probes(size), &[]);
        let translations = processors(targets).flat_map(|target| translations(&code, target));
        for (target, code) in [(source.to_string(), code.clone())].into_iter().chain(translations) {
            let results = launch(&code, size).allow_lds_out_of_range().finish().words(0);
            assert_eq!(results, Vec::from_iter((0..THREADS).map(input)), "{source} on {target}");
            let fault = launch(&code, size).fault();
            assert!(matches!(fault.kind, FaultKind::OutsideLds { .. }), "{source} on {target}: {fault}");
        }
    }
}

#[test]
fn private_arrays_that_move_to_scratch_leave_far_addresses_out_of_range() {
    let body = "u32 own[20];
        for (u32 i = 0; i < 20; i++) own[i] = in[i] + t;
        volatile LDS u32 *far = (LDS u32 *)0xf00000 + t;
        *far = 7;
        own[in[t] % 20] = 0;
        out[t] = own[(in[t] + t % 2) % 20] + *far;";
    let code = c_kernel(Processor::GFX1250, "", body, &["-mllvm", "-disable-promote-alloca-to-vector"]);
    assert!(waveport_object::CodeObject::parse(&code).unwrap().kernels()[0].lds_size > 65536);
    let expected = |t: u32| if t.is_multiple_of(2) { 0 } else { input(input(t).wrapping_add(1) % 20).wrapping_add(t) };
    let results = launch(&translate(&code, Processor::GFX942), 0).allow_lds_out_of_range().finish().words(0);
    assert_eq!(results, Vec::from_iter((0..THREADS).map(expected)));
}
