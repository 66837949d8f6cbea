//! Tests `waveport verify` and `waveport translate --verify` from the command line.

mod inspect_support;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use inspect_support::{Folder, bundle};
use serde_json::Value;
use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c, corpus};

fn kernels(processor: Processor, addend: u32) -> Vec<u8> {
    let text = format!(
        "KERNEL void add(u32 *p) {{ p[GLOBAL_X] += {addend}; }}
         KERNEL void swap(u32 *p) {{ p[GLOBAL_X] = __builtin_amdgcn_update_dpp(0, p[GLOBAL_X], 0xb1, 15, 15, 0); }}
         KERNEL void idle(u32 *p) {{}}"
    );
    compile_c(&text, processor, &[])
}

fn verdicts(document: &Value) -> Vec<&str> {
    document["kernels"].as_array().unwrap().iter().map(|kernel| kernel["verdict"].as_str().unwrap()).collect()
}

#[test]
fn a_translation_is_the_same_and_its_json_counts_what_both_sides_ran() {
    let folder = Folder::with("in", &kernels(Processor::GFX1250, 5));
    let both: Value = folder.succeed("translate in --to gfx942 -o out --verify --json").parse().unwrap();
    let alone: Value = folder.succeed("verify in out --json").parse().unwrap();
    assert_eq!((&both["verification"], verdicts(&alone)), (&alone, vec!["same", "same", "inconclusive"]));
    for side in ["source", "output"] {
        let count = |kernel: usize, key| alone["kernels"][kernel]["executed"][side][key].as_u64().unwrap();
        assert!(count(0, "instructions") > count(0, "memory") && count(0, "memory") > 0, "{alone}");
        assert!(count(1, "cross_lane") > 0, "{alone}");
    }
    assert_eq!(alone["kernels"][0]["coverage"], 1.0);
    assert!(folder.succeed("verify in out --kernel add").starts_with("same         add: they agree bit for bit"));
}

#[test]
fn a_difference_has_status_1_its_address_and_a_command_that_shows_it_again() {
    let folder = Folder::with("in", &kernels(Processor::GFX1100, 5));
    folder.write("out", &kernels(Processor::GFX942, 6));
    let run = |args: &str| {
        let output = folder.command(&format!("{args} --json")).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (document, message) = run("verify in out --seed 7 --budget 100000");
    assert_eq!(verdicts(&document), ["different", "same", "inconclusive"]);
    let [address, command] = ["address", "reproduce"].map(|key| document["kernels"][0][key].as_str().unwrap());
    assert!(message.contains(&format!("{address}, byte 0 of the buffer of argument 0")), "{message}");
    assert!(message.contains(command), "{message}");
    assert_eq!(run(command.strip_prefix("waveport ").unwrap()).0["kernels"][0], document["kernels"][0]);
}

#[test]
fn a_kernel_that_the_output_lacks_is_different_and_one_that_shows_nothing_gets_its_reason() {
    let folder = Folder::with("in", &kernels(Processor::GFX1100, 5));
    let output = folder.command("translate in --to gfx942 -o out --kernel idle --verify").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("warning: `idle` could not be verified: the source wrote nothing"), "{message}");
    folder.succeed("verify in out --kernel idle");

    let output = folder.command("verify in out").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("`add` is different\n  the output has no such kernel"), "{message}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_wrong_translation_is_not_written() {
    let folder = Folder::with("in", &kernels(Processor::GFX1250, 123_456));
    // This `llc` changes a constant before it compiles.
    folder.write("tools/llc", b"#!/bin/sh\nsed s/123456/123457/ | llc-22 \"$@\"\n");
    fs::set_permissions(folder.path("tools/llc"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut translate = folder.command("translate in --to gfx942 -o out --no-cache --verify");
    let output = translate.env("WAVEPORT_LLVM", folder.path("tools")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("`add` is different") && message.contains("nothing was written"), "{message}");
    assert_eq!((output.status.code(), folder.list(".")), (Some(1), vec!["in".into(), "tools".into()]));
}

#[test]
fn a_published_library_is_the_same_as_its_translation_and_as_the_vendors_other_build() {
    let folder = Folder::with("in", &fs::read(corpus::path(corpus::plugin("_prng.so"))).unwrap());
    folder.succeed("translate in --from gfx1100 --to gfx90a -o out");
    for output in ["out", "in --to gfx90a"] {
        let document = folder.succeed(&format!("verify in {output} --from gfx1100 --budget 200000 --json"));
        assert_eq!(verdicts(&document.parse().unwrap()), ["same"], "{document}");
    }
}

#[test]
fn files_that_cannot_be_compared_are_named_with_the_cause() {
    let [first, second] = [Processor::GFX1100, Processor::GFX942].map(|processor| kernels(processor, 5));
    let folder = Folder::with("in", &first);
    folder.write("text", b"hello");
    folder.write("other", &compile_c("KERNEL void k(void) {}", Processor::GFX942, &[]));
    let fat = [("hipv4-amdgcn-amd-amdhsa--gfx1100", &first[..]), ("hipv4-amdgcn-amd-amdhsa--gfx942", &second)];
    folder.write("fat", &bundle(&fat));
    for (args, words) in [
        ("in text", "text: not AMD GPU code"),
        ("absent in", "cannot read absent"),
        ("in other", "other has none of the kernels"),
        ("in fat", "`--to` picks one"),
        ("in in --kernel ad", "`ad`"),
    ] {
        let message = folder.fail(1, &format!("verify {args}"));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_dot_product_of_gfx11_becomes_the_ieee_sum_and_is_within_the_tolerance() {
    let text = "KERNEL void k(u32 *p) {
            u32 *q = p + 4 * GLOBAL_X;
            __asm__(\"v_dot2_f32_f16 %0, %1, %2, %3\" : \"=v\"(q[3]) : \"v\"(q[0]), \"v\"(q[1]), \"v\"(q[2]));
        }";
    let folder = Folder::with("in", &compile_c(text, Processor::GFX1100, &[]));
    folder.succeed("translate in --to gfx942 -o out");
    assert!(!folder.succeed("verify in out").contains("bit for bit"));
    // 2 * 2 - 2 * 2 + 1
    let sum = |file| {
        let args = [Arg::words([0xc000_4000, 0x4000_4000, 1f32.to_bits(), 0])];
        f32::from_bits(Run::new(&fs::read(folder.path(file)).unwrap(), "k").args(args).finish().words(0)[3])
    };
    assert_eq!([sum("in"), sum("out")], [1.0 - 2f32.powi(-22), 1.0]);
}
