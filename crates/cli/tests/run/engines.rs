//! Tests the choice of the engine in the hook, the C interface, Python, `split`, `cache warm` and on Ray.

use std::fs;
use std::process::Command;

use serde_json::Value;
use waveport_target::Processor;
use waveport_testkit::{compile_c, triton};

use crate::staged::{CLIENTS, shell};
use crate::support::{Ran, Site};
use crate::{comgr, python};

const LAUNCH: &str = "-- ./hsa kernel identify.kd";
const NO_LLVM: &str = "translation needs `llc`";

/// With `./hsa`, and a gfx90a code object `kernel` that has a device variable.
fn site() -> Site {
    let site = Site::new();
    site.build_host("hsa", &["-lhsa-runtime64", "-w"]);
    site.build_code_object("kernel", "gfx90a", "kernel");
    site
}

fn without_llvm(command: &mut Command, engine: &str) -> Ran {
    Ran::of(command.env("WAVEPORT_LLVM", "absent").env("WAVEPORT_ENGINE", engine))
}

/// The engine of the launched kernel, by the proof log.
fn engine_at_launch(site: &Site, command: &mut Command) -> String {
    Ran::of(command.env("HSA_HOTSWAP_PROOF_LOG", "log")).prints("1064 1064 ");
    let log = fs::read_to_string(site.path("log")).unwrap();
    serde_json::from_str::<Value>(log.lines().last().unwrap()).unwrap()["engine"].as_str().unwrap().to_owned()
}

#[test]
fn the_hook_transcodes_without_llvm_unless_the_option_or_the_variable_asks_for_llvm() {
    let site = site();
    assert_eq!(engine_at_launch(&site, site.virtual_gpu(LAUNCH).env("PATH", "")), "transcode");
    assert_eq!(engine_at_launch(&site, &mut site.virtual_gpu(&format!("--engine llvm {LAUNCH}"))), "llvm");
    assert_eq!(engine_at_launch(&site, site.virtual_gpu(LAUNCH).env("WAVEPORT_ENGINE", "llvm")), "llvm");
    site.run("-- env WAVEPORT_ENGINE=fast ./hsa kernel identify.kd").ends_with(3).says("there is no engine `fast`");
}

#[test]
fn a_warmed_cache_serves_the_hook_only_for_the_same_engine() {
    let site = site();
    Ran::of(&mut site.waveport("cache warm kernel --to gfx942 --engine transcode".split(' '))).ends_with(0);
    site.run(&format!("--report --engine transcode {LAUNCH}")).says("0 translated, 2 cached");
    site.run(&format!("--report --engine llvm {LAUNCH}")).says("1 translated, 1 cached");
}

#[test]
fn only_llvm_moves_lds_to_memory() {
    let source = "KERNEL void k(u32 *p) {
            SHARED u32 far[20000];
            far[19000 + THREAD_X] = p[THREAD_X]; SYNC_THREADS(); p[THREAD_X] = far[19000 + (THREAD_X ^ 1)];
        }";
    let site = Site::new();
    fs::write(site.path("in"), compile_c(source, Processor::GFX950, &[])).unwrap();
    let mut warm = site.waveport("cache warm in --to gfx942".split(' '));
    Ran::of(&mut warm).ends_with(0).says("translated 1 kernel");
    without_llvm(&mut warm, "auto").ends_with(3).says("the transcoder cannot move LDS to memory").says(NO_LLVM);
}

#[test]
fn the_c_interface_and_split_follow_the_variable() {
    let site = site();
    comgr::build(&site, "convert", "");
    let mut convert = shell(&site, "AMD_COMGR_EMIT_VERBOSE_LOGS=1 ./convert kernel out amdgcn-amd-amdhsa--gfx90a");
    without_llvm(&mut convert, "llvm").ends_with(1).says(NO_LLVM);
    without_llvm(&mut convert, "fast").ends_with(1).says("there is no engine `fast`");
    without_llvm(&mut convert, "").ends_with(0);
    site.run("-- ./hsa out identify.kd").prints("1064 1064 ");

    fs::create_dir_all(site.path("in/stage")).unwrap();
    fs::write(site.path("in/artifact_manifest.txt"), "stage\n").unwrap();
    site.build("kernel", "gfx90a", "in/stage/lib.so", &["-shared", "-fPIC"]);
    let mut split = site
        .waveport("split --artifact-dir in --artifact-prefix a --output-dir parts --translate-to gfx942".split(' '));
    without_llvm(&mut split, "llvm").ends_with(1).says(NO_LLVM);
    without_llvm(split.args(["--engine", "transcode"]), "llvm").ends_with(0);
}

#[test]
fn pythons_argument_comes_before_the_variable() {
    let script = "import os, waveport
def engine(**choice): return waveport.translate('kernel', 'gfx942', **choice).engines['identify']
print(engine(), engine(engine='llvm'))
os.environ['WAVEPORT_ENGINE'] = 'llvm'
print(engine(), engine(engine='transcode'))
engine(engine='fast')";
    let site = site();
    let ran = Ran::of(site.command(triton::python()).args(["-c", script]).env("PYTHONPATH", python::package(&site)));
    assert_eq!(ran.says("UsageError: there is no engine `fast`").stdout, "transcode llvm\nllvm transcode\n");
}

#[test]
fn a_task_on_ray_has_the_commands_engine_and_transcodes_without_llvm() {
    let site = site();
    let on_ray = |engine: &str| {
        let mut command = site.waveport("translate kernel --to gfx942 -o out --json --ray 127.0.0.1:6379".split(' '));
        command
            .env("PYTHONPATH", format!("{CLIENTS}/ray"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .args(["--engine", engine]);
        command
    };
    let engine =
        |ran: Ran| serde_json::from_str::<Value>(&ran.ends_with(0).stdout).unwrap()["kernels"][0]["engine"].clone();
    assert_eq!(engine(without_llvm(&mut on_ray("auto"), "llvm")), "transcode");
    assert_eq!(engine(Ran::of(&mut on_ray("llvm"))), "llvm");
    assert_eq!(fs::read_to_string(site.path("tasks")).unwrap().lines().count(), 2);
}
