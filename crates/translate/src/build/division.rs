//! Recognises the f32 division sequence that compilers emit in a kernel that flushes denormals, and makes it `fdiv`.
//!
//! The sequence changes the denormal mode part-way. LLVM expands `fdiv` into the same instructions, whereas a change of
//! MODE in the emitted IR would pin all of the kernel's float arithmetic in place (see `emit::mode`).

use waveport_lift::ir::{Float, Int, Kind, Type, Value, mode};

use super::Builder;
use crate::ssa::{Function, Op};

const SINGLE_ROUNDING: u64 = 3 << mode::rounding_shift(Type::B32);
const SINGLE_DENORMALS: u64 = 3 << mode::denormal_shift(Type::B32);

/// The operands of an f32 operation that rounds to nearest, and keeps or flushes denormals.
fn operands<const N: usize>(function: &Function, value: Value, float: Float, denormals: u64) -> Option<[Value; N]> {
    let (&mode, args) =
        function[value].args.split_last().filter(|_| function[value].kind() == Some(Kind::Float(float)))?;
    (function.constant(mode)? & (SINGLE_ROUNDING | SINGLE_DENORMALS) == denormals).then(|| args.try_into().ok())?
}

/// The addend of a refining step, if its factors are `a` and `b`.
fn refined(function: &Function, step: Value, a: Value, b: Value) -> Option<Value> {
    let [x, y, addend] = operands(function, step, Float::Fma, SINGLE_DENORMALS)?;
    ([x, y] == [a, b] || [x, y] == [b, a]).then_some(addend)
}

/// The other factor of a refining step that has `factor` and `addend`.
fn partner(function: &Function, step: Value, factor: Value, addend: Value) -> Option<Value> {
    let [x, y, _] = operands(function, step, Float::Fma, SINGLE_DENORMALS)?;
    let other = if x == factor { y } else { x };
    (refined(function, step, factor, other)? == addend).then_some(other)
}

/// A value without the operation that last changed its sign, and that operation. Compilers spell those two ways.
fn unsigned(function: &Function, value: Value) -> (Value, Option<Float>) {
    let with = |int, bits| function.matches(value, int).filter(|&[_, mask]| function.constant(mask) == Some(bits));
    match (function[value].kind(), with(Int::And, 0x7fff_ffff), with(Int::Xor, 0x8000_0000)) {
        (Some(Kind::Float(float @ (Float::Absolute | Float::Negate))), ..) => (function[value].args[0], Some(float)),
        (_, Some([plain, _]), _) => (plain, Some(Float::Absolute)),
        (.., Some([plain, _])) => (plain, Some(Float::Negate)),
        _ => (value, None),
    }
}

impl Builder<'_> {
    /// `fixup` is a `DivFixup` that was just made.
    pub(super) fn division(&mut self, fixup: Value) -> Option<Value> {
        let flushes = u64::from(self.kernel.descriptor.float_mode()) & SINGLE_DENORMALS == 0;
        let [result, denominator, numerator] =
            operands(&self.function, fixup, Float::DivFixup, 0).filter(|_| flushes)?;
        let [last_error, reciprocal, second_quotient, flag] = operands(&self.function, result, Float::DivFmas, 0)?;
        let flag = self.within_exec(flag);
        let function = &self.function;
        let spelled = |values: [Value; 3]| values.map(|value| unsigned(function, value));
        let scales = |value, float, x| {
            operands(function, value, float, 0).map(spelled) == Some(spelled([x, denominator, numerator]))
        };

        let [_, _, estimate] = operands(function, reciprocal, Float::Fma, SINGLE_DENORMALS)?;
        let [scaled_denominator] = operands(function, estimate, Float::Reciprocal, 0)?;
        let [_, _, scaled_numerator] = operands(function, last_error, Float::Fma, SINGLE_DENORMALS)?;
        let negated = partner(function, last_error, second_quotient, scaled_numerator)?;
        let [_, _, first_quotient] = operands(function, second_quotient, Float::Fma, SINGLE_DENORMALS)?;
        let first_error = partner(function, second_quotient, reciprocal, first_quotient)?;
        let factors: [Value; 2] = operands(function, first_quotient, Float::Mul, SINGLE_DENORMALS)?;
        let one = refined(function, partner(function, reciprocal, estimate, estimate)?, negated, estimate)?;

        let is_division = scales(scaled_denominator, Float::DivScale, denominator)
            && scales(scaled_numerator, Float::DivScale, numerator)
            && scales(flag, Float::DivScaleFlag, numerator)
            && unsigned(function, negated) == (scaled_denominator, Some(Float::Negate))
            && function.constant(one) == Some(1f32.to_bits().into())
            && (factors == [scaled_numerator, reciprocal] || factors == [reciprocal, scaled_numerator])
            && refined(function, first_error, negated, first_quotient) == Some(scaled_numerator);
        is_division.then(|| self.pure(Op::Divide, Type::B32, &[numerator, denominator]))
    }
}
