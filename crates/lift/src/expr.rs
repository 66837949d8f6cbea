//! Gives operators and methods to `Expr`, an IR value under construction. An `Expr` knows its number type, so one
//! `a + b` or `a.max(b)` serves every type of an instruction.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub};

pub(crate) use crate::builder::Expr;
use crate::builder::Node;
use crate::ir::{Float, Int, Kind, Predicate, Relations, Shape, Type};
use crate::number::{BIT, Class, Number};

/// A right operand: an expression, or a Rust number that takes the type of the left one.
pub(crate) trait Like<'a>: Copy {
    fn like(self, left: Expr<'a>) -> Expr<'a>;
}

impl<'a> Like<'a> for Expr<'a> {
    fn like(self, _: Expr<'a>) -> Expr<'a> {
        self
    }
}

impl<'a> Like<'a> for u64 {
    fn like(self, left: Expr<'a>) -> Expr<'a> {
        left.builder.constant(left.number, self)
    }
}

impl<'a> Like<'a> for f64 {
    fn like(self, left: Expr<'a>) -> Expr<'a> {
        let bits = match left.ty() {
            Type::B16 => half::f16::from_f64(self).to_bits().into(),
            Type::B32 => (self as f32).to_bits().into(),
            _ => self.to_bits(),
        };
        left.builder.constant(left.number, bits)
    }
}

/// Types and parts.
impl<'a> Expr<'a> {
    pub fn ty(self) -> Type {
        self.number.ty
    }

    pub fn width(self) -> u64 {
        self.ty().bits().into()
    }

    pub fn shape(self) -> Shape {
        match self.node {
            Node::Const(_) => Shape::Scalar,
            Node::Op(_, shape) => shape,
        }
    }

    pub fn as_constant(self) -> Option<u64> {
        match self.node {
            Node::Const(bits) => Some(bits),
            Node::Op(..) => None,
        }
    }

    /// A constant of the same type.
    pub fn constant(self, value: impl Like<'a>) -> Self {
        value.like(self)
    }

    /// Reads the same bits as another type of their width.
    pub fn cast(self, number: Number) -> Self {
        Self { number, ..self }
    }

    pub fn with_class(self, class: Class) -> Self {
        self.cast(Number { class, ..self.number })
    }

    pub fn unsigned(self) -> Self {
        self.with_class(Class::Unsigned)
    }

    pub fn signed(self) -> Self {
        self.with_class(Class::Signed)
    }

    /// Truncates, or extends as its own type says, and then casts.
    pub fn resize(self, number: Number) -> Self {
        let op = match number.ty.cmp(&self.ty()) {
            std::cmp::Ordering::Equal => return self.cast(number),
            std::cmp::Ordering::Less => Int::Truncate,
            _ if self.number.is_signed() => Int::SignExtend,
            _ => Int::ZeroExtend,
        };
        self.builder.int(op, number, &[self])
    }

    pub fn widen(self, ty: Type) -> Self {
        self.resize(self.number.with_type(ty))
    }

    pub fn half(self, high: bool) -> Self {
        let number = self.number.with_type(if self.ty() == Type::B64 { Type::B32 } else { Type::B16 });
        self.builder.int(if high { Int::High } else { Int::Truncate }, number, &[self])
    }

    pub fn low(self) -> Self {
        self.half(false)
    }

    pub fn high(self) -> Self {
        self.half(true)
    }

    pub fn pack(self, high: Self) -> Self {
        let ty = if self.ty() == Type::B32 { Type::B64 } else { Type::B32 };
        self.builder.int(Int::Pack, Number { class: Class::Unsigned, ty }, &[self, high])
    }

    /// A bit field, sign-extended if the type is signed. The width is not zero.
    pub fn field(self, offset: u64, width: u64) -> Self {
        match self.width().saturating_sub(offset + width) {
            0 => self >> offset,
            above if self.number.is_signed() => self << above >> (above + offset),
            _ => self >> offset & ((1 << width) - 1),
        }
    }

    /// A bit field whose width is below the type's, and may be zero.
    pub fn variable_field(self, offset: Self, width: Self) -> Self {
        match (offset.as_constant(), width.as_constant()) {
            (Some(offset), Some(width @ 1..)) => self.field(offset % self.width(), width),
            _ if self.number.is_signed() => {
                let above = width.constant(self.width()) - width;
                width.equals(0).select(self.constant(0), self >> offset << above >> above)
            }
            _ => self >> offset & self.ones_below(width),
        }
    }

    /// A value of this type whose lowest `count` bits are set, with `count` taken modulo the width.
    pub fn ones_below(self, count: Self) -> Self {
        (self.constant(1) << count) - 1
    }

    pub fn bit(self, position: impl Like<'a>) -> Self {
        (self.unsigned() >> position & 1).differs(0)
    }

    /// Takes the bits of `mask` from `other`.
    pub fn blend(self, mask: impl Like<'a>, other: Self) -> Self {
        let mask = mask.like(self);
        self & !mask | other & mask
    }
}

/// Arithmetic and comparisons.
impl<'a> Expr<'a> {
    pub fn int(self, op: Int, others: &[Self]) -> Self {
        let mut args = [self; 3];
        args[1..=others.len()].copy_from_slice(others);
        self.builder.int(op, self.number, &args[..=others.len()])
    }

    pub fn float(self, op: Float, others: &[Self]) -> Self {
        self.float_to(self.number, op, others)
    }

    pub fn float_to(self, result: Number, op: Float, others: &[Self]) -> Self {
        let mut args = [self; 4];
        args[1..=others.len()].copy_from_slice(others);
        self.builder.pure(Kind::Float(op), result, &args[..=others.len()])
    }

    fn by_sign(self, unsigned: Int, signed: Int, other: impl Like<'a>) -> Self {
        self.int(if self.number.is_signed() { signed } else { unsigned }, &[other.like(self)])
    }

    /// Of floats, ignores a NaN.
    pub fn min(self, other: impl Like<'a>) -> Self {
        match self.number.is_float() {
            true => self.float(Float::MinNumber, &[other.like(self)]),
            false => self.by_sign(Int::MinUnsigned, Int::MinSigned, other),
        }
    }

    pub fn max(self, other: impl Like<'a>) -> Self {
        match self.number.is_float() {
            true => self.float(Float::MaxNumber, &[other.like(self)]),
            false => self.by_sign(Int::MaxUnsigned, Int::MaxSigned, other),
        }
    }

    pub fn saturating_add(self, other: impl Like<'a>) -> Self {
        self.by_sign(Int::SaturatingAddUnsigned, Int::SaturatingAddSigned, other)
    }

    pub fn saturating_sub(self, other: impl Like<'a>) -> Self {
        self.by_sign(Int::SaturatingSubUnsigned, Int::SaturatingSubSigned, other)
    }

    /// Limits it to the range of a narrower integer, and keeps its own type.
    pub fn limit(self, class: Class, width: u64) -> Self {
        match (self.number.class, class) {
            (_, Class::Signed) => self.max(u64::MAX << (width - 1)).min((1 << (width - 1)) - 1),
            (Class::Signed, _) => self.max(0).min((1 << width) - 1),
            _ => self.min((1 << width) - 1),
        }
    }

    pub fn saturate(self, number: Number) -> Self {
        if number.ty == self.ty() { self } else { self.limit(number.class, number.ty.bits().into()).resize(number) }
    }

    pub fn mul_high(self, other: Self) -> Self {
        self.by_sign(Int::MulHighUnsigned, Int::MulHighSigned, other)
    }

    pub fn fma(self, factor: impl Like<'a>, addend: impl Like<'a>) -> Self {
        self.float(Float::Fma, &[factor.like(self), addend.like(self)])
    }

    pub fn abs(self) -> Self {
        match (self.number.class, self.node) {
            (Class::Float, Node::Op(..)) => self.float(Float::Absolute, &[]),
            (Class::Float | Class::Bfloat, _) => self & !self.ty().sign_bit(),
            _ => self.max(-self),
        }
    }

    pub fn select(self, if_true: Self, if_false: impl Like<'a>) -> Self {
        self.builder.int(Int::Select, if_true.number, &[self, if_true, if_false.like(if_true)])
    }

    /// Whether the outcome of comparing the two is one of these [`Relations`].
    pub fn compare(self, relations: u8, other: impl Like<'a>) -> Self {
        let other = other.like(self);
        if self.number.is_float() {
            return self.float_to(BIT, Float::Compare(Relations(relations)), &[other]);
        }
        let (less, at_most) = match self.number.is_signed() {
            true => (Predicate::LessSigned, Predicate::AtMostSigned),
            false => (Predicate::LessUnsigned, Predicate::AtMostUnsigned),
        };
        let holds = |relation: u8| relations & relation != 0;
        let (predicate, args) = match (holds(Relations::LESS), holds(Relations::EQUAL), holds(Relations::GREATER)) {
            (false, true, false) => (Predicate::Equal, [self, other]),
            (true, false, true) => (Predicate::NotEqual, [self, other]),
            (true, false, false) => (less, [self, other]),
            (true, true, false) => (at_most, [self, other]),
            (false, false, true) => (less, [other, self]),
            (false, true, true) => (at_most, [other, self]),
            (always, ..) => return self.builder.constant(BIT, always.into()),
        };
        self.builder.int(Int::Compare(predicate), BIT, &args)
    }

    pub fn equals(self, other: impl Like<'a>) -> Self {
        self.compare(Relations::EQUAL, other)
    }

    /// False for a NaN.
    pub fn differs(self, other: impl Like<'a>) -> Self {
        self.compare(Relations::LESS | Relations::GREATER, other)
    }

    pub fn less(self, other: impl Like<'a>) -> Self {
        self.compare(Relations::LESS, other)
    }

    pub fn at_least(self, other: impl Like<'a>) -> Self {
        self.compare(Relations::GREATER | Relations::EQUAL, other)
    }

    pub fn unordered(self, other: Self) -> Self {
        self.compare(Relations::UNORDERED, other)
    }

    /// Whether its top bit is set.
    pub fn sign(self) -> Self {
        self.signed().less(0)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'a, R: Like<'a>> $name<R> for Expr<'a> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                let ($a, $b) = (self, other.like(self));
                $body
            }
        }
    )*};
}

operators! {
    Add add |a, b| if a.number.is_float() { a.float(Float::Add, &[b]) } else { a.int(Int::Add, &[b]) };
    Sub sub |a, b| if a.number.is_float() { a.float(Float::Add, &[-b]) } else { a.int(Int::Sub, &[b]) };
    Mul mul |a, b| if a.number.is_float() { a.float(Float::Mul, &[b]) } else { a.int(Int::Mul, &[b]) };
    BitAnd bitand |a, b| a.int(Int::And, &[b]);
    BitOr bitor |a, b| a.int(Int::Or, &[b]);
    BitXor bitxor |a, b| a.int(Int::Xor, &[b]);
    Shl shl |a, b| a.int(Int::ShiftLeft, &[b.unsigned().resize(a.number)]);
    Shr shr |a, b| a.by_sign(Int::ShiftRight, Int::ShiftRightSigned, b.unsigned().resize(a.number));
}

impl Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        match (self.number.class, self.node) {
            (Class::Float, Node::Op(..)) => self.float(Float::Negate, &[]),
            (Class::Float | Class::Bfloat, _) => self ^ self.ty().sign_bit(),
            _ => self.constant(0) - self,
        }
    }
}
