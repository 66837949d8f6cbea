//! Tests kpack archives, split binaries and folders as the input of commands such as `inspect` and `translate`.

mod inspect_support;

use inspect_support::{Folder, fixture};
use serde_json::Value;

fn extracted(folder: &Folder, input: &str) -> Vec<Vec<u8>> {
    let names = folder.succeed(&format!("extract {input} --arch gfx942 -o out"));
    names.lines().map(|name| folder.read(name)).collect()
}

#[test]
fn an_archive_shows_its_keys_and_gives_the_code_of_the_library_that_it_came_from() {
    let folder = Folder::with("in.kpack", &fixture("archives/multiarch_none.kpack"));
    folder.write("fat.so", &fixture("fat/libccob2.so"));
    assert!(folder.succeed("inspect in.kpack").contains("\ngfx942, lib/libccob2.so#1: 4568 bytes"));
    let report: Value = serde_json::from_str(&folder.succeed("inspect in.kpack --arch gfx942 --json")).unwrap();
    assert_eq!(report["code_objects"][1]["key"], "lib/libccob2.so#1");
    assert!(extracted(&folder, "in.kpack") == extracted(&folder, "fat.so"));
}

#[test]
fn a_split_library_gives_its_own_code_from_the_archives_beside_it() {
    let folder = Folder::with("fat.so", &fixture("fat/libccob3.so"));
    folder.write("lib/host.so", &fixture("archives/libccob3_host.so"));
    assert!(folder.fail(1, "inspect lib/host.so").contains("none is at ../.kpack/demo_lib_@GFXARCH@.kpack"));
    folder.write(".kpack/demo_lib_gfx942.kpack", &fixture("archives/demo_lib_gfx942.kpack"));
    assert!(extracted(&folder, "lib/host.so") == extracted(&folder, "fat.so"));
}

#[test]
fn a_folder_gives_the_code_of_all_its_files_under_distinct_names() {
    let folder = Folder::with("readme", b"text");
    assert_eq!(folder.fail(1, "inspect ."), "error: .: not AMD GPU code: none of its files holds any\n");
    folder.write("a/libone.so", &fixture("fat/libone.so"));
    folder.write("b/libone.so", &fixture("fat/libone.so"));
    folder.write("b/c.kpack", &fixture("archives/multiarch_none.kpack"));
    assert!(folder.succeed("inspect .").contains("\ngfx942, bundle 0 of ./b/libone.so: "));
    assert_eq!((extracted(&folder, ".").len(), folder.list("out").len()), (4, 4));
}

#[test]
fn a_key_cannot_lead_outside_the_output_folder() {
    let mut archive = fixture("archives/multiarch_none.kpack");
    let key = archive.windows(17).position(|window| window == b"lib/libccob2.so#0").unwrap();
    archive[key..key + 17].copy_from_slice(b"../../../escape#0");
    let folder = Folder::with("in", &archive);
    assert!(folder.succeed("extract in --arch gfx942 -o out").starts_with("out/escape.0."));
    assert_eq!(folder.list("."), ["in", "out"]);
}

#[test]
fn a_damaged_archive_is_named() {
    let good = fixture("archives/demo_lib_gfx942.kpack");
    let folder = Folder::with("in", &good[..1000]);
    assert!(folder.fail(1, "extract in -o out").starts_with("error: in: the kpack archive is cut short"));
    folder.write("in", &[&good[..72], b"oops", &good[76..]].concat());
    let message = folder.fail(1, "extract in -o out");
    assert!(message.starts_with("error: in, demo/stage/lib/librdc.so#0, gfx942: the stored code object is corrupt"));
}

#[test]
fn an_archive_is_translated_like_the_library_that_it_came_from() {
    let library = waveport_testkit::corpus::path(waveport_testkit::corpus::plugin("_prng.so"));
    let folder = Folder::with("artifact_manifest.txt", b"stage");
    folder.write("stage/lib.so", &std::fs::read(library).unwrap());
    folder.succeed("split --artifact-dir . --output-dir split --artifact-prefix a --gpu-targets gfx1250");
    folder.succeed("translate stage/lib.so --from gfx1250 --to gfx942 -o fat");
    folder.succeed("translate split/a_gfx1250/stage/.kpack/a_gfx1250.kpack --to gfx942 -o archive");
    let contents =
        |name: &str| folder.list(name).iter().map(|it| folder.read(&format!("{name}/{it}"))).collect::<Vec<_>>();
    assert!(!contents("fat").is_empty() && contents("fat") == contents("archive"));
}
