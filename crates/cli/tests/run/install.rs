//! Tests `waveport install`, and that the installed files work without the build folder.

use std::{env, fs};

use crate::staged::{self, shell};
use crate::support::{Ran, rocm};

#[test]
fn an_installed_prefix_has_all_that_its_users_need_when_the_build_is_gone() {
    let site = staged::site();
    for (built, name) in [("librocm_kpack.so", "librocm_kpack.so.0"), ("libwaveport_aot.so", "libwaveport_aot.so")] {
        fs::hard_link(env::current_exe().unwrap().with_file_name(built), site.path(name)).unwrap();
    }
    site.build_host("hsa", &["-lhsa-runtime64", "-w"]);
    site.build_code_object("kernel", "gfx1250", "kernel");
    let install = "./waveport install --no-static first; rm waveport lib*
        first/bin/waveport install --no-static first; mv first 'é prefix'";
    Ran::of(&mut shell(&site, install)).ends_with(0);

    let run = r#"LD_LIBRARY_PATH="$1/lib" 'é prefix'/bin/waveport run --virtual gfx942 -- ./hsa kernel identify.kd"#;
    Ran::of(shell(&site, run).arg(rocm())).prints("1032 1032 ");

    let project = "cmake_minimum_required(VERSION 3.16)\nproject(client NONE)
        find_package(amd_comgr REQUIRED CONFIG)\nfind_package(rocm-kpack REQUIRED CONFIG)
        find_package(waveport-aot REQUIRED CONFIG)";
    fs::write(site.path("CMakeLists.txt"), project).unwrap();
    let client = "#include <amd_comgr.h>\n#include <rocm_kpack/kpack.h>
        int main(void) { return !&amd_comgr_hotswap_rewrite + !&kpack_open; }";
    fs::write(site.path("client.c"), client).unwrap();
    let steps = r#"cmake -S . -B build "-DCMAKE_PREFIX_PATH=$PWD/é prefix" >&2; cd 'é prefix'
        clang-22 -w ../client.c -Iinclude -Llib -Wl,--no-as-needed -lamd_comgr -lrocm_kpack -o ../client
        LD_LIBRARY_PATH=lib ../client; test -f lib/libhsa-hotswap.so; test -x lib/cmake/waveport-aot/waveport
        bin/waveport --help | grep -qF '  waveport run -- ./app'
        grep -qF 'waveport cache warm libfoo.so \-\-to gfx942' share/man/man1/waveport.1
        bash -c '. share/bash-completion/completions/waveport; COMP_WORDS=(waveport translate --keep-g) COMP_CWORD=2
                 _waveport waveport --keep-g translate; echo "${COMPREPLY[@]}"'"#;
    Ran::of(&mut shell(&site, steps)).prints("--keep-going\n");
}
