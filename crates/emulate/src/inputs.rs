//! Keeps what a wave is given at its start, such as its work-item ids, in fixed places beside its registers.

use waveport_lift::ir::Input;

use crate::WaveId;
use crate::apertures::{FLAT_SCRATCH_BASE, PRIVATE_BASE, SHARED_BASE};
use crate::dispatch::Dispatch;
use crate::garbage::Garbage;
use crate::registers::{RegisterFile, Registers, Row, Slot};

pub enum Source {
    Constant(u64),
    Slot(Slot),
    Row(Row),
}

fn slot(index: u32) -> Slot {
    Slot(Slot::FIRST_INPUT.0 + index)
}

fn row(layout: RegisterFile, index: u32) -> Row {
    Row(layout.first_input().0 + index * layout.blocks)
}

pub fn source(input: Input, layout: RegisterFile) -> Source {
    match input {
        Input::DispatchPointer => Source::Slot(slot(0)),
        Input::QueuePointer => Source::Slot(slot(1)),
        Input::KernargPointer => Source::Slot(slot(2)),
        Input::DispatchId => Source::Slot(slot(3)),
        Input::ScratchSize => Source::Slot(slot(4)),
        Input::WaveIndex => Source::Slot(slot(5)),
        Input::Launched => Source::Slot(slot(6)),
        Input::WorkgroupId(axis) => Source::Slot(slot(7 + u32::from(axis) % 3)),
        Input::WorkitemId(axis) => Source::Row(row(layout, u32::from(axis).min(2))),
        Input::LaneIndex => Source::Row(row(layout, 3)),
        Input::SharedBase => Source::Constant(SHARED_BASE),
        Input::PrivateBase => Source::Constant(PRIVATE_BASE),
        Input::FlatScratchBase => Source::Constant(FLAT_SCRATCH_BASE),
    }
}

#[inline(always)]
fn set(registers: &mut Registers, input: Input, value: u64) {
    if let Source::Slot(slot) = source(input, registers.layout) {
        registers[slot] = value;
    }
}

#[inline(always)]
pub fn set_workgroup(registers: &mut Registers, wave: WaveId) {
    (0..3).for_each(|axis| set(registers, Input::WorkgroupId(axis), wave.workgroup[usize::from(axis)].into()));
}

/// Sets all that is the same for the waves with this index in workgroups of this shape.
pub fn set_shape(
    registers: &mut Registers,
    dispatch: &Dispatch,
    index: u32,
    [x, y, z]: [u32; 3],
    garbage: &mut Garbage,
) {
    let (layout, lanes) = (registers.layout, registers.layout.lanes());
    let (first_item, launched) = (index * lanes, (x * y * z - index * lanes).min(lanes));
    set(registers, Input::DispatchPointer, dispatch.packet);
    set(registers, Input::QueuePointer, dispatch.queue);
    set(registers, Input::KernargPointer, dispatch.kernarg);
    set(registers, Input::DispatchId, dispatch.id);
    set(registers, Input::ScratchSize, dispatch.scratch_size.into());
    set(registers, Input::WaveIndex, index.into());
    set(registers, Input::Launched, u64::MAX >> (64 - launched));

    // With at most 1,024 work-items, a product with the rounded reciprocal gives the exact quotient.
    let [of_row, of_plane] = [x, x * y].map(|divisor| (1_u32 << 21).div_ceil(divisor));
    let quotient = |lane: u32, reciprocal: u32| ((first_item + lane) * reciprocal) >> 21;
    registers.fill(row(layout, 0), |lane| first_item + lane - x * quotient(lane, of_row));
    registers.fill(row(layout, 1), |lane| quotient(lane, of_row) - y * quotient(lane, of_plane));
    registers.fill(row(layout, 2), |lane| quotient(lane, of_plane));
    registers.fill(row(layout, 3), |lane| lane);
    for axis in 0..3 {
        (launched..lanes).for_each(|lane| registers.set_lane(row(layout, axis), lane as usize, garbage.word()));
    }
}
