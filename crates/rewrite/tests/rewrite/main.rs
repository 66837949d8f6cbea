//! Rewrites assembled kernels, then runs each input on an emulated B0 and its output on an emulated A0. LLVM's tools
//! check that the outputs are readable.

mod bad_input;
mod cases;
mod entry;
mod growth;
mod hazards;
mod lds;
mod masks;
mod placement;
mod products;
mod random;
mod support;
mod ue5m3;
