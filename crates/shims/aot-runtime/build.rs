//! Gives the library a soname. Without one, a program would record the path by which it linked the library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwaveport_aot.so");
}
