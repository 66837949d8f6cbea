//! Copies LLVM's programs with every library that they need, so that they run in a container that has none of them.
//!
//! `llvm-tools/NAME` is a script, which starts `llvm-tools/libexec/NAME` through the loader and libraries beside that.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;
use waveport::output::OutputDir;
use waveport::pipeline::Llvm;

/// By their names in `libexec/`.
type Files = BTreeMap<String, PathBuf>;

pub fn add(llvm: &Llvm, tree: &OutputDir) -> Result<()> {
    if let Some(folder) = llvm.program().parent().filter(|folder| folder.join("libexec/llc").is_file()) {
        return copy_staged(folder, tree);
    }
    let llc = llvm.program().canonicalize()?;
    // Upstream's tree has an assembler and a linker too, which waveport does not use.
    let others = ["llvm-mc", "lld", "ld.lld"].map(|name| (name, llc.with_file_name(name).canonicalize().ok()));
    let programs = [("llc", Some(llc))].into_iter().chain(others);

    let mut files = Files::new();
    for (name, program) in programs.filter_map(|(name, program)| Some((name, program?))) {
        let libraries = libraries(&program)?;
        let loader = libraries.keys().find(|library| library.starts_with("ld-"));
        let start = loader.map(|loader| format!(r#""$libexec/{loader}" --library-path "$libexec" "#));
        let script = format!(
            "#!/bin/sh\nunset LD_PRELOAD\nlibexec=${{0%/*}}/libexec\nexec {}\"$libexec/{name}\" \"$@\"\n",
            start.unwrap_or_default()
        );
        tree.add(&format!("llvm-tools/{name}"), |path| {
            fs::write(path, script).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        })?;
        files.extend(libraries.into_iter().chain([(name.to_owned(), program)]));
    }
    files.iter().try_for_each(|(name, file)| tree.copy(&format!("llvm-tools/libexec/{name}"), file))
}

fn copy_staged(folder: &Path, tree: &OutputDir) -> Result<()> {
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            tree.copy(&format!("llvm-tools/{}", entry.path().strip_prefix(folder)?.display()), entry.path())?;
        }
    }
    Ok(())
}

/// Empty for a static program.
fn libraries(program: &Path) -> Result<Files> {
    let listing =
        Command::new("ldd").arg(program).env_remove("LD_PRELOAD").output().context("cannot start ldd")?.stdout;
    let library = |line: &str| {
        let (line, _address) = line.trim().rsplit_once(" (0x")?;
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        path.contains('/').then_some((Path::new(name).file_name()?.to_str()?.to_owned(), path.into()))
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}
