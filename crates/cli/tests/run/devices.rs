//! Tests `waveport run` on virtual GPUs other than gfx942, and on several GPUs at once.

use std::env;
use std::os::unix::fs::symlink;

use waveport_testkit::corpus;

use crate::support::{Ran, Site, rocm};

#[test]
fn two_gpus_of_one_processor_share_a_translation_but_not_its_variables() {
    let site = Site::new();
    site.build("devices", "gfx1250", "app", &[]);
    let ran = site.run_on("gfx942,gfx942", "--report ./app");
    ran.prints(&"gfx1250 has waves of 32, and runs 1032\n".repeat(2)).says("1 translated, 1 cached");
}

#[test]
fn generic_code_is_passed_through_to_a_hip_that_would_not_pick_it() {
    let site = Site::new();
    site.build("devices", "gfx9-4-generic,gfx1250", "app", &[]);
    site.run("--report -- ./app").prints("gfx942 has waves of 64, and runs 1064\n").says("0 translated, 0 cached");
}

#[test]
fn code_for_other_features_of_the_gpus_own_processor_is_translated() {
    let site = Site::new();
    for built_for in ["gfx90a:xnack+", "gfx90a:sramecc-"] {
        site.build("devices", built_for, "app", &[]);
        site.run_on("gfx90a", "--report ./app").prints("gfx90a has waves of 64, and runs 1064\n").says("1 translated");
    }
}

#[test]
fn each_gpu_gets_the_source_that_suits_it_best() {
    let site = Site::new();
    site.build("devices", "gfx90a,gfx1030,gfx1100", "app", &[]);
    let ran = site.run_on("gfx942,gfx1100,gfx1031,gfx1200", "--report ./app");
    let lines = [("gfx90a", 64), ("gfx1100", 32), ("gfx1030", 32), ("gfx1100", 32)];
    let lines = lines.map(|(name, lanes)| format!("{name} has waves of {lanes}, and runs {}\n", 1000 + lanes));
    ran.prints(&lines.concat()).says("2 translated, 0 cached");
}

#[test]
fn a_gpu_with_an_override_of_its_own_gets_the_code_for_that_processor() {
    let site = Site::new();
    site.build("devices", "gfx1100,gfx1030", "app", &[]);
    let mut run = site.waveport("run --virtual gfx1100,gfx1032 ./app".split(' '));
    Ran::of(run.env("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0"))
        .prints("gfx1100 has waves of 32, and runs 1032\ngfx1030 has waves of 32, and runs 1032\n");
}

#[test]
fn the_suite_passes_on_a_gpu_of_each_generation() {
    let site = Site::new();
    site.build("suite", "gfx900,gfx90a,gfx1030,gfx1100,gfx1200", "app", &[]);
    for gpu in ["gfx900", "gfx90a", "gfx1030", "gfx1100", "gfx1200"] {
        assert_eq!(site.run_on(gpu, "./app").prints("passed\n").stderr, "", "{gpu}");
    }
}

#[test]
fn a_program_built_only_for_gfx942_passes_the_suite_on_gfx1100() {
    let site = Site::new();
    site.build("suite", "gfx942", "app", &[]);
    site.run_on("gfx1100", "--report ./app").prints("passed\n").says("6 translated");
}

/// The answer is that of Random123's `kat_vectors`.
#[test]
fn debians_rocrand_gives_the_known_answer_on_gpus_that_it_was_not_built_for() {
    let site = Site::new();
    let library = corpus::path("librocrand1/usr/lib/x86_64-linux-gnu/librocrand.so.1");
    site.build_host("philox", &["-Xlinker", library.to_str().unwrap()]);
    symlink(rocm().join("lib/libamdhip64.so"), site.path("libamdhip64.so.5")).unwrap();
    let folders = env::join_paths([&rocm().join("lib"), &site.path(""), library.parent().unwrap()]).unwrap();
    for gpu in ["gfx942", "gfx1100"] {
        let mut run = site.waveport(["run", "--virtual", gpu, "--report", "./philox"]);
        Ran::of(run.env("LD_LIBRARY_PATH", &folders))
            .prints("6627e8d5 e169c58d bc57ac4c 9b00dbd8\n")
            .says(" 0 refused");
    }
}
