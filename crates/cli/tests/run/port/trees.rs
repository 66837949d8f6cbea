//! Tests the port of folders, virtual environments and wheels.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use waveport_testkit::triton;

use super::{LIBRARY, alone, blas, build, contents, port, run, use_module, waveport};
use crate::support::{Ran, Site, rocm};

fn shell(site: &Site, script: &str) -> Ran {
    Ran::of(site.command("sh").args(["-ec", script]).env("PYTHON", triton::python())).ends_with(0)
}

#[test]
fn a_read_only_folder_with_its_own_hip_keeps_its_shape_its_links_and_its_modes() {
    let site = Site::new();
    blas(&site, "in/lib/gpu", "gfx90a");
    let rpath = format!("-Wl,-rpath,{}", site.path("in/lib/gpu").display());
    build(
        &site,
        "views",
        "gfx90a",
        "in/bin/app",
        &format!("--offload-host-only -DPROGRAM -DCALLS -Lin/lib/gpu -lblas {rpath}"),
    );
    fs::copy(rocm().join("lib/libamdhip64.so"), site.path("in/lib/libamdhip64.so.6.3")).unwrap();
    symlink("libamdhip64.so.6.3", site.path("in/lib/libamdhip64.so.6")).unwrap();
    symlink(site.path("in/bin/app"), site.path("in/start")).unwrap();
    symlink("../waveport", site.path("in/outside")).unwrap();
    shell(&site, "mkdir in/empty; echo text > in/notes; chmod -R a-w in");
    port(&site, "in --to gfx942 -o out");
    shell(&site, "chmod -R u+w in; mv in gone; mkdir elsewhere; mv out elsewhere");

    let (old, new) = (contents(&site.path("gone")), contents(&site.path("elsewhere/out")));
    let changed = Vec::from_iter(old.iter().filter(|(path, bytes)| new[*path] != **bytes).map(|(path, _)| path));
    assert_eq!(changed, ["bin/app", "lib/gpu/libblas.so", "lib/libamdhip64.so.6.3", "outside", "start"].map(Path::new));
    shell(&site, "cd elsewhere/out; test -d empty; test -x outside; test $(stat -c %a notes) = 444");
    use_module(&site, "gone/lib/gpu/blas/library/Kernels_gfx90a.co");
    run(&site, "gfx942", "elsewhere/out/start").prints("sees gfx90a; sees gfx90a, runs gfx90a, loads gfx90a\n");
}

/// A wheel with a library, and a command `describe` that calls it.
const MAKE_WHEEL: &str = r#"cd in; mkdir demo-1.dist-info
    printf 'import ctypes\ndef main():\n    ctypes.CDLL(__path__[0] + "/libone.so").describe()\n' > demo/__init__.py
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n' > demo-1.dist-info/WHEEL
    printf '[console_scripts]\ndescribe = demo:main\n' > demo-1.dist-info/entry_points.txt
    touch demo-1.dist-info/RECORD
    python3 -m zipfile -c ../demo-1-py3-none-linux_x86_64.whl *"#;
const WHEEL: &str = "demo-1-py3-none-linux_x86_64.whl";

fn with_wheel() -> Site {
    let site = Site::new();
    build(&site, "views", "gfx1030", "in/demo/libone.so", &format!("{LIBRARY} -DKERNELS=one"));
    shell(&site, MAKE_WHEEL);
    site
}

fn install(site: &Site, wheel: &str) {
    shell(
        site,
        &format!("python3 -m venv --without-pip venv; $PYTHON -m pip --python venv install -q --no-index {wheel}"),
    );
}

#[test]
fn a_ported_wheel_has_a_true_record_and_installs_with_pip() {
    let site = with_wheel();
    shell(&site, "mkdir out; echo other > out/other.whl");
    port(&site, &format!("{WHEEL} --to gfx1010 -o out"));
    let check = "import base64, csv, hashlib, sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
rows = {name: digest for name, digest, _ in csv.reader(z.read('demo-1.dist-info/RECORD').decode().splitlines())}
assert sorted(rows) == sorted(z.namelist())
for name, digest in rows.items():
    assert digest in ['sha256=' + base64.urlsafe_b64encode(hashlib.sha256(z.read(name)).digest()).decode().strip('=')] or name.endswith('RECORD')";
    Ran::of(site.command("python3").args(["-c", check, &format!("out/{WHEEL}")])).ends_with(0);
    install(&site, &format!("out/{WHEEL}"));
    Ran::of(alone(&site, "gfx1010", "venv/bin/describe").env("PATH", "/usr/bin"))
        .prints("sees gfx1030, runs gfx1030\n");
    assert!(site.path("out/other.whl").exists());
    waveport(&site, &format!("port out/{WHEEL} --to gfx1100 -o again")).ends_with(1).says("has been ported before");
}

#[test]
fn the_scripts_of_a_ported_virtual_environment_start_the_copy() {
    let site = with_wheel();
    install(&site, WHEEL);
    shell(&site, r#"sed -i '1a "A docstring"\nfrom __future__ import annotations' venv/bin/describe"#);
    port(&site, "venv --to gfx1100 -o out");
    shell(&site, ". out/bin/activate; test $(command -v python) = $PWD/out/bin/python; rm -r venv; mv out moved");
    Ran::of(alone(&site, "gfx1100", "moved/bin/describe").env("PATH", "/usr/bin"))
        .prints("sees gfx1030, runs gfx1030\n");
}

#[test]
fn a_signed_wheel_is_not_changed() {
    let site = with_wheel();
    shell(&site, &format!("cd in; touch demo-1.dist-info/RECORD.jws; python3 -m zipfile -c ../{WHEEL} *"));
    waveport(&site, &format!("port {WHEEL} --to gfx1100 -o out"))
        .ends_with(1)
        .says("is signed by demo-1.dist-info/RECORD.jws");
    assert!(!site.path("out").exists());
}
