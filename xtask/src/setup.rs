//! Installs the Debian packages that the tasks need, when they are missing.

use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

/// A Debian package, and a command that succeeds once it is there.
type Requirement = (&'static str, &'static [&'static str]);

const LLVM: &[Requirement] = &[
    ("clang-22", &["clang-22", "--version"]),
    ("clang-tools-22", &["clang-offload-bundler-22", "--version"]),
    ("lld-22", &["ld.lld-22", "--version"]),
    ("llvm-22", &["llc-22", "--version"]),
];

const PYTHON: &[Requirement] = &[
    ("python3-dev", &["python3-config", "--includes"]),
    ("python3-pip", &["python3", "-m", "pip", "--version"]),
    ("python3-venv", &["python3", "-c", "import ensurepip"]),
];

/// What the tests and the benchmark of splitting link, change, run and compare host binaries with.
const HOST_TOOLS: &[Requirement] = &[
    ("binutils-aarch64-linux-gnu", &["aarch64-linux-gnu-strip", "--version"]),
    ("cmake", &["cmake", "--version"]),
    ("libc6-dev-arm64-cross", &["test", "-f", "/usr/aarch64-linux-gnu/lib/crt1.o"]),
    ("libgcc-12-dev-arm64-cross", &["test", "-d", "/usr/lib/gcc-cross/aarch64-linux-gnu"]),
    ("make", &["make", "--version"]),
    ("patchelf", &["patchelf", "--version"]),
    ("pkgconf", &["pkg-config", "--version"]),
    ("qemu-user", &["qemu-aarch64", "--version"]),
    ("zstd", &["zstd", "--version"]),
];

pub fn all() -> Result<()> {
    llvm()?;
    install_missing(HOST_TOOLS)?;
    python()
}

pub fn llvm() -> Result<()> {
    install_missing(LLVM)
}

pub fn oclgrind() -> Result<()> {
    install_missing(&[("oclgrind", &["oclgrind", "--version"])])
}

pub fn python() -> Result<()> {
    install_missing(PYTHON)
}

fn install_missing(requirements: &[Requirement]) -> Result<()> {
    let missing = missing(requirements);
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("installing {names}");
    apt_install(&missing).map_err(|error| {
        anyhow::anyhow!(
            "cannot install {names}\n  {error:#}\n\
             help: install them with your system's package manager and try again; \
             on Debian 12, LLVM 22 is in the security suite"
        )
    })
}

fn missing(requirements: &[Requirement]) -> Vec<&'static str> {
    let succeeds =
        |words: &[&str]| Command::new(words[0]).args(&words[1..]).output().is_ok_and(|it| it.status.success());
    requirements.iter().filter(|(_, probe)| !succeeds(probe)).map(|&(package, _)| package).collect()
}

fn apt_get() -> Result<Command> {
    let is_root = Command::new("id").arg("-u").output().context("cannot start id")?.stdout == b"0\n";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]);
    Ok(command)
}

/// An unrelated source that cannot be reached fails the update, but need not fail what follows.
pub fn update_package_lists() -> Result<()> {
    if let Err(error) = process::run(apt_get()?.arg("update")) {
        eprintln!("warning: {error:#}");
    }
    Ok(())
}

fn apt_install(packages: &[&str]) -> Result<()> {
    update_package_lists()?;
    process::run(apt_get()?.args(["install", "--yes", "--no-install-recommends"]).args(packages))
}

#[test]
fn only_packages_whose_command_fails_or_is_absent_are_missing() {
    let requirements: &[Requirement] =
        &[("present", &["true"]), ("broken", &["false"]), ("absent", &["waveport-no-such-program"])];
    assert_eq!(missing(requirements), ["broken", "absent"]);
}
