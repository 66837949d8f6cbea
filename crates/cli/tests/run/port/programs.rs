//! Tests the port of programs and shared libraries.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;

use super::{CALLED, LIBRARY, alone, blas, build, contents, port, run, use_module, waveport};
use crate::staged::CLIENTS;
use crate::support::{Ran, Site, rocm};

#[test]
fn a_moved_copy_runs_on_each_new_gpu_and_on_the_old_one_and_the_input_is_unchanged() {
    let site = Site::new();
    blas(&site, "in/lib", "gfx1030,gfx90a");
    let flags = "-DPROGRAM -DKERNELS=app -DCALLS -Lin/lib -lblas -Wl,-rpath,$ORIGIN/lib -no-pie";
    build(&site, "views", "gfx1030", "in/app", flags);
    let before = contents(&site.path("in"));
    let plan = port(&site, "in/app --to gfx1031,gfx1100,MI300X --dry-run");
    let report = port(&site, "in/app --to gfx1031,gfx1100,MI300X -o out");
    assert!(before == contents(&site.path("in")) && plan["libraries"] == report["libraries"], "{plan}\n{report}");
    let row = |name, source, target, way: &str, kernels| {
        let mut row = json!({ "name": name, "source": source, "target": target, "deferred": 0, "refused": 0 });
        for key in ["native", "retagged", "transcoded", "compiled"] {
            row[key] = if key == way { kernels } else { 0 }.into();
        }
        row
    };
    let rows = [
        row("app", "gfx1030", "gfx1031", "retagged", 1),
        row("app", "gfx1030", "gfx1100", "transcoded", 1),
        row("app", "gfx1030", "gfx942", "compiled", 1),
        row("libblas.so", "gfx1030", "gfx1031", "retagged", 2),
        row("libblas.so", "gfx1030", "gfx1100", "transcoded", 2),
        row("libblas.so", "gfx90a", "gfx942", "transcoded", 2),
    ];
    assert_eq!(report["libraries"], json!(rows));

    fs::remove_dir_all(site.path("in")).unwrap();
    fs::rename(site.path("out"), site.path("moved")).unwrap();
    let expected = |blas| format!("sees gfx1030, runs gfx1030; sees {blas}, runs {blas}, loads {blas}\n");
    for (gpus, source) in
        [("gfx1031", "gfx1030"), ("gfx1100,gfx942", "gfx1030"), ("gfx1030", "gfx1030"), ("gfx942", "gfx90a")]
    {
        use_module(&site, &format!("moved/lib/blas/library/Kernels_{source}.co"));
        run(&site, gpus, "moved/bin/app").prints(&expected(source));
    }
    // Neither the machine's own ROCm nor a second hook gets in the way.
    Ran::of(alone(&site, "gfx942", "moved/bin/app").env("LD_LIBRARY_PATH", rocm().join("lib")))
        .prints(&expected("gfx90a"));
    site.run("--report -- moved/bin/app").prints(&expected("gfx90a")).says("0 translated, 0 cached");
    for gpu in ["gfx1031", "gfx1100", "gfx942"] {
        assert!(site.path(&format!("moved/lib/blas/library/TensileLibrary_lazy_{gpu}.dat")).is_file(), "{gpu}");
    }
    let found = waveport(&site, "doctor moved/bin/app --to gfx1100").ends_with(0).stdout;
    assert!(found.contains("ok       libblas.so is ported to gfx1100 from gfx1030"), "{found}");
}

#[test]
fn the_doctor_names_the_libraries_that_lack_code_and_its_command_mends_them() {
    let site = Site::new();
    build(&site, "views", "gfx1100", "my libs/libone.so", &format!("{LIBRARY} {CALLED} -DKERNELS=one"));
    let library = site.path("my libs/libone.so");
    site.build(
        "views",
        "gfx942",
        "an app",
        &["-w", "-DPROGRAM", "-DKERNELS=app", "-DCALLS", "-Xlinker", library.to_str().unwrap()],
    );
    let doctor = |gpu| Ran::of(&mut site.waveport(["doctor", "an app", "--to", gpu]));
    let ran = doctor("MI300X").ends_with(1);
    assert_eq!(
        ran.stdout,
        "ok       an app has code for gfx942\nproblem  libone.so lacks code for gfx942; that for gfx1100 can be ported\n"
    );
    let command = ran.stderr.split_once("help: ").unwrap().1;
    Ran::of(site.command("sh").args(["-c", &format!("./{command}")])).ends_with(0);
    fs::remove_file(library).unwrap();
    fs::rename(site.path("an app-ported/bin/an app"), site.path("an app-ported/bin/app")).unwrap();
    fs::rename(site.path("an app-ported"), site.path("out")).unwrap();
    run(&site, "gfx942", "out/bin/app").prints("sees gfx942, runs gfx942; sees gfx1100, runs gfx1100\n");
}

#[test]
fn a_ported_library_works_under_dlopen_and_one_that_compiles_sees_the_real_gpu() {
    let site = Site::new();
    build(&site, "libraries", "gfx942", "libraries", "--offload-host-only");
    build(&site, "views", "gfx1100", "libfft.so", &format!("{LIBRARY} -DVARIABLES -DCOMPILES -lhiprtc"));
    build(&site, "views", "gfx1100", "libprim.so", &format!("{LIBRARY} -DKERNELS=prim"));
    port(&site, "libfft.so libprim.so --to gfx942 -o out");
    run(&site, "gfx942", "libraries out/lib/libfft.so out/lib/libprim.so")
        .prints("sees gfx942, compiles gfx942\nsees gfx1100, runs gfx1100\n");

    // Under `run` the hook is in the global scope, and a HIP that Python opens is not.
    let python = "import ctypes; ctypes.CDLL('out/lib/libprim.so').describe()";
    Ran::of(&mut site.waveport(["run", "--virtual", "gfx942", "--", "python3", "-c", python]))
        .prints("sees gfx1100, runs gfx1100\n");
}

#[test]
fn a_plug_in_and_a_module_that_a_program_names_come_along() {
    let site = Site::new();
    build(&site, "views", "gfx90a", "in/plugins/libone.so", &format!("{LIBRARY} -DKERNELS=one -DMODULE"));
    build(&site, "views", "gfx90a", "in/tell.co", "-DKERNELS=tell --offload-device-only");
    let source = r#"#include <dlfcn.h>
        const char *volatile module = "tell.co";
        int main() { ((void (*)())dlsym(dlopen("$ORIGIN/plugins/libone.so", RTLD_NOW), "describe"))(); }"#;
    fs::write(site.path("host.c"), source).unwrap();
    Ran::of(site.command("clang-22").args(["host.c", "-o", "in/app"])).ends_with(0);
    port(&site, "in/app --to gfx942 -o out");
    use_module(&site, "out/bin/tell.co");
    run(&site, "gfx942", "out/bin/app").prints("sees gfx90a, runs gfx90a, loads gfx90a\n");
}

#[test]
fn a_copy_remembers_the_source_that_was_asked_for() {
    let site = Site::new();
    build(&site, "views", "gfx90a,gfx1100", "app", "-DPROGRAM -DKERNELS=app");
    port(&site, "app --from APP=gfx1100 --to gfx942 -o out");
    run(&site, "gfx942", "out/bin/app").prints("sees gfx1100, runs gfx1100\n");
}

#[test]
fn a_refusal_gives_status_3_and_no_copy_unless_the_rest_is_wanted() {
    let site = Site::new();
    build(&site, "refusal", "gfx1250", "app", "");
    let ran = waveport(&site, "port app --to gfx942 -o out --json")
        .ends_with(3)
        .says("s_barrier_signal -3")
        .says("`--keep-going`");
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(report["refusals"][0]["kernel"] == "clustered" && report["written"] == false && !site.path("out").exists());
    let row = port(&site, "app --to gfx942 -o out --keep-going")["libraries"][0].clone();
    assert!(row["compiled"] == 1 && row["refused"] == 1, "{row}");
    run(&site, "gfx942", "out/bin/app").prints("40\n").says("`clustered`");
}

#[test]
fn a_kernel_that_may_need_more_lds_than_the_gpu_has_is_translated_ahead() {
    let site = Site::new();
    build(&site, "large_lds", "gfx1250", "app", "");
    port(&site, "app --to gfx942 -o out");
    run(&site, "gfx942", "out/bin/app").prints("passed\n").says("its LDS does not fit");
}

#[test]
fn a_port_can_be_limited_to_the_kernels_that_a_run_has_used() {
    let site = Site::new();
    build(&site, "views", "gfx1030", "unused.o", &format!("{CALLED} -DKERNELS=unused -c"));
    build(&site, "views", "gfx1030", "app", "-DPROGRAM -DKERNELS=app -Xlinker unused.o");
    let mut trial = site.waveport("run --virtual gfx1100 -- ./app".split(' '));
    Ran::of(trial.env("HSA_HOTSWAP_PROOF_LOG", "log")).ends_with(0);
    let log = fs::read_to_string(site.path("log")).unwrap();
    fs::write(site.path("log"), format!("\u{feff}\r\n{}", log.replace('\n', "\r\n\r\n"))).unwrap();
    let row = port(&site, "app --to gfx1100 -o out --only-used log")["libraries"][0].clone();
    assert!(row["transcoded"] == 1 && row["deferred"] == 1, "{row}");
    run(&site, "gfx1100", "out/bin/app").prints("sees gfx1030, runs gfx1030\n");
    waveport(&site, "port app --to gfx1100 -o other --only-used app").ends_with(1).says("cannot read app");
}

#[test]
fn a_library_that_is_replaced_in_the_copy_never_runs_the_old_ones_kernels() {
    let site = Site::new();
    build(&site, "libraries", "gfx942", "libraries", "--offload-host-only");
    let flags = format!("{LIBRARY} -DKERNELS=one --offload-compress -Wl,--disable-new-dtags,-rpath,$ORIGIN");
    build(&site, "views", "gfx1101", "libone.so", &flags);
    port(&site, "libone.so --to gfx1030 -o out");
    build(&site, "views", "gfx1102", "out/lib/libone.so", &flags);
    let mut command = alone(&site, "gfx1030", "libraries out/lib/libone.so");
    Ran::of(command.env_remove("WAVEPORT_ENGINE")).prints("sees gfx1102, runs gfx1102\n");
}

#[test]
fn a_port_that_was_killed_keeps_its_translations_and_one_on_ray_gives_the_same_files() {
    let site = Site::new();
    build(&site, "views", "gfx1100", "part.o", &format!("{CALLED} -DKERNELS=part -c"));
    build(&site, "views", "gfx1100", "app", "-DPROGRAM -DKERNELS=app -DCALLS -Xlinker part.o");
    // This `llc` counts its compilations, and hangs in the second while the file `hang` is there.
    let script = "#!/bin/sh\nif [ $1 != --version ]; then echo >> calls; mkdir first 2>/dev/null || while [ -e hang ]; do sleep 0.1; done; fi
        exec llc-22 \"$@\"\n";
    fs::create_dir(site.path("llvm")).unwrap();
    fs::write(site.path("llvm/llc"), script).unwrap();
    fs::set_permissions(site.path("llvm/llc"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(site.path("hang"), "").unwrap();
    let command = || {
        let mut command = site.waveport("port app --to gfx942 -o out --no-cache".split(' '));
        command.env("WAVEPORT_LLVM", site.path("llvm"));
        command
    };
    let calls = || fs::read(site.path("calls")).map_or(0, |calls| calls.len());
    let mut child = command().spawn().unwrap();
    let files = || walkdir::WalkDir::new(site.path(".out.waveport-port")).into_iter().flatten();
    while calls() < 2 || !files().any(|file| file.path().extension().is_some_and(|it| it == "done")) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    Ran::of(&mut command()).ends_with(1).says("another port is writing to out");
    child.kill().and_then(|()| child.wait()).unwrap();
    fs::remove_file(site.path("hang")).unwrap();
    assert!(!site.path("out").exists());
    Ran::of(&mut command()).ends_with(0);
    assert!(calls() == 3 && !site.path(".out.waveport-port").exists());
    run(&site, "gfx942", "out/bin/app").prints("sees gfx1100, runs gfx1100; sees gfx1100, runs gfx1100\n");

    let mut on_ray = site.waveport("port app --to gfx942 -o ray --no-cache --ray 127.0.0.1:6379".split(' '));
    Ran::of(on_ray.env("PYTHONPATH", format!("{CLIENTS}/ray")).env("PYTHONDONTWRITEBYTECODE", "1")).ends_with(0);
    assert_eq!(fs::read_to_string(site.path("tasks")).unwrap().lines().count(), 2);
    assert!(contents(&site.path("ray/lib/gfx942")) == contents(&site.path("out/lib/gfx942")));
}
