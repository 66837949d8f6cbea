//! Tests `waveport translate` from the command line.

mod inspect_support;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use inspect_support::{Folder, bundle};
use serde_json::{Value, json};
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c};

const ADD: &str = "KERNEL void add(u32 *p) { p[THREAD_X] += 5; }";
const DOUBLE: &str = "KERNEL void twice(u32 *p) { p[THREAD_X] *= 2; }";
const CLUSTER: &str = "KERNEL void cluster(void) { __builtin_amdgcn_s_barrier_signal(-3); }";
const TRANSLATE: &str = "translate in --to gfx942 -o out";

fn gfx1250(sources: &[&str]) -> Vec<u8> {
    compile_c(&sources.concat(), Processor::GFX1250, &[])
}

fn fat() -> Vec<u8> {
    let other = compile_c(ADD, Processor::GFX950, &[]);
    bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx950", &other), ("hipv4-amdgcn-amd-amdhsa--gfx1250", &gfx1250(&[DOUBLE]))])
}

fn run(code: &[u8], kernel: &str) -> Vec<u32> {
    Run::new(code, kernel).block([2, 1, 1]).args([Arg::words([1, 2])]).finish().words(0)
}

fn names(code: &[u8]) -> Vec<String> {
    CodeObject::parse(code).unwrap().kernels().iter().map(|kernel| kernel.name.clone()).collect()
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_code_object_gives_a_code_object_that_runs_and_the_input_is_kept() {
    let source = gfx1250(&[ADD, DOUBLE]);
    let folder = Folder::with("in", &source);
    assert_eq!(folder.succeed("translate in --to mi300x -o out"), "");
    let output = folder.read("out");
    assert_eq!(CodeObject::parse(&output).unwrap().target().processor, Processor::GFX942);
    assert_eq!((run(&output, "add"), run(&output, "twice"), folder.read("in")), (vec![6, 7], vec![2, 4], source));
}

#[test]
fn the_targets_features_reach_the_output() {
    let folder = Folder::with("in", &gfx1250(&[ADD]));
    folder.succeed("translate in --to amdgcn-amd-amdhsa--gfx950:sramecc+:xnack- -o out");
    let output = folder.read("out");
    let object = CodeObject::parse(&output).unwrap();
    assert_eq!(object.target().to_string(), "gfx950:sramecc+:xnack-");
    assert_eq!(object.metadata()["amdhsa.target"].as_str(), Some(&*object.target().isa_name()));
    assert_eq!(run(&output, "add"), [6, 7]);
}

#[test]
fn a_container_gives_a_folder_from_the_best_source_or_the_named_one() {
    let folder = Folder::with("in", &fat());
    folder.succeed(TRANSLATE);
    assert_eq!(folder.list("out"), ["in.0.0.gfx942.hsaco"]);
    assert_eq!(run(&folder.read("out/in.0.0.gfx942.hsaco"), "add"), [6, 7]);
    folder.succeed("translate in --from gfx1250 --to gfx942 -o named");
    assert_eq!(run(&folder.read("named/in.0.1.gfx942.hsaco"), "twice"), [2, 4]);
}

#[test]
fn code_that_only_needs_another_name_gets_it_without_llvm() {
    let folder = Folder::with("in", &compile_c(ADD, Processor::GFX1030, &[]));
    let status = folder.command("translate in --to gfx1031 -o out").env("WAVEPORT_LLVM", "none").status().unwrap();
    assert!(status.success());
    assert_eq!(CodeObject::parse(&folder.read("out")).unwrap().target().processor, Processor::GFX1031);
    assert_eq!(run(&folder.read("out"), "add"), [6, 7]);
}

#[test]
fn only_the_named_kernels_are_translated() {
    let folder = Folder::with("in", &gfx1250(&[ADD, CLUSTER, DOUBLE]));
    folder.succeed(&format!("{TRANSLATE} --kernel twice --kernel add --kernel twice"));
    assert_eq!(names(&folder.read("out")), ["twice", "add"]);
    assert_mentions(&folder.fail(1, &format!("{TRANSLATE} --kernel thrice")), &["in", "no kernel is named `thrice`"]);
}

#[test]
fn json_gives_each_kernels_mode() {
    let folder = Folder::with("in", &gfx1250(&[ADD]));
    for (flag, mode) in [("--no-cache", "packed"), ("--mode=interleaved", "interleaved")] {
        let report: Value = serde_json::from_str(&folder.succeed(&format!("{TRANSLATE} --json {flag}"))).unwrap();
        let kernel = json!({
            "name": "add", "status": "translated", "mode": mode, "reason": null, "engine": "llvm", "declined": null
        });
        assert_eq!(report, json!({ "kernels": [kernel] }));
        assert_eq!(run(&folder.read("out"), "add"), [6, 7]);
    }
}

#[test]
fn a_refusal_writes_nothing_and_says_what_where_and_why() {
    let message = Folder::with("in", &gfx1250(&[ADD, CLUSTER, DOUBLE])).fail(3, TRANSLATE);
    let lines: Vec<&str> = message.lines().collect();
    assert_eq!(lines[0], "error: cannot translate `cluster` from gfx1250 to gfx942");
    assert!(lines[1].starts_with("  at .text+0x") && lines[1].ends_with(": s_barrier_signal -3"), "{message}");
    assert_mentions(lines[2], &["cluster barriers"]);
    assert_eq!(lines[3..], ["help: `--keep-going` translates the other 2 kernels"]);
}

#[test]
fn keep_going_writes_the_other_kernels_and_still_ends_with_status_3() {
    let folder = Folder::with("in", &gfx1250(&[ADD, CLUSTER]));
    let output = folder.command(&format!("{TRANSLATE} --keep-going --json")).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let refused = &report["kernels"][1];
    assert_eq!(
        (output.status.code(), &refused["name"], &refused["status"]),
        (Some(3), &json!("cluster"), &json!("refused"))
    );
    assert_mentions(refused["reason"].as_str().unwrap(), &["s_barrier_signal -3"]);
    assert_eq!((names(&folder.read("out")), run(&folder.read("out"), "add")), (vec!["add".to_owned()], vec![6, 7]));
}

#[test]
fn dynamic_lds_beyond_the_targets_is_refused_at_launch_with_both_sizes() {
    let folder = Folder::with("in", &gfx1250(&[ADD]));
    folder.succeed(TRANSLATE);
    let launch = "--kernel add --grid 1 --block 1 --lds 100000 --arg buf:in --out results";
    assert_mentions(&folder.fail(3, &format!("emulate out {launch}")), &["100000 bytes of LDS", "gfx942 has 65536"]);
    folder.succeed(&format!("emulate in {launch}"));
}

#[test]
fn bad_input_gets_status_1_and_the_cause() {
    let code = gfx1250(&[ADD]);
    assert_mentions(&Folder::with("in", b"plain text").fail(1, TRANSLATE), &["in", "not AMD GPU code"]);
    assert_mentions(&Folder::with("in", &code[..code.len() / 2]).fail(1, TRANSLATE), &["in", "cut short"]);
    let lacking = Folder::with("in", &fat()).fail(1, &format!("{TRANSLATE} --from gfx1100"));
    assert_mentions(&lacking, &["has no code for gfx1100", "gfx950, gfx1250"]);
    assert_mentions(&Folder::with("in", &code).fail(1, "translate in --to gfx942 -o in"), &["it is an input"]);
}

#[test]
fn a_pair_without_a_translation_is_refused() {
    let folder = Folder::with("in", &fat());
    let line = "translate in --from gfx950 --to gfx1250 -o out";
    assert_mentions(&folder.fail(3, line), &["gfx950 to gfx1250 is not supported", "gfx950, gfx1250"]);
    let output = folder.command(&format!("{line} --json")).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["kernels"][0]["status"]), (Some(3), &json!("refused")));
}

/// Translates with a script in place of `llc`, if there is one. Returns the message of the failure.
fn fail_with_llc(script: Option<&str>) -> String {
    let folder = Folder::with("in", &gfx1250(&[ADD]));
    if let Some(script) = script {
        fs::write(folder.path("llc"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(folder.path("llc"), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let output =
        folder.command(&format!("{TRANSLATE} --no-cache")).env("WAVEPORT_LLVM", folder.path(".")).output().unwrap();
    assert_eq!((output.status.code(), folder.path("out").exists()), (Some(1), false));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_missing_old_or_broken_llvm_gets_status_1() {
    assert_mentions(&fail_with_llc(None), &["LLVM 22 or later", "not found", "apt-get install llvm-22"]);
    assert_mentions(&fail_with_llc(Some("echo 'LLVM version 19.1.7'")), &["is from LLVM 19", "apt-get install"]);
    let broken = "echo 'LLVM version 22.1.0'; [ $1 = --version ] || { echo 'no such target' >&2; exit 1; }";
    assert_mentions(&fail_with_llc(Some(broken)), &["llc failed: no such target"]);
}
