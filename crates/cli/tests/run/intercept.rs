//! Tests translation at launch, by running programs that were built for gfx1250 on a virtual gfx942.

use std::fs;

use waveport_object::CodeObject;
use waveport_target::Processor;
use waveport_testkit::corpus;

use crate::support::{PROGRAMS, Ran, Site};

const LIBRARY: [&str; 2] = ["-shared", "-fPIC"];
const NATIVE: &str = "gfx942 has waves of 64, and runs 1064\n";
const TRANSLATED: &str = "gfx1250 has waves of 32, and runs 1032\n";

/// The libraries are named after the code that they have.
fn libraries() -> Site {
    let site = Site::new();
    site.build_host("libraries", &[]);
    site.build("kernel", "gfx1250", "foreign", &[&LIBRARY[..], &["--offload-compress"]].concat());
    site.build("kernel", "gfx1250,gfx942", "both", &LIBRARY);
    site.build("kernel", "gfx942", "native", &LIBRARY);
    site
}

#[test]
fn a_program_built_only_for_gfx1250_computes_its_results_and_its_second_run_translates_nothing() {
    let site = Site::new();
    site.build("suite", "gfx1250", "app", &[]);
    site.run("--report -- ./app").prints("passed\n").says("waveport: 6 translated, 0 cached, 0 refused\n");
    site.run("--report -- ./app").prints("passed\n").says("waveport: 0 translated, 6 cached, 0 refused\n");
}

#[test]
fn native_code_wins_and_each_library_sees_the_processor_whose_code_it_runs() {
    let ran = libraries().run("--report -- ./libraries fork ./foreign ./both ./native ./foreign spawn ./foreign");
    let ran = ran.prints(&[TRANSLATED, NATIVE, NATIVE, TRANSLATED, TRANSLATED].concat());
    ran.says("1 translated, 1 cached").says("0 translated, 1 cached");
}

#[test]
fn a_presented_processor_is_shown_to_all_and_only_its_code_is_used() {
    let ran = libraries().run("--as gfx1250 -- ./libraries ./both ./native");
    ran.prints(&[TRANSLATED, "gfx1250 has waves of 32, and no code\n"].concat());
}

#[test]
fn a_program_that_uses_hsa_alone_is_shown_the_presented_processor_and_cannot_load_other_code() {
    let site = Site::with_hsa_program();
    site.build_host("agents", &["-lhsa-runtime64", "-w"]);
    site.run("-- ./agents").prints("gfx942 64 amdgcn-amd-amdhsa--gfx942 64\n");
    site.run("--as gfx1250 -- ./agents").prints("gfx1250 32 amdgcn-amd-amdhsa--gfx1250 32\n");
    site.run("--as gfx1250 -- ./hsa kernel identify.kd").prints("1032 1032 ");
    site.build_code_object("kernel", "gfx942", "native");
    site.run("--as gfx1250 -- ./hsa native identify.kd").ends_with(99).says("is 4109, not 0");
}

#[test]
fn a_processor_that_is_no_source_cannot_be_presented() {
    Site::new().run("--as gfx803 -- true").ends_with(3).says("code for gfx803 cannot be translated for gfx942");
}

#[test]
fn a_program_finds_the_kernel_and_the_file_that_are_named_after_the_processor_whose_code_it_runs() {
    let site = Site::new();
    for (processor, expected) in [("gfx1250", "1250 1032\n"), ("gfx942", "942 1064\n")] {
        site.build("by_name", processor, "app", &[]);
        site.build_code_object("kernel", processor, &format!("library_{processor}.co"));
        site.run("-- ./app").prints(expected);
    }
}

#[test]
fn a_refusal_reaches_only_its_own_launch_when_threads_share_a_hardware_queue() {
    let site = Site::new();
    site.build("rivals", "gfx1250", "app", &[]);
    Ran::of(site.virtual_gpu("-- ./app").env("GPU_MAX_HW_QUEUES", "1")).prints("6000\n");
}

#[test]
fn the_tool_gate_is_lifted_and_a_tool_that_does_not_start_is_reported() {
    let site = Site::with_hsa_program();
    site.build_host("gate", &["-shared", "-fPIC"]);
    site.build("devices", "gfx1250", "app", &[]);
    let gated = |words: &str, variable: &str| {
        Ran::of(site.virtual_gpu(words).env("LD_PRELOAD", site.path("gate")).env(variable, "0"))
    };
    assert_eq!(gated("-- ./hsa kernel identify.kd", "HSA_TOOLS_ROCPROFILER_V1_TOOLS").prints("1032 1032 ").stderr, "");
    for words in ["-- ./hsa kernel identify.kd", "-- ./app"] {
        gated(words, "STAYS_SHUT").ends_with(99).says("ROCm has not started waveport's HSA tool");
    }
}

#[test]
fn nothing_is_translated_when_the_intercept_is_turned_off() {
    let site = libraries();
    let ran = Ran::of(site.virtual_gpu("-- ./libraries ./foreign").env("HSA_HOTSWAP_DISABLE", "yes"));
    ran.prints("gfx942 has waves of 64, and no code\n");
}

#[test]
fn every_way_to_load_a_module_works_when_hip_is_opened_privately() {
    let site = Site::new();
    site.build_host("modules", &[]);
    site.build_code_object("kernel", "gfx1250", "bare");
    site.build("kernel", "gfx1250", "plain", &["--offload-device-only", "-w"]);
    site.build("kernel", "gfx1250", "compressed", &["--offload-device-only", "--offload-compress", "-w"]);
    site.build_code_object("kernel", "gfx942", "native");
    site.run("-- ./modules bare plain compressed native").prints(&["2032 ".repeat(9), "2064 ".repeat(3)].concat());
}

#[test]
fn the_calls_that_hip_7_added_load_foreign_code_and_pass_on_a_refusal() {
    let site = Site::new();
    site.build_host("hip_7", &["-shared", "-fPIC", "-DRUNTIME"]);
    fs::rename(site.path("hip_7"), site.path("runtime")).unwrap();
    site.build("hip_7", "gfx1250", "app", &["-Xlinker", "./runtime"]);
    site.build("kernel", "gfx1250", "bundle", &["--offload-device-only", "-w"]);
    site.build("refusal", "gfx1250", "refusal", &["--offload-device-only", "-w"]);
    site.run("-- ./app bundle identify refusal clustered")
        .prints(&["0 7\n", &"0 1032\n".repeat(3), &"98 0\n".repeat(3)].concat());
}

#[test]
fn kernels_share_function_pointers_and_managed_variables() {
    let site = Site::new();
    site.build("calls", "gfx1250", "app", &[]);
    site.run("-- ./app").prints("2 818 1313\n");
}

#[test]
fn the_address_of_a_foreign_device_function_leads_to_a_trap() {
    let site = Site::new();
    site.build("callback", "gfx942", "app", &[]);
    for processor in ["gfx942", "gfx90a"] {
        site.build("callback", processor, processor, &["--offload-device-only", "-w"]);
    }
    site.run("-- ./app gfx942").prints("runs\n");
    site.run("-- ./app gfx90a").prints("traps\n");
}

#[test]
fn a_library_can_launch_from_its_constructor() {
    let site = Site::new();
    site.build_host("libraries", &[]);
    site.build("kernel", "gfx1250", "eager", &[&LIBRARY[..], &[&format!("{PROGRAMS}/eager.hip")]].concat());
    site.run("-- ./libraries ./eager").prints("gfx1250 has waves of 32, and runs 2032\n");
}

#[test]
fn a_refused_kernel_fails_its_own_launches_and_others_go_on() {
    let site = Site::new();
    site.build("refusal", "gfx1250", "app", &[]);
    let ran = site.run("--report -- ./app").prints("40\n");
    let ran = ran.says("error: cannot translate `clustered` from gfx1250 to gfx942\n  at .text+0x");
    ran.says("s_barrier_signal -3")
        .says("1 translated, 0 cached, 1 refused\n  refused    clustered\n  translated count\n");
}

#[test]
fn a_launch_without_llvm_says_how_to_get_it() {
    let site = Site::new();
    site.build("fault", "gfx1250", "app", &[]);
    Ran::of(site.virtual_gpu("-- ./app").env("WAVEPORT_LLVM", site.path("absent"))).says("help: run `waveport setup`");
}

#[test]
fn a_program_that_uses_hsa_alone_runs_in_each_life_of_the_runtime_and_ends_at_a_refusal() {
    let site = Site::with_hsa_program();
    site.build_code_object("refusal", "gfx1250", "refusal");
    for way in ["file", "memory", "part", "object"] {
        site.run(&format!("-- ./hsa kernel identify.kd {way}")).prints("1032 1032 ");
    }
    site.run("-- ./hsa refusal clustered.kd").ends_with(3).says("cannot translate `clustered`");
}

#[test]
fn jax_threefry_gives_the_known_answer() {
    let site = Site::new();
    site.build_host("threefry", &[]);
    let (bytes, name) = corpus::code_objects(corpus::plugin("_prng.so"), Processor::GFX1250)
        .into_iter()
        .find_map(|bytes| {
            let name = CodeObject::parse(&bytes)
                .unwrap()
                .kernels()
                .iter()
                .find(|it| it.name.contains("ThreeFry"))?
                .name
                .clone();
            Some((bytes, name))
        })
        .unwrap();
    fs::write(site.path("prng"), bytes).unwrap();
    site.run(&format!("-- ./threefry prng {name}")).prints("c4923a9c 483df7a0\n");
}
