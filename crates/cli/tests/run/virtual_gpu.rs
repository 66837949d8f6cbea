//! Programs that were built for the virtual GPU's own processor.

mod memory;
mod probes;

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
