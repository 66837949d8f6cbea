//! Tests `waveport aot` with stock Triton, and its runtime library on the real HIP.

mod aotriton;
mod attention;
mod build;
mod mistakes;
mod runtime;
mod tuning;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use waveport_aot_pack::{Index, Pack};
use waveport_testkit::triton;

use crate::support::{Ran, Site};

/// A site with a copy of `project/`, where `waveport` and Triton's Python are on `PATH`.
struct Project(Site);

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

impl Project {
    fn new() -> Self {
        let project = Self(Site::new());
        for library in ["libwaveport_aot.so", "libwaveport_aot.a"] {
            let _ = fs::hard_link(env::current_exe().unwrap().with_file_name(library), project.path(library));
        }
        let files = repository("crates/cli/tests/run/aot/project/.");
        Ran::of(project.command("cp").arg("-r").arg(files).arg(".")).ends_with(0);
        project
    }

    fn shell_command(&self, script: &str) -> Command {
        let first = [self.path(""), triton::python().with_file_name("")];
        let programs = first.into_iter().chain(Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap())));
        let modules = ["crates/aot/python", "crates/aot/flash", "tools"].map(repository);
        let mut shell = self.command("sh");
        shell.args(["-ec", script]).env("PATH", env::join_paths(programs).unwrap());
        shell.env("XDG_CACHE_HOME", self.path("user-cache")).env("PYTHONPATH", env::join_paths(modules).unwrap());
        shell.env("WAVEPORT_AOT_LIBRARY", self.path("libwaveport_aot.so")).env("PYTHONDONTWRITEBYTECODE", "1");
        shell
    }

    fn shell(&self, script: &str) -> Ran {
        Ran::of(&mut self.shell_command(script))
    }

    /// The report of a build into `out`.
    #[track_caller]
    fn build(&self, words: &str) -> Value {
        serde_json::from_str(&self.shell(&format!("waveport aot build -o out --json {words}")).ends_with(0).stdout)
            .unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = String::from_utf8(self.read(name)).unwrap();
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, text.replace(old, new));
    }

    /// Writes a copy of a pack in `out` into a new folder.
    fn edit_pack(&self, name: &str, folder: &str, edit: impl FnOnce(&mut Index)) {
        let mut pack = self.pack(&format!("out/{name}"));
        let images = pack.index.kernels.iter().flat_map(|kernel| &kernel.images);
        let codes = Vec::from_iter(images.map(|image| pack.read(image).unwrap()));
        edit(&mut pack.index);
        let edited =
            waveport_aot_pack::write(&pack.index, &Vec::from_iter(codes.iter().map(Vec::as_slice)), <_>::default());
        fs::create_dir(self.path(folder)).unwrap();
        self.write(&format!("{folder}/{name}"), edited.unwrap());
    }

    fn pack(&self, name: &str) -> Pack<Vec<u8>> {
        Pack::parse(self.read(name)).unwrap()
    }
}

impl Deref for Project {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}
