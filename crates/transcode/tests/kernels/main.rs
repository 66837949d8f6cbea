//! Runs kernels before and after transcoding, against answers that the tests work out themselves.
//!
//! The tests of `translate` run every opcode, random chains and the memory orderings through both engines.

mod compiled;
mod control;
mod damage;
mod lds_range;
mod matrices;
mod memory;
mod registers;
mod support;
