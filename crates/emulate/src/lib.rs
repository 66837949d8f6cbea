//! Runs AMDGPU kernels on the CPU, and faults on mistakes that hardware lets pass, such as a missing `s_waitcnt`.
//!
//! A [`Device`] owns the memory. Load a code object into it, allocate buffers, and [launch](Device::launch) a kernel.
//!
//! Each instruction is lifted to wave IR (`waveport_lift::ir`), which is interpreted at first, and compiled for the host
//! once it is hot. A thread runs one wave at a time, for a time slice that this crate calls a *turn*. Storage that
//! nothing has written holds *garbage*: pseudo-random bytes from the device's seed.

mod access;
mod apertures;
mod atomic;
mod barrier;
mod cluster;
mod compiled;
mod cross_lane;
mod deadlock;
mod device;
mod dispatch;
mod errata;
mod erratum;
mod execution;
mod fault;
mod float;
mod garbage;
mod grid;
mod inputs;
mod jitter;
mod lanewise;
mod launch;
mod machine;
mod matrix;
mod memory;
mod module;
mod observed_access;
mod observer;
mod pool;
mod probe;
mod probed_access;
mod program;
mod queued;
mod registers;
mod schedule;
mod scratch;
pub mod settings;
mod shadow;
mod simd;
mod stats;
mod turn;
mod waits;
mod wave;
mod window;
mod workgroup;

pub use apertures::{PRIVATE_BASE, SHARED_BASE};
pub use compiled::HostCode;
pub use device::Device;
pub use erratum::Erratum;
pub use execution::Execution;
pub use fault::{Fault, FaultKind, Place};
pub use jitter::Jitter;
pub use launch::{Launch, LaunchError};
pub use memory::{FIRST_ADDRESS, MemoryError};
pub use module::{CodeSection, Function, LoadError, Module, Variable};
pub use observer::{Answer, Event, LaneAccess, Location, Observer, Operation, Unwritten, Use, WaveId};
pub use probe::{Conditions, Probe};
pub use queued::{Packet, ResidentKernel, Running};
pub use schedule::Progress;
pub use stats::{InstructionKind, Stats};

/// Whether the emulator runs this processor's code.
pub fn runs(processor: waveport_target::Processor) -> bool {
    waveport_lift::Lifter::new(processor.into(), processor.default_wave_size()).is_ok()
}
