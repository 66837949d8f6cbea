//! Tests the port of software that finds its parts in less direct ways.

use std::fs;
use std::os::unix::fs::symlink;

use super::{CALLED, LIBRARY, alone, build, port, run, waveport};
use crate::support::{Ran, Site, rocm};

const MODULE: &str = "-DKERNELS=tell --offload-device-only";

/// Compiles C, with these further words.
fn host(site: &Site, output: &str, source: &str, flags: &str) {
    fs::create_dir_all(site.path(output).parent().unwrap()).unwrap();
    fs::write(site.path("host.c"), format!("#include <dlfcn.h>\n#include <stdio.h>\n{source}")).unwrap();
    let flags = flags.split_whitespace().chain(["-Wl,--allow-shlib-undefined"]);
    Ran::of(site.command("clang-22").args(["host.c", "-o", output]).args(flags)).ends_with(0);
}

fn with_opener() -> Site {
    let site = Site::new();
    build(&site, "libraries", "gfx942", "libraries", "--offload-host-only");
    site
}

#[test]
fn a_library_without_kernels_sees_the_source_of_the_one_that_it_links_even_after_strip() {
    let site = with_opener();
    build(&site, "views", "gfx90a", "in/p/libback.so", &format!("{LIBRARY} {CALLED} -DKERNELS=back"));
    let front = format!("{LIBRARY} --offload-host-only -DCALLS -Lin/p -lback -Wl,-rpath,$ORIGIN");
    build(&site, "views", "gfx90a", "in/p/libfront.so", &front);
    fs::write(site.path("in/artifact_manifest.txt"), "p\n").unwrap();
    let expected = "sees gfx90a; sees gfx90a, runs gfx90a\n";
    site.run_on("gfx1100", "./libraries in/p/libfront.so").prints(expected);

    port(&site, "in/p --to gfx1100 -o copy");
    waveport(&site, "split --artifact-dir in --artifact-prefix a --output-dir out --translate-to gfx1100").ends_with(0);
    let script = "cp -r out/a_generic/p out/a_gfx1100/p . && strip p/lib*.so copy/lib*.so copy/*/lib/libamdhip64.so.6";
    Ran::of(site.command("sh").args(["-c", script])).ends_with(0);
    run(&site, "gfx1100", "libraries copy/libfront.so").prints(expected);
    let split =
        || Ran::of(alone(&site, "gfx1100", "libraries p/libfront.so").env("LD_LIBRARY_PATH", rocm().join("lib")));
    split().prints(expected);
    fs::remove_file(site.path("p/lib/a.waveport/waveport-store.json")).unwrap();
    split().ends_with(3).says("has lost its translations");
}

#[test]
fn search_paths_follow_the_copy_and_a_choice_between_namesakes_stays_with_the_user() {
    let site = Site::new();
    for name in ["cuda", "rocm"] {
        host(&site, &format!("in/{name}/libbase.so"), &format!("void base() {{ puts(\"{name}\"); }}"), LIBRARY);
    }
    let absolute = format!("-Wl,-rpath,{}", site.path("in/lib").display());
    host(&site, "in/lib/libinner.so", "void inner() {}", LIBRARY);
    host(
        &site,
        "in/lib/libouter.so",
        "void inner(); void outer() { inner(); }",
        &format!("{LIBRARY} -Lin/lib -linner {absolute}"),
    );
    build(&site, "views", "gfx1030", "elsewhere/libplug.so", &format!("{LIBRARY} -DKERNELS=plug"));
    symlink("../../elsewhere/libplug.so", site.path("in/lib/libplug.so")).unwrap();
    let main = r#"void base(), outer(); const char *volatile hint = "libplug.so";
        int main(int n, char **words) { base(); outer(); ((void (*)())dlsym(dlopen(words[1], RTLD_NOW), "describe"))(); }"#;
    host(&site, "in/app", main, &format!("-Lin/rocm -lbase -Lin/lib -louter {absolute}"));
    port(&site, "in --to gfx1100 -o out");
    for folder in ["in", "elsewhere"] {
        fs::remove_dir_all(site.path(folder)).unwrap();
    }
    Ran::of(alone(&site, "gfx1100", "out/app libplug.so").env("LD_LIBRARY_PATH", "out/rocm"))
        .prints("rocm\nsees gfx1030, runs gfx1030\n");
}

#[test]
fn each_name_of_a_library_leads_to_its_copy_and_a_plug_in_stays_beside_its_program() {
    let site = with_opener();
    build(&site, "views", "gfx1030", "in/libk.so.1.0", &format!("{LIBRARY} -DKERNELS=k -Wl,-soname,libk.so.1"));
    symlink("libk.so.1.0", site.path("in/libk.so")).unwrap();
    fs::rename(site.path("libraries"), site.path("in/app")).unwrap();
    port(&site, "in/app in/libk.so in/libk.so.1.0 --to gfx1100 -o out");
    for path in ["lib/libk.so", "lib/libk.so.1", "lib/libk.so.1.0", "bin/libk.so"] {
        run(&site, "gfx1100", &format!("out/bin/app out/{path}")).prints("sees gfx1030, runs gfx1030\n");
    }
}

#[test]
fn a_program_that_picks_modules_by_the_gpus_name_is_shown_one_that_has_some() {
    let site = Site::new();
    build(&site, "pick", "gfx942", "in/app", "--offload-host-only");
    for (processor, name) in [("gfx1030", "k_gfx1030.co"), ("gfx90a", "k_gfx90a.co"), ("gfx908", "other_gfx908.co")] {
        build(&site, "views", processor, &format!("in/{name}"), MODULE);
    }
    for (number, (option, source)) in
        [("", "gfx1030"), (" --from gfx90a", "gfx90a"), (" --from app=gfx90a", "gfx90a")].iter().enumerate()
    {
        port(&site, &format!("in --to gfx1100 -o {number}{option}"));
        run(&site, "gfx1100", &format!("{number}/app {number}/k_%s.co"))
            .prints(&format!("sees {source}, loads {source}\n"));
    }
    fs::create_dir(site.path("a b")).unwrap();
    fs::rename(site.path("0"), site.path("a b/0")).unwrap();
    symlink("a b/0", site.path("0")).unwrap();
    run(&site, "gfx1100", "0/app 0/other_gfx908.co").prints("sees gfx1030, loads gfx908\n");
    for option in ["absent=gfx90a", "gfx1201"] {
        waveport(&site, &format!("port in --to gfx1100 -o x/y/z --from {option}")).ends_with(2).says("--from names");
    }
    assert!(!site.path("x").exists());
}

#[test]
fn a_code_object_or_a_bundle_that_a_program_holds_as_data_is_translated() {
    let site = Site::new();
    site.build(
        "views",
        "gfx1030",
        "object",
        &["-w", "-DKERNELS=tell", "--offload-device-only", "--no-gpu-bundle-output"],
    );
    build(&site, "views", "gfx90a,gfx1030", "bundle", &format!("{MODULE} --offload-compress"));
    for (name, shown) in [("object", "gfx1030"), ("bundle", "gfx1100")] {
        build(
            &site,
            "pick",
            "gfx942",
            "app",
            &format!("--offload-host-only -DEMBEDDED=\"{}\"", site.path(name).display()),
        );
        port(&site, &format!("app --to gfx1100 -o {name}.out"));
        run(&site, "gfx1100", &format!("{name}.out/bin/app none")).prints(&format!("sees {shown}, loads gfx1030\n"));
    }
}

#[test]
fn a_program_that_uses_a_ported_hip_is_not_ported_by_that() {
    let site = Site::new();
    build(&site, "views", "gfx1030", "first", "-DPROGRAM -DKERNELS=first");
    build(&site, "views", "gfx1030", "second", "-DPROGRAM -DKERNELS=second");
    fs::create_dir(site.path("rocm")).unwrap();
    port(&site, "first --to gfx1100 -o rocm");
    let with_it = |words: &str| Ran::of(site.waveport(words.split(' ')).env("LD_LIBRARY_PATH", site.path("rocm/lib")));
    with_it("doctor second --to gfx1100").ends_with(1).says("help: waveport port ./second");
    with_it("port second --to gfx1100 -o out").ends_with(0);
    fs::remove_dir_all(site.path("rocm")).unwrap();
    run(&site, "gfx1100", "out/bin/second").prints("sees gfx1030, runs gfx1030\n");
    fs::remove_dir_all(site.path("out/lib/gfx1100")).unwrap();
    waveport(&site, "doctor out/bin/second --to gfx1100").ends_with(1).says("port the original again");
}
