//! Proves that the operands of a minimum or a maximum are no signalling NaNs.
//!
//! Float arithmetic never yields one. A compiler that cannot tell passes the operand through `v_max x, x` first, so the
//! proof seldom has to look far back.

use waveport_lift::ir::{Float, Int, Kind, Op, Reg, Type, Value};

use super::program::Node;
use crate::registers::Span;

/// How many instructions back the last write of a register is sought, and through how many copies.
const MAX_DISTANCE: usize = 256;
const MAX_COPIES: u8 = 4;

/// The part of a value that holds the float in question.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole(Type),
    /// One half of a dword, or one dword of an f64.
    Half {
        of: Type,
        is_high: bool,
    },
}

/// `nodes` are those of a block, up to and with the instruction in question.
pub fn has_quiet_extremes(nodes: &[Node]) -> bool {
    let ops = &nodes[nodes.len() - 1].facts.lifted.ops;
    let extremes = ops.iter().filter(|op| matches!(op.kind, Kind::Float(Float::MinIeee | Float::MaxIeee)));
    extremes.into_iter().all(|op| {
        let is_quiet = |&arg: &Value| is_quiet(nodes, arg, Part::Whole(op.ty), MAX_COPIES);
        are_equal(ops, op.args[0], op.args[1]) || op.args.iter().all(is_quiet)
    })
}

fn are_equal(ops: &[Op], first: Value, second: Value) -> bool {
    let (a, b) = (&ops[first.index()], &ops[second.index()]);
    let have_equal_args = || a.args.iter().zip(&b.args).all(|(&a, &b)| are_equal(ops, a, b));
    first == second || a.kind == b.kind && a.ty == b.ty && have_equal_args()
}

/// `value` belongs to the last of `nodes`.
fn is_quiet(nodes: &[Node], value: Value, part: Part, copies: u8) -> bool {
    use Float::*;
    let Some((node, earlier)) = nodes.split_last() else { return false };
    let ops = &node.facts.lifted.ops;
    let op = &ops[value.index()];
    let arg = |position: usize, part| is_quiet(nodes, op.args[position], part, copies);
    match (op.kind, part) {
        (Kind::Const(bits), Part::Whole(ty)) => !is_signalling(bits, ty),
        (Kind::Float(Negate | Absolute), Part::Whole(ty)) => op.ty == ty && arg(0, part),
        (
            Kind::Float(Add | Mul | Fma | Convert | FromSigned | FromUnsigned | MinIeee | MaxIeee | Clamp),
            Part::Whole(ty),
        )
        | (Kind::Float(Reciprocal | ReciprocalSqrt | Sqrt | Exp2 | Log2 | Ldexp | DivFixup), Part::Whole(ty)) => {
            op.ty == ty
        }
        (Kind::Gather | Kind::Swizzle(_), _) => ops[op.args[0].index()].kind == Kind::Exec && arg(1, part),
        (Kind::Dpp(_), _) => arg(1, part) && arg(2, part),
        (Kind::Int(Int::Select), Part::Whole(_)) => arg(1, part) && arg(2, part),
        (Kind::Int(half @ (Int::Truncate | Int::High)), Part::Whole(Type::B16)) => {
            ops[op.args[0].index()].ty == Type::B32 && arg(0, Part::Half { of: Type::B32, is_high: half == Int::High })
        }
        (Kind::Int(Int::Pack), Part::Half { of: Type::B32, is_high }) => {
            arg(usize::from(is_high), Part::Whole(Type::B16))
        }
        (Kind::Int(Int::Pack), Part::Whole(Type::B64)) => {
            let writer = |position: usize| match ops[op.args[position].index()].kind {
                Kind::Read(Reg::Vector(register)) => last_write(earlier, register).map(|(nodes, _)| nodes.len()),
                _ => None,
            };
            writer(0) == writer(1)
                && [false, true].iter().all(|&is_high| arg(usize::from(is_high), Part::Half { of: Type::B64, is_high }))
        }
        (Kind::Int(half @ (Int::Truncate | Int::High)), Part::Half { of: Type::B64, is_high }) => {
            (half == Int::High) == is_high && arg(0, Part::Whole(Type::B64))
        }
        (Kind::Read(Reg::Vector(register)), _) if copies > 0 => {
            last_write(earlier, register).is_some_and(|(nodes, value)| is_quiet(nodes, value, part, copies - 1))
        }
        _ => false,
    }
}

/// The nodes up to the one that has written all active lanes of a register, and the value that it wrote.
fn last_write(nodes: &[Node], register: u16) -> Option<(&[Node], Value)> {
    let recent = nodes.iter().enumerate().rev().take(MAX_DISTANCE);
    let mut in_same_lanes = recent.take_while(|(_, node)| !node.facts.writes_exec() && !node.facts.indexes_vectors);
    let (position, node) = in_same_lanes.find(|(_, node)| node.facts.writes_span(Span::single(register)))?;
    let ops = &node.facts.lifted.ops;
    let write = ops.iter().find(|op| op.kind == Kind::Write(Reg::Vector(register)))?;
    (ops[write.args[1].index()].kind == Kind::Exec).then(|| (&nodes[..=position], write.args[0]))
}

fn is_signalling(bits: u64, ty: Type) -> bool {
    let fraction_bits = match ty {
        Type::B16 => 10,
        Type::B32 => 23,
        _ => 52,
    };
    let (magnitude, infinity) = (bits & ty.ones() >> 1, ty.ones() >> 1 >> fraction_bits << fraction_bits);
    magnitude > infinity && magnitude >> (fraction_bits - 1) & 1 == 0
}
