//! Runs the steps that compiled code leaves to the interpreter, and says which storage each of them uses.

use waveport_lift::ir::{Space, Type};

use super::{HostCode, transfers};
use crate::FaultKind;
use crate::access::Transfer;
use crate::cross_lane::Route;
use crate::lanewise::Operand;
use crate::machine::Machine;
use crate::program::Step;
use crate::registers::{Home, RegisterFile, Row, Rows, Slot};
use crate::wave::{Shared, Wave};

/// What the calls of one run of a block share.
pub struct Frame<'a, 'b> {
    pub wave: &'a mut Wave,
    pub shared: &'a mut Shared,
    pub machine: &'a mut Machine<'b>,
    pub fault: Option<FaultKind>,
}

/// It returns whether the block can go on.
pub type Function = unsafe extern "C" fn(&mut Frame<'_, '_>, &Step) -> bool;

/// What a step reads and what it writes. `None` if it cannot be part of a block, because it depends on the order of
/// waves or on the wait counters.
pub fn homes(step: &Step, layout: RegisterFile) -> Option<(Vec<Home>, Vec<Home>)> {
    let slots = |slots: &[Slot]| Vec::from_iter(slots.iter().copied().map(Home::Slot));
    let rows = |rows: &[Row]| Vec::from_iter(rows.iter().copied().filter(|&row| row != Row::ZERO).map(Home::Row));
    let pair = |Rows { low, high }| rows(&[low, high]);
    let run = |first: Row, count: usize| {
        Vec::from_iter((0..count as u32).map(|at| Home::Row(Row(first.0 + at * layout.blocks))))
    };
    let operand = |it: &Operand| if it.ty == Type::B1 { slots(&[it.mask]) } else { pair(it.rows) };
    Some(match *step {
        Step::Const { .. } | Step::Copy { .. } | Step::Exec { .. } | Step::Broadcast { .. } => Default::default(),
        Step::Merge { .. } | Step::Wait(..) | Step::Fence(..) => Default::default(),
        Step::Int { out, args, .. } => (slots(&args), slots(&[out])),
        Step::Float { out, args, .. } => (slots(&args), slots(&[out])),
        Step::Lanewise(ref it) => (it.args.iter().flat_map(operand).collect(), operand(&it.out)),
        Step::ReadLane { out, from, lane: slot } | Step::ReadFirstLane { out, from, mask: slot } => {
            ([pair(from), slots(&[slot])].concat(), slots(&[out]))
        }
        Step::WriteLane { out, from, lane } => (slots(&[from, lane]), rows(&[out])),
        Step::Permute(ref it) => {
            let lanes = if let Route::Gather(row) | Route::Scatter(row) = it.route { row } else { Row::ZERO };
            ([rows(&[it.value, it.fallback, lanes]), slots(&[it.mask])].concat(), rows(&[it.out]))
        }
        Step::Matrix(ref it) => (rows(&it.args), run(it.out, it.matrix.accumulator_dwords())),
        Step::LoadScalars { out, mask, address, bytes, .. } => {
            (slots(&[mask, address]), (0..bytes.div_ceil(4) as u32).map(|at| Home::Slot(Slot(out.0 + at))).collect())
        }
        Step::Transfer(ref at, ref transfer) => {
            let (data, results) = match *transfer {
                Transfer::Load { out } => (Vec::new(), run(out, at.bytes.div_ceil(4))),
                Transfer::Store { ref dwords } => (rows(dwords), Vec::new()),
                Transfer::Atomic { out, operands, .. } => (operands.map(pair).concat(), pair(out)),
            };
            ([slots(&[at.mask]), pair(at.rows), data].concat(), results)
        }
        Step::TrapIf(condition) => (slots(&[condition]), Vec::new()),
        _ => return None,
    })
}

/// A flat access counts on other wait counters if it reaches LDS. A block then ends before its instruction.
pub fn may_decline(step: &Step) -> bool {
    matches!(step, Step::Transfer(at, _) if at.space == Space::Flat)
}

pub fn function(step: &Step, host: HostCode) -> Function {
    transfers::function(step, host).unwrap_or(interpret)
}

pub extern "C" fn interpret(frame: &mut Frame<'_, '_>, step: &Step) -> bool {
    if matches!(step, Step::Transfer(at, _) if at.space == Space::Flat && at.reach_lds(&frame.wave.registers)) {
        return false;
    }
    frame.wave.run_step(step, frame.shared, frame.machine).map_err(|fault| frame.fault = Some(fault)).is_ok()
}
