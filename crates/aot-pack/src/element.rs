//! Triton's scalar types, with their sizes and their names in Triton and PyTorch.

use serde::{Deserialize, Serialize};

/// Its number is the one in the C interface, which extends AOTriton's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "u8", into = "u8")]
pub enum Element {
    Fp32 = 1,
    Fp16 = 2,
    Bf16 = 3,
    Fp64 = 4,
    I8 = 10,
    I16 = 11,
    I32 = 12,
    I64 = 13,
    U8 = 20,
    U16 = 21,
    U32 = 22,
    U64 = 23,
    I1 = 30,
    Fp8E4Nv = 40,
    Fp8E4B8 = 41,
    Fp8E5 = 42,
    Fp8E5B16 = 43,
}

use Element::*;

/// Each with its size, and its names in Triton and PyTorch.
const FACTS: [(Element, u8, &str, &str); 17] = [
    (Fp32, 4, "fp32", "float32"),
    (Fp16, 2, "fp16", "float16"),
    (Bf16, 2, "bf16", "bfloat16"),
    (Fp64, 8, "fp64", "float64"),
    (I8, 1, "i8", "int8"),
    (I16, 2, "i16", "int16"),
    (I32, 4, "i32", "int32"),
    (I64, 8, "i64", "int64"),
    (U8, 1, "u8", "uint8"),
    (U16, 2, "u16", "uint16"),
    (U32, 4, "u32", "uint32"),
    (U64, 8, "u64", "uint64"),
    (I1, 1, "i1", "bool"),
    (Fp8E4Nv, 1, "fp8e4nv", "float8_e4m3fn"),
    (Fp8E4B8, 1, "fp8e4b8", "float8_e4m3fnuz"),
    (Fp8E5, 1, "fp8e5", "float8_e5m2"),
    (Fp8E5B16, 1, "fp8e5b16", "float8_e5m2fnuz"),
];

impl Element {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        FACTS.iter().map(|facts| facts.0)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|element| element.name() == name)
    }

    pub fn numbered(number: i64) -> Option<Self> {
        Self::all().find(|&element| element as i64 == number)
    }

    fn facts(self) -> &'static (Self, u8, &'static str, &'static str) {
        FACTS.iter().find(|facts| facts.0 == self).expect("every element has a row")
    }

    pub fn size(self) -> u8 {
        self.facts().1
    }

    pub fn name(self) -> &'static str {
        self.facts().2
    }

    pub fn torch_name(self) -> &'static str {
        self.facts().3
    }

    /// The least and the greatest value, if it is an integer.
    pub fn range(self) -> Option<(i128, i128)> {
        let bits = 8 * u32::from(self.size());
        match self {
            I1 => Some((0, 1)),
            I8 | I16 | I32 | I64 => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            U8 | U16 | U32 | U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

impl From<Element> for u8 {
    fn from(element: Element) -> Self {
        element as Self
    }
}

impl TryFrom<u8> for Element {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        Self::numbered(number.into()).ok_or("unknown element type")
    }
}
