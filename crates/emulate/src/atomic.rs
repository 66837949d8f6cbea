//! Computes the new value that an atomic leaves in memory.

use waveport_lift::ir::{Atomic, Float, Int, Type};

use crate::float::{self, Mode};

pub fn apply(atomic: Atomic, ty: Type, old: u64, a: u64, b: u64) -> u64 {
    let integer = |op: Int| op.evaluate(ty, ty, [old, a, 0]);
    let float = |op, ty, old, a| float::evaluate_any(op, ty, ty, Mode::DEFAULT, [old, a, 0, 0]);
    let halves = |add: &dyn Fn(u64, u64) -> u64| add(old & 0xffff, a & 0xffff) | add(old >> 16, a >> 16) << 16;
    let new = match atomic {
        Atomic::Swap => a,
        Atomic::CompareSwap if old == b => a,
        Atomic::SubIfEnough if old >= a => old - a,
        Atomic::CompareSwap | Atomic::SubIfEnough => old,
        Atomic::Add => old.wrapping_add(a),
        Atomic::Sub => old.wrapping_sub(a),
        Atomic::ReverseSub => a.wrapping_sub(old),
        Atomic::SaturatingSub => old.saturating_sub(a),
        Atomic::Increment if old >= a => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > a => a,
        Atomic::Decrement => old - 1,
        Atomic::MinSigned => integer(Int::MinSigned),
        Atomic::MinUnsigned => old.min(a),
        Atomic::MaxSigned => integer(Int::MaxSigned),
        Atomic::MaxUnsigned => old.max(a),
        Atomic::And => old & a,
        Atomic::Or => old | a,
        Atomic::Xor => old ^ a,
        Atomic::MaskOr => old & !a | b,
        Atomic::FloatAdd => float(Float::Add, ty, old, a),
        Atomic::FloatMin => float(Float::MinNumber, ty, old, a),
        Atomic::FloatMax => float(Float::MaxNumber, ty, old, a),
        Atomic::PackedHalfAdd => halves(&|old, a| float(Float::Add, Type::B16, old, a)),
        Atomic::PackedBfloatAdd => halves(&|old, a| round_to_bfloat(float(Float::Add, Type::B32, old << 16, a << 16))),
    };
    new & ty.ones()
}

/// An f32 has over twice a bf16's precision, so rounding a sum twice gives the same as rounding it once. A NaN
/// from bf16 operands has a zero low half, and passes unchanged.
fn round_to_bfloat(single: u64) -> u64 {
    (single + 0x7fff + (single >> 16 & 1)) >> 16
}
