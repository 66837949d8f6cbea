//! Holds the analyses and rewrites that run on a kernel's SSA form before it is written as LLVM IR.
//!
//! Each module is one pass, and `kernel::run` gives their order. A *merge* is the select between a register's new and
//! old value that a vector write under EXEC leaves. A *guard* is a branch around operations that only some lanes run.

pub mod barriers;
mod bisections;
pub mod branches;
pub mod coherence;
pub mod copies;
pub mod demand;
pub mod early_ends;
pub mod guards;
pub mod interleave;
pub mod latches;
pub mod launch;
pub mod matrix;
pub mod polls;
pub mod prune;
pub mod scalars;
pub mod variance;
pub mod waits;
pub mod yields;
