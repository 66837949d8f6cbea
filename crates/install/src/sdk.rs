//! Prepares the runtime library, headers and CMake package that a program needs to call an ahead-of-time kernel
//! library.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Result, bail};
use waveport::output::OutputDir;
use waveport_aotriton::LIBRARY as AOTRITON;

use crate::libraries::{self, AOT_RUNTIME as RUNTIME};
use crate::package::{self, Package, texts};

const ARCHIVE: &str = "libwaveport_aot.a";
const CMAKE: &str = "lib/cmake/waveport-aot";

/// With this variable, Cargo links the system's zstd in place of the bundled one.
const SYSTEM_LIBRARIES: &str = match option_env!("ZSTD_SYS_USE_PKG_CONFIG") {
    Some(_) => "zstd;m;dl;pthread",
    None => "m;dl;pthread",
};

const HEADERS: Package = Package {
    libraries: &[],
    texts: texts! {
        "include/waveport" <- "crates/shims/aot-runtime/include/waveport": "aot.h" "flash.h";
        "lib/cmake/waveport-aot" <- "crates/shims/aot-runtime/cmake": "waveport-aot-config.cmake";
    },
};

const SHARED: Package = Package { libraries: &[(RUNTIME, RUNTIME)], texts: &[] };

const PYTHON: Package = Package {
    libraries: &[(RUNTIME, "python/waveport_aot/libwaveport_aot.so")],
    texts: texts! {
        "lib/python/waveport_aot" <- "crates/aot/python/waveport_aot":
            "__init__.py" "flash.py" "library.py" "native.py" "tensors.py";
    },
};

/// Which forms of the runtime are written.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeParts {
    /// This one takes binutils to make.
    pub static_library: bool,
    pub shared_library: bool,
    pub python: bool,
}

/// The runtime and other packages, ready to be committed. The CMake package gets a link to `program`.
pub fn prepare<const N: usize>(
    folder: &Path,
    parts: RuntimeParts,
    others: [Package; N],
    program: &Path,
) -> Result<OutputDir> {
    let packages = [Some(HEADERS), parts.shared_library.then_some(SHARED), parts.python.then_some(PYTHON)];
    let tree = package::prepare(folder, &Vec::from_iter(packages.into_iter().flatten().chain(others)))?;
    if parts.static_library {
        let archive = libraries::find(ARCHIVE)?;
        tree.add(&format!("lib/{ARCHIVE}"), |path| hide_symbols(&archive, path))?;
    }
    if parts.shared_library {
        add_aotriton(&tree, folder)?;
    }
    let libraries = format!("set(WAVEPORT_AOT_SYSTEM_LIBRARIES \"{SYSTEM_LIBRARIES}\")\n");
    tree.add(&format!("{CMAKE}/system-libraries.cmake"), |path| fs::write(path, libraries))?;
    tree.add(&format!("{CMAKE}/waveport"), |path| symlink(program, path))?;
    Ok(tree)
}

/// The front for each release. Its name without a version is the newest one's.
fn add_aotriton(tree: &OutputDir, folder: &Path) -> Result<()> {
    let names = waveport_aotriton::RELEASES.map(|release| format!("{AOTRITON}.{release}"));
    let link = folder.join("lib").join(AOTRITON);
    if link.exists() && !link.with_file_name(RUNTIME).exists() {
        let message = format!("{} is another installation's library", link.display());
        bail!(waveport::Error::failed(message).with_help("choose a folder that holds no AOTriton"));
    }
    for (name, release) in names.iter().zip(waveport_aotriton::RELEASES) {
        let front = waveport_aotriton::front(name, release, "$ORIGIN").expect("each listed release is served");
        tree.add(&format!("lib/{name}"), |path| fs::write(path, &front))?;
    }
    tree.add(&format!("lib/{AOTRITON}"), |path| symlink(&names[names.len() - 1], path))
}

/// Cargo's archive exports all of zstd and of Rust's library, which would clash with a program's own. So what the
/// headers' functions need is linked into one object, in which only they are global.
fn hide_symbols(archive: &Path, output: &Path) -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    waveport_process::cleanup::remove_on_signal(folder.path());
    let object = folder.path().join("waveport_aot.o");
    let functions: Vec<_> = HEADERS.texts.iter().flat_map(|(_, text)| declared_functions(text)).collect();
    let each = |flag| functions.iter().map(move |function| format!("--{flag}={function}"));
    let link = ["--relocatable", "--gc-sections", "--force-group-allocation", "--strip-debug", "-o"];
    execute(Command::new("ld").args(link).arg(&object).args(each("require-defined")).arg(archive))?;
    // `ar` would try to read the bitcode that Rust's library carries.
    let trim = ["--remove-section=.llvmbc", "--remove-section=.llvmcmd", "--strip-unneeded"];
    execute(Command::new("objcopy").args(trim).args(each("keep-global-symbol")).arg(&object))?;
    execute(Command::new("ar").arg("rcsD").arg(output).arg(&object))
}

fn declared_functions(header: &str) -> impl Iterator<Item = &str> {
    let heads =
        header.lines().filter(|line| line.starts_with(char::is_alphabetic)).filter_map(|it| it.split_once(['(', '[']));
    heads.filter_map(|(head, _)| Some(head.rsplit_once([' ', '*'])?.1)).filter(|name| name.starts_with("waveport_"))
}

fn execute(command: &mut Command) -> io::Result<()> {
    let problem = match command.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => format!("{error}; install binutils, or give `--no-static`"),
    };
    Err(io::Error::other(format!("`{}` failed: {}", command.get_program().display(), problem.trim_end())))
}
