//! Builds the IR's common float operations on one chunk of lanes, for one value of MODE that rounds to nearest.
//!
//! x86 gives the first of an operation's NaNs, made quiet, and the negative quiet NaN for an invalid operation. That is
//! what the interpreter defines, so NaNs need no code of their own.

use waveport_lift::ir::Float::{self, *};
use waveport_lift::ir::mode::{DX10_CLAMP, HALF_OVERFLOW_CLAMPS, IEEE, denormal_shift};
use waveport_lift::ir::{Int, Relations, Type};

use super::graph::{Condition, Graph, Id, Op, Test, test};
use super::integers::Pair;
use super::x86::{self, Opcode};
use crate::float::{Format, Mode};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 1 << 22;
/// The predicate of `vcmpps` for each set of [`Relations`].
const PREDICATES: [u8; 16] =
    [0x0b, 0x11, 0x00, 0x12, 0x1e, 0x0c, 0x1d, 0x07, 0x03, 0x19, 0x08, 0x1a, 0x16, 0x04, 0x15, 0x0f];
const TOWARD_ZERO: u8 = 3;

pub struct Floats<'a> {
    pub graph: &'a mut Graph,
    pub mode: Mode,
}

fn holds(relations: u8, a: Id, b: Id) -> Condition {
    test(Test::Float(PREDICATES[usize::from(relations)]), a, b)
}

fn is_nan(x: Id) -> Condition {
    holds(Relations::UNORDERED, x, x)
}

impl Floats<'_> {
    /// Only f32 is compiled in a mode that flushes denormals.
    fn serves(&self, ty: Type) -> bool {
        let keeps = self.mode.0 >> denormal_shift(ty) & 3 == 3;
        ty == Type::B32 || keeps && (ty == Type::B64 || !self.mode.has(HALF_OVERFLOW_CLAMPS))
    }

    fn flushed(&mut self, x: Id) -> Id {
        let (exponent, zero, sign) =
            (self.graph.with(Int::And, x, INFINITY), self.graph.lanes(0), self.graph.with(Int::And, x, SIGN));
        self.graph.select(test(Test::Equal, exponent, zero), sign, x)
    }

    /// An operand of 16 or 32 bits, as an f32.
    fn input(&mut self, ty: Type, [x, _]: Pair) -> Id {
        match ty {
            Type::B16 => self.graph.add(Op::FromHalf, &[x]),
            _ if self.mode.has(1 << denormal_shift(ty)) => x,
            _ => self.flushed(x),
        }
    }

    fn output(&mut self, ty: Type, x: Id) -> Id {
        match ty {
            Type::B16 => self.graph.add(Op::ToHalf(0), &[x]),
            _ if self.mode.has(2 << denormal_shift(ty)) => x,
            _ => self.flushed(x),
        }
    }

    fn unary(&mut self, opcode: Opcode, x: Id) -> Id {
        self.graph.add(Op::Unary(opcode, None), &[x])
    }

    fn constant(&mut self, value: f32) -> Id {
        self.graph.lanes(value.to_bits())
    }

    pub fn compare(&mut self, Relations(relations): Relations, from: Type, a: Pair, b: Pair) -> Option<Condition> {
        (from != Type::B64 && self.serves(from))
            .then(|| holds(relations & 15, self.input(from, a), self.input(from, b)))
    }

    /// As `float::evaluate`. `None` if it is left to the interpreter.
    pub fn operation(&mut self, op: Float, ty: Type, from: Type, args: [Pair; 3]) -> Option<Pair> {
        let (zero, [a, ..]) = (self.graph.lanes(0), args);
        match op {
            Negate | Absolute => {
                let (int, mask) =
                    if op == Negate { (Int::Xor, ty.sign_bit()) } else { (Int::And, ty.magnitude(u64::MAX)) };
                return Some([0, 1].map(|half| self.graph.with(int, a[half], (mask >> (32 * half)) as u32)));
            }
            _ if !self.serves(ty) || !self.serves(from) => return None,
            _ if ty == Type::B64 || from == Type::B64 => return self.double(op, args),
            _ => {}
        }
        let [x, y, z] = args.map(|arg| self.input(from, arg));
        let is_single = ty == Type::B32 && from == Type::B32;
        let result = match op {
            Add => self.graph.binary(x86::ADD_F32, x, y),
            Mul => self.graph.binary(x86::MUL_F32, x, y),
            Fma if is_single => self.graph.add(Op::Fma(x86::FMA_F32), &[x, y, z]),
            Fma => self.fma_rounded_to_odd(x, y, z),
            Convert => x,
            ConvertTowardZero => return Some([self.graph.add(Op::ToHalf(TOWARD_ZERO), &[x]), zero]),
            RoundEven | Floor | Ceil | Trunc => {
                let direction = [RoundEven, Floor, Ceil, Trunc].iter().position(|&it| it == op)? as u8;
                self.graph.add(Op::Unary(x86::ROUND_F32, Some(direction)), &[x])
            }
            _ if !is_single => return None,
            MinNumber | MaxNumber | MinIeee | MaxIeee => self.extreme(op, x, y),
            Reciprocal | Sqrt => {
                let (x, one) = (self.flushed(x), self.constant(1.0));
                let exact =
                    if op == Sqrt { self.unary(x86::SQRT_F32, x) } else { self.graph.binary(x86::DIV_F32, one, x) };
                return Some([self.flushed(exact), zero]);
            }
            Clamp if self.mode.has(DX10_CLAMP) => {
                let limited = self.graph.with(Int::MinUnsigned, x, 1f32.to_bits());
                self.graph.select(holds(Relations::GREATER, x, zero), limited, zero)
            }
            ToSigned | ToUnsigned => return Some([self.truncated(x, op == ToSigned), zero]),
            FromSigned => return Some([self.unary(x86::F32_FROM_INT, a[0]), zero]),
            FromUnsigned => {
                let halves = [self.graph.with(Int::ShiftRight, a[0], 16), self.graph.with(Int::And, a[0], 0xffff)];
                let ([high, low], scale) =
                    (halves.map(|half| self.unary(x86::F32_FROM_INT, half)), self.constant(65536.0));
                return Some([self.graph.add(Op::Fma(x86::FMA_F32), &[high, scale, low]), zero]);
            }
            _ => return None,
        };
        Some([self.output(ty, result), zero])
    }

    fn double(&mut self, op: Float, args: [Pair; 3]) -> Option<Pair> {
        const DWORDS: [u8; 2] = [0b10_00_10_00, 0b11_01_11_01];
        let (op, count) = match op {
            Add => (Op::Binary(x86::ADD_F64, None), 2),
            Mul => (Op::Binary(x86::MUL_F64, None), 2),
            Fma => (Op::Fma(x86::FMA_F64), 3),
            _ => return None,
        };
        let results = [x86::UNPACK_LOW, x86::UNPACK_HIGH].map(|unpack| {
            let args = args.map(|[low, high]| self.graph.binary(unpack, low, high));
            self.graph.add(op, &args[..count])
        });
        Some(DWORDS.map(|dwords| self.graph.add(Op::Binary(x86::SHUFFLE, Some(dwords)), &results)))
    }

    /// For f16 factors, whose product is exact. An inexact sum gets an odd last bit, so that it can be rounded again.
    fn fma_rounded_to_odd(&mut self, x: Id, y: Id, z: Id) -> Id {
        let graph = &mut *self.graph;
        let (product, sum) = (graph.binary(x86::MUL_F32, x, y), graph.add(Op::Fma(x86::FMA_F32), &[x, y, z]));
        let of_z = graph.binary(x86::SUB_F32, sum, product);
        let of_product = graph.binary(x86::SUB_F32, sum, of_z);
        let errors = [(product, of_product), (z, of_z)].map(|(term, part)| graph.binary(x86::SUB_F32, term, part));
        let error = graph.binary(x86::ADD_F32, errors[0], errors[1]);
        let signs = graph.dwords(Int::Xor, error, sum);
        let step = graph.with(Int::ShiftRightSigned, signs, 31);
        let toward_zero = graph.dwords(Int::Add, sum, step);
        let (odd, zero) = (graph.with(Int::Or, toward_zero, 1), graph.lanes(0));
        graph.select(holds(Relations::LESS | Relations::GREATER, error, zero), odd, sum)
    }

    fn extreme(&mut self, op: Float, x: Id, y: Id) -> Id {
        let (graph, is_minimum) = (&mut *self.graph, matches!(op, MinNumber | MinIeee));
        let (relation, of_zeros) = if is_minimum { (Relations::LESS, Int::Or) } else { (Relations::GREATER, Int::And) };
        let (chosen, tied) = (graph.select(holds(relation, x, y), x, y), graph.dwords(of_zeros, x, y));
        let chosen = graph.select(holds(Relations::EQUAL, x, y), tied, chosen);
        let mut chosen = graph.select(is_nan(y), x, chosen);
        for operand in [y, x].into_iter().filter(|_| matches!(op, MinIeee | MaxIeee) && self.mode.has(IEEE)) {
            let magnitude = graph.with(Int::And, operand, !SIGN);
            let (payload, limit) = (graph.with(Int::Sub, magnitude, INFINITY + 1), graph.lanes(QUIET - 1));
            let is_signalling = graph.below(payload, limit);
            chosen = graph.select(is_signalling, operand, chosen);
        }
        let quiet = graph.with(Int::Or, chosen, QUIET);
        graph.select(is_nan(chosen), quiet, chosen)
    }

    /// x86 gives the sign bit for all that is out of range.
    fn truncated(&mut self, x: Id, is_signed: bool) -> Id {
        const AT_LEAST: u8 = Relations::GREATER | Relations::EQUAL;
        let [zero, half, whole] = [0.0, 2_147_483_648.0, 4_294_967_296.0].map(|value| self.constant(value));
        let (small, rest) = (self.unary(x86::F32_TO_INT, x), self.graph.binary(x86::SUB_F32, x, half));
        let rest = self.unary(x86::F32_TO_INT, rest);
        let large = if is_signed { self.graph.lanes(!SIGN) } else { self.graph.with(Int::Or, rest, SIGN) };
        let (result, most) = (self.graph.select(holds(AT_LEAST, x, half), large, small), self.graph.lanes(u32::MAX));
        if is_signed {
            return self.graph.select(is_nan(x), zero, result);
        }
        let result = self.graph.select(holds(AT_LEAST, x, whole), most, result);
        self.graph.select(holds(Relations::GREATER, x, zero), result, zero)
    }
}
