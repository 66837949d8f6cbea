//! Tests that kernel descriptors from LLVM's assembler read back with the values that their directives gave.

use std::fs;
use std::process::Command;

use waveport_object::{DenormalMode, Descriptor, RoundMode, UserSgpr};
use waveport_target::{Processor, WaveSize};

/// `directives` are separated by commas and lack their `.amdhsa_` prefix.
fn assemble(processor: Processor, features: &str, directives: &str) -> Descriptor {
    let lines: String = directives.split(',').map(|directive| format!(".amdhsa_{}\n", directive.trim())).collect();
    let folder = tempfile::tempdir().unwrap();
    let source = format!(".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_sgpr 32\n{lines}.end_amdhsa_kernel\n");
    fs::write(folder.path().join("k.s"), source).unwrap();
    for command in [
        format!("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu={processor} -mattr={features} -filetype=obj k.s -o k.o"),
        "llvm-objcopy-22 --dump-section .rodata=k.kd k.o".to_owned(),
    ] {
        let (program, args) = command.split_once(' ').unwrap();
        let status = Command::new(program).args(args.split(' ')).current_dir(&folder).status();
        assert!(status.expect("LLVM 22 is installed").success());
    }
    let bytes = fs::read(folder.path().join("k.kd")).unwrap().try_into().unwrap();
    let descriptor = Descriptor::from_bytes(&bytes);
    assert_eq!(descriptor.to_bytes(), bytes);
    descriptor
}

#[test]
fn the_initial_registers_follow_the_enable_bits() {
    let descriptor = assemble(
        Processor::GFX942,
        "",
        "next_free_vgpr 70, accum_offset 36, kernarg_size 64, group_segment_fixed_size 12, \
         private_segment_fixed_size 20, user_sgpr_dispatch_ptr 1, user_sgpr_kernarg_segment_ptr 1, \
         user_sgpr_private_segment_size 1, user_sgpr_kernarg_preload_length 3, user_sgpr_kernarg_preload_offset 2, \
         system_sgpr_workgroup_id_z 1, system_sgpr_workgroup_info 1, system_vgpr_workitem_id 1, uses_dynamic_stack 1",
    );
    let expected = [(UserSgpr::DispatchPtr, 0), (UserSgpr::KernargPtr, 2), (UserSgpr::PrivateSegmentSize, 4)];
    assert_eq!(descriptor.user_sgprs().collect::<Vec<_>>(), expected);
    assert_eq!((descriptor.first_preload_sgpr(), descriptor.user_sgpr_count(Processor::GFX942)), (5, 8));
    assert_eq!((descriptor.kernarg_preload_length(), descriptor.kernarg_preload_offset()), (3, 2));
    assert_eq!((descriptor.enable_workgroup_id(), descriptor.workitem_id_count()), ([true, false, true], 2));
    assert!(descriptor.enable_workgroup_info() && descriptor.uses_dynamic_stack());
    assert_eq!((descriptor.group_segment_size, descriptor.private_segment_size, descriptor.kernarg_size), (12, 20, 64));
    assert_eq!(descriptor.allocated_vgprs(Processor::GFX942), 72);
    assert_eq!(descriptor.accum_offset(Processor::GFX942), Some(36));
}

#[test]
fn the_float_modes_are_read_separately() {
    let descriptor = assemble(
        Processor::GFX900,
        "",
        "next_free_vgpr 1, float_round_mode_32 1, float_round_mode_16_64 3, float_denorm_mode_32 2, \
         float_denorm_mode_16_64 0, dx10_clamp 0, ieee_mode 1, fp16_overflow 1",
    );
    assert_eq!((descriptor.round_mode_32(), descriptor.round_mode_16_64()), (RoundMode::Up, RoundMode::TowardZero));
    assert_eq!(descriptor.denormal_mode_32(), DenormalMode::FlushInputs);
    assert_eq!(descriptor.denormal_mode_16_64(), DenormalMode::FlushBoth);
    assert_eq!(descriptor.float_mode(), 0b00_10_11_01);
    assert!(
        !descriptor.dx10_clamp(Processor::GFX900) && descriptor.ieee(Processor::GFX900) && descriptor.fp16_overflow()
    );
}

#[test]
fn the_vgpr_granule_depends_on_the_processor_and_the_wave_size() {
    for (processor, wave_size, used, allocated) in [
        (Processor::GFX900, WaveSize::W64, 33, 36),
        (Processor::GFX1100, WaveSize::W64, 33, 36),
        (Processor::GFX1100, WaveSize::W32, 33, 40),
        (Processor::GFX1201, WaveSize::W32, 33, 40),
        (Processor::GFX1250, WaveSize::W32, 33, 48),
        (Processor::GFX1250, WaveSize::W32, 1024, 1024),
    ] {
        let features = format!("+wavefrontsize{}", wave_size.lanes());
        let descriptor = assemble(processor, &features, &format!("next_free_vgpr {used}"));
        assert_eq!((descriptor.wave_size(processor), descriptor.allocated_vgprs(processor)), (wave_size, allocated));
    }
}

#[test]
fn gfx1250_counts_up_to_32_user_sgprs() {
    let descriptor = assemble(Processor::GFX1250, "", "next_free_vgpr 1, user_sgpr_count 32");
    assert_eq!(descriptor.user_sgpr_count(Processor::GFX1250), 32);
}
