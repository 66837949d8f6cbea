//! Tests traps on a processor that may ignore `s_trap`.

use waveport_emulate::FaultKind;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, Run, assemble, translate};

use crate::support::c_kernel;

fn traps(code: &[u8], first_input: u32) -> bool {
    let outcome = Run::new(code, "k").args([Arg::zeros(4), Arg::words([first_input])]).attempt();
    outcome.inspect_err(|fault| assert!(matches!(fault.kind, FaultKind::Trap), "{fault}")).is_err()
}

#[test]
fn gfx1100_runs_past_a_bare_trap_but_not_past_clangs() {
    let bare = |processor| assemble(processor, &AsmKernel { body: "s_trap 2", pointers: 2, ..AsmKernel::default() });
    assert!(!traps(&bare(Processor::GFX1100), 0));
    assert!(traps(&bare(Processor::GFX1151), 0));
    assert!(traps(&c_kernel(Processor::GFX1100, "", "__builtin_trap();", &[]), 0));
}

#[test]
fn every_kind_of_trap_stops_a_translation_for_gfx1100() {
    let to_gfx1100 = |body| translate(&c_kernel(Processor::GFX1250, "", body, &[]), Processor::GFX1100);
    assert!(traps(&to_gfx1100("__builtin_trap();"), 0));
    let on_seven = to_gfx1100("if (in[t] == 7) __builtin_trap(); out[t] = 1;");
    assert_eq!([6, 7].map(|input| traps(&on_seven, input)), [false, true]);

    // The lifter handles this conversion only in the rounding mode 0.
    let body = "s_load_b64 s[2:3], s[0:1], 8\ns_wait_kmcnt 0\ns_load_b32 s2, s[2:3], 0\ns_wait_kmcnt 0
        s_setreg_b32 hwreg(1, 2, 2), s2\nv_cvt_pk_f16_f32 v1, v0, v0";
    let checked = assemble(Processor::GFX1250, &AsmKernel { body, pointers: 2, ..AsmKernel::default() });
    let checked = translate(&checked, Processor::GFX1100);
    assert_eq!([0, 1].map(|rounding| traps(&checked, rounding)), [false, true]);
}
