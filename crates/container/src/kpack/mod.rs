//! ROCm's kpack format: archives of code objects, indexed by key and *arch* (a GPU target's name, such as `gfx942`).
//!
//! A *split binary* is a program or library whose GPU code has been moved into such archives. In place of its offload
//! bundles it holds a *marker*, a small record that names the archives.
//!
//! An archive is a 64-byte header, the stored objects, and a MessagePack table of contents up to the end of the file.

pub mod annex;
mod loader;
mod mapped;
mod marker;
mod read;
pub mod solid;
mod toc;
mod write;

pub use loader::{LoadError, Loader, Settings};
pub use mapped::mapped_file;
pub use marker::{ARCH_PLACEHOLDER, MAX_MARKER_SIZE, Marker};
pub use read::{Archive, Stored};
pub use toc::{Origin, SCHEME_SOLID};
pub use write::{Blob, Compression, Encoder, Writer};

pub const MAGIC: &[u8; 4] = b"KPAK";

const VERSION: u32 = 1;
const HEADER_SIZE: u64 = 64;

/// The most that one object may expand to.
pub const MAX_OBJECT_SIZE: u64 = 4 << 30;

/// The most that objects which share a frame may total. A fetch expands all of it, in about half a millisecond.
pub const MAX_SHARED_FRAME: usize = 768 << 10;

// ROCm's own loader refuses a compressed archive beyond these.
const MAX_FRAMES: usize = 1 << 20;
const MAX_FRAME_BYTES: u64 = 4 << 30;

/// Why an archive or a marker cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the kpack archive is cut short: it ends before the end of its {0}")]
    CutShort(&'static str),
    #[error("the kpack archive is malformed: {0}")]
    Malformed(&'static str),
    #[error("the kpack archive has {0}, which is not supported")]
    Unsupported(String),
    #[error("the kpack archive's table of contents cannot be read: {0}")]
    Toc(String),
    #[error("the stored code object is corrupt: {0}")]
    Corrupt(String),
    #[error("there is not enough memory for the stored code object")]
    OutOfMemory,
    #[error("the kpack marker is malformed: {0}")]
    Marker(String),
}

/// The key of one bundle of a split binary.
pub fn key(kernel_name: &str, bundle: usize) -> String {
    format!("{kernel_name}#{bundle}")
}

/// The reverse of [`key`].
pub fn split_key(key: &str) -> Option<(&str, usize)> {
    key.rsplit_once('#').and_then(|(name, bundle)| Some((name, bundle.parse().ok()?)))
}

/// Reads one value and no further. Unknown fields are skipped by recursion, so their depth is limited.
fn decode<T: serde::de::DeserializeOwned>(bytes: impl std::io::Read) -> Result<T, String> {
    let mut deserializer = rmp_serde::Deserializer::new(bytes);
    deserializer.set_max_depth(32);
    T::deserialize(&mut deserializer).map_err(|error| error.to_string())
}
