//! Runs whole kernels on every generation, to test the entry state, scratch, waits and the grid-wide barrier.

use waveport_emulate::FaultKind;
use waveport_target::{Generation, Processor, WaveSize};
use waveport_testkit::{Arg, AsmKernel, GENERATIONS, Run, assemble_in, assemble_source, compile_c};

/// It needs every id, a stack with calls through a pointer, and flat pointers to both scratch and LDS.
const SOURCE: &str = "
    SHARED u32 shared[64];
    static __attribute__((noinline)) u32 fill(u32 *cells, u32 count, u32 seed) {
      u32 own[5];
      for (u32 i = 0; i < 5; i++) ((volatile u32 *)own)[i] = seed * i;
      for (u32 i = 0; i < count; i++) cells[i] = own[(i + seed) % 5];
      return count;
    }
    u32 (*volatile helper)(u32 *, u32, u32) = fill;
    KERNEL void k(u32 *out) {
      u32 item = THREAD_X + 5 * (THREAD_Y + 4 * THREAD_Z), group = GROUP_X + 2 * (GROUP_Y + 3 * GROUP_Z);
      u32 id = 60 * group + item, cells[1100];
      cells[1090 + id % 7] = id;
      u32 count = helper(cells, 9, id) + helper((u32 *)&shared[item], 1, id + 1);
      out[id] = cells[id % 9] + cells[1090 + id % 7] + shared[item] + count;
    }";

#[track_caller]
fn check_compiled(processor: Processor, flags: &[&str]) {
    let code = compile_c(SOURCE, processor, flags);
    let outcome = Run::new(&code, "k").grid([2, 3, 2]).block([5, 4, 3]).args([Arg::zeros(4 * 720)]).finish();
    let expected = (0..720).map(|id| id * ((id % 9 + id) % 5) + id + (id + 1) * ((id + 1) % 5) + 10);
    assert_eq!(outcome.words(0), Vec::from_iter(expected), "{processor} {flags:?}");
}

#[test]
fn a_kernel_finds_its_ids_and_its_stack_on_every_generation_and_generic_target() {
    let generic =
        GENERATIONS.into_iter().filter(|it| it.generation() < Generation::Gfx12_5).filter_map(Processor::generic);
    let processors: std::collections::BTreeSet<_> = generic.chain(GENERATIONS).collect();
    assert_eq!(processors.len(), 18);
    processors.into_iter().for_each(|processor| check_compiled(processor, &[]));
}

#[test]
fn so_it_does_in_wave64_in_version_4_and_with_scratch_instructions() {
    for processor in [Processor::GFX1010, Processor::GFX1100, Processor::GFX1201] {
        check_compiled(processor, &["-mwavefrontsize64"]);
    }
    for processor in [Processor::GFX906, Processor::GFX1030] {
        check_compiled(processor, &["-Xclang", "-target-feature", "-Xclang", "+enable-flat-scratch"]);
        check_compiled(processor, &["-O0"]);
    }
    let source = "KERNEL void k(u32 *out) { u32 a[4]; ((volatile u32 *)a)[THREAD_X % 4] = GLOBAL_X; out[GLOBAL_X] = a[THREAD_X % 4]; }";
    let code = compile_c(source, Processor::GFX900, &["-mcode-object-version=4"]);
    let outcome = Run::new(&code, "k").grid([3, 1, 1]).block([70, 1, 1]).args([Arg::zeros(840)]).finish();
    assert_eq!(outcome.words(0), Vec::from_iter(0..210));
}

/// `s[4:5]` points at 1,024 bytes, and `v1` holds four times the lane.
fn fault_of(processor: Processor, body: &str) -> Option<FaultKind> {
    let body =
        format!("s_load_dwordx2 s[4:5], s[0:1], 0; v_lshlrev_b32 v1, 2, v0; s_waitcnt 0; {body}").replace(';', "\n");
    let kernel = AsmKernel { body: &body, lds: 256, scratch: 16, agprs: 8, true16: true, ..<_>::default() };
    let code = assemble_in(processor, processor.default_wave_size(), &kernel);
    Run::new(&code, "k").block([32, 1, 1]).args([Arg::zeros(1024)]).attempt().err().map(|fault| fault.kind)
}

fn early_use(register: &str) -> Option<FaultKind> {
    Some(FaultKind::UsedBeforeWait { register: register.into() })
}

#[test]
fn a_store_counts_beside_loads_only_on_gfx9() {
    let body =
        "global_load_dword v2, v1, s[4:5]; global_store_dword v1, v0, s[4:5]; s_waitcnt vmcnt(1); v_mov_b32 v3, v2";
    assert_eq!(fault_of(Processor::GFX90A, body), None);
    for processor in [Processor::GFX1030, Processor::GFX1100] {
        assert_eq!(fault_of(processor, body), early_use("v2"));
        assert_eq!(
            fault_of(processor, &body.replace("s_waitcnt vmcnt(1)", "s_waitcnt_vscnt null, 0")),
            early_use("v2")
        );
        assert_eq!(fault_of(processor, &body.replace("vmcnt(1)", "vmcnt(0)")), None);
    }
}

#[test]
fn on_gfx12_the_combined_wait_covers_every_counter_whatever_its_operand() {
    let loads = "s_load_b32 s6, s[4:5], 0; global_load_b32 v2, v1, s[4:5]";
    assert_eq!(fault_of(Processor::GFX1201, &format!("{loads}; s_waitcnt lgkmcnt(0); v_add_nc_u32 v3, s6, v2")), None);
}

#[test]
fn gfx10_and_gfx11_count_up_to_63_lds_accesses() {
    let body = |count| {
        format!("ds_read_b32 v2, v1; {} s_waitcnt lgkmcnt({count}); v_mov_b32 v3, v2", "ds_read_b32 v4, v1;".repeat(40))
    };
    for processor in [Processor::GFX1010, Processor::GFX1100] {
        assert_eq!([40, 41].map(|count| fault_of(processor, &body(count))), [None, early_use("v2")]);
    }
}

#[test]
fn one_half_of_a_register_is_free_while_the_other_is_loaded() {
    let after_load = |text| fault_of(Processor::GFX1100, &format!("global_load_d16_b16 v2, v1, s[4:5]; {text}"));
    for text in ["ds_store_b16_d16_hi v1, v2", "v_add_f16 v3.l, v2.h, v2.h", "v_mov_b16 v2.h, 0"] {
        assert_eq!(after_load(text), None, "{text}");
    }
    for text in ["ds_store_b16 v1, v2", "v_add_f16 v3.l, v2.h, v2.l", "v_mov_b32 v3, v2"] {
        assert_eq!(after_load(text), early_use("v2"), "{text}");
    }
    assert_eq!(after_load("v_mov_b16 v2.l, 0"), Some(FaultKind::OverwrittenBeforeWait { register: "v2".into() }));
}

#[test]
fn flat_accesses_to_scratch_need_flat_scratch() {
    let access = "s_mov_b64 s[6:7], src_private_base; v_mov_b32 v2, 0; v_mov_b32 v3, s7; flat_store_dword v[2:3], v0";
    assert_eq!(fault_of(Processor::GFX906, access), None);
    let spoilt = |text| fault_of(Processor::GFX906, &format!("s_mov_b32 flat_scratch_hi, 0; {text}"));
    assert_eq!(spoilt(access), Some(FaultKind::FlatScratchUnset));
    assert_eq!(spoilt("scratch_store_dword v1, v0, off"), Some(FaultKind::Trap));
}

#[test]
fn the_private_descriptor_needs_the_waves_offset_and_keeps_to_the_lanes_scratch() {
    let fault = |body: &str| {
        let directives = ".amdhsa_user_sgpr_private_segment_buffer 1";
        let kernel = AsmKernel { body: &body.replace(';', "\n"), directives, scratch: 16, ..<_>::default() };
        let source = kernel.source(Processor::GFX900);
        let source = source.replace("enable_private_segment", "system_sgpr_private_segment_wavefront_offset");
        let code = assemble_source(&source, Processor::GFX900, &[]);
        Run::new(&code, "k").args([Arg::zeros(4)]).attempt().err().map(|fault| fault.kind)
    };
    // Compilers before LLVM 11 pass the wave's offset with each access.
    assert_eq!(fault("buffer_store_dword v0, off, s[0:3], s9 offset:12"), None);
    let beyond = fault("s_add_u32 s9, s9, 4 * 64; buffer_store_dword v0, off, s[0:3], s9 offset:12");
    assert_eq!(beyond, Some(FaultKind::OutsideScratch { address: 16, bytes: 4, size: 16 }));
    assert!(matches!(fault("buffer_store_dword v0, off, s[0:3], 0"), Some(FaultKind::OutsideScratch { .. })));
    assert_eq!(fault("s_add_u32 s9, s9, 4; buffer_store_dword v0, off, s[0:3], s9"), Some(FaultKind::Trap));
}

#[test]
fn gfx908_has_as_many_accumulation_registers_as_others() {
    assert_eq!(fault_of(Processor::GFX908, "v_accvgpr_write_b32 a63, v0"), None);
    let beyond = FaultKind::UnallocatedRegister { register: "a64".into(), allocated: 64 };
    assert_eq!(fault_of(Processor::GFX908, "v_accvgpr_write_b32 a64, v0"), Some(beyond));
}

#[test]
fn a_global_wave_sync_holds_workgroups_until_all_have_come() {
    let run = |workgroups| {
        let sync = "ds_gws_barrier v3 gds; s_waitcnt 0";
        let count = format!(
            "global_atomic_add v0, v2, s[4:5]; s_waitcnt 0; {sync}; global_load_dword v4, v0, s[4:5] glc; s_waitcnt 0; {sync}"
        );
        let body = format!(
            "s_load_dwordx2 s[4:5], s[0:1], 0; s_mov_b32 m0, 0; v_mov_b32 v2, 1; v_mov_b32 v3, 9; s_waitcnt 0
             {count}; {count}; v_lshlrev_b32_e64 v1, 2, s2; global_store_dword v1, v4, s[4:5] offset:4"
        );
        let code = assemble_in(
            Processor::GFX906,
            WaveSize::W64,
            &AsmKernel { body: &body.replace(';', "\n"), ..<_>::default() },
        );
        Run::new(&code, "k").grid([workgroups, 1, 1]).args([Arg::zeros(44)]).attempt()
    };
    assert_eq!(run(10).unwrap().words(0), [20; 11]);
    assert_eq!(run(9).unwrap_err().kind, FaultKind::SpinDeadlock { unstarted: 0 });
}
