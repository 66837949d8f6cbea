//! A pack's index, which describes each kernel's arguments, variants and images. It is stored as MessagePack, with each
//! struct as an array, so any change to these types needs a new format version.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Element, Expression};

#[derive(Debug, Deserialize, Serialize)]
pub struct Index {
    pub library: String,
    /// The processor, which is also the arch of every image in the archive.
    pub target: String,
    pub kernels: Vec<Kernel>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Kernel {
    /// A hash of the interface, so that a caller that was built for another one finds no kernel.
    pub id: u64,
    pub interface: Interface,
    /// Up to three counts of workgroups. Without any, the caller gives them.
    pub grid: Vec<Expression>,
    pub requirements: Vec<Condition>,
    /// The arguments that index the tables.
    pub keys: Vec<usize>,
    /// By the mixed-radix number of their choices, with the first axis most significant.
    pub variants: Vec<Variant>,
    pub images: Vec<PackedImage>,
}

/// A call gives one 64-bit value for each argument, and then one for each axis. It is the same for every target.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Interface {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub axes: Vec<Axis>,
    pub has_grid: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Argument {
    pub name: String,
    pub kind: Kind,
    /// A power of two that divides the value. For a pointer, that is its alignment in bytes.
    pub multiple: u32,
    /// In the argument buffer of each of the kernel's images.
    pub offset: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Kind {
    Scalar(Element),
    Pointer { to: Pointee, is_const: bool, is_nullable: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Pointee {
    Fixed(Element),
    /// The type that the call gives on this axis.
    Axis(usize),
}

/// A functional choice.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Axis {
    pub name: String,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Type(Element),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Condition {
    pub text: String,
    pub expression: Expression,
}

/// One combination of functional choices.
#[derive(Debug, Deserialize, Serialize)]
pub enum Variant {
    Disabled,
    /// None of its images could be compiled.
    Failed,
    Built {
        images: std::ops::Range<u32>,
        table: Table,
    },
}

/// Which of a variant's images a call gets.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Table {
    /// Ascending, for each key. A value falls in the first bin that is at least as large, or else in the last.
    pub bins: Vec<Vec<i64>>,
    /// Positions among the kernel's images, with the first key most significant.
    pub cells: Vec<u32>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PackedImage {
    /// In the archive.
    pub key: String,
    /// Its position among the kernel's performance configurations.
    pub configuration: u32,
    pub threads: u32,
    /// All of it is dynamic, so the code object does not record it.
    pub lds_bytes: u32,
    /// The compile-time values that the kernel's expressions name.
    pub constants: Vec<i64>,
}

impl Kind {
    pub fn size(self) -> u16 {
        match self {
            Self::Scalar(element) => element.size().into(),
            Self::Pointer { .. } => 8,
        }
    }
}

impl Axis {
    /// What a call gives for the value at `position`.
    #[inline]
    pub fn code(&self, position: usize) -> i64 {
        match self.values[position] {
            Value::Bool(value) => value.into(),
            Value::Integer(value) => value,
            Value::Float(value) => value.to_bits().cast_signed(),
            Value::Text(_) => position as i64,
            Value::Type(element) => element as i64,
        }
    }
}

/// As in Python.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => write!(f, "'{}'", value.escape_debug()),
            Self::Type(element) => f.write_str(element.name()),
        }
    }
}
