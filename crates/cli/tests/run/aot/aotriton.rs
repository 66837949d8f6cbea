//! Tests `libaotriton_v2.so` with a C++ client of each release, and the port of a wheel that holds AOTriton.

use waveport_target::Processor;

use super::{Project, repository};
use crate::support::rocm;

/// Links it to the library of that release in `sdk`.
fn build_client(project: &Project, release: &str, output: &str, folder: &str) {
    let (suite, rocm, minor) = (repository("tools/aot_suite"), rocm().join("lib"), &release[2..4]);
    let source = format!("-DAOTRITON_VERSION_MINOR={minor} -w -I {suite:?}/include {suite:?}/aotriton_client.cc");
    let libraries = format!("sdk/lib/libaotriton_v2.so.{release} -L {rocm:?} -lamdhip64 -Wl,--allow-shlib-undefined");
    project.shell(&format!("c++ -std=c++20 {source} {libraries} -Wl,-rpath,'{folder}' -o {output}")).ends_with(0);
}

fn check(gpu: &str, client: &str, words: &str) -> String {
    format!("waveport run --virtual {gpu} -- python3 -m aot_suite.aotriton {client} {words} --types fp16")
}

#[test]
fn each_release_gets_numpys_answers_in_its_own_conventions_and_nan_for_a_call_that_cannot_be_served() {
    let project = Project::new();
    project.build("--flash --targets gfx942 -j 1 --only T=fp16,BLOCK_DMODEL=64");
    project.shell("waveport aot sdk sdk --no-static; mv out sdk/lib/aotriton.images").ends_with(0);
    for (release, words, count) in [
        ("0.10.0", "10 --interface v2 --cases 'finite masks in a window' packed 'rows of 20 and 12'", 3),
        ("0.10.0", "10 --refusal --nested --cases everything", 3),
        ("0.11.2", "11 --cases everything window", 2),
        ("0.13.0", "13 --nested --cases everything 'odd rows, strided'", 4),
        ("0.14.2", "14 --refusal --cases plain padded 'key counts'", 3),
        ("0.15.0", "15 --cases everything strided 'shifted window' 'shifted windows, packed'", 4),
    ] {
        if !project.path(release).exists() {
            build_client(&project, release, release, "$ORIGIN/sdk/lib");
        }
        let ran = project.shell(&check("gfx942", release, words)).ends_with(0);
        assert!(ran.stdout.starts_with(&format!("{count} of {count} cases match")), "{}", ran.stdout);
        assert_eq!(ran.stderr.contains("`causal_type` must be 0 or 3, and is 9"), words.contains("--refusal"));
        assert_eq!(ran.stderr.contains("`varlen_bits` of 0x40000 are not supported"), words.contains("14 --refusal"));
    }
    // The kernels of an earlier release lack the last three arguments, so they must not be given a call that needs those.
    project.shell("mv sdk/lib/aotriton.images out").ends_with(0);
    project.edit_pack("flash_gfx942.kpack", "earlier", |index| {
        let arguments = &mut index.kernels[0].interface.arguments;
        arguments.truncate(arguments.len() - 3);
    });
    let earlier = format!("WAVEPORT_FLASH_PACKS=$PWD/earlier {}", check("gfx942", "0.15.0", "15 --cases 'key counts'"));
    project.shell(&earlier).ends_with(1).says("`attn_fwd` is not from this version");
    let without_packs = format!("WAVEPORT_FLASH_PACKS=absent {}", check("gfx942", "0.13.0", "13 --cases plain"));
    project.shell(&without_packs).ends_with(1).says("cannot serve this call: cannot read absent");
}

/// Its AOTriton has an image for gfx1100, and none of the functions.
const MAKE_WHEEL: &str = r#"mkdir -p in/demo/lib/aotriton.images/amd-gfx11xx in/demo-1.dist-info; cp client in/demo
    echo 'const char *version = "AOTriton 0.11.2";' > empty.c
    cc -shared empty.c -Wl,-soname,libaotriton_v2.so.0.11.2 -o in/demo/lib/libaotriton_v2.so.0.11.2
    waveport extract out/flash_gfx1100.kpack -o images; cp images/dropout* image0; cp image0 image1
    sed s/gfx1201/gfx1100/ write_aks2.py | python3; cd in; cp ../axpy.aks2 demo/lib/aotriton.images/amd-gfx11xx
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n' > demo-1.dist-info/WHEEL
    touch demo-1.dist-info/RECORD; python3 -m zipfile -c ../demo-1-py3-none-linux_x86_64.whl *"#;

/// The wheel's files are also in `in`, and the packs for gfx1100 in `out`.
fn with_wheel() -> Project {
    let project = Project::new();
    project.build("--flash --targets gfx1100 -j 1 --only T=fp16,BLOCK_DMODEL=64");
    project.shell("waveport aot sdk sdk --no-static").ends_with(0);
    build_client(&project, "0.11.2", "client", "$ORIGIN/lib");
    project.shell(MAKE_WHEEL).ends_with(0);
    project
}

#[test]
fn a_ported_wheel_has_attention_on_a_gpu_that_its_aotriton_lacks() {
    let project = with_wheel();
    let port = |words: &str| project.shell(&format!("waveport port demo-*.whl {words}"));
    assert!(port("--to gfx1100 --dry-run").ends_with(0).stdout.contains("AOTriton's own images serve"));
    project.shell("waveport doctor demo-*.whl --to gfx1030").ends_with(1);
    project.shell("mkdir cut; head -c 1000 out/flash_gfx1100.kpack > cut/flash_gfx1100.kpack").ends_with(0);
    port("--to gfx1100 --attention-packs cut -o refused")
        .ends_with(1)
        .says("cut/flash_gfx1100.kpack")
        .says("cut short");
    project.shell("mv cut/flash_gfx1100.kpack short; cp out/flash_gfx1100.kpack cut/flash_gfx942.kpack").ends_with(0);
    port("--to gfx942 --attention-packs cut -o refused").ends_with(1).says("it holds `flash` for gfx1100");
    let sources = [Processor::GFX1030, Processor::GFX906, Processor::GFX1151].map(Processor::attention_source);
    assert_eq!(sources, [Processor::GFX1100, Processor::GFX90A, Processor::GFX1151]);
    port("--to gfx1030 --attention-packs in -o ported").ends_with(1).says("in has no flash_gfx*.kpack for gfx1030");
    assert!(
        port("--to gfx1030 --attention-packs out -o ported").ends_with(0).stdout.contains("waveport's kernels take")
    );
    project.edit_pack("flash_gfx1100.kpack", "large", |index| index.kernels[0].images[0].lds_bytes = (64 << 10) + 4);
    port("--to gfx1030 --attention-packs large -o refused").ends_with(3).says("bytes of LDS, and gfx1030 has 65536");
    project.shell("rm -r sdk out; python3 -m zipfile -e ported/*.whl site; chmod +x site/demo/client").ends_with(0);
    for gpu in ["gfx1030", "gfx1100"] {
        // A translation at a launch would fail.
        let alone = format!("WAVEPORT_ENGINE=llvm WAVEPORT_LLVM=/absent {}", check(gpu, "site/demo/client", "11"));
        let ran = project.shell(&format!("{alone} --cases everything")).ends_with(0);
        assert!(ran.stdout.starts_with("1 of 1 cases match"));
    }
}

/// A second release, which has no images.
const ADD_RELEASE: &str =
    r#"mkdir in/demo/other; cc -shared empty.c -Wl,-soname,libaotriton_v2.so.$V -o in/demo/other/libaotriton_v2.so.$V"#;

#[test]
fn each_aotriton_in_a_folder_is_judged_and_replaced_by_its_own_release() {
    let project = with_wheel();
    project.shell(&format!("V=0.9.2; {ADD_RELEASE}")).ends_with(0);
    let doctor = project.shell("waveport doctor in --to gfx1100").ends_with(1).says("0.9.2 has no images beside it");
    assert!(doctor.stdout.contains("libaotriton_v2.so.0.9.2 lacks code for gfx1100, and has none that can be ported"));
    project.shell("waveport port in --to gfx1100 --dry-run").ends_with(3).says("cannot stand in for AOTriton 0.9.2");
    let kept = project.shell("waveport port in --to gfx1100 --dry-run --keep-going").ends_with(0);
    assert!(kept.stdout.contains("attention: none"));

    project.shell(&format!("rm -r in/demo/other; V=0.13.0; {ADD_RELEASE}")).ends_with(0);
    build_client(&project, "0.13.0", "in/demo/newer", "$ORIGIN/other");
    project.shell("waveport port in --to gfx1100 --attention-packs out -o ported").ends_with(0);
    for (client, release) in [("ported/demo/client", "11"), ("ported/demo/newer", "13")] {
        let ran = project.shell(&check("gfx1100", client, &format!("{release} --cases packed"))).ends_with(0);
        assert!(ran.stdout.starts_with("1 of 1 cases match"));
    }
}
