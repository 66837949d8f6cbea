//! Tests `--ray`: `translate` on a real Ray cluster, and the other commands with a mock of Ray. `cargo xtask ray-check`
//! runs them all on a real cluster.

use std::fs;
use std::process::Command;

use waveport_target::Processor;
use waveport_testkit::{AsmKernel, assemble, triton};

use crate::staged::{CLIENTS, shell};
use crate::support::{Ran, Site};

fn command(site: &Site, words: &str) -> Command {
    let mut command = site.waveport(words.split(' '));
    command.env("PYTHONPATH", format!("{CLIENTS}/ray")).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

fn tasks(site: &Site) -> usize {
    fs::read_to_string(site.path("tasks")).unwrap_or_default().lines().count()
}

#[test]
fn a_real_cluster_of_two_nodes_gives_the_bytes_of_a_local_run_when_one_is_killed_half_way() {
    let site = Site::new();
    fs::create_dir(site.path("library")).unwrap();
    for number in 0..6 {
        let body = &format!(
            "s_load_b64 s[2:3], s[0:1], 0\n v_mov_b32 v1, {number}\n s_wait_kmcnt 0
            global_store_b32 v0, v1, s[2:3]"
        );
        let object = assemble(Processor::GFX1250, &AsmKernel { body, ..AsmKernel::default() });
        fs::write(site.path(&format!("library/{number}.hsaco")), object).unwrap();
    }
    let mut check = site.command(triton::python());
    check.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/ray_check.py")).args([
        "waveport",
        "library",
        "translate",
    ]);
    // Ray may report the dead node on the script's standard output too.
    let ran = Ran::of(check.env_remove("LD_LIBRARY_PATH")).ends_with(0).says("the task will be retried");
    assert!(ran.stdout.contains("translate: 6 files are the same on Ray, with a node killed"), "{}", ran.stdout);
}

#[test]
fn tasks_give_the_bytes_and_refusals_of_a_local_run_and_fill_the_cache() {
    let site = Site::new();
    site.build_code_object("refusal", "gfx1250", "kernels");
    let run = |words: &str| Ran::of(&mut command(&site, words)).ends_with(3).says("s_barrier_signal -3");
    let local = run("translate kernels --to gfx942 --keep-going --json -o local");
    let remote = run("translate kernels --to gfx942 --keep-going --json -o remote --ray 127.0.0.1:6379");
    assert_eq!((local.stdout, tasks(&site)), (remote.stdout, 1));
    assert!(fs::read(site.path("local")).unwrap() == fs::read(site.path("remote")).unwrap());

    run("cache warm kernels --to gfx942 --ray 127.0.0.1:6379").says("translated 1 kernel");
    run("cache warm kernels --to gfx942").says("the cache already had 1");
    assert_eq!(tasks(&site), 3);
}

#[test]
fn an_absent_cluster_or_another_llvm_on_a_worker_is_an_error_that_writes_nothing() {
    let site = Site::new();
    site.build_code_object("kernel", "gfx1250", "kernel");
    let translate = |address: &str| command(&site, &format!("translate kernel --to gfx942 -o out --ray {address}"));
    Ran::of(&mut translate("127.0.0.1:1")).ends_with(1).says("cannot join Ray at 127.0.0.1:1: nothing listens there");
    Ran::of(&mut translate("local")).ends_with(1).says("waveport starts no cluster");
    Ran::of(translate("auto").env("RAY_ADDRESS", "local")).ends_with(1).says("waveport starts no cluster");

    let fake = r"printf '#!/bin/sh\necho LLVM version 99.0\n' > llc; chmod +x llc";
    Ran::of(&mut shell(&site, fake)).ends_with(0);
    let mut mismatched = translate("127.0.0.1:6379");
    Ran::of(mismatched.env("WORKER_LLVM", site.path(""))).ends_with(1).says("the worker has LLVM version 99.0, but");
    assert!(!site.path("out").exists());
}
