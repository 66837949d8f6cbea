//! Creates the link `libhsa-hotswap.so` beside the library, since Cargo cannot put a hyphen in a library's name.

use std::path::Path;
use std::{env, io};

const NAME: &str = "libhsa-hotswap.so";

fn main() -> io::Result<()> {
    // ROCr closes a tool at shutdown and may open it again, and what this one keeps must outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{NAME},-znodelete");
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    // That is `FOLDER/build/PACKAGE/out`.
    let link = Path::new(&out).ancestors().nth(3).ok_or(io::ErrorKind::NotFound)?.join(NAME);
    if !link.is_symlink() {
        std::os::unix::fs::symlink("libhsa_hotswap.so", link)?;
    }
    Ok(())
}
