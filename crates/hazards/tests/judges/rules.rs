//! Breaks and keeps each rule in a few instructions.
//!
//! A line of a table names a rule and gives the code. `{wait}` is left out to break the rule, or is one wait state
//! shorter if it is an `s_nop`. `{wrong|right}` has both versions.

use waveport_hazards::Rule;
use waveport_target::WaveSize::{W32, W64};
use waveport_target::{Processor, WaveSize};

use crate::support::{Snippets, is_in_hazard_passes};

const GFX9: &str = "
sgpr-to-memory: v_readfirstlane_b32 s4, v0; {s_nop 4}; global_load_dword v1, v2, s[4:5]
sgpr-to-memory: v_cmpx_eq_u32 vcc, v0, v1; s_mov_b32 s0, 0; {s_nop 3}; buffer_load_dword v1, off, s[4:7], 0
dpp-source: v_mov_b32 v1, 0; {s_nop 1}; v_mov_b32_dpp v2, v1 row_shl:1
dpp-source: v_cmpx_eq_u32 vcc, v0, v1; {s_nop 4}; v_mov_b32_dpp v2, v1 row_shl:1
div-fmas-vcc: v_div_scale_f32 v1, vcc, v2, v2, v3; {s_nop 3}; v_div_fmas_f32 v4, v5, v6, v7
lane-select: v_readfirstlane_b32 s4, v0; {s_nop 3}; v_readlane_b32 s5, v1, s4
hardware-register: s_setreg_b32 hwreg(HW_REG_MODE), s0; {s_nop 1}; s_getreg_b32 s1, hwreg(HW_REG_MODE, 0, 4)
m0-read: s_mov_b32 m0, 0; {s_nop 0}; s_movrels_b32 s0, s1
m0-read: s_mov_b32 m0, 0; {s_nop 0}; buffer_load_dword off, s[4:7], 0 lds
soft-clause: s_load_dword s4, s[0:1], 0; {s_nop 0}; s_load_dword s0, s[2:3], 0
soft-clause: global_load_dword v2, v[2:3], off; {s_nop 0}; global_load_dword v4, v[0:1], off
soft-clause: global_load_dword v4, v[2:3], off; {s_nop 0}; global_store_dword v[0:1], v5, off
stale-vccz: s_mov_b32 vcc_lo, 0; {s_mov_b64 vcc, vcc}; s_cbranch_vccz 0
scratch-offset: scratch_load_dword v0, off, s2 offset:{-4|4}
constant-bus: .long {0xd1010000, 0x401|0xd1010000, 0x201}
constant-bus: .long {0x00000200|0x00000300}
undecodable: .long {0xffffffff|0xbf800000}";

const GFX906: &str = "
store-data: global_store_dwordx4 v[0:1], v[4:7], off; {s_nop 0}; v_mov_b32 v7, 0
store-data: buffer_store_dwordx3 v[4:6], off, s[4:7], {0|s0}; v_mov_b32 v4, 0
barrier-drain: global_store_dword v[0:1], v4, off; s_waitcnt {lgkmcnt(0)|vmcnt(0)}; s_barrier
barrier-drain: ds_write_b32 v0, v1; s_waitcnt lgkmcnt({1|0}); s_barrier";

const GFX908: &str = "
mfma-input: v_mov_b32 v0, 0; {s_nop 1}; v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]
mfma-result: v_mfma_f32_16x16x4f32 a[0:3], v0, v1, a[0:3]; s_nop 3; {s_nop 5}; v_accvgpr_read_b32 v2, a1
mfma-accumulator: v_mfma_f32_16x16x4f32 a[0:3], v0, v1, a[4:7]; {s_nop 4}; v_accvgpr_write_b32 a5, v2
accumulator-move: v_accvgpr_write_b32 a0, v2; {s_nop 2}; v_accvgpr_read_b32 v3, a0
accumulator-move: v_accvgpr_read_b32 v3, a0; {s_nop 1}; ds_write_b32 v0, v3
accumulator-move: v_mov_b32 v3, 0; v_accvgpr_read_b32 v4, a0; {s_nop 0}; ds_write_b32 v0, v3
mfma-constant: .long 0xd3c20000, {0x02020300|0x04020300}";

const GFX90A: &str = "
mfma-result: v_mfma_f32_32x32x8f16 a[0:15], v[0:1], v[2:3], a[0:15]; s_nop 15; {s_nop 2}; v_accvgpr_read_b32 v4, a3
mfma-result: v_mfma_f32_16x16x4f32 a[0:3], v0, v1, a[0:3]; {s_nop 7}; v_mfma_f32_16x16x4f32 a[2:5], v0, v1, a[2:5]
mfma-result: v_mfma_f64_16x16x4f64 v[8:15], v[0:1], v[2:3], v[8:15]; s_nop 15; {s_nop 1}; ds_write_b32 v0, v8
mfma-accumulator: v_mfma_f32_16x16x4f32 v[4:7], v0, v1, v[8:11]; {s_nop 6}; v_mov_b32 v9, 0
dot-result: v_dot2_f32_f16 v0, v1, v2, v0; v_dot2_f32_f16 v0, v1, v2, v0; {s_nop 2}; v_mov_b32 v3, v0
double-mfma: v_mfma_f64_4x4x4f64 v[8:9], v[0:1], v[2:3], v[8:9]; {s_nop 1}; v_fma_f64 v[4:5], v[0:1], v[0:1], v[0:1]
double-mfma: v_mov_b32 v5, 0; v_mfma_f64_4x4x4f64 v[8:9], v[0:1], v[2:3], v[8:9]; {s_nop 0}; ds_write_b32 v0, v5
shift-amount: v_lshlrev_b64 v[0:1], {v63|v62}, v[2:3]
illegal-operand: .long 0xdc548000, {0x017f0002|0x007f0002}";

const GFX942: &str = "
store-data: global_store_dwordx4 v[0:1], v[4:7], off; {s_nop 1}; v_mov_b32 v7, 0
trans-forwarding: v_rcp_f32 v1, v0; {s_nop 0}; v_add_f32 v2, v1, v1
partial-result: v_add_u16_sdwa v1, v2, v3 dst_sel:WORD_1; {s_nop 0}; v_mov_b32 v4, v1
sgpr-forwarding: v_cmp_eq_u32 vcc, v0, v1; {s_nop 1}; v_cndmask_b32 v2, v3, v4, vcc
lane-access: v_mov_b32 v1, 0; {s_nop 0}; v_readfirstlane_b32 s0, v1
lane-access: v_cmpx_eq_u32 vcc, v0, v1; {s_nop 3}; v_writelane_b32 v2, s0, 0
mfma-result: v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], v[4:7]; {s_nop 6}; v_mov_b32 v8, v4
mfma-result: v_mfma_f32_16x16x4_f32 v[4:7], v0, v1, v[4:7]; {s_nop 9}; v_mov_b32 v8, v4
dot-select: .long {0xd3a34800|0xd3a34000}, 0x1c0e0501
fp8-conversion: {v_cvt_f32_fp8_e32|v_cvt_f32_fp8_sdwa} v0, v1";

const GFX950: &str = "
permlane-swap: v_mov_b32 v1, 0; {s_nop 1}; v_permlane32_swap_b32 v1, v2
mfma-result: v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], v[4:7]; {s_nop 7}; v_mov_b32 v8, v4
mfma-result: v_mfma_f64_16x16x4_f64 v[8:15], v[0:1], v[2:3], v[8:15]; s_nop 15; {s_nop 2}; v_mov_b32 v4, v8";

const GFX1010: &str = "
memory-to-scalar-write: global_load_dword v1, v2, s[4:5]; s_nop 9; {s_waitcnt_depctr 0xffe3}; s_mov_b32 s4, 0
memory-to-scalar-write: ds_write_b32 v0, v1; {v_nop}; s_mov_b32 exec_lo, -1
scalar-load-to-vector-write: s_load_dword s4, s[0:1], 0; s_nop 0; {s_mov_b32 null, 0}; v_cmp_eq_u32 s0, v0, v1
exec-write-after-read: s_mov_b32 s0, exec_lo; {s_waitcnt_depctr 0xfffe}; v_cmpx_eq_u32 v0, v1
lds-branch-memory: ds_write_b32 v0, v1; s_branch 0; {s_waitcnt_vscnt null, 0}; global_load_dword v1, v[2:3], off
cmpx-permlane: v_cmpx_eq_u32 v0, v1; v_nop; {v_mov_b32 v1, v1}; v_permlane16_b32 v2, v1, s0, s1
soft-clause: s_load_dword s4, s[0:1], 0; {s_nop 0}; s_load_dword s0, s[2:3], 0
flat-offset: flat_load_dword v0, v[2:3] offset:{4|0}
scratch-offset: scratch_load_ubyte v0, v1, off offset:{-3|-4}
branch-offset: .long {0xbf84003f|0xbf840040}; .fill 65, 4, 0xbf800000
inst-prefetch: {s_inst_prefetch 1|s_nop 0}";

const GFX1030: &str = "
atomic-to-denorm-mode: global_atomic_fmax v[0:1], v2, off; {s_nop 2}; s_denorm_mode 0
hard-clause: s_clause {1|0}; global_load_dword v1, v[2:3], off; s_load_dword s4, s[0:1], 0
hard-clause: s_clause {63|62}; .rept 64; global_load_dword v1, v[2:3], off; .endr
constant-bus: .long {0xd54b0000, 0x00080200|0xd54b0000, 0x00040200}";

const GFX1100: &str = "
trans-use: v_rcp_f32 v1, v0; {s_waitcnt_depctr 0xfff}; v_add_f32 v2, v1, v1
trans-use: v_rcp_f32 v1, v0; .rept {5|6}; v_mov_b32 v3, 0; .endr; v_add_f32 v2, v1, v1
trans-use: v_rcp_f32 v1, v0; .rept {1|2}; v_rcp_f32 v3, v0; .endr; v_add_f32 v2, v1, v1
wmma-source: v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]; {v_nop}; \
    v_wmma_f32_16x16x16_f16 v[24:31], v[16:23], v[8:15], v[24:31]
dealloc-nop: s_mov_b32 s0, 0; {s_nop 0}; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
hard-clause: s_clause {1|0}; global_load_b32 v1, v[2:3], off; global_store_b32 v[2:3], v4, off
hard-clause: s_clause {32|31}; .rept 33; global_load_b32 v1, v[2:3], off; .endr
ignored-trap: s_trap 2; {s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)}
mad-overlap: v_mad_u64_u32 {v[0:1]|v[4:5]}, null, v1, v2, 0
mad-overlap: v_mad_u64_u32 v[1:2], null, v4, v5, v[0:1]; v_fma_mixlo_f16 v2, {v2|v1}, v4, v5
mad-overlap: v_mad_u64_u32 v[1:2], null, v4, v5, v[0:1]; {s_nop 0|s_cbranch_execz 1}; v_mov_b32 v7, 0; v_mov_b32 v6, v2
mad-overlap: v_mad_u64_u32 v[1:2], null, v4, v5, v[0:1]; v_mov_b32 v6, {v2|v1}";

const GFX1100_WAVE64: &str = "
partial-forwarding: v_mov_b32 v0, 0; s_mov_b64 exec, -1; v_mov_b32 v1, 0; {s_waitcnt_depctr 0xfff}; v_add_f32 v2, v0, v1
partial-forwarding: v_mov_b32 v0, 0; .rept {2|3}; v_nop; .endr; s_mov_b64 exec, -1; v_mov_b32 v1, 0; \
    v_add_f32 v2, v0, v1
partial-forwarding: v_mov_b32 v0, 0; s_mov_b64 exec, -1; v_mov_b32 v1, 0; .rept {4|5}; v_nop; .endr; \
    v_add_f32 v2, v0, v1
mask-write: v_cndmask_b32 v0, v1, v2, s[4:5]; s_mov_b32 s5, 0; {s_waitcnt_depctr 0xfffe}; s_mov_b32 s0, s5
mask-write: v_cndmask_b32 v0, v1, v2, vcc; v_cmp_eq_u32 vcc, v0, v1; s_waitcnt_depctr {0xfffe|0xfffd}";

const GFX1201: &str = "
sgpr-read: v_mov_b32 v0, s4; s_mov_b32 s5, 0; {s_wait_alu 0xfffe}; s_mov_b32 s0, s5
sgpr-read: v_mov_b32 v0, s4; v_readfirstlane_b32 s4, v1; s_wait_alu {0xfffe|0xf1ff}; v_mov_b32 v2, s4
sgpr-read: v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo; {s_wait_alu 0xfffd}; v_cndmask_b32 v2, v3, v4, vcc_lo
sgpr-read: v_mov_b32 v0, s4; .rept {3|4}; ds_nop; .endr; s_mov_b32 s4, 0; s_mov_b32 s0, s4
sgpr-read: v_mov_b32 v0, s4; s_mov_b32 s4, 0; {s_wait_alu 0xfffe}; s_setpc_b64 s[30:31]
load-order: global_load_b32 v1, v[2:3], off; global_load_b32 v4, v[2:3], off; s_wait_loadcnt {2|1}; \
    global_load_b64 v[0:1], v[2:3], off";

/// The converter to MIR does not serve this processor.
const GFX1250: &str = "
trans-overlap: v_rcp_f32 v1, v0; {v_nop}; v_mov_b32 v0, 0
allocation: s_set_vgpr_msb {1|4}; v_mov_b32 v2, v1
wmma-overlap: v_wmma_f32_16x16x32_f16 v[16:23], v[0:7], v[8:15], v[16:23]; .rept {3|4}; v_nop; .endr; v_mov_b32 v0, 0
status-read: {s_wait_alu 0}; s_getreg_b32 s0, hwreg(2)
mode-write: v_nop; {v_nop}; s_setreg_b32 hwreg(1, 0, 1), s0
async-barrier: s_wait_alu 0xffe3; ds_atomic_async_barrier_arrive_b64 v0; {s_wait_alu 0xffe3}
scratch-base: s_mov_b32 s102, 0; {s_wait_alu 0xf1fe}; s_mov_b32 s0, src_flat_scratch_base_lo";

const TABLES: [(Processor, WaveSize, &[&str]); 11] = [
    (Processor::GFX906, W64, &[GFX9, GFX906]),
    (Processor::GFX908, W64, &[GFX9, GFX906, GFX908]),
    (Processor::GFX90A, W64, &[GFX9, GFX90A]),
    (Processor::GFX942, W64, &[GFX9, GFX942]),
    (Processor::GFX950, W64, &[GFX9, GFX950]),
    (Processor::GFX1010, W32, &[GFX1010, GFX1030]),
    (Processor::GFX1030, W32, &[GFX1030]),
    (Processor::GFX1100, W32, &[GFX1100]),
    (Processor::GFX1100, W64, &[GFX1100_WAVE64]),
    (Processor::GFX1201, W32, &[GFX1201]),
    (Processor::GFX1250, W32, &[GFX1250]),
];

pub struct Case {
    rule: Rule,
    wrong: String,
    right: String,
}

pub fn cases(tables: &[&str]) -> Vec<Case> {
    let case = |line: &str| {
        let (name, code) = line.split_once(": ").unwrap();
        let (before, rest) = code.split_once('{').unwrap();
        let (choice, after) = rest.split_once('}').unwrap();
        let shorter = match choice.strip_prefix("s_nop ").and_then(|count| count.parse::<u8>().ok()) {
            Some(count @ 1..) => format!("s_nop {}", count - 1),
            _ => String::new(),
        };
        let (wrong, right) = choice.split_once('|').unwrap_or((&shorter, choice));
        Case {
            rule: *Rule::ALL.iter().find(|rule| rule.name() == name).unwrap(),
            wrong: [before, wrong, after].concat(),
            right: [before, right, after].concat(),
        }
    };
    tables.iter().flat_map(|table| table.lines().skip(1)).map(case).collect()
}

/// The wrong version of each case, then its right one.
fn assemble<'a>(processor: Processor, wave: WaveSize, cases: impl IntoIterator<Item = &'a Case>) -> Snippets {
    Snippets::assemble(processor, wave, &Vec::from_iter(cases.into_iter().flat_map(|case| [&case.wrong, &case.right])))
}

pub fn assert_checker_tells_apart(processor: Processor, wave: WaveSize, cases: &[Case]) {
    for (case, found) in cases.iter().zip(assemble(processor, wave, cases).violations().chunks(2)) {
        let rules: Vec<_> = found[0].iter().map(|violation| violation.rule).collect();
        assert_eq!(rules, [case.rule], "{processor}: {}", case.wrong);
        assert_eq!(found[1], [], "{processor}: {}", case.right);
    }
}

pub fn assert_llvm_tells_apart(processor: Processor, wave: WaveSize, cases: &[Case]) {
    let cases: Vec<_> = cases.iter().filter(|case| is_in_hazard_passes(case.rule)).collect();
    for (case, added) in cases.iter().zip(assemble(processor, wave, cases.iter().copied()).additions().chunks(2)) {
        assert_ne!(added[0], [], "{processor}: {}", case.wrong);
        assert_eq!(added[1], [], "{processor}: {}", case.right);
    }
}

#[test]
fn each_rule_fires_until_its_wait_is_long_enough() {
    for (processor, wave, tables) in TABLES {
        assert_checker_tells_apart(processor, wave, &cases(tables));
    }
}

#[test]
fn llvm_puts_back_each_wait_that_is_taken_out() {
    for (processor, wave, tables) in TABLES.into_iter().filter(|&(processor, ..)| processor != Processor::GFX1250) {
        assert_llvm_tells_apart(processor, wave, &cases(tables));
    }
}

#[test]
fn every_rule_has_a_case() {
    let tested_elsewhere = [Rule::LdsAlignment, Rule::Allocation, Rule::WorkgroupFit, Rule::InitialSgprs];
    let cases: Vec<_> = TABLES.into_iter().flat_map(|(.., tables)| cases(tables)).collect();
    for rule in Rule::ALL.iter().filter(|rule| !tested_elsewhere.contains(rule)) {
        assert!(cases.iter().any(|case| case.rule == *rule), "{rule} has no case");
    }
}

#[test]
fn a_clause_may_overwrite_its_address_where_xnack_is_off() {
    let mut snippets =
        Snippets::assemble(Processor::GFX906, W64, &["s_load_dword s4, s[0:1]; s_load_dword s0, s[2:3]"]);
    for (xnack, findings) in [(Some(true), 1), (None, 1), (Some(false), 0)] {
        snippets.target.xnack = xnack;
        assert_eq!([snippets.violations()[0].len(), snippets.additions()[0].len()], [findings; 2], "{xnack:?}");
    }
}

#[test]
fn a_violation_names_both_instructions_and_the_rule() {
    let snippets = Snippets::assemble(Processor::GFX942, W64, &["v_rcp_f32 v1, v0; v_mov_b32 v2, v1"]);
    let violation = &snippets.violations()[0][0];
    let expected = format!(
        "at {:#x}: `v_mov_b32_e32 v2, v1`, after `v_rcp_f32_e32 v1, v0` at {:#x}: a transcendental's result needs a \
         wait state before other VALU work reads it [trans-forwarding]",
        violation.address,
        violation.address - 4
    );
    assert_eq!(violation.to_string(), expected);
}
