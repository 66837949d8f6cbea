//! The file format of ahead-of-time Triton kernel libraries, and the choice of code for a call.
//!
//! An *image* is one compiled code object of a kernel. A *variant* is one combination of the compile-time values that a
//! call dictates (its *functional choices*), such as element types. A variant can have several images, each tuned for
//! other problem sizes.
//!
//! A *pack* is a kpack archive with all of a library's images for one target. Its annex, a block of extra bytes in the
//! archive, is an [`Index`]. That holds all that is needed to [pick](Kernel::pick) an image for a call and to lay out
//! the kernel's arguments.

#![forbid(unsafe_code)]

mod dissect;
mod element;
mod expression;
mod index;
mod pack;
mod pick;

pub use element::Element;
pub use expression::{Expression, Operator};
pub use index::{
    Argument, Axis, Condition, Index, Interface, Kernel, Kind, PackedImage, Pointee, Table, Value, Variant,
};
pub use pack::{Error, Pack, Storage, read_index, write};
pub use pick::{Arguments, Call, CallError, Launch, MAX_ARGUMENT_BYTES};
