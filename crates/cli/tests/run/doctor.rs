//! Tests `waveport doctor`, by running it on the virtual GPU.

use crate::support::{Ran, Site};

#[test]
fn the_doctor_finds_the_gpu_and_rocm() {
    let found = Site::new().run("-- ./waveport doctor").ends_with(0).stdout;
    assert!(found.contains("GPU        gfx942\n") && found.contains("libhsa-runtime64.so.1"), "{found}");
}

#[test]
fn the_doctor_says_how_to_mend_what_is_missing() {
    let site = Site::new();
    let ran = Ran::of(site.virtual_gpu("-- ./waveport doctor").env("WAVEPORT_LLVM", site.path("absent")));
    let found = ran.ends_with(1).says("found 1 problem").stdout;
    assert!(found.contains("problem  LLVM") && found.contains("help: on Debian"), "{found}");
}
