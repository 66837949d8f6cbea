//! Tests the ids and arguments that a kernel receives, and the rejection of invalid launches and code objects.

use waveport_emulate::{Device, FaultKind, Launch, LaunchError, LoadError, MemoryError};
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{Arg, AsmKernel, PROCESSORS, Run, assemble, compile_c};

#[test]
fn every_work_item_of_a_three_dimensional_grid_runs_once() {
    let source = "KERNEL void k(u32 *p) {
        u32 x = GROUP_X * 5 + THREAD_X, y = GROUP_Y * 7 + THREAD_Y, z = GROUP_Z * 3 + THREAD_Z;
        p[(z * 21 + y) * 10 + x] += 1;
    }";
    for processor in PROCESSORS {
        let code = compile_c(source, processor, &[]);
        let run = Run::new(&code, "k").grid([2, 3, 4]).block([5, 7, 3]).args([Arg::zeros(4 * 2520)]);
        assert_eq!(run.finish().words(0), [1; 2520], "{processor}");
    }
}

#[test]
fn the_instruction_count_is_summed_over_waves() {
    let kernel = AsmKernel { body: "s_nop 0\n v_mov_b32 v1, 0", pointers: 0, ..AsmKernel::default() };
    for (processor, waves) in [(Processor::GFX942, 2), (Processor::GFX1250, 3)] {
        let code = assemble(processor, &kernel);
        assert_eq!(Run::new(&code, "k").grid([5, 1, 1]).block([65, 1, 1]).finish().instructions, 3 * 5 * waves);
    }
}

#[test]
fn the_launch_is_described_to_the_kernel_in_every_code_object_version() {
    let source = "KERNEL void k(u32 *p) {
        const u32 *packet = (const u32 *)__builtin_amdgcn_dispatch_ptr();
        p[0] = __builtin_amdgcn_workgroup_size_x(), p[1] = __builtin_amdgcn_workgroup_size_y();
        p[2] = __builtin_amdgcn_workgroup_size_z(), p[3] = __builtin_amdgcn_grid_size_x();
        p[4] = __builtin_amdgcn_grid_size_y(), p[5] = __builtin_amdgcn_grid_size_z();
        p[6] = packet[0] >> 16, p[7] = packet[7];
    }";
    for processor in PROCESSORS {
        for version in ["-mcode-object-version=4", "-mcode-object-version=5", "-mcode-object-version=6"] {
            let code = compile_c(source, processor, &[version]);
            let run = Run::new(&code, "k").grid([2, 3, 1]).block([4, 5, 1]).dynamic_lds(96).args([Arg::zeros(32)]);
            assert_eq!(run.finish().words(0), [4, 5, 1, 8, 15, 1, 2, 96], "{processor} {version}");
        }
    }
}

#[test]
fn hidden_arguments_hold_the_block_counts_and_the_dynamic_lds_size() {
    let source = "extern LDS u32 dynamic[];
        KERNEL void k(u32 *p) {
            SHARED volatile u32 fixed;
            const u32 *hidden = (const u32 *)__builtin_amdgcn_implicitarg_ptr();
            fixed = 7, ((volatile LDS u32 *)dynamic)[23] = 9;
            p[0] = hidden[0], p[1] = hidden[1], p[2] = hidden[2], p[3] = hidden[16] & 0xffff, p[4] = hidden[30];
            p[5] = fixed;
        }";
    for processor in PROCESSORS {
        let code = compile_c(source, processor, &[]);
        let run = Run::new(&code, "k").grid([2, 3, 4]).args([Arg::zeros(24)]);
        assert_eq!(run.clone().dynamic_lds(96).finish().words(0), [2, 3, 4, 3, 96, 7], "{processor}");
        assert!(matches!(run.dynamic_lds(92).fault().kind, FaultKind::OutsideLds { .. }));
    }
}

#[test]
fn arguments_of_every_size_arrive_with_and_without_preloading() {
    let source = "typedef struct { u32 word[3]; } Triple;
        KERNEL void k(u64 *p, u8 a, u16 b, u64 c, Triple d) { p[0] = a, p[1] = b, p[2] = c, p[3] = d.word[2]; }";
    let triple = Arg::Value([0, 0, 4_u32].map(u32::to_le_bytes).concat());
    let args = [Arg::zeros(32), Arg::Value(vec![1]), Arg::Value(vec![2, 1]), Arg::u64(3 << 40), triple];
    for processor in PROCESSORS {
        for flags in [&[][..], &["-mllvm", "-amdgpu-kernarg-preload-count=4"]] {
            let code = compile_c(source, processor, flags);
            assert_eq!(Run::new(&code, "k").args(args.clone()).finish().longs(0), [1, 0x102, 3 << 40, 4]);
        }
    }
}

#[test]
fn a_recursive_kernel_gets_a_stack_and_faults_when_it_overflows() {
    let source =
        "__attribute__((noinline)) static u32 sum(u32 n) { volatile u32 kept = n; return n ? sum(n - 1) + kept : 0; }
        KERNEL void k(u32 *p) { p[THREAD_X] = sum(p[THREAD_X]); }";
    for processor in PROCESSORS {
        let code = compile_c(source, processor, &[]);
        let run = |depth| Run::new(&code, "k").block([2, 1, 1]).args([Arg::words([depth, 4])]);
        assert_eq!(run(100).finish().words(0), [5050, 10], "{processor}");
        assert!(matches!(run(100_000).fault().kind, FaultKind::OutsideScratch { .. }));
    }
}

#[test]
fn one_flat_pointer_reaches_a_different_space_in_each_lane() {
    let source = "KERNEL void k(u32 *p) {
        SHARED u32 tile[96];
        u32 own = 0, *volatile choices[3] = {&own, (u32 *)tile + THREAD_X, p + 96 + THREAD_X};
        u32 *chosen = choices[THREAD_X % 3];
        *(volatile u32 *)chosen = THREAD_X;
        p[THREAD_X] = *(volatile u32 *)chosen + own;
    }";
    for processor in PROCESSORS {
        let code = compile_c(source, processor, &[]);
        let words = Run::new(&code, "k").block([96, 1, 1]).args([Arg::zeros(4 * 192)]).finish().words(0);
        let own = (0..96).map(|item| if item % 3 == 0 { 2 * item } else { item });
        assert!(
            words.into_iter().eq(own.chain((0..96).map(|item| if item % 3 == 2 { item } else { 0 }))),
            "{processor}"
        );
    }
}

const VARIABLES: &str = r#"
    #define EXPORTED __attribute__((visibility("protected")))
    EXPORTED u32 total = 5, zeroed, *pointer = &total;
    EXPORTED const volatile u32 step = 1;
    KERNEL void k() { *pointer += step + zeroed; }"#;

#[test]
fn device_variables_are_relocated_keep_their_values_and_belong_to_one_load() {
    for processor in PROCESSORS {
        let code = compile_c(VARIABLES, processor, &[]);
        let object = CodeObject::parse(&code).unwrap();
        let mut device = Device::new(0);
        let (module, other) = (device.load(&object).unwrap(), device.load(&object).unwrap());
        let launch = Launch::new([1; 3], [1; 3], Vec::new());
        device.launch(&module, &object.kernels()[0], &launch).unwrap();
        device.write(module.variable("step").unwrap().address, &[10]).unwrap();
        device.launch(&module, &object.kernels()[0], &launch).unwrap();

        let totals = [&module, &other].map(|module| module.variable("total").unwrap());
        assert_eq!(totals.map(|total| device.read(total.address, total.size).unwrap()), [[16, 0, 0, 0], [5, 0, 0, 0]]);
        assert_eq!(module.variable("absent"), None);

        device.unload(module.base()..other.base());
        assert_eq!(totals.map(|total| device.read(total.address, total.size).is_ok()), [false, true]);
    }
}

#[test]
fn the_host_cannot_reach_outside_a_buffer_or_into_a_freed_one() {
    let mut device = Device::new(0);
    let address = device.alloc(8).unwrap();
    device.write(address + 4, &[1, 2, 3, 4]).unwrap();
    assert!(device.write(address + 5, &[0; 4]).is_err() && device.read(address, usize::MAX).is_err());
    assert_eq!(device.free(address).unwrap()[4..], [1, 2, 3, 4]);
    assert!(device.read(address, 1).is_err());
    assert_eq!(device.alloc(usize::MAX), Err(MemoryError::Exhausted { bytes: usize::MAX }));
}

#[track_caller]
fn rejection(run: Run<'_>) -> LaunchError {
    match run.fault().kind {
        FaultKind::Launch(error) => error,
        other => panic!("{other}"),
    }
}

#[test]
fn a_launch_that_hardware_could_not_start_is_rejected() {
    let processor = Processor::GFX1250;
    let code = assemble(processor, &AsmKernel { dwords: 1, lds: 1024, ..AsmKernel::default() });
    let run = || Run::new(&code, "k").args([Arg::u64(0), Arg::u32(0)]);
    run().block([32, 32, 1]).dynamic_lds(319 * 1024).finish();
    assert_eq!(rejection(run().grid([1, 0, 1])), LaunchError::Empty);
    assert_eq!(rejection(run().block([32, 33, 1])), LaunchError::BlockTooLarge { size: 1056, limit: 1024 });
    assert!(matches!(rejection(run().block([u32::MAX; 3])), LaunchError::BlockTooLarge { .. }));
    let too_wide = run().grid([1 << 31, 1, 1]).block([2, 1, 1]);
    assert_eq!(rejection(too_wide), LaunchError::GridTooLarge { axis: 'x', limit: u32::MAX / 2 });
    assert_eq!(rejection(run().grid([1, 65537, 1])), LaunchError::GridTooLarge { axis: 'y', limit: 65536 });
    let size = 320 * 1024 + 1;
    assert_eq!(rejection(run().dynamic_lds(319 * 1024 + 1)), LaunchError::LdsTooLarge { size, processor });
    assert_eq!(rejection(run().args([Arg::u64(0)])), LaunchError::ArgumentCount { expected: 2, given: 1 });
    let wide = run().args([Arg::u64(0), Arg::u64(0)]);
    assert_eq!(rejection(wide), LaunchError::ArgumentSize { position: 1, expected: 4, given: 8 });
}

#[test]
fn a_required_block_size_is_enforced() {
    let source = "__attribute__((reqd_work_group_size(8, 2, 1))) kernel void k() {}";
    let code = compile_c(source, Processor::GFX942, &["-cl-std=CL2.0", "-Xclang", "-xcl"]);
    Run::new(&code, "k").block([8, 2, 1]).finish();
    assert_eq!(rejection(Run::new(&code, "k").block([16, 1, 1])), LaunchError::RequiredBlock([8, 2, 1]));
}

#[test]
fn absurd_sizes_in_the_file_are_rejected_rather_than_allocated() {
    let processor = Processor::GFX942;
    let code = assemble(processor, &AsmKernel { pointers: 0, scratch: 1 << 31, ..AsmKernel::default() });
    assert_eq!(rejection(Run::new(&code, "k")), LaunchError::ScratchTooLarge(1 << 31));

    let load = |trailer| {
        let code = assemble(processor, &AsmKernel { trailer, ..AsmKernel::default() });
        Device::new(0).load(&CodeObject::parse(&code).unwrap())
    };
    assert_eq!(load(".bss\n.zero 1 << 40").unwrap_err(), LoadError::TooLarge);
    assert_eq!(load(".data\n.quad missing").unwrap_err(), LoadError::UndefinedSymbol("missing".into()));
    assert_eq!(load(".data\n.type huge,@object\nhuge: .long 0\n.size huge, 1 << 40").unwrap().variable("huge"), None);
}

#[test]
fn no_damage_to_a_code_object_makes_loading_or_launching_panic() {
    let body = "s_load_dwordx2 s[8:9], s[0:1], 0\n s_waitcnt 0\n global_store_dword v0, v0, s[8:9]";
    let trailer = ".data\n.type self,@object\nself: .quad self\n.size self, 8";
    let original = assemble(Processor::GFX942, &AsmKernel { body, trailer, ..AsmKernel::default() });
    let mut device = Device::new(0);
    let launch = Launch::new([1; 3], [1; 3], vec![device.alloc(4).unwrap().to_le_bytes().into()]);
    for position in 0..original.len() {
        for flipped in [0x01, 0x80] {
            let mut code = original.clone();
            code[position] ^= flipped;
            let Ok(object) = CodeObject::parse(&code) else { continue };
            let Ok(module) = device.load(&object) else { continue };
            object.kernels().iter().for_each(|kernel| drop(device.launch(&module, kernel, &launch)));
        }
    }
}
