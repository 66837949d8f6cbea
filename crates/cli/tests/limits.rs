//! Tests that input beyond each limit in `docs/limits.md` is rejected quickly, with a message that names the limit.

mod inspect_support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use inspect_support::{Folder, bundle};
use waveport_target::Processor;
use waveport_testkit::{AsmKernel, assemble};

fn kernel(trailer: &str) -> Vec<u8> {
    assemble(Processor::GFX1250, &AsmKernel { trailer, ..AsmKernel::default() })
}

/// A kernel with a second metadata note, which this assembly fills.
fn with_note(document: &str) -> Vec<u8> {
    let header = ".section .note,\"a\",@note\n.p2align 2\n.long 7, 2f - 1f, 32\n.asciz \"AMDGPU\"\n.p2align 2";
    kernel(&format!("{header}\n1: {document}\n2: .p2align 2"))
}

#[track_caller]
fn assert_refused(input: &[u8], command: &str, words: &str) {
    let message = Folder::with("in", input).fail(1, command);
    assert!(message.starts_with("error: in") && message.contains(words), "{message}");
}

/// The position of each section's header.
fn section_headers(elf: &[u8]) -> impl Iterator<Item = usize> + use<> {
    (field(elf, 40)..).step_by(64).take(elf[60].into())
}

fn field(elf: &[u8], at: usize) -> usize {
    usize::from_le_bytes(elf[at..at + 8].try_into().unwrap())
}

#[test]
fn metadata_may_nest_32_deep_and_have_256_keys() {
    let nested = |depth: u32| with_note(&format!(".byte 0x81, 0\n.fill {}, 1, 0x91\n.byte 0xa1, 'x'", depth - 1));
    Folder::with("in", &nested(32)).succeed("inspect in");
    for depth in [33, 1_000_000] {
        assert_refused(&nested(depth), "inspect in", "nests more than 32 deep");
    }
    let keys = ".byte 0xde, 0xff, 0xff\n.set key, 0\n.rept 0xffff\n.long 0xcd | key << 8\n.set key, key + 1\n.endr";
    assert_refused(&with_note(keys), "inspect in", "more than 256 top-level keys");
}

#[test]
fn metadata_that_claims_billions_of_elements_is_cut_short() {
    for marker in [0xdb, 0xdd, 0xdf] {
        let input = with_note(&format!(".byte 0x81, 0xa1, 'x', {marker}, 0xff, 0xff, 0xff, 0xff"));
        for command in ["inspect in", "rewrite in -o out"] {
            assert_refused(&input, command, "metadata is malformed");
        }
    }
}

#[test]
fn symbols_cannot_share_one_long_name_without_limit() {
    let symbols: String = (0..2000).map(|number| format!("symbol{number}:\n")).collect();
    let mut input = kernel(&format!(".data\n{}:\n{symbols}.long 0", "x".repeat(100_000)));
    let table = section_headers(&input).find(|&header| input[header + 4] == 2).unwrap();
    let (start, size) = (field(&input, table + 24), field(&input, table + 32));
    let long_name = input[start + 24..start + 28].to_vec();
    (start..start + size).step_by(24).for_each(|symbol| input[symbol..symbol + 4].copy_from_slice(&long_name));
    for command in ["inspect in", "rewrite in -o out"] {
        assert_refused(&input, command, "its names add up to more than 64 MiB");
    }
}

#[test]
fn sections_cannot_repeat_the_file() {
    let mut input = kernel("");
    let whole = [0, input.len()].map(usize::to_le_bytes).concat();
    for header in section_headers(&input).skip(1).take(2) {
        input[header + 24..header + 40].copy_from_slice(&whole);
    }
    for command in ["disasm in", "rewrite in -o out"] {
        assert_refused(&input, command, "overlap");
    }
}

#[test]
fn a_bundle_may_have_4096_entries() {
    let entries = [("hipv4-amdgcn-amd-amdhsa--gfx942", &b""[..]); 4097];
    assert_refused(&bundle(&entries), "inspect in", "more than 4,096 entries");
    assert_refused(&bundle(&entries[1..]), "inspect in", "no device entries");
}

#[test]
fn a_small_wheel_that_claims_to_be_huge_is_not_unpacked() {
    let folder = Folder::with("a", b"text");
    let zip = Command::new("python3").args(["-m", "zipfile", "-c", "zip", "a"]).current_dir(folder.path("")).status();
    assert!(zip.unwrap().success());
    let mut wheel = folder.read("zip");
    let entry = wheel.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    wheel[entry + 24..entry + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    assert_refused(&wheel, "inspect in", "1,032 times its size");
}

#[test]
fn an_llvm_that_does_not_end_is_stopped() {
    let folder = Folder::with("in", &kernel(""));
    folder.write("llc", b"#!/bin/sh\necho 'LLVM version 22.1.0'; [ $1 = --version ] || exec sleep 600\n");
    fs::set_permissions(folder.path("llc"), fs::Permissions::from_mode(0o755)).unwrap();
    for (seconds, words) in [(" 1\r", "llc was stopped after 1 s; set WAVEPORT_LLVM_SECONDS"), ("1m", "not `1m`")] {
        let mut translate = folder.command("translate in --to gfx942 --no-cache -o out");
        let output = translate.env("WAVEPORT_LLVM", folder.path("")).env("WAVEPORT_LLVM_SECONDS", seconds).output();
        let (status, message) = output.map(|it| (it.status.code(), String::from_utf8(it.stderr).unwrap())).unwrap();
        assert!(status == Some(1) && message.contains(words) && !folder.path("out").exists(), "{message}");
    }
}

#[test]
fn seeded_damage_to_every_format_gives_a_result_or_an_error() {
    let mut sweep = Command::new("python3");
    sweep.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/damage_sweep.py"));
    let output = sweep.args(["--seeds=10", "--waveport", env!("CARGO_BIN_EXE_waveport")]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
