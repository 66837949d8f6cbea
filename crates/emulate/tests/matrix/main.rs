//! Runs matrix instructions and narrow float conversions, and compares the results with their definitions.

mod aiter;
mod conversions;
mod formats;
mod harness;
mod mfma;
mod product;
mod rdna;
mod wmma;
