//! `libamd_comgr.so`: the C interface to translation and rewriting, under the name of ROCm's code object manager
//! (COMGR). `include/amd_comgr/amd_comgr.h` documents it.
//!
//! # Safety
//!
//! In every function, a pointer is null or valid as the header describes it, and a string ends with a NUL. Each
//! `unsafe` block relies on that.

#![expect(unsafe_code, reason = "speaks COMGR's C interface")]

/// Calls the real COMGR's function. `None` if the process has no real COMGR.
macro_rules! real {
    ($name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {{
        static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        $crate::exports::COMGR.function(concat!(stringify!($name), "\0"), &ADDRESS).map(|address| {
            std::mem::transmute::<usize, unsafe extern "C" fn($($kind),*) -> $result>(address)($($argument),*)
        })
    }};
}

mod boundary;
mod data;
mod exports;
mod handles;
mod rewrite;
mod transpile;
