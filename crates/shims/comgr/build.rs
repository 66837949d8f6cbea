//! Sets the linker's options. The soname has no version, so that a process can load the real COMGR too. The library is
//! never unloaded, because its threads outlive a call.

fn main() {
    let script = concat!("--version-script=", env!("CARGO_MANIFEST_DIR"), "/versions.map");
    for flag in ["-soname=libamd_comgr.so", script, "-znodelete"] {
        println!("cargo::rustc-cdylib-link-arg=-Xlinker\ncargo::rustc-cdylib-link-arg={flag}");
    }
}
