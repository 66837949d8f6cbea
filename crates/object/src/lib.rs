//! Reads and writes AMDGPU code objects.
//!
//! Addresses are the object's own virtual addresses, as if it were loaded at 0.

#![forbid(unsafe_code)]

mod catalog;
mod code_object;
mod code_sections;
mod descriptor;
pub mod editor;
mod elf;
mod error;
mod kernel;
mod label;
mod limits;
pub mod link;
mod metadata;
mod names;
pub mod placeholder;
mod refusal;
mod scanner;
mod symbols;

pub use catalog::Catalog;
pub use code_object::CodeObject;
pub use code_sections::{CodeSection, code_sections};
pub use descriptor::{DenormalMode, Descriptor, RoundMode, UserSgpr};
pub use elf::{Section, Segment, read_target};
pub use error::Error;
pub use kernel::{Arg, Kernel};
pub use label::retag;
pub use limits::NameBudget;
pub use metadata::{KERNELS_KEY, metadata_note, read_metadata};
pub use names::{LookupError, demangled, short_name};
pub use refusal::{Location, Refusal};
pub use symbols::{Binding, Relocation, RelocationKind, Symbol, SymbolKind, Visibility};

/// Where `part`, which is borrowed from `file`, starts in it.
fn offset_of(part: &[u8], file: &[u8]) -> usize {
    part.as_ptr().addr() - file.as_ptr().addr()
}
