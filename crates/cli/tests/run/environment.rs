//! Tests the environment variables that come from AMD's HotSwap, and its two rules for reading an on/off value.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Site, rocm};

const RESULT: &str = "1032 1032 ";
const LAUNCH: &str = "--report -- ./hsa kernel identify.kd";

/// Each setting is `NAME=VALUE`, without the prefix that all the names have.
fn with(site: &Site, words: &str, settings: &[&str]) -> Ran {
    let settings = settings.iter().map(|setting| setting.split_once('=').unwrap());
    Ran::of(site.virtual_gpu(words).envs(settings.map(|(name, value)| (format!("HSA_HOTSWAP_{name}"), value))))
}

#[test]
fn each_switch_that_can_stop_translation_follows_its_own_rule() {
    let site = Site::with_hsa_program();
    let harmless =
        ["DISABLE=", "DISABLE=Off", "IR_RAISER=false", "ISA_OVERRIDE=0", "ISA_OVERRIDE=1", "ISA_OVERRIDE=MI300X"];
    for setting in harmless {
        with(&site, LAUNCH, &[setting]).prints(RESULT);
    }
    for setting in ["DISABLE=00", "IR_RAISER=0", "IR_RAISER="] {
        with(&site, LAUNCH, &[setting]).ends_with(99).says("load_agent_code_object");
    }
    with(&site, LAUNCH, &["ISA_OVERRIDE=gfx950"]).ends_with(99).says("names gfx950, which no GPU here has");
    with(&site, LAUNCH, &["SOURCE_TARGET=gfx1250:33"]).says("cannot present `gfx1250:33`");
}

#[test]
fn the_cache_can_be_turned_off_made_read_only_skipped_and_watched() {
    let site = Site::with_hsa_program();
    let bypasses = ["CACHE_DISABLE=false", "DISK_CACHE=No", "CACHE_SKIP_KERNELS=other, identify"];
    with(&site, LAUNCH, &["CACHE_READONLY=1"]).prints(RESULT).says("2 translated");
    assert!(!site.path("cache").exists());
    let ran = with(&site, LAUNCH, &["CACHE_DEBUG=0", "CACHE_DISABLE=0", "CACHE_READONLY=0", "DISK_CACHE="]);
    ran.says("waveport: cache miss for `identify` on gfx942\nwaveport: cache hit for `identify` on gfx942\n");
    with(&site, LAUNCH, &["CACHE_READONLY=off"]).prints(RESULT).says("2 cached");
    for setting in bypasses {
        with(&site, LAUNCH, &[setting]).prints(RESULT).says("2 translated");
    }
}

#[test]
fn decisions_are_told_and_logged_and_a_log_that_cannot_be_written_fails_the_load() {
    let site = Site::with_hsa_program();
    let ran = with(&site, LAUNCH, &["VERBOSE=yes", "PROOF_LOG=log"]).prints(RESULT);
    ran.says("waveport: gfx1250 code is translated for gfx942\n").says("waveport: `identify` is in the cache\n");
    let log = fs::read_to_string(site.path("log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events: Vec<_> = lines.iter().map(|line| line["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["transpile_decision", "hotswap_cache", "hotswap_result"].repeat(2));
    assert_eq!(
        [&lines[1]["hit"], &lines[4]["hit"], &lines[5]["kernel"]],
        [&json!(false), &json!(true), &json!("identify")]
    );
    with(&site, LAUNCH, &["PROOF_LOG=absent/log"]).ends_with(99).says("cannot write to the proof log absent/log");
}

#[test]
fn an_object_with_a_refused_kernel_is_saved_on_request() {
    let site = Site::with_hsa_program();
    site.build_code_object("refusal", "gfx1250", "refusal");
    fs::create_dir(site.path("dumps")).unwrap();
    for (setting, count) in [("DUMP_SOURCE=0", 0), ("DUMP_SOURCE=no", 1)] {
        with(&site, "-- ./hsa refusal clustered.kd", &[setting, "DUMP_DIR=dumps"]).ends_with(3);
        let dumps = fs::read_dir(site.path("dumps")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        assert!(dumps.collect::<Vec<_>>() == vec![fs::read(site.path("refusal")).unwrap(); count]);
    }
}

/// The real ROCr comes first in `LD_PRELOAD`, and LLVM is nowhere but under `HOTSWAP_HOME`.
#[test]
fn the_intercept_needs_nothing_but_mirages_environment() {
    let site = Site::new();
    site.build_host("libraries", &[]);
    site.build("kernel", "gfx1250,gfx942", "both", &["-shared", "-fPIC"]);
    fs::create_dir(site.path("llvm-tools")).unwrap();
    let llc = Ran::of(Command::new("which").arg("llc-22")).ends_with(0).stdout;
    symlink(llc.trim_end(), site.path("llvm-tools/llc")).unwrap();
    let libraries = [rocm().join("lib/libhsa-runtime64.so"), site.path("libhotswap_intercept.so")];
    let mut run = site.virtual_gpu("-- ./libraries ./both");
    run.env("LD_PRELOAD", std::env::join_paths(libraries).unwrap()).env("HOTSWAP_HOME", site.path("")).env("PATH", "");
    let settings = [
        ("CACHE_DEBUG", "1"),
        ("IR_RAISER", "1"),
        ("STRICT", "1"),
        ("ISA_OVERRIDE", "gfx942"),
        ("SOURCE_TARGET", "gfx1250:32"),
    ];
    run.envs(settings.map(|(name, value)| (format!("HSA_HOTSWAP_{name}"), value)));
    Ran::of(&mut run).prints("gfx1250 has waves of 32, and runs 1032\n").says("cache miss");
}
