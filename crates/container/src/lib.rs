//! Finds AMDGPU code objects in clang offload bundles, fat binaries and [`kpack`] archives.
//!
//! [`Container::parse`] only locates the bundles. Each bundle is then read on its own, and a compressed one is read as
//! a stream, so memory holds only the entries that were asked for.

#![forbid(unsafe_code)]

pub mod aks2;
mod bundle;
mod compressed;
mod embedded;
mod error;
mod file;
pub mod kpack;
mod label;
mod plain;
mod write;

pub use bundle::Bundle;
pub use compressed::{MAX_EXPANDED_SIZE, MAX_KEPT_SIZE};
pub use embedded::embedded;
pub use error::{BundleError, Error};
pub use label::Entry;
pub use label::Label;
pub use write::{compressed_bundle, hip_bundle, plain_bundle};

/// A bare code object, a run of bundles, or an ELF or PE file that holds such a run.
#[derive(Debug)]
pub struct Container<'a> {
    bundles: Vec<Bundle<'a>>,
}

impl<'a> Container<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let bundles = match file::classify(bytes)? {
            file::Content::CodeObject { elf_flags } => vec![Bundle::bare(bytes, elf_flags)],
            file::Content::Bundles(run) => Bundle::walk(run)?,
        };
        if bundles.is_empty() { Err(Error::HostOnly) } else { Ok(Self { bundles }) }
    }

    /// The contents of a host binary's bundle section, which may hold no bundle at all.
    pub fn bundles_in(section: &'a [u8]) -> Result<Vec<Bundle<'a>>, Error> {
        Bundle::walk(section)
    }

    /// In file order, and at least one. A bare code object counts as a bundle of one entry.
    pub fn bundles(&self) -> &[Bundle<'a>] {
        &self.bundles
    }

    pub fn is_bare_code_object(&self) -> bool {
        self.bundles.iter().any(Bundle::is_bare)
    }
}
