//! Runs small gfx1250 kernels as they are and in every translation, and checks them against the host's results.
//!
//! Most translations pack two wave32s into one wave64. Test names call each of these two source waves a `half`.

mod banks;
mod buffers;
mod calls;
mod copies;
mod data;
mod instructions;
mod lanes;
mod masks;
mod matrices;
mod memory;
mod modes;
mod opcodes;
mod refusals;
mod support;
mod tangles;
mod tensors;
mod turns;
