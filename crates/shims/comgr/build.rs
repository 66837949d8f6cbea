//! The soname has no version, so that a process can hold the real COMGR too. Threads outlive a call, so it stays loaded.

fn main() {
    let script = concat!("--version-script=", env!("CARGO_MANIFEST_DIR"), "/versions.map");
    for flag in ["-soname=libamd_comgr.so", script, "-znodelete"] {
        println!("cargo::rustc-cdylib-link-arg=-Xlinker\ncargo::rustc-cdylib-link-arg={flag}");
    }
}
