//! Tests `waveport stage`, and runs programs with the folder that it writes, as the mirage launcher would.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::staged::{self, CLIENTS, TREE, shell, under_mirage};
use crate::support::{Ran, Site, rocm};

#[test]
fn the_suite_passes_with_only_the_moved_tree_and_mirages_environment() {
    let site = Site::new();
    site.build("suite", "gfx1250", "app", &[]);
    Ran::of(&mut under_mirage(&site, "app")).prints("passed\n").says("cache miss");

    site.build("by_name", "gfx1250", "app", &[]);
    site.build_code_object("kernel", "gfx1250", "library_gfx1250.co");
    Ran::of(&mut under_mirage(&site, "app")).prints("1250 1032\n");

    site.build_host("libraries", &[]);
    site.build("kernel", "gfx1250", "foreign", &["-shared", "-fPIC", "--offload-compress"]);
    Ran::of(under_mirage(&site, "libraries").args(["fork", "spawn", "./foreign"]))
        .prints("gfx1250 has waves of 32, and runs 1032\n");

    site.build_with_device_library("print", "gfx1250", &[]);
    assert!(Ran::of(&mut under_mirage(&site, "print")).ends_with(0).stdout.contains("thread 111 27.75\n"));
}

#[test]
fn a_program_that_uses_hsa_alone_reaches_its_own_rocr() {
    let site = Site::new();
    site.build_host("hsa", &["-lhsa-runtime64"]);
    site.build_code_object("kernel", "gfx1250", "kernel");
    Ran::of(under_mirage(&site, "hsa").args(["kernel", "identify.kd"])).prints("1032 1032 ");
}

/// A wheel's HIP asks for ROCr and COMGR by the names that the tree has. Only an RPATH beats `LD_LIBRARY_PATH`.
#[test]
fn a_wheels_own_rocr_and_comgr_stay_in_use() {
    let site = Site::new();
    site.build_host("modules", &["-Wl,-rpath,$ORIGIN/wheel"]);
    site.build_code_object("kernel", "gfx1250", "kernel");
    for path_kind in ["--force-rpath", ""] {
        let bundle = r#"rm -rf wheel; mkdir wheel; cd wheel; ln -s "$1"/lib/*.so* .
            rm libamdhip64* libhsa-runtime64.so.* libamd_comgr.so.*; cp "$1/lib/libamdhip64.so" .
            patchelf --replace-needed libhsa-runtime64.so.1 libhsa-runtime64.so libamdhip64.so
            patchelf --replace-needed libamd_comgr.so.2 libamd_comgr.so libamdhip64.so
            patchelf $2 --set-rpath '$ORIGIN' libamdhip64.so"#;
        Ran::of(shell(&site, bundle).arg(rocm()).arg(path_kind)).ends_with(0);
        let mut program = under_mirage(&site, "modules");
        Ran::of(program.arg("kernel").env("LD_LIBRARY_PATH", TREE.join("lib"))).prints(&"2032 ".repeat(3));
    }
}

#[test]
fn the_stand_ins_have_every_function_of_rocms_libraries_in_its_version() {
    let site = Site::new();
    let functions = |library: &Path| -> BTreeSet<String> {
        let listing = Ran::of(shell(&site, r#"llvm-nm-22 -D --defined-only "$1""#).arg(library)).ends_with(0).stdout;
        listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect()
    };
    for library in ["lib/libhsa-runtime64.so", "lib/libamd_comgr.so"] {
        let (real, ours) = (functions(&rocm().join(library)), functions(&TREE.join(library)));
        assert!(real.len() > 50 && real.is_subset(&ours), "{:?}", real.difference(&ours));
    }
    let ours = functions(&TREE.join("lib/libhsa-runtime64.so"));
    for name in ["hsa_amd_queue_create", "hsa_amd_counted_queue_acquire", "hsa_amd_signal_create_v2"] {
        assert!(ours.contains(&format!("{name}@@ROCR_1")), "{name}, which HIP needs after 7.2");
    }
    let ours = functions(&TREE.join("lib/libamd_comgr.so"));
    // The suites compare ROCm 6.4 and 7.2 in the same way. This is all that they add to 6.3.
    for name in ["set_device_lib_linking@@amd_comgr_2.9", "set_vfs@@amd_comgr3.1", "set_vfs@amd_comgr_3.1"] {
        assert!(ours.contains(&format!("amd_comgr_action_info_{name}")), "{name}");
    }
    assert!(ours.contains("amd_comgr_get_cache_identifier@@amd_comgr_3.6"));
    assert!(ours.iter().filter(|name| name.contains("_transpile")).all(|name| name.ends_with("@@amd_comgr_3.2")));
    assert!(ours.contains("amd_comgr_hotswap_rewrite@@amd_comgr_3.2"));
    assert!(ours.contains("amd_comgr_hotswap_rewrite_with_options@@amd_comgr_3.4"));
}

#[test]
fn the_staged_llvm_loads_nothing_from_outside_the_tree() {
    for tool in ["llc", "llvm-mc"] {
        let mut tool = Command::new(TREE.join("llvm-tools").join(tool));
        let log = Ran::of(tool.arg("--version").env("LD_DEBUG", "libs")).ends_with(0).stderr;
        let started = log.split_once("initialize program").unwrap().1.lines();
        let loaded: Vec<_> = started.filter_map(|line| Some(line.split_once("calling init: ")?.1)).collect();
        assert!(!loaded.is_empty() && loaded.iter().all(|path| path.starts_with(TREE.to_str().unwrap())), "{loaded:?}");
    }
}

#[test]
fn nothing_is_staged_without_llvm_or_over_an_installed_rocm() {
    let site = staged::site();
    Ran::of(site.waveport(["stage", "tree"]).env("WAVEPORT_LLVM", "absent"))
        .ends_with(1)
        .says("help: run `waveport setup`");
    assert!(!site.path("tree").exists());

    fs::create_dir_all(site.path("rocm/lib")).unwrap();
    symlink("libamd_comgr.so.2", site.path("rocm/lib/libamd_comgr.so")).unwrap();
    Ran::of(&mut site.waveport(["stage", "rocm"])).ends_with(1).says("help: choose a folder that holds no ROCm");
    assert_eq!(Ran::of(&mut shell(&site, "find rocm ! -type d")).stdout, "rocm/lib/libamd_comgr.so\n");
}

/// A script stands in for Cargo, and for the `waveport` that it builds. Both print how they were called.
#[test]
fn the_cmake_file_builds_and_stages_with_the_parents_settings() {
    let site = Site::new();
    let build = |options: &str| {
        let steps = r#"rm -rf build; cmake -S "$1" -B build "-DWAVEPORT_CARGO=$1/cargo" $2 >&2
                       cmake --build build --target hotswap | sed -n "s|$PWD/||g; s/^called //p""#;
        Ran::of(shell(&site, steps).arg(format!("{CLIENTS}/mirage")).arg(options).env_remove("ROCM_PATH"))
    };
    build("").says("hotswap").prints("");
    build("-DMIRAGE_BUILD_HOTSWAP=ON -DMIRAGE_HOTSWAP_JOBS=7").prints(
        "cargo build --locked --profile release --jobs 7 --target-dir build/hotswap-build\n\
         release/waveport stage build/hotswap with /opt/rocm\n",
    );
    let options = "-DMIRAGE_BUILD_HOTSWAP=ON -DMIRAGE_HOTSWAP_JOBS=1 -DCMAKE_BUILD_TYPE=Debug \
                   -DMIRAGE_HOTSWAP_STAGE=/tree -DMIRAGE_HOTSWAP_ROCM_PATH=/rocm";
    build(options).prints(
        "cargo build --locked --profile dev --jobs 1 --target-dir build/hotswap-build\n\
         debug/waveport stage /tree with /rocm\n",
    );
}
