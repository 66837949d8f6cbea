//! Tests the options that size the virtual GPU, choose how it runs kernels, and list what it ran.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, Site};

#[test]
fn a_profile_lists_each_kernels_launches_and_instructions() {
    let site = Site::new();
    site.build("counted", "gfx942", "app", &[]);
    fs::write(site.path("profile.json"), "an earlier run\n").unwrap();
    let ran = site.run("--profile --profile-json profile.json -- ./app").prints("3 18\n");
    let row = ran.stderr.lines().find(|line| line.ends_with("_Z4idlev")).unwrap();
    // Eight waves in three launches run three instructions each.
    assert_eq!(Vec::from_iter(row.split_whitespace())[..10], ["3", "24", "0", "0", "0", "0", "0", "0", "0", "24"]);

    let profile: Value = serde_json::from_str(&fs::read_to_string(site.path("profile.json")).unwrap()).unwrap();
    let kernel =
        |wanted: fn(&Value) -> bool| profile["kernels"].as_array().unwrap().iter().find(|it| wanted(it)).unwrap();
    let idle = kernel(|it| it["name"] == "_Z4idlev");
    assert_eq!(
        [&idle["launches"], &idle["kinds"]["control"], &idle["vgprs"], &idle["scratch_bytes"]],
        [&json!(3), &json!(24), &json!(8), &json!(0)]
    );
    let copy = kernel(|it| it["kinds"]["vector_memory"] != 0);
    let sum: u64 = copy["kinds"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(copy["instructions"], sum);
    site.run("--profile-json missing/profile.json -- ./app").ends_with(1).says("cannot write missing/profile.json");
}

#[test]
fn the_compute_units_and_the_memory_can_be_set() {
    let site = Site::new();
    site.build("sizes", "gfx942", "app", &[]);
    site.run("-- ./app").prints("304 16384 1\n");
    site.run("--compute-units 80 --memory 256 -- ./app").prints("80 256 0\n");
    site.run("--compute-units 0 -- ./app").ends_with(2);
    site.run_on("gfx1100", "--compute-units 7 -- ./app").ends_with(1).says("must be even");
}

#[test]
fn each_way_to_run_kernels_gives_the_same_results() {
    let site = Site::new();
    site.build("suite", "gfx942", "app", &[]);
    let with = |settings: &[(&str, &str)]| {
        Ran::of(
            site.virtual_gpu("-- ./app")
                .envs(settings.iter().map(|(name, value)| (format!("WAVEPORT_EMULATOR_{name}"), value))),
        )
    };
    site.run("--seed 5 -- ./app").prints("passed\n");
    with(&[("THREADS", "5"), ("CODE", "None")]).prints("passed\n");
    with(&[("CODE", "avx2"), ("HOT_AFTER", "0")]).prints("passed\n");
    with(&[("THREADS", "many")])
        .ends_with(1)
        .says("WAVEPORT_EMULATOR_THREADS is `many`, but it must be a number from 1 to 1024");
}
