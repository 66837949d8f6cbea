//! Makes Cargo's output folder an installation prefix: the library under its soname, its headers and its CMake package.

use std::path::Path;
use std::{env, fs, io};

const SONAME: &str = "librocm_kpack.so.0";

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    // That is `PREFIX/build/PACKAGE/out`.
    let prefix = Path::new(&out).ancestors().nth(3).ok_or(io::ErrorKind::NotFound)?;
    for (source, destination) in [("include/rocm_kpack", "include/rocm_kpack"), ("cmake", "lib/cmake/rocm-kpack")] {
        println!("cargo::rerun-if-changed={source}");
        fs::create_dir_all(prefix.join(destination))?;
        for file in fs::read_dir(source)? {
            let file = file?;
            fs::copy(file.path(), prefix.join(destination).join(file.file_name()))?;
        }
    }
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
        #[cfg(unix)]
        if !prefix.join(SONAME).is_symlink() {
            std::os::unix::fs::symlink("librocm_kpack.so", prefix.join(SONAME))?;
        }
    }
    Ok(())
}
