//! Describes single instructions, and finds the target's instruction of the same meaning.

mod class;
mod draft;
mod errata;
mod facts;
mod meaning;
mod pair;
mod policy;
mod set;
mod side;

pub use class::{Kind, Unit};
pub use draft::{Draft, MODIFIERS, SOURCES, Source};
pub use errata::{exceeds_scalar_buses, offset_range};
pub use facts::Facts;
pub use meaning::Agreement;
pub use pair::Pair;
pub use policy::scope_bits;
pub use side::Side;
