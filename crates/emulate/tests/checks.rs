//! Tests that each of the emulator's strict checks faults on a kernel with the mistake, and passes the corrected
//! kernel.

use waveport_emulate::{Fault, FaultKind, MemoryError};
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, PROCESSORS, Run, assemble, assemble_source, compile_c};

const GFX942: Processor = Processor::GFX942;
const GFX1250: Processor = Processor::GFX1250;

/// Leaves the buffer's address in `s[8:9]`, and 0 in `v1`.
fn with_prologue(processor: Processor, body: &str) -> String {
    let load = match processor {
        GFX1250 => "s_load_b64 s[8:9], s[0:1], 0\n s_wait_kmcnt 0",
        _ => "s_load_dwordx2 s[8:9], s[0:1], 0\n s_waitcnt lgkmcnt(0)",
    };
    format!("{load}\n v_mov_b32 v1, 0\n{}", body.replace(';', "\n"))
}

fn build(processor: Processor, body: &str) -> Vec<u8> {
    let body = &with_prologue(processor, body);
    assemble(processor, &AsmKernel { body, lds: 64, vgprs: 16, agprs: 8, ..AsmKernel::default() })
}

fn run(code: &[u8]) -> Run<'_> {
    Run::new(code, "k").block([128, 1, 1]).args([Arg::zeros(64)])
}

#[track_caller]
fn fault(processor: Processor, body: &str) -> Fault {
    run(&build(processor, body)).fault()
}

#[track_caller]
fn passes(processor: Processor, body: &str) {
    run(&build(processor, body)).finish();
}

fn used_early(register: &str) -> FaultKind {
    FaultKind::UsedBeforeWait { register: register.into() }
}

/// The fault of a C kernel that takes a buffer of 16 words and an index. It must pass with the index before.
#[track_caller]
fn first_bad_index(source: &str, processor: Processor, index: u32) -> FaultKind {
    let code = compile_c(source, processor, &[]);
    let run = |index| Run::new(&code, "k").args([Arg::zeros(64), Arg::u32(index)]);
    run(index - 1).finish();
    run(index).fault().kind
}

#[test]
fn a_fault_names_the_kernel_the_wave_the_offset_and_the_instruction() {
    let code = build(GFX942, "global_load_dword v2, v1, s[8:9] offset:64");
    let message = Run::new(&code, "k").args([Arg::zeros(64)]).fault().to_string();
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(lines[0], "`k` faulted in wave 0 of workgroup 0,0,0");
    assert_eq!(lines[1], "  at .text+0x10: global_load_dword v2, v1, s[8:9] offset:64");
    assert!(lines[2].ends_with("lie outside every buffer: at offset 64 of one of 64 bytes"), "{message}");
}

#[test]
fn an_access_just_past_a_buffer_faults() {
    for processor in PROCESSORS {
        for access in ["p[i + THREAD_X] = 1", "*p = p[i + THREAD_X]", "*p = p[i]", "__sync_fetch_and_add(p + i, 1)"] {
            let kind = first_bad_index(&format!("KERNEL void k(u32 *p, u32 i) {{ {access}; }}"), processor, 16);
            assert!(matches!(kind, FaultKind::Memory(MemoryError::Unmapped { bytes: 4, .. })), "{access}: {kind}");
        }
    }
}

#[test]
fn a_null_pointer_faults() {
    let code = compile_c("KERNEL void k(u32 *p) { *p = 1; }", GFX1250, &[]);
    let kind = Run::new(&code, "k").args([Arg::u64(0)]).fault().kind;
    assert_eq!(kind, MemoryError::Unmapped { address: 0, bytes: 4, neighbour: None }.into());
}

#[test]
fn an_inactive_lane_may_hold_any_address() {
    passes(GFX942, "v_lshlrev_b32 v1, 2, v0; v_cmpx_gt_u32 vcc, 16, v0; global_store_dword v1, v0, s[8:9]");
}

#[test]
fn a_scalar_load_may_be_widened_only_within_its_alignment() {
    let run = |load| {
        let code = build(GFX942, load);
        Run::new(&code, "k").args([Arg::zeros(28)]).attempt()
    };
    assert!(run("s_load_dwordx4 s[12:15], s[8:9], 16").is_ok());
    assert!(run("s_load_dwordx4 s[12:15], s[8:9], 20").is_err());
    assert!(run("s_load_dword s12, s[8:9], 28").is_err());
}

#[test]
fn an_access_just_past_lds_faults_directly_and_through_a_flat_pointer() {
    for processor in PROCESSORS {
        for access in ["tile[i] = 1", "*p = tile[i]", "u32 *volatile flat = (u32 *)tile; *p = flat[i]"] {
            let source =
                format!("KERNEL void k(u32 *p, u32 i) {{ SHARED volatile u32 tile[8]; *tile = 0; {access}; }}");
            let kind = first_bad_index(&source, processor, 8);
            assert_eq!(kind, FaultKind::OutsideLds { address: 32, bytes: 4, size: 32 }, "{access}");
        }
    }
}

#[test]
fn an_access_past_scratch_faults() {
    for (processor, store) in [(GFX942, "scratch_store_dword"), (GFX1250, "scratch_store_b32")] {
        let attempt = |offset| {
            let body = &format!("v_mov_b32 v1, {offset}\n {store} v1, v0, off");
            run(&assemble(processor, &AsmKernel { body, scratch: 32, ..AsmKernel::default() })).attempt()
        };
        assert!(attempt(28).is_ok());
        assert_eq!(attempt(32).unwrap_err().kind, FaultKind::OutsideScratch { address: 32, bytes: 4, size: 32 });
    }
}

#[test]
fn a_store_to_the_arguments_or_to_a_constant_faults() {
    let is_read_only = |fault: Fault| matches!(fault.kind, FaultKind::Memory(MemoryError::ReadOnly { .. }));
    assert!(is_read_only(fault(GFX942, "global_store_dword v1, v0, s[0:1]")));
    let source = "static const u32 table[] = {1, 2}; KERNEL void k(u32 *p) { u32 *volatile q = (u32 *)table; *q = 3; }";
    assert!(is_read_only(run(&compile_c(source, GFX1250, &[])).fault()));
}

#[test]
fn using_a_load_before_its_wait_faults_on_every_counter() {
    for (processor, load, wait, other_wait, register) in [
        (GFX942, "global_load_dword v2, v1, s[8:9]", "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)", "v2"),
        (GFX942, "ds_read_b32 v2, v1", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)", "v2"),
        (GFX942, "s_load_dword s12, s[8:9], 0", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)", "s12"),
        (GFX1250, "global_load_b32 v2, v1, s[8:9]", "s_wait_loadcnt 0", "s_wait_storecnt 0", "v2"),
        (GFX1250, "ds_load_b32 v2, v1", "s_wait_dscnt 0", "s_wait_kmcnt 0", "v2"),
        (GFX1250, "s_load_b32 s12, s[8:9], 0", "s_wait_kmcnt 0", "s_wait_dscnt 0", "s12"),
    ] {
        passes(processor, &format!("{load}; {wait}; v_mov_b32 v3, {register}"));
        assert_eq!(
            fault(processor, &format!("{load}; {other_wait}; v_mov_b32 v3, {register}")).kind,
            used_early(register)
        );
    }
}

#[test]
fn a_partial_wait_covers_only_the_older_loads() {
    let loads = "global_load_dword v2, v1, s[8:9]; global_load_dword v3, v1, s[8:9]; s_waitcnt vmcnt(1)";
    passes(GFX942, &format!("{loads}; v_mov_b32 v4, v2"));
    assert_eq!(fault(GFX942, &format!("{loads}; v_mov_b32 v4, v3")).kind, used_early("v3"));
}

#[test]
fn a_partial_wait_never_covers_a_scalar_load_nor_counts_one() {
    let scalars = "s_load_dword s12, s[8:9], 0; s_load_dword s13, s[8:9], 4; s_waitcnt lgkmcnt(1); s_mov_b32 s14, s12";
    assert_eq!(fault(GFX942, scalars).kind, used_early("s12"));
    let mixed = "ds_read_b32 v2, v1; s_load_dword s13, s[8:9], 4; s_waitcnt lgkmcnt(1); v_mov_b32 v3, v2";
    assert_eq!(fault(GFX942, mixed).kind, used_early("v2"));
}

#[test]
fn overwriting_a_load_before_its_wait_faults() {
    let kind = fault(GFX1250, "global_load_b32 v2, v1, s[8:9]; v_mov_b32 v2, 0").kind;
    assert_eq!(kind, FaultKind::OverwrittenBeforeWait { register: "v2".into() });
    passes(GFX1250, "global_load_b32 v2, v1, s[8:9]; global_load_b32 v2, v1, s[8:9] offset:4");
}

#[test]
fn lanes_that_a_load_leaves_alone_may_be_used_at_once() {
    let load = "s_mov_b32 exec_lo, 1; global_load_b32 v2, v1, s[8:9]";
    passes(GFX1250, &format!("{load}; s_mov_b32 exec_lo, 2; v_mov_b32 v3, v2"));
    assert_eq!(fault(GFX1250, &format!("{load}; s_mov_b32 exec_lo, 3; v_mov_b32 v3, v2")).kind, used_early("v2"));
}

#[test]
fn stores_outstanding_at_a_barrier_fault_only_on_request() {
    for (processor, store, wait, barrier) in [
        (GFX942, "ds_write_b32 v1, v0", "s_waitcnt lgkmcnt(0)", "s_barrier"),
        (GFX942, "global_store_dword v1, v0, s[8:9]", "s_waitcnt vmcnt(0)", "s_barrier"),
        (GFX1250, "global_store_b32 v1, v0, s[8:9]", "s_wait_storecnt 0", "s_barrier_signal -1; s_barrier_wait -1"),
    ] {
        let hasty = build(processor, &format!("{store}; {barrier}"));
        run(&hasty).finish();
        assert_eq!(run(&hasty).require_waits_at_barriers().fault().kind, FaultKind::StoresOutstandingAtBarrier);
        run(&build(processor, &format!("{store}; {wait}; {barrier}"))).require_waits_at_barriers().finish();
    }
}

#[test]
fn a_register_beyond_the_allocation_faults() {
    let beyond = |register: &str, allocated| FaultKind::UnallocatedRegister { register: register.into(), allocated };
    for processor in PROCESSORS {
        let allocated = if processor.has_unified_registers() { 24 } else { 16 };
        passes(processor, &format!("v_mov_b32 v{}, 0", allocated - 1));
        let register = format!("v{allocated}");
        assert_eq!(fault(processor, &format!("v_mov_b32 {register}, 0")).kind, beyond(&register, allocated));
    }
    passes(GFX942, "v_accvgpr_write_b32 a7, 0");
    assert_eq!(fault(GFX942, "v_accvgpr_read_b32 v2, a8").kind, beyond("a8", 8));
    assert_eq!(fault(GFX1250, "s_mov_b32 m0, 14; v_movrels_b32 v2, v2").kind, beyond("v16", 16));

    let source = AsmKernel { body: "s_mov_b32 s32, 0", ..AsmKernel::default() }.source(GFX942);
    let code = assemble_source(&source.replace("next_free_sgpr 96", "next_free_sgpr 20"), GFX942, &[]);
    assert_eq!(run(&code).fault().kind, beyond("s32", 32));
}

#[test]
fn an_instruction_that_the_processor_lacks_faults() {
    // gfx950's `v_prng_b32 v2, v1`.
    let fault = fault(GFX942, ".long 0x7e04b101");
    assert_eq!(fault.kind, FaultKind::InvalidInstruction { processor: "gfx942", word: 0x7e04_b101 });
    assert!(!fault.is_refusal());
    assert_eq!(fault.place.unwrap().instruction, ".long 0x7e04b101");
}

#[test]
fn an_instruction_without_a_lifting_is_refused_only_when_reached() {
    let fault = fault(GFX942, "s_sendmsg sendmsg(MSG_SAVEWAVE); s_sethalt 1; s_rfe_b64 s[8:9]");
    assert!(fault.is_refusal(), "{fault}");
    passes(GFX942, "s_endpgm; s_rfe_b64 s[8:9]");
}

#[test]
fn a_kernel_without_a_body_does_not_run_its_neighbour() {
    let source = "KERNEL void k(u32 *p) { __builtin_unreachable(); } KERNEL void neighbour(u32 *p) { *p = 1; }";
    for processor in PROCESSORS {
        let kind = run(&compile_c(source, processor, &[])).fault().kind;
        assert!(matches!(kind, FaultKind::NoBody | FaultKind::RanOffCode), "{processor}: {kind}");
    }
}

#[test]
fn running_off_the_end_of_a_function_faults() {
    let source = AsmKernel { body: "s_nop 0", trailer: "s_endpgm", ..AsmKernel::default() }.source(GFX942);
    let fault = run(&assemble_source(&source.replacen("s_endpgm", "", 1), GFX942, &[])).fault();
    assert_eq!((fault.kind, &*fault.place.unwrap().instruction), (FaultKind::RanOffCode, "s_nop 0"));
}

#[test]
fn a_jump_to_data_faults() {
    assert!(matches!(fault(GFX942, "s_setpc_b64 s[8:9]").kind, FaultKind::WildJump { .. }));
    assert!(matches!(fault(GFX942, "s_branch 30000").kind, FaultKind::WildJump { .. }));
}

#[test]
fn a_trap_faults() {
    for processor in PROCESSORS {
        let source = "KERNEL void k(u32 *p, u32 i) { if (i == 5) __builtin_trap(); }";
        assert_eq!(first_bad_index(source, processor, 5), FaultKind::Trap);
    }
}
