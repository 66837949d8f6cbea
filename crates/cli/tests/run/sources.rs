//! Tests that each library's host code, fat binaries, data files and run-time compiled code all agree on one source
//! processor. The virtual GPU is a gfx942.

use std::fs;

use crate::support::{Ran, Site};

/// Builds `views.hip` with these flags, as a library unless it is a program or a module.
fn build(site: &Site, output: &str, processors: &str, flags: &str) {
    let kind: &[&str] = if output.ends_with(".so") { &["-shared", "-fPIC"] } else { &[] };
    let flags = Vec::from_iter(flags.split_whitespace().chain(kind.iter().copied()).chain(["-w"]));
    site.build("views", processors, output, &flags);
}

fn add_data(site: &Site, folder: &str, files: &[&str]) {
    fs::create_dir_all(site.path(folder)).unwrap();
    files.iter().for_each(|name| fs::write(site.path(folder).join(name), "").unwrap());
}

const HOST_ONLY: &str = "--offload-host-only";
/// For a library that others call.
const CALLED: &str = "-DDESCRIBE=blas_internal_describe";

fn with_module() -> Site {
    let site = Site::new();
    site.build_host("libraries", &[]);
    build(&site, "module", "gfx942,gfx90a,gfx1100", "-DKERNELS=tell --offload-device-only");
    site
}

fn with_source(site: &Site, source: &str, words: &str) -> Ran {
    Ran::of(site.virtual_gpu(words).env("WAVEPORT_SOURCE", source))
}

#[test]
fn a_library_with_only_data_files_is_shown_the_best_of_their_processors_and_so_is_a_program_without_kernels() {
    let site = with_module();
    build(&site, "libblas.so", "gfx942", &format!("{HOST_ONLY} {CALLED} -DMODULE"));
    build(&site, "app", "gfx942", &format!("{HOST_ONLY} -DPROGRAM -DCALLS -Xlinker ./libblas.so"));
    let files = ["TensileLibrary_lazy_gfx1100.dat", "TensileLibrary_lazy_gfx90a.dat", "Kernels.so-000-gfx942.hsaco"];
    add_data(&site, "blas/5/library", &files);
    site.run("./app").prints("sees gfx90a; sees gfx90a, loads gfx90a\n");
    add_data(&site, "elsewhere", &["TensileLibrary_lazy_gfx942.dat.zlib"]);
    Ran::of(site.virtual_gpu("./app").env("BLAS_TENSILE_LIBPATH", "elsewhere"))
        .prints("sees gfx942; sees gfx942, loads gfx942\n");
}

#[test]
fn a_fat_binary_follows_the_data_files_and_a_library_follows_one_whose_internals_it_calls() {
    let site = with_module();
    build(&site, "libblas.so", "gfx942,gfx1100", &format!("{CALLED} -DKERNELS=blas -DMODULE"));
    build(&site, "libsolver.so", "gfx942,gfx1100", "-DKERNELS=solver -DCALLS -Xlinker ./libblas.so");
    add_data(&site, "blas/library", &["TensileLibrary_lazy_gfx90a.dat", "TensileLibrary_lazy_gfx1100.dat"]);
    site.run("./libraries ./libsolver.so")
        .prints("sees gfx1100, runs gfx1100; sees gfx1100, runs gfx1100, loads gfx1100\n");
}

#[test]
fn xlas_plugin_is_shown_a_processor_that_its_own_list_accepts() {
    let site = Site::new();
    site.build_host("libraries", &[]);
    build(&site, "plugin.so", "gfx942,gfx90a,gfx1100", "-DKERNELS=plugin -DXLA");
    site.run("./libraries ./plugin.so").prints("sees gfx1100, runs gfx1100\n");
}

#[test]
fn a_library_without_code_answers_for_the_one_that_links_it() {
    let site = Site::new();
    build(&site, "libhelper.so", "gfx942", &format!("{HOST_ONLY} {CALLED}"));
    // A tail call would take the program's frame off the stack.
    build(
        &site,
        "app",
        "gfx1100",
        "-DPROGRAM -DKERNELS=app -DCALLS -fno-optimize-sibling-calls -Xlinker ./libhelper.so",
    );
    site.run("./app").prints("sees gfx1100, runs gfx1100; sees gfx1100\n");
}

#[test]
fn hiprtc_compiles_for_what_its_caller_sees_which_is_the_real_gpu_unless_it_has_kernels() {
    let site = Site::new();
    site.build_host("libraries", &[]);
    build(&site, "libfft.so", "gfx1100", "-DVARIABLES -DCOMPILES -lhiprtc");
    build(&site, "libboth.so", "gfx1100", "-DKERNELS=both -DCOMPILES -lhiprtc");
    site.run("./libraries ./libfft.so ./libboth.so")
        .prints("sees gfx942, compiles gfx942\nsees gfx1100, runs gfx1100, compiles gfx1100\n");
    with_source(&site, "gfx90a", "./libraries ./libfft.so").prints("sees gfx90a, compiles gfx90a\n");
}

#[test]
fn a_source_can_be_chosen_for_all_libraries_that_have_it_or_for_one() {
    let site = with_module();
    build(&site, "libone.so", "gfx942,gfx90a,gfx1100", "-DKERNELS=one -DMODULE");
    build(&site, "libtwo.so", "gfx942,gfx1100", "-DKERNELS=two");
    let run = |source| with_source(&site, source, "./libraries ./libone.so ./libtwo.so");
    run("gfx90a").prints("sees gfx90a, runs gfx90a, loads gfx90a\nsees gfx942, runs gfx942\n");
    run("two=gfx1100").prints("sees gfx942, runs gfx942, loads gfx942\nsees gfx1100, runs gfx1100\n");
    run("one=gfx1030,two=gfx942")
        .prints("sees gfx1030, runs nothing, loads nothing\nsees gfx942, runs gfx942\n")
        .says("cannot launch `one`: `libone.so` has no code for gfx1030, which was asked for in place of gfx942\n")
        .says("`libone.so` loads a module with no code for gfx1030")
        .says("  there is code for gfx1100, gfx90a, gfx942\n");
    run("one=gfx9999").ends_with(3).says("WAVEPORT_SOURCE has `one=gfx9999`");
}

#[test]
fn the_fat_binaries_of_one_program_get_one_source_or_else_a_kernel_with_other_waves_is_refused() {
    let site = Site::new();
    build(&site, "part.o", "gfx1100", &format!("{CALLED} -DKERNELS=part -c"));
    let program = "-DPROGRAM -DKERNELS=app -DCALLS -Xlinker part.o";
    build(&site, "app", "gfx90a,gfx1100", program);
    site.run("./app").prints("sees gfx1100, runs gfx1100; sees gfx1100, runs gfx1100\n");
    build(&site, "app", "gfx942", program);
    site.run("./app")
        .prints("sees gfx942, runs gfx942; sees gfx942, runs nothing\n")
        .says("cannot launch `part`: it is gfx1100 code with waves of 32, but `app` has been shown gfx942");
    Ran::of(site.virtual_gpu("./app").env("NEVER_ASKS", "1")).prints(", runs gfx942; , runs gfx1100\n");
}

#[test]
fn a_launch_with_no_code_to_use_fails_and_lists_the_targets_that_there_are() {
    let site = Site::new();
    build(&site, "app", "gfx803", "-DPROGRAM -DKERNELS=app");
    site.run("./app")
        .prints("sees gfx942, runs nothing\n")
        .says("`app` has no code that runs on gfx942 or can be translated for it\n  there is code for gfx803\n");
}
