//! Builds float operations. The effects of MODE's `IEEE` and `DX10_CLAMP` bits become explicit operations, since the
//! target may lack those bits.

use waveport_lift::ir::{Args, Element, Float, Int, Kind, Predicate, Relations, Type, Value, mode};

use super::Builder;
use crate::ssa::Op;

/// How far to look through merges for the operations that made a value.
const MAX_DEPTH: u32 = 3;
const SIGNALLING_CLASS: u64 = 1;
const ZERO_AND_DENORMAL_CLASSES: u64 = 0xf0;

fn quiet_nan(ty: Type) -> u64 {
    match ty {
        Type::B16 => 0x7e00,
        Type::B32 => 0x7fc0_0000,
        _ => 0x7ff8 << 48,
    }
}

impl Builder<'_> {
    pub(super) fn float(&mut self, float: Float, ty: Type, args: &[Value]) -> Value {
        match (float, self.function.constant(args[0])) {
            (Float::Negate, Some(bits)) => self.constant(ty, bits ^ ty.sign_bit()),
            (Float::Absolute, Some(bits)) => self.constant(ty, bits & !ty.sign_bit()),
            (Float::Negate | Float::Absolute | Float::Class, _) => self.pure(Op::Wave(Kind::Float(float)), ty, args),
            (Float::Dot2 { .. }, _) => args[3],
            (Float::MinIeee, _) => self.ieee_extreme(Float::MinNumber, ty, args),
            (Float::MaxIeee, _) => self.ieee_extreme(Float::MaxNumber, ty, args),
            (Float::Clamp, _) if self.pairing.source.has_ieee_mode() => self.clamp(ty, args[0]),
            (Float::Add | Float::Mul, _) if self.flushes(self.mode(), ty) => {
                let args = [args[0], args[1]].map(|arg| self.before_flush(arg).unwrap_or(arg));
                self.in_mode(float, ty, &args, self.mode())
            }
            (Float::DivFixup, _) if ty == Type::B32 => {
                let fixup = self.in_mode(float, ty, args, self.mode());
                self.division(fixup).unwrap_or(fixup)
            }
            _ => self.in_mode(float, ty, args, self.mode()),
        }
    }

    pub(super) fn in_mode(&mut self, float: Float, ty: Type, args: &[Value], mode: Value) -> Value {
        let args: Args = args.iter().copied().chain([mode]).collect();
        self.pure(Op::Wave(Kind::Float(float)), ty, &args)
    }

    fn flushes(&self, mode: Value, ty: Type) -> bool {
        self.function.constant(mode).is_some_and(|bits| bits >> mode::denormal_shift(ty) & 3 == 0)
    }

    /// The value that a `Select` of these arguments flushes to zero if it is a denormal.
    fn flushed_by(&self, [is_tiny, zero, value]: [Value; 3]) -> Option<Value> {
        let (function, test) = (&self.function, &self.function[is_tiny]);
        let [signed, sign] = function.matches(zero, Int::And)?;
        let is_flush = test.kind() == Some(Kind::Float(Float::Class))
            && [test.args[0], signed] == [value; 2]
            && function.constant(test.args[1]) == Some(ZERO_AND_DENORMAL_CLASSES)
            && function.constant(sign) == Some(function[value].ty.sign_bit());
        is_flush.then_some(value)
    }

    fn before_flush(&self, value: Value) -> Option<Value> {
        self.flushed_by(self.function.matches(value, Int::Select)?)
    }

    /// The unfused multiply-add flushes whatever MODE says. Where MODE does so too, that needs no code.
    pub(super) fn already_flushed(&self, select: [Value; 3]) -> Option<Value> {
        self.flushed_by(select).filter(|&value| {
            let node = &self.function[value];
            matches!(node.kind(), Some(Kind::Float(Float::Add | Float::Mul))) && self.flushes(node.args[2], node.ty)
        })
    }

    fn has_mode(&mut self, bit: u32) -> Value {
        let field = [self.with_constant(Int::And, self.mode(), bit.into()), self.constant(Type::B32, 0)];
        self.per_lane(Int::Compare(Predicate::NotEqual), Type::B1, &field)
    }

    fn ieee_extreme(&mut self, float: Float, ty: Type, args: &[Value]) -> Value {
        let mut result = self.in_mode(float, ty, args, self.mode());
        for &arg in args.iter().filter(|_| args[0] != args[1]) {
            if !self.is_quiet(arg, MAX_DEPTH) {
                let (is_ieee, class) = (self.has_mode(mode::IEEE), self.constant(Type::B32, SIGNALLING_CLASS));
                let signals = self.float(Float::Class, Type::B1, &[arg, class]);
                let choice = [self.and(is_ieee, signals), self.constant(ty, quiet_nan(ty)), result];
                result = self.per_lane(Int::Select, ty, &choice);
            }
        }
        result
    }

    /// Whether it cannot be a signalling NaN.
    fn is_quiet(&self, value: Value, depth: u32) -> bool {
        let node = &self.function[value];
        let are_quiet = |args: &[Value]| depth > 0 && args.iter().all(|&arg| self.is_quiet(arg, depth - 1));
        match node.kind() {
            _ if node.op == Op::Divide => true,
            Some(Kind::Const(bits)) => {
                let (magnitude, nan) = (bits & !node.ty.sign_bit(), quiet_nan(node.ty));
                magnitude >= nan || magnitude <= nan & (nan - 1)
            }
            Some(Kind::Float(Float::Negate | Float::Absolute)) => are_quiet(&node.args),
            Some(Kind::Float(Float::ToSigned | Float::ToUnsigned | Float::FrexpExponent)) => false,
            Some(Kind::Float(_)) => true,
            Some(Kind::Int(Int::Select)) => are_quiet(&node.args[1..]),
            Some(Kind::Part(_)) => {
                let has_singles = |element: Element| !element.is_integer() && element != Element::F64;
                matches!(self.function[node.args[0]].kind(), Some(Kind::Matrix(it)) if has_singles(it.a))
            }
            _ => false,
        }
    }

    fn clamp(&mut self, ty: Type, value: Value) -> Value {
        let (clamped, clamps_nans) =
            (self.in_mode(Float::Clamp, ty, &[value], self.mode()), self.has_mode(mode::DX10_CLAMP));
        if self.function.constant(clamps_nans) == Some(1) {
            return clamped;
        }
        let is_number = self.float(Float::Compare(Relations(Relations::EQUAL)), Type::B1, &[value, value]);
        let choice = [self.logic(Int::Or, &[clamps_nans, is_number]), clamped, self.constant(ty, quiet_nan(ty))];
        self.per_lane(Int::Select, ty, &choice)
    }
}
