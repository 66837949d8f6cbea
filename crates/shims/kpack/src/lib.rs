//! `librocm_kpack`: the C interface to [`waveport_container::kpack`]. `include/rocm_kpack/kpack.h` documents it.
//!
//! # Safety
//!
//! In every function, a pointer is null or valid as the header describes it, and a string ends with a NUL. Each
//! `unsafe` block rests on that.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod archive;
mod boundary;
mod cache;
mod discover;
mod status;
