//! `cargo xtask wheel`: builds a wheel that installs wherever ROCm does, and tries it on the oldest glibc.
//!
//! A program needs the glibc that it was linked with. So the wheel is built with conda-forge's compiler and its copy of
//! glibc 2.28, which is that of RHEL 8.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{install_check, process, rocm, setup};

const TOOLCHAIN: [&str; 2] = ["gcc_impl_linux-64=13", "sysroot_linux-64=2.28"];
const TRIPLE: &str = "x86_64-conda-linux-gnu";

/// rustc uses its own LLD only with the default compiler, and GNU's linker cannot link the stand-ins' version scripts.
const BUILD: &str = r#"mkdir linker; export COMPILER_PATH="$PWD/linker"
    printf '#!/bin/sh\nexec ld.lld-22 "$@"\n' > linker/collect-ld; chmod +x linker/collect-ld
    python3 -m venv venv
    venv/bin/pip wheel --no-deps --wheel-dir dist --config-settings=--build-option=--plat-name=manylinux_2_28_x86_64 "$SOURCE"
    venv/bin/pip install dist/*.whl"#;

/// That glibc's loader refuses a file that needs a later version of any symbol.
const TRY: &str = r#"export HOME="$PWD"
    old() { "$GLIBC/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$GLIBC:$ROCM/lib:$PWD/prefix/lib" "$@"; }
    venv/bin/waveport install prefix --no-static
    for file in prefix/lib/*.so prefix/bin/waveport venv/lib/python*/site-packages/waveport/*.so; do old --list "$file" >/dev/null; done
    LD_LIBRARY_PATH="$ROCM/lib" old venv/bin/waveport port app --to gfx942 -o ported
    export WAVEPORT_VIRTUAL=gfx942 HSA_ENABLE_SDMA=0
    LD_PRELOAD="$PWD/prefix/lib/libwaveport_vgpu.so" "$GLIBC/ld-linux-x86-64.so.2" --inhibit-cache \
        --library-path "$GLIBC" ported/bin/app | grep 'runs 1032'
    mkdir -p "$OUTPUT"; cp dist/*.whl "$OUTPUT"; ls "$OUTPUT"/*.whl"#;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the wheel [default: target/dist]
    #[arg(short, long)]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    setup::all()?;
    let (rocm, work, target) = (rocm::install()?, tempfile::tempdir()?, process::target_dir());
    let toolchain = target.join("manylinux/toolchain");
    rocm::install_from_conda(&toolchain, &TOOLCHAIN)?;
    let (compiler, sysroot) = (toolchain.join(format!("bin/{TRIPLE}-gcc")), toolchain.join(TRIPLE).join("sysroot"));
    let output = std::path::absolute(args.output.unwrap_or(target.join("dist")))?;
    let app = install_check::BUILD.replace("source/", "\"$SOURCE\"/")
        + r#" -B "$SYSROOT/usr/lib64" -L "$GLIBC" -L "$SYSROOT/usr/lib64" --sysroot "$SYSROOT" --gcc-toolchain="$TOOLCHAIN" --target="$TRIPLE" -nostdlib++"#;
    for script in [&app, BUILD, TRY] {
        let mut shell = Command::new("sh");
        shell.args(["-exc", script]).current_dir(&work).env_remove("XDG_CACHE_HOME").env("TRIPLE", TRIPLE);
        shell.env("SOURCE", process::workspace_root()).env("ROCM", &rocm).env("OUTPUT", &output);
        shell.env("TOOLCHAIN", &toolchain).env("SYSROOT", &sysroot).env("GLIBC", sysroot.join("lib64"));
        shell.env("CC", &compiler).env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", &compiler);
        process::run(shell.env("CARGO_TARGET_DIR", target.join("manylinux/build")))?;
    }
    Ok(())
}
