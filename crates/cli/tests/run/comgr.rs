//! Builds and runs C programs against the `libamd_comgr.so`, header and package files that `waveport stage` writes.

use std::fs;

use crate::staged::{CLIENTS, TREE, shell};
use crate::support::{Ran, Site, rocm};

/// Compiles `clients/comgr/NAME.c` with pkg-config's flags.
pub fn build(site: &Site, name: &str, flags: &str) {
    let steps = r#"clang-22 -std=c99 -Wall -Wextra -pedantic -Werror "$1/comgr/$2.c" -o "$2" -Wl,-rpath,"$3/lib" \
                   $(PKG_CONFIG_PATH="$3/lib/pkgconfig" pkg-config --cflags --libs amd_comgr) $4"#;
    Ran::of(shell(site, steps).args([CLIENTS, name]).arg(&*TREE).arg(flags)).ends_with(0);
}

#[test]
fn a_c_program_translates_a_kernel_and_launches_it_through_hip_with_either_spelling_of_the_header() {
    let site = Site::new();
    site.build_code_object("kernel", "gfx1250", "kernel");
    let hip = rocm().join("lib/libamdhip64.so");
    build(&site, "launch", &format!("-DHEADER=<amd_comgr.h> {} -Wl,--allow-shlib-undefined", hip.display()));
    let cmake = r#"cmake -S "$1/comgr" -B build "-DCMAKE_PREFIX_PATH=$2" "-DROCM=$3"; cmake --build build"#;
    Ran::of(shell(&site, cmake).arg(CLIENTS).arg(&*TREE).arg(rocm())).ends_with(0);
    let folders = std::env::join_paths([TREE.join("lib"), rocm().join("lib")]).unwrap();
    for program in ["./launch", "build/launch"] {
        let mut run = site.virtual_gpu(&format!("-- {program} kernel"));
        Ran::of(run.env("HSA_HOTSWAP_DISABLE", "1").env("LD_LIBRARY_PATH", &folders)).prints("1032\n");
    }
}

#[test]
fn translation_gives_its_statuses_and_results_alone_and_beside_the_real_comgr() {
    let site = Site::new();
    site.build_code_object("refusal", "gfx1250", "kernels");
    build(&site, "transpile", "");
    let listed = "llvm-objdump-22 -d --disassemble-symbols=$1 kernels | sed '/s_endpgm/q' | grep -c '^\t'";
    let [count, clustered] = ["count", "clustered"]
        .map(|kernel| Ran::of(shell(&site, listed).arg(kernel)).stdout.trim().parse::<u32>().unwrap());
    let counts = format!("{count} of {} instructions\n", count + clustered);

    let alone = Ran::of(&mut shell(&site, "./transpile")).prints(&format!("COMGR 3.4\n{counts}"));
    assert_eq!(alone.stderr, "");

    let verbose =
        "AMD_COMGR_EMIT_VERBOSE_LOGS=1 HSA_HOTSWAP_TIMING=1 HSA_HOTSWAP_DUMP_DIR=dump HSA_HOTSWAP_DUMP_INPUT=1";
    let steps =
        format!(r#"rm -r cache; LD_LIBRARY_PATH="$1/lib:$2/lib" {verbose} ./transpile; cmp kernels dump/*.hsaco"#);
    let beside = Ran::of(shell(&site, &steps).arg(&*TREE).arg(rocm())).prints(&format!("COMGR 2.8\n{counts}"));
    beside.says("the input is for gfx1250, not gfx950").says(r#""llc_seconds":"#);
    assert!(fs::read_dir(site.path("dump")).unwrap().count() > 1);
}
