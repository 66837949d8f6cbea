//! Gives the library a soname, so that a ported program under `waveport run` takes the preloaded copy for its own.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname=libhotswap_intercept.so");
}
