//! Translation between the generations. Each output is executed, and checked against the host's answer.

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
