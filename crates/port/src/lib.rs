//! Finds what installed software consists of, and writes a copy of it that loads waveport's hook with no launcher.
//!
//! A [`Survey`] lists the input's files and the libraries that they load. A [`TreePlan`] gives each its place in the copy,
//! and changes the search paths of its binaries to match. This crate translates nothing.

#![forbid(unsafe_code)]

mod forwarder;
mod linking;
mod members;
mod mentions;
mod relink;
mod search;
mod survey;
mod tree;
mod virtual_environment;

pub use linking::Linking;
pub use members::Member;
pub use relink::Relink;
pub use survey::{Binary, Survey};
pub use tree::{TreePlan, from_origin};

/// The file name and the soname of the hook.
pub const HOOK: &str = "libhotswap_intercept.so";
/// How the name of HIP's library starts.
pub const HIP: &str = "libamdhip64";

/// `rocblas` for `librocblas.so.5`.
pub fn short_name(file_name: &str) -> &str {
    let stem = file_name.split('.').next().unwrap_or_default();
    stem.strip_prefix("lib").filter(|_| file_name.contains(".so")).unwrap_or(stem)
}

/// The same, without the hash that a wheel's copy has after a dash.
pub fn project_name(file_name: &str) -> &str {
    short_name(file_name).split('-').next().unwrap_or_default()
}
