//! Tests calls to a kernel library from C, C++ and Python.

use std::fs;

use super::{Project, repository};

/// The fenced blocks of a page, each with the line of prose before it.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let parts: Vec<_> = page.split("```").collect();
    let pairs =
        parts.chunks_exact(2).map(|it| (it[0].trim_end().lines().last().unwrap(), it[1].split_once('\n').unwrap().1));
    Vec::from_iter(pairs).into_iter()
}

#[test]
fn the_first_docs_page_leads_from_a_kernel_to_a_c_program_and_the_library_hides_all_else() {
    let (project, page) = (Project::new(), fs::read_to_string(repository("docs/aot.md")).unwrap());
    let mut blocks = blocks(&page);
    for (prose, text) in blocks.by_ref().take(3) {
        project.write(prose.rsplit('`').nth(1).unwrap(), text);
    }
    let ((_, commands), (_, output)) = (blocks.next().unwrap(), blocks.next().unwrap());
    let printed = project.shell(commands).ends_with(0).stdout;
    assert!(printed.ends_with(output), "{printed}");
    let weights = [1.0, 2.0, 3.0].map(|x: f64| format!("{:.4}", x.exp() / (1f64.exp() + 2f64.exp() + 3f64.exp())));
    assert_eq!(output.lines().next().unwrap(), weights.join(" "));

    let symbols = |words| project.shell(&format!("nm --defined-only -j {words} | grep -v '\\.o:$' | grep . | sort"));
    let exported = symbols("-D sdk/lib/libwaveport_aot.so").ends_with(0).stdout;
    assert!(exported.lines().all(|symbol| symbol.starts_with("waveport_")) && exported.contains("waveport_launch"));
    symbols("-g sdk/lib/libwaveport_aot.a").prints(&exported);

    project.shell("WAVEPORT_HIP=/nowhere/hip.so ./softmax").ends_with(1).says("cannot load HIP");
}

#[test]
fn cmake_builds_kernels_and_callers_that_launch_from_many_threads_on_two_gpus() {
    let project = Project::new();
    let options = "-DCMAKE_PREFIX_PATH=\"$PWD/the sdk\" -DWAVEPORT_AOT_SHARED=ON -DWAVEPORT_AOT_ASAN=ON";
    let configure =
        format!("cmake -B build {options} -DWAVEPORT_AOT_COMPRESS=OFF '-DWAVEPORT_AOT_TARGETS=MI300X;gfx1100'");
    project
        .shell(&format!("waveport aot sdk 'the sdk' --no-static --no-python; {configure}; cmake --build build"))
        .ends_with(0);
    assert!(!project.path("the sdk/lib/python").exists());
    assert!(project.read("build/ops-packs/ops_gfx1100.kpack").windows(4).any(|it| it == b"\x7fELF"));
    let sanitized = "LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0";
    let run = |words| project.shell(&format!("{sanitized} waveport run --virtual gfx942,gfx1100 -- {words}"));
    run("build/from_c").prints("8 threads are right\n");
    run("build/from_cpp build/loose-packs").prints("8 threads are right\n");

    let again = project.shell("cmake --build build").ends_with(0).says("0 images compiled").stdout;
    assert!(!again.contains("Building"), "{again}");
}

#[test]
fn python_calls_kernels_with_any_tensor_also_on_a_gpu_that_has_no_pack() {
    let project = Project::new();
    project.build("mixed.toml --targets gfx90a -j 1");
    project.shell("waveport aot sdk sdk --no-static --no-shared").ends_with(0);
    let python =
        |gpu| format!("WAVEPORT_AOT_LIBRARY= PYTHONPATH=sdk/lib/python waveport run --virtual {gpu} -- python3");
    project.shell(&format!("{} binding.py", python("gfx942"))).prints("done\n");
    let check = "-c 'import waveport_aot as it; it.Library(\"out\", \"other\")'";
    project.shell(&format!("{} {check}", python("gfx942"))).ends_with(1).says("out has no other_gfx*.kpack");
}
