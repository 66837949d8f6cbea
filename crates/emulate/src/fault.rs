//! Defines a fault: the reason why a launch stopped, with the wave and the instruction at which it did.

use std::fmt::{self, Display, Formatter};

use crate::{Erratum, LaunchError, MemoryError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kernel: String,
    /// `None` if the kernel never started.
    pub place: Option<Box<Place>>,
    pub kind: FaultKind,
}

/// An instruction, and the wave that was at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub section: String,
    /// From the start of the section.
    pub offset: u64,
    /// In the code object.
    pub address: u64,
    pub instruction: String,
    pub workgroup: [u32; 3],
    pub wave: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error("{bytes} bytes at LDS address {address:#x} lie outside the workgroup's {size} bytes of LDS")]
    OutsideLds { address: u64, bytes: usize, size: usize },
    #[error("{bytes} bytes at scratch address {address:#x} lie outside the lane's {size} bytes of scratch")]
    OutsideScratch { address: u64, bytes: usize, size: usize },
    #[error("a flat access goes to scratch, but `flat_scratch` does not point at the wave's")]
    FlatScratchUnset,
    #[error("{register} is used before the wait for the load that writes it")]
    UsedBeforeWait { register: String },
    #[error("{register} is overwritten before the wait for the load that writes it")]
    OverwrittenBeforeWait { register: String },
    #[error("the wave reaches a barrier before the wait for its stores")]
    StoresOutstandingAtBarrier,
    #[error("{register} lies beyond the {allocated} registers of its kind that the kernel allocates")]
    UnallocatedRegister { register: String, allocated: u32 },
    #[error("deadlock: every wave waits at a barrier that cannot open")]
    BarrierDeadlock,
    #[error("deadlock: every wave spins on memory that no longer changes, or waits at a barrier{}", no_room(*.unstarted))]
    SpinDeadlock {
        /// The workgroups that did not fit on the device beside the stuck ones.
        unstarted: u128,
    },
    #[error("{processor} has no instruction that starts with {word:#010x}")]
    InvalidInstruction { processor: &'static str, word: u32 },
    #[error("on A0, {0}")]
    Erratum(#[from] Erratum),
    #[error("the kernel has no body: it was compiled as a placeholder for another processor")]
    NoBody,
    #[error("the wave runs off the end of its code, as in a kernel without a body")]
    RanOffCode,
    #[error("the wave jumps to {address:#x}, where there is no code")]
    WildJump { address: u64 },
    #[error("the kernel trapped")]
    Trap,
    #[error("it has not ended after {0} instructions")]
    OutOfBudget(u64),
    /// Valid code that cannot be emulated faithfully.
    #[error("{0}")]
    Unsupported(String),
}

fn no_room(unstarted: u128) -> String {
    if unstarted == 0 {
        String::new()
    } else {
        format!("; the device has no room for the other {unstarted} workgroups")
    }
}

impl Fault {
    /// Whether a limit of the emulator or the processor is the cause, rather than a mistake in the kernel or its
    /// launch.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FaultKind::Unsupported(_) | FaultKind::Launch(LaunchError::LdsTooLarge { .. }))
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let kernel = waveport_object::short_name(&self.kernel);
        match &self.place {
            _ if self.is_refusal() => write!(f, "cannot emulate `{kernel}`")?,
            _ if matches!(self.kind, FaultKind::OutOfBudget(_)) => write!(f, "`{kernel}` was stopped")?,
            None => write!(f, "cannot launch `{kernel}`")?,
            Some(place) => {
                let [x, y, z] = place.workgroup;
                write!(f, "`{kernel}` faulted in wave {} of workgroup {x},{y},{z}", place.wave)?;
            }
        }
        if let Some(place) = &self.place {
            write!(f, "\n  at {}+{:#x}: {}", place.section, place.offset, place.instruction)?;
        }
        write!(f, "\n  {}", self.kind)
    }
}

impl std::error::Error for Fault {}
