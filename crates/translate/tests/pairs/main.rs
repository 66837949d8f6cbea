//! Tests translation between pairs of GPU generations. Each output is emulated and checked against the host's result.

mod calls;
mod carries;
mod floats;
mod folds;
mod lanes;
mod lds_in_memory;
mod lds_range;
mod memory;
mod ordering;
mod registers;
mod routes;
mod support;
mod traps;
