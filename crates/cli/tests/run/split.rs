//! Runs split programs on a HIP that has no support for kpack archives.

use std::fs;

use crate::support::{Ran, Site};

/// Splits, strips and installs as `tree/bin/app` a program whose three units are built for these processors.
fn install(units: [&str; 3], flags: &str) -> Site {
    let site = Site::new();
    for (unit, processors) in (1..).zip(units) {
        site.build("unit", processors, &format!("{unit}.o"), &["-c", "-w", &format!("-DUNIT={unit}")]);
    }
    let script = format!(
        "mkdir -p in/p/bin tree; echo p > in/artifact_manifest.txt
        clang++-22 1.o 2.o 3.o -L\"$LD_LIBRARY_PATH\" -lamdhip64 -Wl,--allow-shlib-undefined -o in/p/bin/app
        ./waveport split --artifact-dir in --artifact-prefix app --output-dir out {flags}
        ./waveport split --artifact-dir in --artifact-prefix app --output-dir out {flags} --check
        cp -r out/*/p/. tree; rm -r in; strip tree/bin/app; ln -s tree/bin/app link"
    );
    Ran::of(site.command("sh").args(["-ec", &script])).ends_with(0);
    site
}

fn archive(site: &Site, processor: &str) -> std::path::PathBuf {
    site.path(&format!("tree/.kpack/app_{processor}.kpack"))
}

#[test]
fn each_unit_of_a_split_and_stripped_program_gets_its_own_code_or_else_a_translation() {
    let site = install(["gfx1250", "gfx942,gfx1250", "gfx942:xnack+,gfx942:xnack-,gfx1250"], "");
    site.run("-- ./link").prints("132 264 364 ");
    fs::rename(archive(&site, "gfx942"), site.path("moved")).unwrap();
    site.run("-- ./link").prints("132 232 364 ");
    fs::remove_file(archive(&site, "gfx1250")).unwrap();
    Ran::of(site.virtual_gpu("-- ./link").env("ROCM_KPACK_PATH_PREFIX", "moved"))
        .prints("none 264 364 ")
        .says("no archive with the code of");
}

#[test]
fn a_damaged_archive_is_named_and_its_code_does_not_run() {
    let site = install(["gfx942"; 3], "");
    let mut bytes = fs::read(archive(&site, "gfx942")).unwrap();
    bytes[200] ^= 1;
    fs::write(archive(&site, "gfx942"), bytes).unwrap();
    site.run("-- ./link").prints("none 264 364 ").says("cannot load the GPU code of").says("tree/bin/app: the stored");
}

#[test]
fn code_that_is_translated_while_splitting_runs_without_llvm() {
    let site = install(["gfx1250", "gfx9-4-generic,gfx1250", "gfx942"], "--translate-to MI300X --gpu-targets gfx942");
    assert!(!archive(&site, "gfx1250").exists());
    let ran = Ran::of(site.virtual_gpu("--report -- ./link").env("WAVEPORT_LLVM", "absent"));
    ran.prints("132 264 364 ").says("0 translated, 0 cached");
}

#[test]
fn a_refused_kernel_or_data_files_without_their_library_stop_a_translation_while_splitting() {
    let site = Site::new();
    fs::create_dir_all(site.path("in/p/rocblas/library")).unwrap();
    fs::write(site.path("in/artifact_manifest.txt"), "p\n").unwrap();
    let refuses = |cause: &str| {
        let words = "split --artifact-dir in --artifact-prefix app --output-dir out --translate-to gfx942";
        Ran::of(&mut site.waveport(words.split(' '))).ends_with(3).says(cause).says("use `waveport port`");
        assert!(!site.path("out/app_generic").exists());
    };
    site.build("refusal", "gfx1250", "in/p/app", &[]);
    refuses("`clustered` from gfx1250 to gfx942");
    site.build("devices", "gfx1250", "in/p/app", &[]);
    fs::write(site.path("in/p/rocblas/library/Kernels_gfx1250.co"), "").unwrap();
    refuses("Kernels_gfx1250.co: cannot be translated: rocblas picks such files by the GPU's name");
}
