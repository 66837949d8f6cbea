//! Defines the callbacks through which a caller sees what the waves of a launch do.
//!
//! An observed launch runs in the interpreter on one thread, so the calls come in the order of the events.

use waveport_lift::ir::{Atomic, Counter, Fence, Scope};

/// A wave of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaveId {
    pub workgroup: [u32; 3],
    /// Its position in the workgroup.
    pub index: u32,
    /// Its position in the grid.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Global(u64),
    /// In the workgroup's LDS.
    Lds(u64),
    /// In the scratch of one of the wave's lanes.
    Scratch {
        lane: usize,
        address: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    Atomic(Atomic),
}

/// What one lane accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneAccess {
    pub operation: Operation,
    /// `None` for a scalar load.
    pub lane: Option<usize>,
    pub location: Location,
    pub bytes: usize,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It comes before the access, so also for one that faults.
    Access(LaneAccess),
    /// At most this many of the wave's operations are still outstanding on the counter.
    Wait(Counter, u8),
    Fence(Fence, Scope),
    /// The wave arrives at its workgroup's barrier.
    BarrierSignal,
    /// The wave goes on, since that barrier has opened.
    BarrierPassed,
    GridBarrierSignal,
    GridBarrierPassed,
    End,
}

pub trait Observer {
    /// A wave is about to run an instruction, in the lanes of `exec`. `address` is in the code object.
    fn instruction(&mut self, wave: WaveId, address: u64, exec: u64);

    /// It belongs to the wave's last instruction.
    fn event(&mut self, _wave: WaveId, _event: Event) {}

    /// Without this, [`event`](Self::event) gets no accesses, which saves a call for each lane.
    fn wants_accesses(&self) -> bool {
        true
    }
}
