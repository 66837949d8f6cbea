//! Gives the library a soname other than ROCr's, so that the dynamic loader never mistakes this preloaded library for
//! the ROCr that a program asks for.

fn main() {
    let script = concat!("--version-script=", env!("CARGO_MANIFEST_DIR"), "/versions.map");
    for flag in ["-soname=libwaveport_rocr.so", script] {
        println!("cargo::rustc-cdylib-link-arg=-Xlinker\ncargo::rustc-cdylib-link-arg={flag}");
    }
}
