//! Splits packages that hold fat binaries into one host package and one package for each GPU.
//!
//! The GPU code moves into kpack archives, one for each *arch*: a processor's name, such as `gfx942`. In each binary a
//! *marker*, a small record that names those archives, replaces the offload bundles.
//!
//! [`artifact`] and [`wheel`] differ only in how they lay out their output. Both list the input's files (`scan`),
//! stream the GPU code into kpack archives (`pack`), rewrite the binaries ([`host`]), and move the finished result into
//! place (`staging`).

mod arch;
pub mod artifact;
mod database;
mod error;
mod files;
mod hooked;
pub mod host;
mod pack;
mod platform;
mod report;
mod scan;
mod staging;
mod translate;
mod unsplit;
pub mod wheel;

pub use database::Database;
pub use error::{Error, Problem};
pub use files::{map, resolve};
pub use hooked::{Hooked, HookedLibrary};
pub use report::{Report, Tally};
pub use translate::{Translation, Translator};
pub use unsplit::unsplit;
