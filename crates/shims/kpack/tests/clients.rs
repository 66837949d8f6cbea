//! Builds C programs against the library through its CMake package, and runs them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use waveport_container::Container;
use waveport_split::artifact::{self, Artifact};
use waveport_split::wheel;
use waveport_target::Processor;
use waveport_testkit::corpus;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn fixture(name: &str) -> PathBuf {
    Path::new(CRATE).join("../../container/tests/fixtures").join(name)
}

/// The code objects of a fixture for one arch, end to end.
fn code(name: &str, arch: &str) -> Vec<u8> {
    let bytes = fs::read(fixture(name)).unwrap();
    let bundles = Container::parse(&bytes).unwrap().bundles().to_vec();
    let entries = bundles.iter().flat_map(|bundle| bundle.open(|label| label.arch == arch).unwrap());
    entries.flat_map(|entry| entry.bytes.into_owned()).collect()
}

struct Workshop(TempDir);

impl Workshop {
    /// Installs the library under `prefix`, and builds one client in `build`.
    fn with(client: &str) -> Self {
        let workshop = Self(tempfile::Builder::new().prefix("with space").tempdir().unwrap());
        let test = env::current_exe().unwrap();
        let deps = test.parent().unwrap().display();
        workshop.shell(&format!(
            "mkdir prefix; cp -r '{deps}/../include' '{deps}/../lib' prefix
             cp '{deps}/librocm_kpack.so' prefix/lib/librocm_kpack.so.0
             cmake -S '{CRATE}/tests/sources' -B build \"-DCMAKE_PREFIX_PATH=$PWD/prefix\"
             cmake --build build --target {client}"
        ));
        workshop
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn shell(&self, line: &str) -> Vec<u8> {
        let mut command = Command::new("sh");
        let output = command.args(["-ec", line]).current_dir(&self.0).env("LD_LIBRARY_PATH", "build").output().unwrap();
        assert!(output.status.success(), "{line}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}

#[test]
fn every_function_gives_its_result_or_its_error_code() {
    Workshop::with("api").shell(&format!("build/api '{}'", fixture("archives/multiarch_none.kpack").display()));
}

#[test]
fn split_and_stripped_libraries_load_their_code_in_the_search_order() {
    let workshop = Workshop::with("amdhip64");
    let fat = fixture("fat");
    workshop.shell(&format!(
        "mkdir -p in/stage/lib; echo stage > in/artifact_manifest.txt; cp '{}'/lib*.so in/stage/lib",
        fat.display()
    ));
    let options = artifact::Options { output: workshop.path("out"), ..Default::default() };
    artifact::split(&Artifact::new(workshop.path("in"), "a".into()), &options).unwrap();
    workshop.shell("mkdir tree; cp -r out/*/stage/. tree; strip tree/lib/*; ln -s tree/lib/libmulti.so link");
    let load =
        |library: &str, variables: &str| workshop.shell(&format!("{variables} LD_PRELOAD=./{library} /bin/true"));

    let full_name = "DEVICE=amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-";
    for name in ["libmulti.so", "libmulti_lld.so", "libccob3.so", "librdc.so", "librelr.so", "libuneven.so"] {
        assert!(load(&format!("tree/lib/{name}"), full_name) == code(&format!("fat/{name}"), "gfx942"), "{name}");
    }
    let uneven = [&b"[5]"[..], &code("fat/libuneven.so", "gfx1100")].concat();
    assert!(load("tree/lib/libuneven.so", "DEVICE=gfx1100") == uneven);
    assert!(load("link", "DEVICE=gfx90a:sramecc-:xnack+") == code("fat/libmulti.so", "gfx90a:xnack+"));

    workshop.shell("mv tree/.kpack/a_gfx1100.kpack moved; echo text > broken");
    for variables in ["ROCM_KPACK_PATH=absent:broken:moved", "ROCM_KPACK_PATH_PREFIX=moved ROCM_KPACK_DISABLE=0"] {
        assert!(load("link", &format!("DEVICE=gfx1100 {variables}")) == code("fat/libmulti.so", "gfx1100"));
    }
    assert!(load("link", "DEVICE=gfx942 ROCM_KPACK_PATH_PREFIX=moved") == code("fat/libmulti.so", "gfx942"));
    assert_eq!(load("tree/lib/libone.so", "DEVICE=gfx90a"), b"[13]");
    assert_eq!(load("tree/lib/libone.so", "DEVICE=gfx942 ROCM_KPACK_PATH=moved"), b"[14]");
    assert_eq!(load("tree/lib/libone.so", "DEVICE=gfx942 ROCM_KPACK_DISABLE=1"), b"[8]");
    assert!(load("link", "exec 2>&1; DEVICE=gfx950 ROCM_KPACK_DEBUG=1").starts_with(b"kpack: skipped "));
}

#[test]
fn jaxs_wheel_splits_into_wheels_that_pip_installs_and_whose_code_loads() {
    let workshop = Workshop::with("load");
    let options = wheel::Options {
        output: workshop.path("out"),
        device_prefix: "device".into(),
        overlay_root: "jax_plugins/xla_rocm10".into(),
        ..Default::default()
    };
    wheel::split(corpus::path(corpus::PJRT).ancestors().nth(3).unwrap(), &options).unwrap();
    let expected = corpus::code_objects(corpus::PJRT, Processor::GFX942);
    let library = "site/jax_plugins/xla_rocm10/xla_rocm_plugin.so";
    let loaded = workshop.shell(&format!(
        "python3 -m pip install --no-index --no-deps --target site out/jax*.whl out/device_gfx942*.whl >&2
         llvm-objcopy-22 --output-target=binary --only-section=.rocm_kpack_ref {library} marker
         build/load {library} marker {} gfx942:sramecc+:xnack-",
        expected.len()
    ));
    assert!(loaded == expected.concat());
}
