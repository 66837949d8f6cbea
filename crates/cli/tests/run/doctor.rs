//! Tests `waveport doctor`, by running it on the virtual GPU.

use crate::support::{Ran, Site};

#[test]
fn the_doctor_finds_the_gpu_and_rocm() {
    let found = Site::new().run("-- ./waveport doctor").ends_with(0).stdout;
    assert!(found.contains("GPU        gfx942\n") && found.contains("libhsa-runtime64.so.1"), "{found}");
}

#[test]
fn a_missing_llvm_is_a_problem_only_if_it_is_the_chosen_engine() {
    let site = Site::new();
    let without_llvm = |words| Ran::of(site.virtual_gpu(words).env("WAVEPORT_LLVM", site.path("absent")));
    let found = without_llvm("-- ./waveport doctor").ends_with(0).stdout;
    assert!(found.contains("ok       LLVM       none") && found.contains("apt-get install llvm-22"), "{found}");
    let found = without_llvm("--engine llvm -- ./waveport doctor").ends_with(1).says("found 1 problem").stdout;
    assert!(found.contains("problem  LLVM") && found.contains("help: run `waveport setup`"), "{found}");
}
