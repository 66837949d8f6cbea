//! Tests `waveport aot build` and the files that it writes.

use std::fs;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use waveport_aot_pack::{Arguments, Call, Pack};

use super::Project;

fn counts(report: &Value) -> [u64; 2] {
    ["compiled", "reused"].map(|field| report[field].as_u64().unwrap())
}

#[test]
fn a_rebuild_compiles_only_what_changed_and_a_copy_saved_on_windows_gives_the_same_bytes() {
    let project = Project::new();
    let report = project.build("axpy.toml -j 1");
    assert_eq!([0, 1].map(|pack| report["packs"][pack]["target"].clone()), ["gfx90a", "gfx942"]);
    assert_eq!(counts(&report), [4, 0]);

    let date = || fs::metadata(project.path("out/axpy.c")).unwrap().modified().unwrap();
    let (before, pack) = (date(), project.read("out/axpy_gfx942.kpack"));
    assert_eq!(counts(&project.build("axpy.toml --targets 'mi300x; gfx90a:xnack-,'")), [0, 4]);
    assert_eq!(date(), before);

    let copy = Project::new();
    for name in ["axpy.toml", "kernels.py", "settings.py"] {
        copy.write(name, format!("\u{feff}{}", String::from_utf8(copy.read(name)).unwrap().replace('\n', "\r\n")));
    }
    assert_eq!(counts(&copy.build("axpy.toml --targets gfx942 -j 1")), [2, 0]);
    assert!(copy.read("out/axpy_gfx942.kpack") == pack);

    // Triton's own hash of a kernel misses this.
    project.replace("settings.py", "STEP = 1", "STEP = 2");
    let rebuilt = project.shell("waveport aot build axpy.toml --targets gfx942 -j 1 -o out").ends_with(0);
    rebuilt.says("2 images compiled").says("axpy_gfx90a.kpack is from an earlier build");
    assert!(project.read("out/axpy_gfx942.kpack") != pack);
}

#[test]
fn a_failed_image_fails_the_build_unless_it_keeps_going_and_a_killed_build_resumes() {
    let project = Project::new();
    let manifest = |fates: &str| {
        let kernel = "[[kernel]]\nsource = 'kernels.py'\nname = 'fated'\nargs = { out = '*i32' }";
        project.write("fated.toml", format!("targets = 'gfx942'\n{kernel}\nchoices = {{ FATE = [{fates}] }}"));
    };
    manifest("'fine', 'kill waveport'");
    assert_eq!(project.shell("exec waveport aot build fated.toml -j 1 -o out").status, None);
    manifest("'fine', 'assert'");
    let failed = project.shell("waveport aot build fated.toml -j 1 -o out").ends_with(1);
    failed.says("cannot compile fated;FATE='assert' for gfx942").says("that fate is bad").says("--keep-going");
    assert!(!project.path("out").exists());

    manifest("'fine', 'assert', 'crash', 'also fine'");
    let report = project.build("fated.toml -j 1 --keep-going");
    assert_eq!(counts(&report), [1, 1]);
    assert!(report["failed"][1]["reason"].as_str().unwrap().contains("Python ended with"), "{report}");
    let pack = project.pack("out/fated_gfx942.kpack");
    let call = Call { values: &[16, 1], grid: Some([1; 3]), configuration: None };
    let error = pack.index.kernels[0].pick(call, &mut Arguments::default()).err().unwrap();
    assert_eq!(error.to_string(), "`fated` has no image for FATE='assert': it failed to compile");

    manifest("'fine', 'hang'");
    project.shell("waveport aot build fated.toml -j 1 -o out --time-limit 1").ends_with(1).says("longer than 1 s");
}

#[test]
fn a_python_without_triton_uses_the_environment_but_never_installs_among_other_files() {
    let project = Project::new();
    project.shell("python3 -m venv --without-pip bare; mkdir mine; touch mine/notes").ends_with(0);
    let build =
        "venv=$(dirname \"$(command -v python3)\")/..; PATH=$PWD/bare/bin:$PATH; waveport aot build axpy.toml -o out";
    project.shell(&format!("{build} --venv mine")).ends_with(1).says("it holds other files");
    project.shell(&format!("{build} --venv \"$venv\" --targets MI300X -j 1")).ends_with(0).says("2 images compiled");
}

#[test]
fn inspect_and_extract_read_packs_and_aotritons_files_and_damage_is_an_error() {
    let project = Project::new();
    project.build("axpy.toml --targets gfx1201 -j 1 --compression none");
    let plain = project.pack("out/axpy_gfx1201.kpack");
    let images: Vec<_> = plain.index.kernels[0].images.iter().map(|image| plain.read(image).unwrap()).collect();
    project.build("axpy.toml --targets gfx1201");
    (0..).zip(&images).for_each(|(number, image)| project.write(&format!("image{number}"), image));
    project.shell("python3 write_aks2.py").ends_with(0);

    for (file, copies) in [("out/axpy_gfx1201.kpack", 1), ("axpy.aks2", 1), ("axpy.zip", 2)] {
        let listing =
            project.shell(&format!("rm -rf x; waveport extract {file} -o x >&2; waveport inspect --json {file}"));
        let report: Value = serde_json::from_str(&listing.ends_with(0).stdout).unwrap();
        let objects = report["code_objects"].as_array().unwrap();
        assert_eq!(objects.len(), 2 * copies, "{file}");
        for object in objects {
            let is_large = object["key"].as_str().unwrap().contains("BLOCK=1024");
            // The large one passes `x` through LDS, since only that pointer is aligned for wide loads.
            let (threads, lds_bytes) = if is_large { (128, 4096) } else { (32, 0) };
            let launch = json!({ "threads": threads, "lds_bytes": lds_bytes });
            assert_eq!((&object["target"], &object["launch"]), (&json!("gfx1201"), &launch));
            assert!(
                project.read(&format!("x/{}", object["file_name"].as_str().unwrap())) == images[usize::from(is_large)]
            );
        }
    }
    let aks2 = project.read("axpy.aks2");
    project.write("short.aks2", &aks2[..aks2.len() - 30]);
    project.shell("waveport extract short.aks2 -o y").ends_with(1).says("short.aks2").says("AKS2");
    assert!(!project.path("y").exists());

    // Whichever byte of a pack is damaged, a call gets an error or the right image.
    let (pack, mut random) = (project.read("out/axpy_gfx1201.kpack"), SmallRng::seed_from_u64(0));
    for position in 0..pack.len() {
        let mut damaged = pack.clone();
        damaged[position] ^= 1 << random.random_range(0..8);
        let Ok(damaged) = Pack::parse(damaged) else { continue };
        for (image, code) in damaged.index.kernels[0].images.iter().zip(&images) {
            assert!(damaged.read(image).is_err() || damaged.read(image).unwrap() == *code, "byte {position}");
        }
    }
}

#[test]
fn a_request_for_an_image_needs_none_of_the_users_files() {
    let project = Project::new();
    project.shell("python3 remote_worker.py").prints("the same code\n");
}

#[test]
fn a_pack_with_an_index_of_version_1_opens_and_is_larger_than_the_same_images_are_now() {
    let bytes = std::fs::read(super::repository("fuzz/seeds/files/fill_gfx942.kpack")).unwrap();
    assert_eq!(waveport_container::kpack::annex::find(&bytes).unwrap().unwrap()[0], 1);
    let images =
        |pack: &Pack<&[u8]>| Vec::from_iter(pack.index.kernels[0].images.iter().map(|it| pack.read(it).unwrap()));
    let old = Pack::parse(&bytes[..]).unwrap();
    let codes = images(&old);
    assert!(!codes.is_empty() && codes.iter().all(|code| code.starts_with(b"\x7fELF")));
    let new =
        waveport_aot_pack::write(&old.index, &Vec::from_iter(codes.iter().map(Vec::as_slice)), <_>::default()).unwrap();
    assert!(images(&Pack::parse(&new[..]).unwrap()) == codes && new.len() < bytes.len());
}

#[test]
fn a_pack_of_attention_images_is_smaller_than_their_xz_stream() {
    let project = Project::new();
    project.build("--flash --targets gfx942 -j 1 --only T=fp16,BLOCK_DMODEL=64,BLOCK_DMODEL=128");
    let xz = "import lzma, sys; print(len(lzma.compress(sys.stdin.buffer.read())))";
    let xz = project.shell(&format!("waveport extract out/*.kpack -o x > list; cat x/* | python3 -c '{xz}'"));
    let xz: usize = xz.ends_with(0).stdout.trim().parse().unwrap();
    let pack = project.read("out/flash_gfx942.kpack").len();
    assert!(pack < xz, "the pack has {pack} bytes, and xz gives {xz}");
}
