//! A pack is a kpack archive with one target's images of a kernel library. Its annex is an [`Index`], which holds all
//! that is needed to [pick](Kernel::pick) an image for a call and to lay out its arguments.

#![forbid(unsafe_code)]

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
pub use pack::{Error, Pack, read_index, write};
pub use pick::{Arguments, Call, CallError, Launch, MAX_ARGUMENT_BYTES};
