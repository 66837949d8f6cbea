//! Tests the translation cache through `waveport run`, `waveport translate` and `waveport cache`.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use crate::support::{Ran, Site};

fn waveport(site: &Site, words: &str) -> Ran {
    Ran::of(&mut site.waveport(words.split(' '))).ends_with(0)
}

fn launch(site: &Site) -> Ran {
    site.run("--report -- ./hsa kernel identify.kd").prints("1032 1032 ")
}

#[test]
fn eight_processes_that_start_at_once_translate_a_kernel_once() {
    let site = Site::with_hsa_program();
    let runs = thread::scope(|scope| [(); 8].map(|()| scope.spawn(|| launch(&site))).map(|it| it.join().unwrap()));
    assert_eq!(runs.iter().filter(|ran| !ran.stderr.contains("waveport: 0 translated")).count(), 1);
}

#[test]
fn a_process_that_is_killed_at_any_point_leaves_the_cache_usable() {
    let site = Site::with_hsa_program();
    site.build_host("killer", &["-shared", "-fPIC"]);
    let mut outcomes = Vec::new();
    for point in 1.. {
        let mut warm = site.waveport(["cache", "warm", "kernel", "--to", "gfx942"]);
        warm.env("LD_PRELOAD", site.path("killer")).env("KILL_AT", point.to_string()).env("TMPDIR", site.path(""));
        if Ran::of(&mut warm).status.is_some() {
            break;
        }
        let has_draft = |file: fs::DirEntry| file.path().extension().is_some() && file.metadata().unwrap().len() > 0;
        let is_half_written = fs::read_dir(site.path("cache")).unwrap().flatten().any(has_draft);
        outcomes.push((is_half_written, launch(&site).stderr.contains("0 translated, 2 cached")));
        fs::remove_dir_all(site.path("cache")).unwrap();
    }
    outcomes.dedup();
    assert_eq!(outcomes, [(false, false), (true, false), (false, true)]);
}

#[test]
fn a_warmed_cache_serves_the_first_launch_until_it_is_cleared() {
    let site = Site::with_hsa_program();
    waveport(&site, "cache warm kernel --to MI300X").says("translated 1 kernel; the cache already had 0");
    launch(&site).says("0 translated");
    assert!(waveport(&site, "cache prune").stdout.contains(": 1 translation, "));
    let with_limit = |limit: &str| Ran::of(site.waveport(["cache"]).env("WAVEPORT_CACHE_MIB", limit)).ends_with(0);
    assert!(with_limit(" 2\r").stdout.ends_with("of 2.00 MiB\n"));
    assert!(with_limit("2G").says("is `2G`, not a whole number").stdout.ends_with("of 4.00 GiB\n"));
    assert!(waveport(&site, "cache clear").stdout.contains(": 0 translations, "));
    launch(&site).says("1 translated");
}

#[test]
fn warming_names_the_kernels_that_are_refused_and_stores_the_rest() {
    let site = Site::new();
    site.build_code_object("refusal", "gfx1250", "refusal");
    let ran = Ran::of(&mut site.waveport(["cache", "warm", "refusal", "--to", "gfx942"])).ends_with(3);
    ran.says("translated 1 kernel").says("cannot translate `clustered`");
}

#[test]
fn an_unusable_cache_does_not_fail_a_run() {
    let site = Site::with_hsa_program();
    fs::write(site.path("cache"), "").unwrap();
    launch(&site).says("2 translated");
}

#[test]
fn translate_runs_llvm_again_only_if_something_that_shapes_the_output_has_changed() {
    let site = Site::with_hsa_program();
    let install = |version: &str| {
        let script = format!("#!/bin/sh\necho >>calls # {version}\nexec llc-22 \"$@\"\n");
        fs::write(site.path("llc"), script).unwrap();
        fs::set_permissions(site.path("llc"), PermissionsExt::from_mode(0o755)).unwrap();
    };
    let runs_llvm = |flags: &str| {
        let words = format!("translate kernel -o out {flags}");
        Ran::of(site.waveport(words.split(' ')).env("WAVEPORT_LLVM", site.path(""))).ends_with(0);
        fs::remove_file(site.path("calls")).is_ok()
    };
    install("old");
    assert!(runs_llvm("--to gfx942"));
    let first = fs::read(site.path("out")).unwrap();
    assert!(!runs_llvm("--to gfx942"));
    assert_eq!(fs::read(site.path("out")).unwrap(), first);
    for flags in ["--to gfx942 --no-cache", "--to gfx950", "--to gfx942:xnack-", "--to gfx942 --mode interleaved"] {
        assert!(runs_llvm(flags), "{flags}");
    }
    install("updated");
    assert!(runs_llvm("--to gfx942"));
    site.build_code_object("fault", "gfx1250", "kernel");
    assert!(runs_llvm("--to gfx942"));
}
