//! `libwaveport_aot`: picks, loads and launches a kernel library's images. The headers in `include` document it.
//!
//! # Safety
//!
//! In every exported function, a pointer is null or valid as the header describes it, and a string ends with a NUL.

mod api;
mod flash;
mod hip;
mod library;
mod status;
mod translate;
