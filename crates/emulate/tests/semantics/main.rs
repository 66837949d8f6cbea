//! Runs one instruction at a time, and compares its results with Rust's arithmetic and with worked examples.
//!
//! The emulator and the translator share the lifter, so only an independent reference can expose a mistake in the
//! lifter.

mod corpus;
mod descriptors;
mod floats;
mod formats;
mod generations;
mod harness;
mod integers;
mod lanes;
mod memory;
mod ordering;
mod refusals;
mod scalars;
mod state;
