//! Defines the number types that a mnemonic's suffix names, such as `u32`, `f16` and `bf16`.

use crate::ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Unsigned,
    Signed,
    Float,
    /// The upper half of an f32. Arithmetic widens it first.
    Bfloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub class: Class,
    pub ty: Type,
}

pub(crate) const BIT: Number = Number { class: Class::Unsigned, ty: Type::B1 };
pub(crate) const U16: Number = Number { class: Class::Unsigned, ty: Type::B16 };
pub(crate) const U32: Number = Number { class: Class::Unsigned, ty: Type::B32 };
pub(crate) const U64: Number = Number { class: Class::Unsigned, ty: Type::B64 };
pub(crate) const I16: Number = Number { class: Class::Signed, ty: Type::B16 };
pub(crate) const I32: Number = Number { class: Class::Signed, ty: Type::B32 };
pub(crate) const I64: Number = Number { class: Class::Signed, ty: Type::B64 };
pub(crate) const F16: Number = Number { class: Class::Float, ty: Type::B16 };
pub(crate) const F32: Number = Number { class: Class::Float, ty: Type::B32 };
pub(crate) const F64: Number = Number { class: Class::Float, ty: Type::B64 };
pub(crate) const BF16: Number = Number { class: Class::Bfloat, ty: Type::B16 };

impl Number {
    pub fn parse(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "b16" | "u16" => U16,
            "b32" | "u32" => U32,
            "b64" | "u64" => U64,
            "i16" => I16,
            "i32" => I32,
            "i64" => I64,
            "f16" => F16,
            "f32" => F32,
            "f64" => F64,
            "bf16" => BF16,
            _ => return None,
        })
    }

    /// Splits `add_co_u32` into `add_co` and its type. A name without a type stays whole, and counts as `U32`.
    pub fn split(name: &str) -> (&str, Self) {
        name.rsplit_once('_').and_then(|(stem, suffix)| Some((stem, Self::parse(suffix)?))).unwrap_or((name, U32))
    }

    pub fn with_type(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::Bfloat)
    }
}
