//! Runs LLVM's tools in a temporary folder.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

pub struct Workshop(TempDir);

impl Workshop {
    pub fn with(name: &str, contents: &str) -> Self {
        let folder = tempfile::tempdir().expect("cannot create a temporary folder");
        fs::write(folder.path().join(name), contents).expect("cannot write the source");
        Self(folder)
    }

    #[track_caller]
    pub fn run(&self, tool: &str, args: &[&str]) {
        match Command::new(tool).args(args).current_dir(&self.0).output() {
            Ok(output) => {
                assert!(output.status.success(), "{tool} failed:\n{}", String::from_utf8_lossy(&output.stderr))
            }
            Err(error) => panic!("cannot run {tool}: {error}; `cargo xtask test` installs it"),
        }
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).expect("the tool wrote no output")
    }
}
