//! Runs an ALU operation in every lane. Common operations get a loop of their own, which the compiler vectorises.

use waveport_lift::ir::{Float, Int, Predicate, Type};

use crate::registers::{BLOCK, Block, LANE_BITS, Registers, Row, Rows, Slot};
use crate::simd::vectorised;
use crate::{Jitter, float};

#[derive(Clone, Copy, Debug)]
pub enum Pure {
    Int(Int),
    Float(Float),
}

/// A `B1` operand is the mask, and any other the rows.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub ty: Type,
    pub rows: Rows,
    pub mask: Slot,
}

impl Operand {
    pub const NONE: Self = Self { ty: Type::Void, rows: Rows::narrow(Row::ZERO), mask: Slot::ZERO };
}

type Loop = fn(&Lanewise, &mut Registers);

#[derive(Clone, Copy, Debug)]
pub struct Lanewise {
    run: Loop,
    pub op: Pure,
    pub out: Operand,
    pub args: [Operand; 4],
}

impl Lanewise {
    pub fn new(op: Pure, out: Operand, args: [Operand; 4]) -> Self {
        let special = match op {
            Pure::Int(op) => integer_loop(op, out.ty, args[0].ty),
            Pure::Float(op) => float_loop(op, out.ty, args[0].ty),
        };
        Self { run: special.unwrap_or(general_loop), op, out, args }
    }

    #[inline]
    pub fn run(&self, registers: &mut Registers) {
        (self.run)(self, registers);
    }

    #[cold]
    pub fn run_with_jitter(&self, registers: &mut Registers, jitter: Jitter) {
        match self.op {
            Pure::Float(Float::Dot2 { .. }) => self.map(registers, Type::B32, [Type::B32; 4], |[.., ieee]| ieee),
            _ => self.run(registers),
        }
        let (Pure::Float(op), Operand { ty, rows, .. }) = (self.op, self.out) else { return };
        for lane in (0..registers.layout.lanes() as usize).filter(|_| ty != Type::B1) {
            let value = jitter.at(lane).result(op, ty, registers.lane(rows, lane));
            registers.set_lane(rows.low, lane, value as u32);
            if ty == Type::B64 {
                registers.set_lane(rows.high, lane, (value >> 32) as u32);
            }
        }
    }

    /// The types repeat those of the operands, so that a caller can make them constants.
    #[inline(always)]
    fn map(&self, registers: &mut Registers, ty: Type, types: [Type; 4], evaluate: impl Fn([u64; 4]) -> u64) {
        let mut mask = 0;
        for block in 0..registers.layout.blocks as usize {
            let a = OperandBlock::new(registers, &self.args[0], types[0], block);
            let b = OperandBlock::new(registers, &self.args[1], types[1], block);
            let c = OperandBlock::new(registers, &self.args[2], types[2], block);
            let d = OperandBlock::new(registers, &self.args[3], types[3], block);
            let (mut low, mut high, mut bits) = ([0; BLOCK], [0; BLOCK], 0);
            for lane in 0..BLOCK {
                let result = evaluate([a.get(lane), b.get(lane), c.get(lane), d.get(lane)]);
                (low[lane], high[lane]) = (result as u32, (result >> 32) as u32);
                bits |= (result as u32).wrapping_neg() & LANE_BITS[lane];
            }
            if ty == Type::B1 {
                mask |= u64::from(bits) << (BLOCK * block);
            } else {
                *registers.block_mut(self.out.rows.low, block) = low;
            }
            if ty == Type::B64 {
                *registers.block_mut(self.out.rows.high, block) = high;
            }
        }
        if ty == Type::B1 {
            registers[self.out.mask] = mask;
        }
    }
}

/// One block of an argument.
struct OperandBlock<'a> {
    ty: Type,
    low: &'a Block,
    high: &'a Block,
    bits: u32,
}

impl<'a> OperandBlock<'a> {
    #[inline(always)]
    fn new(registers: &'a Registers, operand: &Operand, ty: Type, block: usize) -> Self {
        const ZEROS: &Block = &[0; BLOCK];
        Self {
            ty,
            low: if ty > Type::B1 { registers.block(operand.rows.low, block) } else { ZEROS },
            high: if ty == Type::B64 { registers.block(operand.rows.high, block) } else { ZEROS },
            bits: if ty == Type::B1 { (registers[operand.mask] >> (BLOCK * block)) as u32 } else { 0 },
        }
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> u64 {
        let bit = u64::from(self.bits & LANE_BITS[lane] != 0);
        (bit | u64::from(self.low[lane]) | u64::from(self.high[lane]) << 32) & self.ty.ones()
    }
}

#[inline(never)]
fn general_loop(step: &Lanewise, registers: &mut Registers) {
    let (ty, types, mode) = (step.out.ty, step.args.map(|arg| arg.ty), registers.mode());
    match step.op {
        Pure::Int(op) => step.map(registers, ty, types, |[a, b, c, _]| op.evaluate(ty, types[0], [a, b, c])),
        Pure::Float(op) => step.map(registers, ty, types, |args| float::evaluate_any(op, ty, types[0], mode, args)),
    }
}

#[inline(always)]
fn integer(step: &Lanewise, registers: &mut Registers, op: Int, ty: Type, from: Type) {
    let rest = if matches!(op, Int::Select) { ty } else { from };
    let types = [from, rest, rest, Type::Void];
    step.map(
        registers,
        ty,
        types,
        #[inline(always)]
        |[a, b, c, _]| op.evaluate(ty, from, [a, b, c]),
    );
}

#[inline(always)]
fn float(step: &Lanewise, registers: &mut Registers, op: Float, ty: Type, from: Type) {
    let Some(mode) = registers.mode().if_nearest() else { return general_loop(step, registers) };
    let second = if matches!(op, Float::Class | Float::Ldexp) { Type::B32 } else { from };
    let types = [from, second, from, if matches!(op, Float::DivFmas) { Type::B1 } else { Type::Void }];
    step.map(
        registers,
        ty,
        types,
        #[inline(always)]
        |args| float::evaluate(op, ty, from, mode, args),
    );
}

/// Returns the loop for the first row that matches. A row is operations, then pairs of argument and result types.
macro_rules! loops {
    ($body:ident, $key:expr; $($($op:expr),+ => $types:tt;)+) => {
        $($(loops!(@types $body, $key, $op, $types);)+)+
    };
    (@types $body:ident, $key:expr, $op:expr, [$($from:ident -> $ty:ident),+]) => {
        $(if $key == ($op, Type::$ty, Type::$from) {
            return Some(|step, registers| vectorised!($body(step, registers, $op, Type::$ty, Type::$from)));
        })+
    };
}

fn integer_loop(op: Int, ty: Type, from: Type) -> Option<Loop> {
    use Int::*;
    use Predicate::*;
    loops! { integer, (op, ty, from);
        Add, Sub, Mul, And, Or, Xor, ShiftLeft, ShiftRight, ShiftRightSigned => [B16 -> B16, B32 -> B32, B64 -> B64];
        MinUnsigned, MinSigned, MaxUnsigned, MaxSigned => [B16 -> B16, B32 -> B32, B64 -> B64];
        MulHighUnsigned, MulHighSigned, FunnelRight, PermuteBytes => [B32 -> B32];
        CountOnes, LeadingZeros, TrailingZeros, ReverseBits => [B32 -> B32];
        SaturatingAddUnsigned, SaturatingSubUnsigned => [B32 -> B32];
        Compare(Equal), Compare(LessUnsigned), Compare(LessSigned) => [B16 -> B1, B32 -> B1, B64 -> B1];
        Compare(NotEqual), Compare(AtMostUnsigned), Compare(AtMostSigned) => [B16 -> B1, B32 -> B1, B64 -> B1];
        Select, ZeroExtend => [B1 -> B16, B1 -> B32, B1 -> B64];
        SignExtend => [B16 -> B32, B32 -> B64];
        Truncate, High => [B32 -> B16];
        Pack => [B16 -> B32];
    }
    None
}

fn float_loop(op: Float, ty: Type, from: Type) -> Option<Loop> {
    use Float::*;
    if matches!(op, Compare(_)) {
        return Some(match from {
            Type::B16 => |step, registers| vectorised!(compare(step, registers, Type::B16)),
            Type::B32 => |step, registers| vectorised!(compare(step, registers, Type::B32)),
            _ => |step, registers| vectorised!(compare(step, registers, Type::B64)),
        });
    }
    loops! { float, (op, ty, from);
        Negate, Absolute, Add, Mul, Fma => [B16 -> B16, B32 -> B32, B64 -> B64];
        MinNumber, MaxNumber, MinIeee, MaxIeee, Reciprocal, Ldexp => [B32 -> B32, B64 -> B64];
        DivScale, DivFmas, DivFixup => [B32 -> B32, B64 -> B64];
        Clamp, Floor, Trunc, RoundEven, Sqrt, FromSigned, FromUnsigned, ToSigned, ToUnsigned => [B32 -> B32];
        Class, DivScaleFlag => [B32 -> B1, B64 -> B1];
        Convert => [B16 -> B32, B32 -> B16, B32 -> B64, B64 -> B32];
    }
    None
}

#[inline(always)]
fn compare(step: &Lanewise, registers: &mut Registers, from: Type) {
    if let Pure::Float(Float::Compare(relations)) = step.op {
        float(step, registers, Float::Compare(relations), Type::B1, from);
    }
}
