//! Runs the tests of the `waveport` Python package, which are written in Python.

use std::path::PathBuf;
use std::{env, fs};

use waveport_testkit::triton;

use crate::staged::CLIENTS;
use crate::support::{Ran, Site};

/// Lays the package out in the site as pip would, and returns the folder for `PYTHONPATH`.
pub fn package(site: &Site) -> PathBuf {
    let (folder, sources) =
        (site.path("site-packages/waveport"), concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/waveport"));
    if !folder.exists() {
        fs::create_dir_all(&folder).unwrap();
        for name in ["__init__.py", "_results.py"] {
            fs::copy(format!("{sources}/{name}"), folder.join(name)).unwrap();
        }
        fs::hard_link(env::current_exe().unwrap().with_file_name("libwaveport_python.so"), folder.join("_native.so"))
            .unwrap();
    }
    site.path("site-packages")
}

#[test]
fn each_function_of_the_python_package_gives_its_result_and_its_exceptions() {
    let site = Site::new();
    for (name, flags) in [("scale", "-DOFFSET=0"), ("other", "-DOFFSET=1"), ("refused", "-DOFFSET=0 -DREFUSED")] {
        let flags = format!("--offload-device-only --no-gpu-bundle-output -w {flags}");
        site.build("scale", "gfx1250", name, &Vec::from_iter(flags.split(' ')));
    }
    site.build("scale", "gfx942,gfx1250", "fat.so", &["-shared", "-fPIC", "-DOFFSET=0"]);

    let mut python = site.command(triton::python());
    python
        .arg(format!("{CLIENTS}/python/test_waveport.py"))
        .env_remove("LD_LIBRARY_PATH")
        .env("PYTHONPATH", package(&site));
    Ran::of(&mut python).ends_with(0).says("Ran 7 tests");
}
