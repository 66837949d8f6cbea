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
    /// The waves of its workgroup.
    pub count: u32,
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
    Atomic { op: Atomic, has_result: bool },
}

/// What one lane accesses, or one dword of a scalar load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneAccess {
    pub operation: Operation,
    /// `None` for a scalar load.
    pub lane: Option<usize>,
    pub location: Location,
    pub bytes: usize,
    pub scope: Scope,
    /// What memory holds before the instruction. `None` if it has no such bytes, or they may not be written.
    pub old: Option<[u32; 4]>,
    /// What a store writes, or an atomic's two operands as pairs of dwords. The marks are those of the first.
    pub data: [u32; 4],
    pub unwritten: Unwritten,
}

/// Marks the bytes of an access that depend on unwritten memory. The emulator follows marks through the registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unwritten {
    /// A bit for each byte.
    pub bytes: u16,
    /// The observer's own name for where they came from, which is not 0.
    pub origin: u32,
}

/// What an observer makes of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Of what it loads.
    pub unwritten: Unwritten,
    /// It then stores nothing, loads zero and cannot fault.
    pub is_skipped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Address,
    /// Also the choice of the lanes that run.
    Branch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Marked bits decide something.
    Unwritten {
        used_as: Use,
        lane: Option<usize>,
        origin: u32,
    },
    /// The wave calls a function, which is to return to the next instruction.
    Call,
    /// It jumps to an address from its registers, as it does to return.
    Jump,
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

    /// It comes before the access, so also for one that faults.
    fn access(&mut self, _wave: WaveId, _access: &LaneAccess) -> Answer {
        Answer::default()
    }

    /// Without this, [`access`](Self::access) is never called, which saves work for each lane.
    fn wants_accesses(&self) -> bool {
        true
    }
}
