//! Tests which engine `waveport translate` gives each kernel to, and what it does without LLVM.

mod inspect_support;

use std::process::Command;

use inspect_support::Folder;
use serde_json::Value;
use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c};

const ADD: &str = "u32 step = 5; KERNEL void add(u32 *p) { p[THREAD_X] += step; }";
/// gfx950 has no products of gfx942's 8-bit floats, and the transcoder has no rule for the sparse ones.
const PRODUCT: &str = "typedef float f4 __attribute__((ext_vector_type(4)));
    typedef int i2 __attribute__((ext_vector_type(2))), i4 __attribute__((ext_vector_type(4)));
    KERNEL void product(f4 *p) {
        p[THREAD_X] = __builtin_amdgcn_smfmac_f32_16x16x64_fp8_fp8((i2)0x48484848, (i4)0x4c4c4c4c, p[THREAD_X], 0x4444, 0, 0);
    }";
const TRANSLATE: &str = "translate in --to gfx950 -o out --json";

struct Translated {
    status: i32,
    kernels: Vec<Value>,
    message: String,
}

impl Translated {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let kernels = report["kernels"].as_array().cloned().unwrap_or_default();
        Self { status: output.status.code().unwrap(), kernels, message: String::from_utf8(output.stderr).unwrap() }
    }

    #[track_caller]
    fn has(self, status: i32, engines: &[&str]) -> Self {
        let used = Vec::from_iter(self.kernels.iter().map(|kernel| kernel["engine"].as_str().unwrap()));
        assert_eq!((self.status, &used[..]), (status, engines), "{}{:?}", self.message, self.kernels);
        self
    }

    #[track_caller]
    fn says(self, expected: &str) -> Self {
        assert!(self.message.contains(expected), "no `{expected}` in:\n{}", self.message);
        self
    }
}

fn gfx942(sources: &[&str]) -> Folder {
    Folder::with("in", &compile_c(&sources.concat(), Processor::GFX942, &[]))
}

fn translate(folder: &Folder, flags: &str) -> Command {
    let mut command = folder.command(TRANSLATE);
    command.args(flags.split_whitespace()).env_remove("WAVEPORT_ENGINE");
    command
}

fn without_llvm(command: &mut Command) -> &mut Command {
    command
        .env("PATH", "")
        .env("ROCM_PATH", "absent")
        .env_remove("WAVEPORT_LLVM")
        .env_remove("HOTSWAP_HOME")
        .env("XDG_DATA_HOME", "/absent")
}

#[track_caller]
fn assert_adds(code: &[u8]) {
    assert_eq!(Run::new(code, "add").block([2, 1, 1]).args([Arg::words([1, 2])]).finish().words(0), [6, 7]);
}

#[track_caller]
fn assert_multiplies(code: &[u8]) {
    let sums = Run::new(code, "product").block([64, 1, 1]).args([Arg::words([1f32.to_bits(); 256])]).finish().words(0);
    assert_eq!(sums, [193f32.to_bits(); 256]);
}

#[test]
fn code_that_needs_no_translation_gets_none_whatever_the_engine() {
    let folder = Folder::with("in", &compile_c(ADD, Processor::GFX1030, &[]));
    for engine in ["auto", "transcode", "llvm"] {
        for (target, used) in [("gfx1030", "native"), ("gfx1031", "retag")] {
            let mut command = folder.command(&format!("translate in --to {target} -o out --json --engine {engine}"));
            Translated::of(without_llvm(&mut command)).has(0, &[used]);
        }
    }
}

#[test]
fn a_declined_kernel_goes_to_llvm_and_is_refused_if_only_the_transcoder_may_serve() {
    let folder = gfx942(&[PRODUCT]);
    let refused = Translated::of(&mut translate(&folder, "--engine transcode")).has(3, &["transcode"]);
    let reason = &refused.says("cannot translate `product` from gfx942 to gfx950").kernels[0]["reason"];
    assert!(reason.is_string() && !folder.path("out").exists());

    assert_eq!(&Translated::of(&mut translate(&folder, "")).has(0, &["llvm"]).kernels[0]["declined"], reason);
    assert_multiplies(&folder.read("out"));
    assert!(
        Translated::of(&mut translate(&folder, "--engine llvm")).has(0, &["llvm"]).kernels[0]["declined"].is_null()
    );
}

#[test]
fn the_transcoder_alone_refuses_a_pair_that_it_does_not_serve() {
    let folder = Folder::with("in", &compile_c(ADD, Processor::GFX1100, &[]));
    let refused = Translated::of(&mut translate(&folder, "--engine transcode")).has(3, &["transcode"]);
    refused.says("the transcoder does not translate gfx1100 code for gfx950");
}

#[test]
fn options_that_need_llvm_imply_it() {
    let folder = gfx942(&[ADD]);
    for flags in ["--mode interleaved", "--keep-files kept"] {
        Translated::of(translate(&folder, flags).env("WAVEPORT_ENGINE", "transcode")).has(0, &["llvm"]);
        Translated::of(&mut translate(&folder, &format!("{flags} --engine transcode"))).has(2, &[]).says("need LLVM");
    }
}

#[test]
fn an_unknown_engine_is_a_mistake_of_usage() {
    let folder = gfx942(&[ADD]);
    Translated::of(&mut translate(&folder, "--engine fast")).has(2, &[]).says("auto, transcode, llvm");
    for mut command in [translate(&folder, ""), folder.command("run -- true")] {
        let failed = Translated::of(command.env("WAVEPORT_ENGINE", "fast")).has(2, &[]);
        failed.says("WAVEPORT_ENGINE: there is no engine `fast`");
    }
}

#[test]
fn the_transcoder_is_the_default_and_the_option_comes_before_the_variable() {
    let folder = gfx942(&[ADD]);
    let cases = [
        ("", "", "transcode"),
        ("", "LLVM", "llvm"),
        ("--engine llvm", "", "llvm"),
        ("--engine auto", "llvm", "transcode"),
    ];
    for (flags, variable, used) in cases {
        Translated::of(translate(&folder, flags).env("WAVEPORT_ENGINE", variable)).has(0, &[used]);
        assert_adds(&folder.read("out"));
    }
}

#[test]
fn one_object_holds_kernels_of_both_engines_and_the_cache_remembers_which() {
    let folder = gfx942(&[ADD, PRODUCT]);
    let cached = |flags| {
        let mut command = translate(&folder, flags);
        command.env_remove("HSA_HOTSWAP_CACHE_DISABLE").env("HSA_HOTSWAP_CACHE_DIR", "cache");
        Translated::of(command.env("HSA_HOTSWAP_CACHE_DEBUG", "1"))
    };
    let first = cached("").has(0, &["transcode", "llvm"]).says("cache miss");
    assert!(
        first.kernels[1]["declined"].as_str().unwrap().contains("v_smfmac_f32_16x16x64_fp8_fp8"),
        "{:?}",
        first.kernels
    );
    assert_eq!(cached("").says("cache hit").kernels, first.kernels);
    assert_adds(&folder.read("out"));
    assert_multiplies(&folder.read("out"));
    cached("--engine llvm").has(0, &["llvm", "llvm"]).says("cache miss");
}

#[test]
fn without_llvm_only_the_declined_kernels_are_refused_and_the_message_has_both_reasons() {
    let folder = gfx942(&[ADD, PRODUCT]);
    let refused = Translated::of(without_llvm(&mut translate(&folder, ""))).has(3, &["transcode", "transcode"]);
    refused.says("v_smfmac_f32_16x16x64_fp8_fp8").says("needs `llc`").says("`waveport setup`").says("`--keep-going`");
    assert!(!folder.path("out").exists());

    for (flags, status) in [("--keep-going", 3), ("--kernel add", 0)] {
        assert_eq!(Translated::of(without_llvm(&mut translate(&folder, flags))).status, status);
        assert_eq!(CodeObject::parse(&folder.read("out")).unwrap().kernels().len(), 1);
        assert_adds(&folder.read("out"));
    }
    Translated::of(without_llvm(&mut translate(&folder, "--engine llvm"))).has(1, &[]).says("needs `llc`");
}
