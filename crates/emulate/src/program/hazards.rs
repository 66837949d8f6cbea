//! Finds an instruction's live IR operations, and the registers that must have no load outstanding when it runs.

use waveport_lift::ir::{Flow, Int, Kind, Lifted, Reg, Type, Value};

use super::step::Hazard;
use crate::waits::{HIGH_HALF, Halves, LOW_HALF, Target, WHOLE};

/// Whether each operation has an effect or feeds one.
pub fn live_ops(lifted: &Lifted) -> Vec<bool> {
    let mut live: Vec<_> =
        lifted.ops.iter().map(|op| op.ty == Type::Void || matches!(op.kind, Kind::Atomic(..))).collect();
    if let Flow::Branch { condition: value, .. } | Flow::Indirect { target: value, .. } = lifted.flow {
        live[value.index()] = true;
    }
    for (index, op) in lifted.ops.iter().enumerate().rev() {
        if live[index] {
            op.args.iter().for_each(|arg| live[arg.index()] = true);
        }
    }
    live
}

/// The hazards of the live operations, and the registers that the instruction loads.
pub fn find(lifted: &Lifted, live: &[bool]) -> (Vec<Hazard>, Vec<(Target, Halves)>) {
    let used = used_halves(lifted, live);
    let ops = || lifted.ops.iter().zip(&used).zip(live).filter(|(_, live)| **live).map(|(op, _)| op);
    let hazard = |register, halves, follows_exec, is_write| {
        let target = Target::of(register);
        let halves = if target.is_vector() { halves } else { WHOLE };
        Hazard { register, target, halves, follows_exec: follows_exec && target.is_vector(), is_write }
    };
    let kept = |register| {
        let is_kept = |kind| matches!(register, Reg::Vector(index) if kind == Kind::ReadKept(index));
        ops().find(|(op, _)| is_kept(op.kind)).map(|(_, &halves)| halves)
    };
    let (mut hazards, mut loaded) = (Vec::new(), Vec::new());
    for (op, &halves) in ops() {
        match op.kind {
            Kind::Read(register) => hazards.push(hazard(register, halves, true, false)),
            Kind::ReadAllLanes(index) => hazards.push(hazard(Reg::Vector(index), halves, false, false)),
            Kind::Write(Reg::Scalar(Reg::FIRST_HIDDEN..)) => {}
            Kind::Write(register) => match WHOLE & !kept(register).unwrap_or(0) {
                written if !lifted.counters.is_empty() => loaded.push((Target::of(register), written)),
                written => hazards.push(hazard(register, written, true, true)),
            },
            _ => {}
        }
    }
    (hazards, loaded)
}

/// For each operation that yields a dword, the halves of it that matter.
fn used_halves(lifted: &Lifted, live: &[bool]) -> Vec<Halves> {
    let mut used = vec![0; lifted.ops.len()];
    let is_16 = |value: Value| lifted.ops[value.index()].kind == Kind::Const(16);
    for (index, op) in lifted.ops.iter().enumerate().rev().filter(|&(index, _)| live[index]) {
        for (position, arg) in op.args.iter().enumerate() {
            used[arg.index()] |= match (op.kind, op.ty, position) {
                (Kind::Int(Int::Truncate), Type::B16, _) => LOW_HALF,
                (Kind::Int(Int::High), Type::B16, _) => HIGH_HALF,
                (Kind::Int(Int::ShiftRight), Type::B32, 0) if is_16(op.args[1]) => HIGH_HALF,
                (Kind::Store(access), _, 2) if access.bytes <= 2 => LOW_HALF,
                (Kind::Dpp(_) | Kind::Gather, _, 1) | (Kind::Int(Int::Select), _, 1 | 2) => used[index],
                _ => WHOLE,
            };
        }
    }
    used
}
