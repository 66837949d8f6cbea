//! Writes the three kinds of installation: a full prefix, the SDK for kernel libraries, and the HotSwap layout that the
//! mirage launcher loads. Each is written completely or not at all, and other files in its folder are kept.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use anyhow::Context;
use waveport::Result;
use waveport::pipeline::Llvm;

use crate::sdk::{self, RuntimeParts};
use crate::{llvm_tools, package};

/// Writes the running program, its libraries and all that goes with them to a prefix. `documents` are further files,
/// by their paths in the prefix.
pub fn install(prefix: &Path, runtime: RuntimeParts, documents: &[(&str, Vec<u8>)]) -> Result<()> {
    let packages = [package::RUN, package::COMGR, package::KPACK];
    let tree = sdk::prepare(prefix, runtime, packages, "../../../bin/waveport".as_ref())?;
    tree.add("lib/librocm_kpack.so", |path| symlink("librocm_kpack.so.0", path))?;
    tree.copy("bin/waveport", &env::current_exe().context("cannot tell where waveport is")?)?;
    for (relative, contents) in documents {
        tree.add(relative, |path| fs::write(path, contents))?;
    }
    Ok(tree.commit()?)
}

/// Writes what a program needs to call a kernel library.
pub fn sdk(folder: &Path, runtime: RuntimeParts) -> Result<()> {
    Ok(sdk::prepare(folder, runtime, [], &env::current_exe()?)?.commit()?)
}

/// Writes the tree that mirage loads as HotSwap.
pub fn stage(folder: &Path) -> Result<()> {
    let llvm = Llvm::find()?;
    let tree = package::prepare(folder, &[package::MIRAGE, package::COMGR])?;
    llvm_tools::add(&llvm, &tree)?;
    Ok(tree.commit()?)
}
