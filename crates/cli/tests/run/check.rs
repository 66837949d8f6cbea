//! Tests the default comparison of each translated kernel with its source. Also tests that the command, the C
//! interface, Python and the preloaded hook all give the same translation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use waveport_target::Processor;
use waveport_testkit::{Arg, Run, compile_c, triton};

use crate::staged::shell;
use crate::support::{Ran, Site};
use crate::{comgr, python};

const COUNT: &str = "KERNEL void count(const float *x, u32 *n) {
        u32 mask;
        __asm__(\"v_cmp_lg_f32 %0, 0, %1\" : \"=s\"(mask) : \"v\"(x[THREAD_X]));
        n[THREAD_X] = mask;
    }
    KERNEL void plain(u32 *p) { p[THREAD_X] += 5; }";
/// What LLVM 22 does to a ballot by itself, when it is given the freedom: NaNs count as unequal to zero.
const FOLD: &str = "s/fcmp one/fcmp une/";
/// The same, in optimised functions only.
const OPTIMISER_FOLD: &str = "/^define/h; G; /optnone/!s/fcmp one/fcmp une/; s/\\n.*//";
/// Spoils every addition and multiplication.
const ARITHMETIC: &str = "s/= add i32/= sub i32/; s/= mul i32/= and i32/";

/// Makes the site's `llvm/` hold an LLVM that edits its input with this `sed` script.
fn break_llvm(site: &Site, script: &str) {
    fs::create_dir_all(site.path("llvm")).unwrap();
    let llc = format!("#!/bin/sh\n[ $1 = --version ] && exec llc-22 $1\nsed '{script}' | llc-22 \"$@\"\n");
    fs::write(site.path("llvm/llc"), llc).unwrap();
    fs::set_permissions(site.path("llvm/llc"), PermissionsExt::from_mode(0o755)).unwrap();
}

fn with_broken_llvm(site: &Site, command: &mut Command) -> Ran {
    Ran::of(command.env("WAVEPORT_LLVM", site.path("llvm")).env("WAVEPORT_ENGINE", "llvm"))
}

fn translate_count(script: &str, flags: &str) -> (Site, Ran) {
    let site = Site::new();
    fs::write(site.path("in"), compile_c(COUNT, Processor::GFX1100, &[])).unwrap();
    break_llvm(&site, script);
    let ran = with_broken_llvm(
        &site,
        &mut site.waveport(format!("translate in --to gfx1201 -o out {flags}").split_whitespace()),
    );
    (site, ran)
}

/// The ballot of 1, NaN, 0 and NaN.
fn ballot(site: &Site) -> u32 {
    let args = [Arg::words([1.0, f32::NAN, 0.0, f32::NAN].map(f32::to_bits)), Arg::zeros(16)];
    Run::new(&fs::read(site.path("out")).unwrap(), "count").block([4, 1, 1]).args(args).finish().words(1)[0]
}

#[test]
fn a_kernel_that_the_optimiser_gets_wrong_is_compiled_again_without_it() {
    let (site, ran) = translate_count(OPTIMISER_FOLD, "");
    let message = ran.ends_with(0).says("warning: `count` is compiled without optimisation").stderr;
    assert!(!message.contains("plain"), "{message}");
    assert_eq!(ballot(&site), 0b0001);
}

#[test]
fn a_kernel_that_is_still_wrong_then_is_refused_alone_unless_the_check_is_off() {
    let (site, ran) = translate_count(FOLD, "--keep-going");
    ran.ends_with(3).says("cannot translate `count`").says("computes something else");
    let output = fs::read(site.path("out")).unwrap();
    assert_eq!(Run::new(&output, "plain").args([Arg::words([1])]).finish().words(0), [6]);
    assert_eq!(waveport_object::CodeObject::parse(&output).unwrap().kernels().len(), 1);

    let (site, ran) = translate_count(FOLD, "--no-verify");
    ran.ends_with(0);
    assert_eq!(ballot(&site), 0b1011);
    // What was stored without the check does not serve a caller that wants it.
    let mut again = site.waveport("translate in --to gfx1201 -o out".split(' '));
    with_broken_llvm(&site, &mut again).ends_with(3);
    with_broken_llvm(&site, again.env("WAVEPORT_NO_VERIFY", "1")).ends_with(0);
}

#[test]
fn the_hook_the_c_interface_python_and_split_all_stop_a_wrong_kernel() {
    const CAUSE: &str = "computes something else";
    let site = Site::with_hsa_program();
    break_llvm(&site, ARITHMETIC);
    with_broken_llvm(&site, &mut site.virtual_gpu("-- ./hsa kernel identify.kd")).ends_with(3).says(CAUSE);
    let unchecked =
        with_broken_llvm(&site, &mut site.virtual_gpu("--no-verify -- ./hsa kernel identify.kd")).ends_with(0);
    assert_ne!(unchecked.stdout, "1032 1032 ");

    comgr::build(&site, "convert", "");
    with_broken_llvm(&site, &mut shell(&site, "AMD_COMGR_EMIT_VERBOSE_LOGS=1 ./convert kernel out"))
        .ends_with(1)
        .says(CAUSE);

    let mut script = site.command(triton::python());
    script
        .args(["-c", "import waveport; waveport.translate('kernel', 'gfx942')"])
        .env("PYTHONPATH", python::package(&site));
    with_broken_llvm(&site, &mut script).ends_with(1).says("Refused").says(CAUSE);

    fs::create_dir_all(site.path("in/stage")).unwrap();
    fs::write(site.path("in/artifact_manifest.txt"), "stage\n").unwrap();
    site.build("kernel", "gfx1250", "in/stage/lib.so", &["-shared", "-fPIC"]);
    let words = "split --artifact-dir in --artifact-prefix a --output-dir parts --translate-to gfx942";
    with_broken_llvm(&site, &mut site.waveport(words.split(' '))).ends_with(3).says(CAUSE);
}

#[test]
fn a_wrong_kernel_whose_lds_lies_in_memory_is_stopped_too() {
    let source = "KERNEL void k(u32 *p) {
            SHARED u32 far[20000];
            far[19000 + THREAD_X] = p[THREAD_X]; SYNC_THREADS(); p[THREAD_X] = far[19000 + (THREAD_X ^ 1)] * p[THREAD_X];
        }";
    let site = Site::new();
    fs::write(site.path("in"), compile_c(source, Processor::GFX1250, &[])).unwrap();
    let mut warm = site.waveport("cache warm in --to gfx942".split(' '));
    assert!(!Ran::of(&mut warm).ends_with(0).stderr.contains("warning"));
    break_llvm(&site, "s/= mul i32 \\(%[^,]*\\), %/= add i32 \\1, %/");
    with_broken_llvm(&site, &mut warm).ends_with(3).says("computes something else");
}

#[test]
fn the_command_the_c_interface_python_and_the_hook_give_the_same_bytes() {
    // The hook's translations share their source's variables, so they equal the others only if there are none.
    let site = Site::new();
    site.build_host("hsa", &["-lhsa-runtime64", "-w"]);
    fs::write(site.path("in"), compile_c("KERNEL void k(u32 *p) { *p = 7; }", Processor::GFX1250, &[])).unwrap();
    site.run("-- ./hsa in k.kd").prints("7 7 ");
    let entries =
        Vec::from_iter(fs::read_dir(site.path("cache")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()));

    Ran::of(&mut site.waveport("translate in --to gfx942 --no-cache -o command".split(' '))).ends_with(0);
    comgr::build(&site, "convert", "");
    Ran::of(&mut shell(&site, "./convert in c")).ends_with(0);
    let script = "import waveport; open('python', 'wb').write(waveport.translate('in', 'gfx942', cache=False).code)";
    Ran::of(site.command(triton::python()).args(["-c", script]).env("PYTHONPATH", python::package(&site))).ends_with(0);

    let [command, c, python] = ["command", "c", "python"].map(|name| fs::read(site.path(name)).unwrap());
    assert!(command == c && command == python);
    assert!(entries.iter().any(|entry| entry.windows(command.len()).any(|part| part == command)));
}

#[test]
fn the_counter_of_a_grid_barrier_is_neither_a_result_nor_one_of_the_variables() {
    let source = "volatile u32 one = 1, zero;
        KERNEL void k(u32 *p) {
            __asm__ volatile(\"s_mov_b32 m0, 0\\nv_mov_b32 v0, 0\\nds_gws_barrier v0 gds\\ns_waitcnt 0\" ::: \"v0\", \"memory\");
            p[THREAD_X] = zero + one;
        }";
    let site = Site::new();
    fs::write(site.path("in"), compile_c(source, Processor::GFX90A, &[])).unwrap();
    for words in ["translate in --to gfx1100 -o out", "cache warm in --to gfx942"] {
        assert!(!Ran::of(&mut site.waveport(words.split(' '))).ends_with(0).stderr.contains("warning"));
    }
    Ran::of(&mut site.waveport("verify in out".split(' '))).ends_with(0);
    assert_eq!(Run::new(&fs::read(site.path("out")).unwrap(), "k").args([Arg::zeros(4)]).finish().words(0), [1]);
}
