mod inspect_support;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use inspect_support::{Folder, fixture};
use waveport_container::Container;
use waveport_container::kpack::Archive;

const SPLIT: &str = "split --artifact-dir in --output-dir out --artifact-prefix demo_lib";
const GFX942_ARCHIVE: &str = "out/demo_lib_gfx942/demo/stage/.kpack/demo_lib_gfx942.kpack";
const TENSILE: &str = "demo/stage/lib/rocblas/library";

fn artifact(binaries: &[&str]) -> Folder {
    let folder = Folder::with("outside", b"");
    folder.write("in/artifact_manifest.txt", b"demo/stage\n");
    folder.write("in/demo/stage/share/readme", b"text");
    for name in binaries {
        let kind = if name.ends_with(".so") { "lib" } else { "bin" };
        folder.write(&format!("in/demo/stage/{kind}/{name}"), &fixture(&format!("fat/{name}")));
    }
    folder
}

fn objects(archive: &[u8]) -> Vec<(String, Vec<u8>)> {
    let archive = Archive::parse(archive).unwrap();
    let objects =
        archive.keys().flat_map(|key| archive.objects(key).map(move |(_, it)| (key.into(), it.read().unwrap())));
    objects.collect()
}

#[test]
fn a_split_has_the_folders_keys_and_code_that_rocms_tools_give() {
    let folder = artifact(&["exe_pie", "multi.dll", "libccob3.so", "libmulti.so", "librdc.so"]);
    let table = folder.succeed(&format!("{SPLIT} --clang-offload-bundler unused --tmp-dir unused"));
    assert!(table.contains("\n  gfx942                             8       0"), "{table}");
    let parts = ["generic", "gfx1100", "gfx1201", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942"];
    assert_eq!(folder.list("out"), parts.map(|part| format!("demo_lib_{part}")));
    for part in parts {
        assert_eq!(folder.read(&format!("out/demo_lib_{part}/artifact_manifest.txt")), b"demo/stage\n");
    }
    assert!(objects(&folder.read(GFX942_ARCHIVE)) == objects(&fixture("archives/demo_lib_gfx942.kpack")));
    assert!(
        folder.succeed(&format!("{SPLIT} --check")).starts_with("demo_lib: 11 wrappers, 34 code objects and 6 files")
    );
}

#[test]
fn bundles_with_uneven_targets_keep_their_own_numbers() {
    let folder = artifact(&["libuneven.so"]);
    folder.succeed(SPLIT);
    let fat = fixture("fat/libuneven.so");
    let bundles = Container::parse(&fat).unwrap().bundles().to_vec();
    let expected = bundles.iter().flat_map(|bundle| {
        let entries = bundle.open(|label| label.arch == "gfx1100").unwrap().into_iter();
        entries.map(|entry| (format!("demo/stage/lib/libuneven.so#{}", bundle.index()), entry.bytes.into_owned()))
    });
    let found = objects(&folder.read(&GFX942_ARCHIVE.replace("gfx942", "gfx1100")));
    assert!(found[0].0.ends_with("#1") && found == expected.collect::<Vec<_>>());
}

#[test]
fn modes_times_links_and_empty_folders_are_kept_and_a_second_run_gives_the_same_bytes() {
    let folder = artifact(&["libmulti.so", "libccob2.so"]);
    let (input, output) = (folder.path("in/demo/stage"), folder.path("out/demo_lib_generic/demo/stage"));
    symlink("libmulti.so", input.join("lib/link")).unwrap();
    symlink("/absent", input.join("dangling")).unwrap();
    fs::create_dir(input.join("empty")).unwrap();
    let modes = [("lib/libmulti.so", 0o550), ("share/readme", 0o400), ("empty", 0o710)];
    for (name, mode) in modes {
        fs::set_permissions(input.join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    folder.succeed(SPLIT);
    let first = folder.read(GFX942_ARCHIVE);
    assert!(folder.command(SPLIT).env("RAYON_NUM_THREADS", "7").output().unwrap().status.success());
    assert!(folder.read(GFX942_ARCHIVE) == first);
    for (name, mode) in modes {
        assert_eq!(output.join(name).metadata().unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
    let modified = |root: &std::path::Path| root.join("share/readme").metadata().unwrap().modified().unwrap();
    assert_eq!(modified(&output), modified(&input));
    assert_eq!(fs::read_link(output.join("dangling")).unwrap().to_str(), Some("/absent"));
    folder.succeed(&format!("{SPLIT} --check"));
}

#[test]
fn database_files_go_to_their_arches_and_other_targets_are_discarded() {
    let folder = artifact(&["libone.so"]);
    for name in ["a_gfx90a-xnack+.hsaco", "a_gfx942.dat", "fallback.dat"] {
        folder.write(&format!("in/{TENSILE}/{name}"), name.as_bytes());
    }
    folder.write("in/demo/stage/lib/aotriton.images/amd-gfx11xx/a.aks2", b"family");
    let split = format!("{SPLIT} --split-databases rocblas aotriton --gpu-targets gfx90a:xnack- gfx1101");
    let table = folder.succeed(&split);
    let discarded: Vec<_> = table.lines().filter(|line| line.ends_with("discarded")).map(|line| &line[2..9]).collect();
    assert_eq!(discarded, ["gfx1100", "gfx942 "]);
    let parts = ["generic", "gfx11", "gfx90a", "gfx90a:xnack+", "gfx90a:xnack-"];
    assert_eq!(folder.list("out"), parts.map(|part| format!("demo_lib_{part}")));
    assert_eq!(folder.list(&format!("out/demo_lib_generic/{TENSILE}")), ["fallback.dat"]);
    assert_eq!(folder.list(&format!("out/demo_lib_gfx90a/{TENSILE}")), ["a_gfx90a-xnack+.hsaco"]);
    folder.succeed(&format!("{split} --check"));

    let message = folder.fail(1, &format!("{SPLIT} --gpu-targets MI355X"));
    assert!(message.contains("no code for MI355X\n  it has code for gfx1100, gfx90a:xnack+"), "{message}");
    assert!(folder.fail(2, &format!("{SPLIT} --split-databases cublas")).contains("one of rocblas, hipblaslt"));
}

#[test]
fn a_link_goes_to_the_arch_in_its_name_and_becomes_a_copy_if_it_leads_to_another() {
    let folder = artifact(&[]);
    folder.write(&format!("in/{TENSILE}/a_gfx1030.dat"), b"catalogue");
    folder.write(&format!("in/{TENSILE}/gfx942/b.co"), b"code");
    for (link, target) in [("b_gfx1030.dat", "a_gfx1030.dat"), ("a_gfx1031.dat", "b_gfx1030.dat"), ("gfx950", "gfx942")]
    {
        symlink(target, folder.path(&format!("in/{TENSILE}/{link}"))).unwrap();
    }
    let split = format!("{SPLIT} --split-databases rocblas");
    folder.succeed(&split);
    assert!(folder.path(&format!("out/demo_lib_gfx1030/{TENSILE}/b_gfx1030.dat")).is_symlink());
    assert_eq!(folder.read(&format!("out/demo_lib_gfx1031/{TENSILE}/a_gfx1031.dat")), b"catalogue");
    assert_eq!(folder.read(&format!("out/demo_lib_gfx950/{TENSILE}/gfx950/b.co")), b"code");
    folder.succeed(&format!("{split} --check"));
}

#[test]
fn a_second_split_removes_what_the_first_made_from_another_input_and_nothing_else() {
    let folder = artifact(&["libone.so"]);
    folder.write("in/artifact_manifest.txt", b"demo/stage\nextra\n");
    folder.write("in/extra/rocblas/library/a_gfx908.dat", b"catalogue");
    let split = format!("{SPLIT} --split-databases rocblas");
    folder.succeed(&split);
    folder.succeed(&split.replace("demo_lib", "demo_lib_test"));
    folder.write("out/demo_lib_gfx1151/demo/stage/lib/not_split_yet.so", b"");
    let before = folder.list("out");
    folder.succeed(&format!("{split} --gpu-targets gfx1100"));
    assert_eq!(folder.list("out"), before);

    folder.write("in/artifact_manifest.txt", b"demo/stage\n");
    fs::remove_dir_all(folder.path("in/extra")).unwrap();
    assert!(folder.fail(1, &format!("{split} --check")).contains("it does not come from this input"));
    fs::remove_dir_all(folder.path("in/demo/stage/share")).unwrap();
    folder.write("in/demo/stage/lib/libone.so", &fixture("fat/libmulti.so"));
    let split = format!("{split} --gpu-targets gfx1100");
    let output = folder.command(&split).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("warning: out/demo_lib_gfx942: it is removed"));
    let (others, own): (Vec<_>, Vec<_>) = folder.list("out").into_iter().partition(|name| name.contains("_test_"));
    assert_eq!(own, ["demo_lib_generic", "demo_lib_gfx1100", "demo_lib_gfx1151"]);
    assert!(others.iter().eq(before.iter().filter(|name| name.contains("_test_"))));
    assert_eq!(folder.list("out/demo_lib_generic"), ["artifact_manifest.txt", "demo"]);
    assert_eq!(folder.list("out/demo_lib_generic/demo/stage"), ["lib"]);
}

#[test]
fn files_outside_the_manifests_folders_are_named() {
    let folder = artifact(&[]);
    folder.write("in/demo/beside/forgotten", b"");
    for flags in ["", " --check"] {
        let output = folder.command(&format!("{}{flags}", SPLIT.replace(" out ", " in/out "))).output().unwrap();
        let warning = "warning: in/demo/beside/forgotten: it is left out, since no folder of the manifest holds it\n";
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), warning));
    }
}

#[test]
fn the_families_of_one_artifact_in_a_batch_add_up() {
    let folder = artifact(&[]);
    for (family, arch) in [("gfx94X", "gfx942"), ("gfx110X", "gfx1100")] {
        folder.write(&format!("all/blas_{family}/artifact_manifest.txt"), b"stage");
        folder.write(&format!("all/blas_{family}/stage/rocblas/library/a_{arch}.dat"), b"catalogue");
    }
    folder.succeed("split --batch-artifact-parent-dir all --output-dir out --split-databases rocblas");
    assert_eq!(folder.list("out"), ["blas_generic", "blas_gfx1100", "blas_gfx942"]);
}

#[test]
fn one_archive_serves_all_prefixes_of_an_untidy_manifest() {
    let folder = artifact(&["libone.so"]);
    folder.write("in/artifact_manifest.txt", "\u{feff}z/stage/\r\n\r\n absent \r\n./demo/stage\r\nz/stage".as_bytes());
    folder.write("in/z/stage/libtag.so", &fixture("fat/libtag.so"));
    folder.succeed(SPLIT);
    assert_eq!(folder.read("out/demo_lib_generic/artifact_manifest.txt"), b"z/stage\ndemo/stage\n");
    let keys: Vec<_> = objects(&folder.read(GFX942_ARCHIVE)).into_iter().map(|(key, _)| key).collect();
    assert_eq!(keys, ["demo/stage/lib/libone.so#0", "z/stage/libtag.so#0"]);
}

#[test]
fn runs_at_the_same_time_share_an_output_folder_and_clear_up_after_a_killed_one() {
    let folder = artifact(&[]);
    folder.write("out/.waveport-split-killed/half", b"");
    let runs: Vec<_> = (0..6)
        .map(|run| {
            folder.write(&format!("in{run}/artifact_manifest.txt"), format!("p{run}").as_bytes());
            folder.write(&format!("in{run}/p{run}/libone.so"), &fixture("fat/libone.so"));
            let mut command = folder.command(&SPLIT.replace(" in ", &format!(" in{run} ")));
            command.stdout(std::process::Stdio::null()).spawn().unwrap()
        })
        .collect();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert_eq!(folder.read("out/demo_lib_gfx942/artifact_manifest.txt"), b"p0\np1\np2\np3\np4\np5\n");
    assert!(folder.list("out").iter().all(|name| name.starts_with("demo_lib_")));
}

#[test]
fn batch_mode_names_each_artifact_after_its_folder() {
    let folder = artifact(&[]);
    for name in ["blas_lib_gfx94X", "fft_lib_gfx94X", "host_lib_generic"] {
        folder.write(&format!("all/{name}/artifact_manifest.txt"), b"stage");
        folder.write(&format!("all/{name}/stage/libone.so"), &fixture("fat/libone.so"));
    }
    folder.succeed("split --batch-artifact-parent-dir all --output-dir out --gpu-targets gfx942");
    assert_eq!(folder.list("out"), ["blas_lib_generic", "blas_lib_gfx942", "fft_lib_generic", "fft_lib_gfx942"]);
}

#[test]
fn check_names_whatever_is_wrong_with_a_split() {
    let host = "out/demo_lib_generic/demo/stage/lib/libmulti.so";
    let readme = "out/demo_lib_generic/demo/stage/share/readme";
    let flip = |folder: &Folder, name: &str, pattern: &[u8], offset: usize| {
        let mut bytes = folder.read(name);
        let start = bytes.windows(pattern.len()).position(|window| window == pattern).unwrap();
        bytes[start + offset] ^= 1;
        folder.write(name, &bytes);
    };
    let folder = artifact(&["libmulti.so"]);
    let expect = |expected: &str, damage: &dyn Fn()| {
        folder.succeed(SPLIT);
        damage();
        let message = folder.fail(1, &format!("{SPLIT} --check"));
        assert!(message.contains(expected), "{message}");
    };
    expect("libmulti.so: its wrappers do not name", &|| flip(&folder, host, b"HIPK", 16));
    expect("libmulti.so: its marker names other", &|| flip(&folder, host, b".kpack/", 8));
    expect("#0`: the stored code object is corrupt", &|| flip(&folder, GFX942_ARCHIVE, b"KPAK", 200));
    expect("#1` is not the code that the input has", &|| flip(&folder, GFX942_ARCHIVE, b"ordinal\x01", 7));
    expect("readme: it differs from in/", &|| folder.write(readme, b"other"));
    expect("readme: No such file", &|| fs::remove_file(folder.path(readme)).unwrap());
    expect("readme: it belongs only at", &|| folder.write(&readme.replace("generic", "gfx942"), b"text"));
}

#[test]
fn a_damaged_binary_or_bundle_fails_the_run_and_leaves_nothing() {
    let good = fixture("fat/libccob3.so");
    let mut corrupt = good.clone();
    corrupt[good.windows(4).rposition(|window| window == b"CCOB").unwrap() + 24] ^= 1;
    for (bytes, cause) in [(&good[..20_000], "the binary is damaged"), (&corrupt, "bundle 1 is corrupt")] {
        let folder = artifact(&["libone.so"]);
        fs::create_dir(folder.path("out")).unwrap();
        folder.write("in/demo/stage/lib/libbad.so", bytes);
        assert!(folder.fail(1, SPLIT).starts_with(&format!("error: in/demo/stage/lib/libbad.so: {cause}")));
        assert!(folder.list("out").is_empty());
    }
}

#[test]
fn a_write_that_fails_leaves_nothing_and_the_next_run_succeeds() {
    let folder = artifact(&["libone.so"]);
    let line = format!("trap '' XFSZ; ulimit -f 8; exec '{}' {SPLIT}", env!("CARGO_BIN_EXE_waveport"));
    let output = std::process::Command::new("sh").args(["-c", &line]).current_dir(folder.path(".")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("libone.so: File too large"));
    assert_eq!((output.status.code(), folder.list("out")), (Some(1), Vec::new()));
    folder.succeed(SPLIT);
}

#[test]
fn no_name_leads_outside_its_folder_or_into_the_input() {
    let folder = artifact(&["libone.so"]);
    assert!(folder.fail(1, &SPLIT.replace("demo_lib", "../up")).contains("cannot start the name of a folder"));
    assert!(folder.fail(1, &SPLIT.replace(" out ", " in/demo/stage/new ")).contains("would change the input"));

    let mut library = fixture("fat/libone.so");
    let arch = library.windows(8).position(|window| window == b"--gfx942").unwrap() + 2;
    library[arch..arch + 6].copy_from_slice(b"/../up");
    folder.write("in/demo/stage/lib/libone.so", &library);
    assert!(folder.fail(1, SPLIT).contains("libone.so: it has code for `/../up`"));

    symlink("..", folder.path("in/link")).unwrap();
    for (line, cause) in [("../up", "line 2: `../up`"), ("/up", "line 2: `/up`"), ("link", "behind a symbolic link")] {
        folder.write("in/artifact_manifest.txt", format!("\n{line}").as_bytes());
        assert!(folder.fail(1, SPLIT).contains(cause), "{line}");
    }
}

#[test]
fn unsplit_gives_a_fat_binary_for_the_targets_that_are_installed() {
    let folder = artifact(&["libmulti.so"]);
    folder.succeed(SPLIT);
    folder.write("out/demo_lib_generic/demo/stage/.kpack/demo_lib_gfx942.kpack", &folder.read(GFX942_ARCHIVE));
    assert_eq!(folder.succeed("unsplit out/demo_lib_generic/demo/stage/lib/libmulti.so -o fat.so"), "fat.so: gfx942\n");
    assert_eq!(folder.succeed("extract fat.so -o code").lines().count(), 3);
    assert_eq!(folder.fail(1, "unsplit fat.so -o again.so"), "error: fat.so: it is not a split binary\n");
}

#[test]
fn the_stand_ins_for_rocms_scripts_run_waveport() {
    let folder = artifact(&["libone.so", "libmulti.so"]);
    let run = |script: &str, args: &str| {
        let script = format!("{}/../../tools/kpack/python/rocm_kpack/tools/{script}.py", env!("CARGO_MANIFEST_DIR"));
        let mut python = std::process::Command::new("python3");
        python.arg(script).args(args.split(' ')).env("WAVEPORT", env!("CARGO_BIN_EXE_waveport"));
        python.current_dir(folder.path(".")).output().unwrap().status.code().unwrap()
    };
    assert_eq!(run("split_artifacts", SPLIT.strip_prefix("split ").unwrap()), 0);
    folder.succeed(&format!("{SPLIT} --check"));
    assert_eq!(run("split_python_wheels", "--input in --output-dir o --device-package-prefix d --overlay-root d"), 1);
    folder.write("config.json", br#"{"primary_shard": "out", "architecture_groups": {}}"#);
    folder.succeed(&SPLIT.replace("--output-dir out", "--output-dir shards/out"));
    assert_eq!(run("recombine_artifacts", "--input-shards-dir shards --config config.json --output-dir joined"), 0);
    assert_eq!(folder.list("joined").len(), 1);

    assert_eq!(run("bulk_unbundle", "--gfx-arch gfx90a --output-dir one in/demo/stage/lib/libone.so"), 0);
    assert_eq!(folder.list("one"), ["+", "-"].map(|it| format!("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack{it}.hsaco")));
    assert_eq!(run("bulk_unbundle", "--gfx-arch gfx942 -o three in/demo/stage/lib/libmulti.so"), 0);
    assert_eq!(folder.list("three"), [0, 1, 2].map(|it| format!("hipv4-amdgcn-amd-amdhsa--gfx942_{it}.hsaco")));
    assert_eq!(run("bulk_unbundle", "--gfx-arch gfx950 in/demo/stage/lib/libone.so"), 1);
}
