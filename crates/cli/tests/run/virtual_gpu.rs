//! Tests the virtual GPU with programs that were built for its own processor, and so need no translation.

mod memory;
mod probes;
mod settings;

use std::fs;

use crate::support::{Ran, Site};

#[test]
fn a_program_built_for_gfx942_computes_its_results() {
    let site = Site::new();
    site.build("suite", "gfx942", "app", &[]);
    assert_eq!(site.run("-- ./app").prints("passed\n").stderr, "");
}

#[test]
fn a_kernels_fault_is_reported_and_ends_the_program() {
    let site = Site::new();
    site.build("fault", "gfx942", "app", &[]);
    let ran =
        site.run("-- ./app").ends_with(1).says("error: `overrun` faulted in wave 0 of workgroup 0,0,0\n  at .text+0x");
    assert_eq!(ran.says("global_store_dword").says("at offset 4096 of one of 4096 bytes").stdout, "launching\n");
}

#[test]
fn a_thread_whose_wake_up_another_took_does_not_sleep_for_ever() {
    let site = Site::new();
    site.build_host("sleepers", &["-w"]);
    site.run("-- ./sleepers").prints("awake\n");
}

#[test]
fn a_processor_that_rocm_does_not_know_is_named() {
    let site = Site::named("a folder with spaces");
    site.build("fault", "gfx950", "app", &[]);
    // ROCr knows the last two, but HIP does not.
    for gpu in ["gfx950", "gfx1152", "gfx909"] {
        site.run_on(gpu, "./app").ends_with(3).says(&format!("does not know {gpu}"));
    }
}

#[test]
fn a_processor_that_has_no_virtual_gpu_is_refused() {
    for target in ["gfx803", "gfx9-4-generic", "gfx942:xnack+"] {
        Site::new().run_on(target, "true").ends_with(3).says("there is no virtual");
    }
}

#[test]
fn sram_ecc_is_on_as_on_the_real_card_unless_it_is_turned_off() {
    let site = Site::new();
    for (gpu, built_for) in [("gfx942", "gfx942:sramecc+:xnack-"), ("gfx942:sramecc-", "gfx942:sramecc-")] {
        site.build("devices", built_for, "app", &[]);
        site.run_on(gpu, "./app").prints("gfx942 has waves of 64, and runs 1064\n");
    }
}

#[test]
fn a_program_can_count_the_instructions_that_its_kernels_execute() {
    let site = Site::new();
    site.build("counted", "gfx942", "app", &[]);
    site.run("-- ./app").prints("3 18\n");
}

#[test]
fn the_status_is_the_programs_own() {
    Ran::of(Site::new().virtual_gpu("-- sh -c").arg("exit 42")).ends_with(42);
}

#[test]
fn a_missing_program_or_library_is_an_error() {
    let site = Site::new();
    site.run("-- ./absent").ends_with(1).says("cannot run ./absent");
    fs::remove_file(site.path("libwaveport_vgpu.so")).unwrap();
    site.run("-- true").ends_with(1).says("libwaveport_vgpu.so is missing");
}

#[test]
fn a_kernel_calls_a_function_of_another_code_object_and_its_translation_traps_there() {
    let site = Site::new();
    for processor in ["gfx942", "gfx90a"] {
        site.build("module_callback", processor, processor, &[]);
        let flags = ["-DMODULE", "--offload-device-only", "--no-gpu-bundle-output", "-w"];
        site.build("module_callback", processor, &format!("{processor}.co"), &flags);
    }
    site.run("-- ./gfx942 gfx942.co").prints("21\n");
    let translated = site.run("-- ./gfx90a gfx90a.co");
    assert!(translated.status != Some(0) && translated.stdout.is_empty(), "{}", translated.stderr);
}

#[test]
fn arguments_are_preloaded_although_the_descriptor_says_that_there_are_none() {
    let site = Site::new();
    site.build_host("hsa", &["-lhsa-runtime64", "-w"]);
    let flags = ["-mllvm", "-amdgpu-kernarg-preload-count=1"];
    let mut code =
        waveport_testkit::compile_c("KERNEL void k(u32 *p) { *p = 7; }", waveport_target::Processor::GFX942, &flags);
    let descriptor = waveport_object::CodeObject::parse(&code).unwrap().kernels()[0].descriptor;
    assert_eq!(descriptor.kernarg_preload_length(), 2);
    let at = code.windows(64).position(|bytes| bytes == descriptor.to_bytes()).unwrap();
    code[at..][..64].copy_from_slice(&waveport_object::Descriptor { kernarg_size: 0, ..descriptor }.to_bytes());
    std::fs::write(site.path("kernel"), code).unwrap();
    site.run("-- ./hsa kernel k.kd").prints("7 7 ");
}
