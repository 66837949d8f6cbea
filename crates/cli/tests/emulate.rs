//! Tests `waveport emulate` from the command line.

mod inspect_support;

use std::fs;

use inspect_support::{Folder, bundle};
use waveport_target::Processor;
use waveport_testkit::{AsmKernel, assemble, compile_c, corpus};

const SCALE: &str = "KERNEL void scale(u32 factor, u32 *p) { p[GLOBAL_X] *= factor; }";
const LAUNCH: &str = "emulate k.hsaco --kernel scale --grid 2 --block 2 --out out";

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Holds the code as `k.hsaco`, and the words 1 to 4 as `in.bin`.
fn folder_with(code: &[u8]) -> Folder {
    let folder = Folder::with("k.hsaco", code);
    fs::write(folder.path("in.bin"), bytes(&[1, 2, 3, 4])).unwrap();
    folder
}

fn scale_folder() -> Folder {
    folder_with(&compile_c(SCALE, Processor::GFX1250, &[]))
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_buffer_is_written_under_its_position_and_the_input_is_kept() {
    let folder = scale_folder();
    assert_eq!(folder.succeed(&format!("{LAUNCH} --arg u32:3 --arg buf:in.bin")), "out/arg1.bin\n");
    assert_eq!(folder.list("out"), ["arg1.bin"]);
    assert_eq!((folder.read("out/arg1.bin"), folder.read("in.bin")), (bytes(&[3, 6, 9, 12]), bytes(&[1, 2, 3, 4])));
}

#[test]
fn json_gives_the_instructions_summed_over_waves() {
    let folder = folder_with(&assemble(Processor::GFX942, &AsmKernel { body: "s_nop 0", ..AsmKernel::default() }));
    let json = folder.succeed("emulate k.hsaco --kernel k --grid 1,3,2 --block 16,5 --arg u64:0 --out out --json");
    assert_eq!(json, "{\"instructions\":24}\n");
}

#[test]
fn every_kind_of_argument_arrives() {
    let source = "typedef struct { u8 byte[3]; } Bytes;
        KERNEL void k(long *p, u8 a, signed char b, u16 c, short d, u32 e, int f, u64 g, long h, float i, double j, Bytes s) {
            *p++ = a, *p++ = b, *p++ = c, *p++ = d, *p++ = e, *p++ = f, *p++ = g, *p++ = h;
            *p++ = i * 2, *p++ = j * 4, *p++ = s.byte[2];
        }";
    let folder = folder_with(&compile_c(source, Processor::GFX942, &[]));
    fs::write(folder.path("in.bin"), [0; 88]).unwrap();
    let args = "buf:in.bin u8:255 i8:-128 u16:0xffff i16:-0x10 u32:4000000000 i32:-5 u64:18446744073709551615 i64:-7 \
                f32:1.5 f64:-2.25e1 hex:0102fF";
    folder.succeed(&format!(
        "emulate k.hsaco --kernel k --grid 1 --block 1 -o out --arg {}",
        args.replace(' ', " --arg ")
    ));
    let expected = [255, -128, 0xffff, -16, 4_000_000_000, -5, -1, -7, 3, -90, 255].map(i64::to_le_bytes);
    assert_eq!(folder.read("out/arg0.bin"), expected.as_flattened());
}

#[test]
fn dynamic_lds_holds_garbage_that_the_seed_decides() {
    let source = "extern LDS u32 dynamic[]; KERNEL void k(u32 *p) { *p = dynamic[3]; }";
    let folder = folder_with(&compile_c(source, Processor::GFX950, &[]));
    let launch = "emulate k.hsaco --kernel k --grid 1 --block 1 --arg buf:in.bin --out out";
    assert_mentions(&folder.fail(1, &format!("{launch} --lds 12")), &["12 bytes of LDS"]);
    let [first, second, again] = [1, 2, 1].map(|seed| {
        folder.succeed(&format!("{launch} --lds 16 --seed {seed}"));
        folder.read("out/arg0.bin")
    });
    assert!(first == again && first != second);
}

#[test]
fn a_fault_gives_status_1_and_its_place_and_writes_nothing() {
    let message = scale_folder()
        .fail(1, "emulate k.hsaco --kernel scale --grid 5 --block 1 --out out --arg u32:3 --arg buf:in.bin");
    assert_mentions(&message, &["error: `scale` faulted in wave 0 of workgroup 4,0,0\n  at .text+0x", "at offset 16"]);
}

#[test]
fn a_refusal_gives_status_3_and_still_a_json_document() {
    let kernel = AsmKernel { body: "s_rfe_b64 s[0:1]", pointers: 0, ..AsmKernel::default() };
    let folder = folder_with(&assemble(Processor::GFX942, &kernel));
    let launch = "emulate k.hsaco --kernel k --grid 1 --block 1 --out out";
    assert_mentions(&folder.fail(3, launch), &["error: cannot emulate `k`\n  at .text+0x0: s_rfe_b64 s[0:1]\n"]);
    let output = folder.command(&format!("{launch} --json")).output().unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), json["status"].as_str()), (Some(3), Some("refused")));
}

#[test]
fn arguments_that_do_not_fit_the_kernel_are_named() {
    let folder = scale_folder();
    for (args, parts) in [
        ("--arg u32:3", ["takes 2 arguments, but the launch has 1", "4 bytes, a pointer"]),
        ("--arg u64:3 --arg buf:in.bin", ["argument 0 must have 4 bytes, not 8", "help:"]),
        ("--arg u32:3 --arg buf:absent.bin", ["argument 1", "cannot read absent.bin"]),
        ("--arg u32:3 --arg buf:.", ["argument 1", "not a regular file"]),
    ] {
        assert_mentions(&folder.fail(1, &format!("{LAUNCH} {args}")), &parts);
    }
}

#[test]
fn malformed_options_are_usage_errors() {
    let folder = scale_folder();
    for argument in ["3", "u33:1", "u8:256", "u32:-1", "i16:0x8000", "f32:x", "hex:123", "hex:zz"] {
        assert_mentions(&folder.fail(2, &format!("{LAUNCH} --arg {argument}")), &[argument, "--arg"]);
    }
    for grid in ["0", "1,2,3,4", "1,,2", "x"] {
        assert_mentions(&folder.fail(2, &LAUNCH.replace("--grid 2", &format!("--grid {grid}"))), &["--grid"]);
    }
}

#[test]
fn a_result_never_replaces_an_input() {
    let folder = scale_folder();
    fs::rename(folder.path("in.bin"), folder.path("arg1.bin")).unwrap();
    let launch = LAUNCH.replace("--out out", "--out . --arg u32:3 --arg buf:arg1.bin");
    assert_mentions(&folder.fail(1, &launch), &["arg1.bin: it is an input"]);
}

#[test]
fn a_container_needs_an_arch_only_if_it_has_several() {
    let [old, new] = [Processor::GFX942, Processor::GFX1250].map(|processor| compile_c(SCALE, processor, &[]));
    let entries = [("hipv4-amdgcn-amd-amdhsa--gfx942", &*old), ("hipv4-amdgcn-amd-amdhsa--gfx1250", &*new)];
    let launch = format!("{LAUNCH} --arg u32:2 --arg buf:in.bin");
    folder_with(&bundle(&entries[..1])).succeed(&launch);

    let folder = folder_with(&bundle(&entries));
    assert_mentions(&folder.fail(1, &launch), &["gfx942, gfx1250", "--arch"]);
    assert_mentions(&folder.fail(1, &format!("{launch} --arch gfx950")), &["has no code for gfx950"]);
    assert_mentions(&folder.fail(1, &(launch.replace("scale", "scal") + " --arch gfx942")), &["`scal`", "\n  scale"]);
    folder.succeed(&format!("{launch} --arch MI300X"));
    assert_eq!(folder.read("out/arg1.bin"), bytes(&[2, 4, 6, 8]));
}

#[test]
fn a_published_library_gives_the_known_answer_of_threefry() {
    let folder = Folder::with("prng.so", &fs::read(corpus::path(corpus::plugin("_prng.so"))).unwrap());
    let mut args = String::new();
    for (position, word) in [0x1319_8a2e, 0x0370_7344, 0x243f_6a88, 0x85a3_08d3, 0, 0].into_iter().enumerate() {
        fs::write(folder.path(&format!("{position}.bin")), bytes(&[word])).unwrap();
        args += &format!(" --arg buf:{position}.bin");
    }
    let kernel = "_ZN3jax3hip12_GLOBAL__N_118ThreeFry2x32KernelEPKjS3_S3_S3_PjS4_lPKl";
    for arch in ["gfx942", "gfx950", "gfx1250"] {
        folder.succeed(&format!(
            "emulate prng.so --arch {arch} --kernel {kernel} --grid 1 --block 128 -o out{args} --arg i64:1 --arg u64:0"
        ));
        assert_eq!(
            [folder.read("out/arg4.bin"), folder.read("out/arg5.bin")].concat(),
            bytes(&[0xc492_3a9c, 0x483d_f7a0])
        );
    }
}

#[test]
fn a_kernel_that_never_ends_is_stopped_at_the_limit() {
    let endless = "KERNEL void scale(volatile u32 *p) { for (;;) p[GLOBAL_X]++; }";
    let folder = folder_with(&compile_c(endless, Processor::GFX942, &[]));
    let message = folder.fail(3, &format!("{LAUNCH} --arg buf:in.bin --max-instructions 5000"));
    assert_mentions(&message, &["`scale` was stopped", "after 5000 instructions", "--max-instructions"]);
}
