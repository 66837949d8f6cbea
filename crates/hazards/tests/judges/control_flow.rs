//! Tests that both judges follow branches, loops, long jumps and calls. The tables are written as in `rules`.

use waveport_hazards::Rule;
use waveport_target::Processor;
use waveport_target::WaveSize::{W32, W64};

use crate::rules::{assert_checker_tells_apart, assert_llvm_tells_apart, cases};
use crate::support::Snippets;

/// In order: a shortcut, a back edge, dead code, clang's long jump, Tensile's long jump backwards, and a callee.
const GFX906: &str = "
lane-select: v_readfirstlane_b32 s4, v0; s_cbranch_scc0 1f; s_nop 7; 1: {s_nop 2}; v_readlane_b32 s5, v1, s4
lane-select: 1: v_readlane_b32 s5, v1, s4; v_readfirstlane_b32 s4, v0; {s_nop 2}; s_cbranch_scc0 1b
m0-read: {s_branch 1f}; s_mov_b32 m0, 0; s_movrels_b32 s0, s1; 1:
lane-select: s_getpc_b64 s[0:1]; 1: s_add_u32 s0, s0, 2f-1b; s_addc_u32 s1, s1, 0; v_readfirstlane_b32 s4, v0; \
    s_setpc_b64 s[0:1]; .long -1; 2: {s_nop 2}; v_readlane_b32 s5, v1, s4
m0-read: s_branch 2f; 1: s_mov_b32 m0, 0; {s_nop 0}; s_movrels_b32 s0, s1; s_endpgm; 2: s_getpc_b64 s[0:1]; \
    s_add_i32 s2, 1b-.-4, 4; s_abs_i32 s2, s2; s_sub_u32 s0, s0, s2; s_subb_u32 s1, s1, 0; s_setpc_b64 s[0:1]
m0-read: s_getpc_b64 s[0:1]; 1: s_add_u32 s0, s0, 2f-1b; s_addc_u32 s1, s1, 0; s_swappc_b64 s[30:31], s[0:1]; \
    s_endpgm; 2: s_mov_b32 m0, 0; {s_nop 0}; s_movrels_b32 s0, s1; s_setpc_b64 s[30:31]";

/// In order: a read in an earlier iteration, a callee, the code after a call, and a long jump.
const GFX1201: &str = "
sgpr-read: 1: s_mov_b32 s4, 0; {s_wait_alu 0xfffe}; s_mov_b32 s0, s4; v_mov_b32 v0, s4; s_cbranch_scc0 1b
sgpr-read: s_call_b64 s[30:31], 1f; s_endpgm; 1: s_mov_b32 s4, 0; {s_wait_alu 0xfffe}; s_mov_b32 s0, s4
sgpr-read: s_swappc_b64 s[30:31], s[0:1]; s_mov_b32 s4, 0; {s_wait_alu 0xfffe}; s_mov_b32 s0, s4
sgpr-read: v_mov_b32 v0, s4; s_mov_b32 s4, 0; s_getpc_b64 s[0:1]; 1: s_add_co_u32 s0, s0, 2f-1b; \
    s_add_co_ci_u32 s1, s1, 0; s_setpc_b64 s[0:1]; 2: {s_wait_alu 0xfffe}; s_mov_b32 s2, s4
load-order: 1: global_load_b32 v1, v[2:3], off; {s_wait_loadcnt 0}; s_cbranch_scc0 1b";

#[test]
fn both_judges_follow_every_path() {
    for (processor, wave, table) in [(Processor::GFX906, W64, GFX906), (Processor::GFX1201, W32, GFX1201)] {
        assert_checker_tells_apart(processor, wave, &cases(&[table]));
        assert_llvm_tells_apart(processor, wave, &cases(&[table]));
    }
}

#[test]
fn a_jump_into_an_instruction_or_out_of_the_code_is_reported() {
    let snippets = ["s_cbranch_scc0 1; s_mov_b32 s0, 0xbf800001", "s_branch -30000", "s_branch 30000"];
    for violations in Snippets::assemble(Processor::GFX1030, W32, &snippets).violations() {
        assert_eq!(Vec::from_iter(violations.iter().map(|violation| violation.rule)), [Rule::Undecodable]);
    }
}

/// A search that followed each path by itself would take 2^2000 steps.
#[test]
fn a_hazard_is_found_across_thousands_of_branches() {
    let code = "v_cmpx_eq_u32 v0, v1; .rept 2000; s_cbranch_scc0 1; s_nop 0; .endr; v_permlane16_b32 v2, v1, s0, s1";
    let violations = Snippets::assemble(Processor::GFX1100, W32, &[code]).violations().concat();
    assert_eq!(Vec::from_iter(violations.iter().map(|violation| violation.rule)), [Rule::CmpxPermlane]);
}
