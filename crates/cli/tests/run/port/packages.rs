//! Tests that `split --translate-to` and `split-wheel` serve libraries that pick their kernels by the GPU's name.

use std::fs;

use super::{LIBRARY, alone, blas, build, use_module, waveport};
use crate::support::{Ran, Site, rocm};

/// `folder` gets `librocblas.so` with its data, and `libprim.so`, which has kernels and asks for the GPU's name.
fn libraries(folder: &str) -> Site {
    let site = Site::new();
    blas(&site, folder, "gfx1030,gfx90a");
    fs::rename(site.path(&format!("{folder}/blas")), site.path(&format!("{folder}/rocblas"))).unwrap();
    let flags = format!("{LIBRARY} -DKERNELS=blas -DMODULE");
    build(&site, "views", "gfx1030,gfx90a", &format!("{folder}/librocblas.so"), &flags);
    fs::remove_file(site.path(&format!("{folder}/libblas.so"))).unwrap();
    build(&site, "views", "gfx90a", &format!("{folder}/libprim.so"), &format!("{LIBRARY} -DKERNELS=prim"));
    // HIP comes before the hook in this program's scope.
    build(&site, "libraries", "gfx942", "libraries", "--offload-host-only -Wl,--no-as-needed -lamdhip64");
    site
}

#[track_caller]
fn check_installed(site: &Site, folder: &str) {
    use_module(site, &format!("{folder}/rocblas/library/Kernels_gfx1030.co"));
    let mut command = alone(site, "gfx1100", &format!("libraries {folder}/librocblas.so {folder}/libprim.so"));
    Ran::of(command.env("LD_LIBRARY_PATH", rocm().join("lib")))
        .prints("sees gfx1030, runs gfx1030, loads gfx1030\nsees gfx90a, runs gfx90a\n");
    assert!(site.path(&format!("{folder}/rocblas/library/TensileLibrary_lazy_gfx1100.dat")).exists());
}

#[test]
fn an_added_gpus_part_and_the_generic_part_are_all_that_such_a_library_needs() {
    let site = libraries("in/p/lib");
    fs::write(site.path("in/artifact_manifest.txt"), "p\n").unwrap();
    let split = "split --artifact-dir in --artifact-prefix blas --output-dir out --split-databases rocblas --translate-to gfx1100";
    waveport(&site, split).ends_with(0);
    waveport(&site, &format!("{split} --check")).ends_with(0);
    let install =
        |parts: &str| Ran::of(site.command("sh").args(["-c", &format!("cp -r out/blas_{parts}/p .")])).ends_with(0);
    install("generic");
    install("gfx1100");
    check_installed(&site, "p/lib");
    install("gfx1030");
    check_installed(&site, "p/lib");
    let mut native = alone(&site, "gfx1030", "libraries p/lib/librocblas.so");
    Ran::of(native.env("LD_LIBRARY_PATH", rocm().join("lib"))).prints("sees gfx1030, runs gfx1030, loads gfx1030\n");
}

#[test]
fn so_are_its_device_wheel_and_the_host_wheel() {
    let site = libraries("in/demo/lib");
    fs::create_dir(site.path("in/demo-1.dist-info")).unwrap();
    fs::write(site.path("in/demo-1.dist-info/METADATA"), "Name: demo\nVersion: 1\n").unwrap();
    fs::write(site.path("in/demo-1.dist-info/WHEEL"), "Tag: py3-none-any\n").unwrap();
    let options = "--device-package-prefix gpu --overlay-root demo --databases rocblas --output-format directory";
    waveport(&site, &format!("split-wheel --input in --output-dir out {options} --translate-to gfx1100")).ends_with(0);
    Ran::of(site.command("sh").args(["-c", "cp -r out/demo-*/demo out/gpu_gfx1100-*/demo ."])).ends_with(0);
    check_installed(&site, "demo/lib");
}

#[test]
fn a_program_whose_other_kernels_have_no_body_launches_the_one_that_has() {
    let site = Site::new();
    build(&site, "by_name", "gfx1250", "in/p/app", "-fno-builtin");
    fs::write(site.path("in/artifact_manifest.txt"), "p\n").unwrap();
    waveport(&site, "split --artifact-dir in --artifact-prefix app --output-dir out --translate-to gfx942")
        .ends_with(0);
    Ran::of(site.command("sh").args(["-c", "cp -r out/app_generic/p out/app_gfx942/p ."])).ends_with(0);
    // It goes on to look for a module that this test lacks.
    let ran = Ran::of(alone(&site, "gfx942", "p/app").env("LD_LIBRARY_PATH", rocm().join("lib")));
    assert_eq!(ran.stdout, "1250 ", "{}", ran.stderr);
}
