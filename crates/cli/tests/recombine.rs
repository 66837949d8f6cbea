mod inspect_support;

use std::os::unix::fs::symlink;

use inspect_support::{Folder, fixture};

const RECOMBINE: &str = "recombine --input-shards-dir shards --config config.json --output-dir out";
const GROUPS: &str = r#""architecture_groups": {
    "cdna": {"display_name": "Instinct", "architectures": ["gfx90a", "GFX942", "gfx950"]},
    "gfx110X": {"architectures": ["gfx1100"]}
}"#;

fn configure(folder: &Folder, fields: &str) {
    folder.write("config.json", format!("\u{feff}{{{fields},\r\n{GROUPS}}}\r\n").as_bytes());
}

/// Two builds of one artifact, which both have gfx942.
fn shards() -> Folder {
    let folder = Folder::with("outside", b"");
    folder.write("in/artifact_manifest.txt", b"p\n");
    folder.write("in/p/lib/libmulti.so", &fixture("fat/libmulti.so"));
    folder.write("in/p/lib/aotriton.images/amd-gfx11xx/a.aks2", b"family");
    folder.write("in/p/lib/aotriton.images/amd-gfx120x/a.aks2", b"sub-family");
    for (shard, targets) in [("a", "gfx90a gfx942 gfx1201"), ("b", "gfx942 gfx1100")] {
        folder.write("in/p/built_by", shard.as_bytes());
        folder.succeed(&format!(
            "split --artifact-dir in --artifact-prefix my_lib --output-dir shards/{shard} --split-databases aotriton \
             --gpu-targets {targets}"
        ));
    }
    configure(&folder, r#""primary_shard": "b""#);
    folder
}

#[test]
fn each_group_gets_its_processors_code_and_their_families_files_and_the_primary_shards_host_files_win() {
    let folder = shards();
    let output = folder.command(RECOMBINE).output().unwrap();
    let warnings = "warning: shards/a/my_lib_gfx12_0: it is in no group\n\
                    warning: shards/a/my_lib_generic/p/built_by: it differs from shards/b/my_lib_generic/p/built_by, \
                    which is taken in its place\n";
    assert_eq!(String::from_utf8(output.stderr).unwrap(), warnings);
    assert_eq!(folder.succeed(RECOMBINE), "my_lib_cdna: 4 parts\nmy_lib_generic: 2 parts\nmy_lib_gfx110X: 2 parts\n");
    assert_eq!(folder.read("out/my_lib_generic/p/built_by"), b"b");
    assert_eq!(folder.read("out/my_lib_gfx110X/p/lib/aotriton.images/amd-gfx11xx/a.aks2"), b"family");
    assert_eq!(folder.read("out/my_lib_cdna/artifact_manifest.txt"), b"p\n");

    symlink("../../my_lib_cdna/p/.kpack", folder.path("out/my_lib_generic/p/.kpack")).unwrap();
    for arch in ["gfx90a", "gfx942"] {
        let code = |library: &str, to: &str| {
            let names = folder.succeed(&format!("extract {library}/p/lib/libmulti.so --arch {arch} -o {to}{arch}"));
            let mut objects: Vec<_> = names.lines().map(|name| folder.read(name)).collect();
            objects.sort();
            objects
        };
        assert!(code("out/my_lib_generic", "new") == code("in", "old"), "{arch}");
    }
}

#[test]
fn a_file_that_only_another_shards_generic_part_has_is_kept() {
    let folder = shards();
    folder.write("shards/a/my_lib_generic/p/share/unknown_gfx90a.bin", b"tuning");
    symlink("unknown_gfx90a.bin", folder.path("shards/a/my_lib_generic/p/share/link")).unwrap();
    folder.write("shards/a/my_lib_generic/artifact_manifest.txt", b"p\nq\n");
    folder.write("shards/a/my_lib_generic/q/file", b"text");
    folder.succeed(RECOMBINE);
    assert_eq!(folder.read("out/my_lib_generic/p/share/link"), b"tuning");
    assert_eq!(folder.read("out/my_lib_generic/q/file"), b"text");
    assert_eq!(folder.read("out/my_lib_generic/artifact_manifest.txt"), b"p\nq\n");
}

#[test]
fn shards_that_cannot_share_a_catalogue_or_a_host_binary_are_refused() {
    let folder = shards();
    std::fs::create_dir(folder.path("out")).unwrap();
    let catalogue = |shard: &str| format!("shards/{shard}/my_lib_generic/p/lib/hipblaslt/library/Mapping.dat");
    folder.write(&catalogue("a"), b"one");
    folder.write(&catalogue("b"), b"other");
    assert!(folder.fail(1, RECOMBINE).contains("each build's kernels need their own copy"));

    folder.write("in/p/lib/libmulti.so", &fixture("fat/libone.so"));
    folder.succeed("split --artifact-dir in --artifact-prefix my_lib --output-dir shards/a --gpu-targets gfx90a");
    assert!(folder.fail(1, RECOMBINE).contains("number their bundles differently"));

    std::fs::remove_file(folder.path("shards/a/my_lib_generic/artifact_manifest.txt")).unwrap();
    assert!(folder.fail(1, RECOMBINE).contains("a/my_lib_generic/artifact_manifest.txt: No such file"));
}

#[test]
fn a_group_that_no_shard_serves_any_more_loses_its_old_package() {
    let folder = shards();
    folder.succeed(RECOMBINE);
    std::fs::remove_dir_all(folder.path("shards/b")).unwrap();
    configure(&folder, r#""primary_shard": "a""#);
    folder.succeed(RECOMBINE);
    assert_eq!(folder.list("out"), ["my_lib_cdna", "my_lib_generic"]);
}

#[test]
fn whatever_is_wrong_with_the_shards_or_the_configuration_is_named_and_nothing_is_written() {
    let folder = shards();
    std::fs::create_dir(folder.path("out")).unwrap();
    let fails = |fields: &str, cause: &str| {
        configure(&folder, fields);
        let message = folder.fail(1, RECOMBINE);
        assert!(message.contains(cause) && folder.list("out").is_empty(), "{message}");
    };
    let checking = |check: &str| format!(r#""primary_shard": "a", "validation": {{{check}}}"#);
    fails(r#""primary": "a""#, "config.json: it is not a packaging configuration: missing field `primary_shard`");
    fails(r#""primary_shard": "c""#, "shards/c: there is no such folder");
    std::fs::create_dir(folder.path("shards/c")).unwrap();
    fails(r#""primary_shard": "c""#, "shards/c: it has no my_lib_generic");
    fails(&checking(r#""error_on_missing_architecture": true"#), "no shard has my_lib for gfx950");
    fails(&checking(r#""verify_generic_artifacts_match": true"#), "b/my_lib_generic/p/built_by: it differs from");
    folder.write("shards/b/my_lib_gfx942/p/.kpack/my_lib_gfx942.kpack", b"other");
    fails(&checking(""), "my_lib_gfx942.kpack: it differs from");
    configure(&folder, &checking(r#""error_on_duplicate_device_code": false"#));
    folder.succeed(RECOMBINE);

    folder.write("config.json", br#"{"primary_shard": "a", "architecture_groups": {"../x": {"architectures": []}}}"#);
    assert!(folder.fail(1, RECOMBINE).contains("`../x` cannot end the name of a folder"));
}
