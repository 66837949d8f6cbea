//! Defines a prepared instruction, the form that a wave runs: its IR as steps, with storage chosen for every value.

use waveport_lift::ir::{Clock, Counter, Counters, Fence, Float, Indexing, Int, Reg, Scope, Type};

use super::Point;
use crate::Stats;
use crate::access::{Addresses, Transfer};
use crate::cross_lane::Permute;
use crate::errata::Check;
use crate::lanewise::Lanewise;
use crate::matrix::Product;
use crate::registers::{Home, Row, Rows, Slot};
use crate::turn::Accesses;
use crate::waits::{Halves, Target};

#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Step {
    Const {
        out: Slot,
        value: u64,
    },
    Copy {
        out: Slot,
        from: Slot,
    },
    Exec {
        out: Slot,
    },
    Clock {
        out: Slot,
        clock: Clock,
    },
    Int {
        out: Slot,
        op: Int,
        ty: Type,
        from: Type,
        args: [Slot; 3],
    },
    Float {
        out: Slot,
        op: Float,
        ty: Type,
        from: Type,
        args: [Slot; 4],
    },
    Lanewise(Lanewise),
    /// The dword of the scalar that starts at bit `shift`, in every lane.
    Broadcast {
        out: Row,
        from: Slot,
        shift: u32,
    },
    Merge {
        out: Row,
        from: Row,
        mask: Slot,
    },
    ReadLane {
        out: Slot,
        from: Rows,
        lane: Slot,
    },
    ReadFirstLane {
        out: Slot,
        from: Rows,
        mask: Slot,
    },
    WriteLane {
        out: Row,
        from: Slot,
        lane: Slot,
    },
    Permute(Permute),
    Matrix(Box<Product>),
    /// `out` is a row for a vector register, and a slot for a scalar one.
    ReadIndexed {
        out: Home,
        base: Reg,
        offset: Slot,
    },
    WriteIndexed {
        base: Reg,
        offset: Slot,
        from: Home,
        mask: Slot,
    },
    LoadScalars {
        out: Slot,
        mask: Slot,
        address: Slot,
        bytes: usize,
        scope: Scope,
    },
    Transfer(Addresses, Transfer),
    Wait(Counter, u8),
    Fence(Fence, Scope),
    BarrierSignal,
    BarrierWait,
    GridBarrier(Slot),
    Sleep(u8),
    CheckA0(Box<Check>),
    TrapIf(Slot),
    InterruptIf {
        condition: Slot,
        payload: Slot,
    },
}

/// A register that no outstanding load may be about to write.
#[derive(Clone, Copy, Debug)]
pub struct Hazard {
    pub register: Reg,
    pub target: Target,
    pub halves: Halves,
    /// Whether only the lanes in EXEC count.
    pub follows_exec: bool,
    pub is_write: bool,
}

/// Where a wave goes on, if there is code there.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    To(Point),
    OffTheEnd,
    /// With the loaded address.
    Wild(u64),
}

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Always(Edge),
    Branch { condition: Slot, taken: Edge, otherwise: Edge },
    Indirect { target: Slot, indexing: Indexing, is_call: bool },
    End,
    Trap,
}

#[derive(Debug)]
pub struct Prepared {
    pub steps: Vec<Step>,
    pub hazards: Vec<Hazard>,
    pub counters: Counters,
    /// The registers that are outstanding on the counters.
    pub loaded: Vec<(Target, Halves)>,
    pub accesses: Accesses,
    pub exit: Exit,
    /// The first slot and row that it does not use.
    pub extent: (Slot, Row),
    /// What running it adds.
    pub stats: Stats,
}
