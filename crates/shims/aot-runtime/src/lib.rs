//! `libwaveport_aot`, the runtime for kernel libraries that `waveport aot` builds. For each call it picks an *image*
//! (one compiled code object of the kernel) from the GPU's *pack* (the archive of images for one target), loads it and
//! launches it through HIP. The headers in `include` document the interface.
//!
//! # Safety
//!
//! In every exported function, a pointer is null or valid as the header describes it, and a string ends with a NUL.

mod aotriton;
mod api;
mod flash;
mod hip;
mod library;
mod status;
mod translate;
