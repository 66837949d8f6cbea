//! Makes every kernel start with the *entry prefix*, a `global_prefetch_b8` and a `v_nop`, so that its first vector
//! memory operation is not part of a clause. The prefix is either inserted into `.text` (*displacement*), or placed in
//! a *stub* that then jumps to the kernel.

mod displacement;
mod stubs;

pub use displacement::displace;
pub use stubs::add_stubs;
