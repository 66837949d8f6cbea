//! Hands a kernel's memory fault to the runtime, as the kernel driver does.
//!
//! ROCm 7's HIP then returns an error from each call, and an older ROCr aborts. Either way the process ends with status 1.

#![expect(unsafe_code, reason = "sets handlers in the C library")]

use std::ffi::c_int;
use std::sync::OnceLock;
use std::{process, ptr};

use waveport_emulate::{Fault, FaultKind, MemoryError};

use crate::events::Events;
use crate::stop::{self, FAILED, Stop};

/// KFD's `kfd_hsa_memory_exception_data`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryException {
    is_not_present: u32,
    is_read_only: u32,
    other_causes: [u32; 2],
    address: u64,
    gpu: u32,
    ras_error: u32,
}

/// The runtime's event for memory faults.
static EVENT: OnceLock<u32> = OnceLock::new();
/// The process that has had a fault, which a forked child is not, and that fault.
static HANDED_OVER: OnceLock<(u32, MemoryException)> = OnceLock::new();

pub fn use_event(id: u32) {
    EVENT.get_or_init(|| id);
}

/// After a fault, none of the process's queues runs any more.
pub fn has_faulted() -> bool {
    HANDED_OVER.get().is_some_and(|&(process, _)| process == process::id())
}

/// What a wait for this event gives.
pub fn exception(event: u32) -> Option<MemoryException> {
    HANDED_OVER.get().filter(|_| EVENT.get() == Some(&event)).map(|&(_, exception)| exception)
}

/// Reports the fault. Returns the report instead if the runtime cannot be told.
pub fn hand_over(fault: &Fault, code_base: u64, gpu: u32, events: &Events) -> Result<(), Stop> {
    let report = Stop::faulted(fault, code_base);
    let (address, is_read_only) = match fault.kind {
        FaultKind::Memory(MemoryError::Unmapped { address, .. }) => (address, 0),
        FaultKind::Memory(MemoryError::ReadOnly { address }) => (address, 1),
        _ => return Err(report),
    };
    let Some(&event) = EVENT.get().filter(|&&event| events.exists(event)) else { return Err(report) };
    let exception = MemoryException {
        is_not_present: 1 - is_read_only,
        is_read_only,
        other_causes: [0; 2],
        address,
        gpu,
        ras_error: 0,
    };
    if HANDED_OVER.set((process::id(), exception)).is_err() {
        return Err(report);
    }
    report.print();
    // SAFETY: both handlers only end the process. This exit handler runs before HIP's, which would wait for the GPU.
    unsafe {
        libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t);
        libc::atexit(on_exit);
    }
    events.set(event, true).map_err(|_| report)
}

extern "C" fn on_abort(_: c_int) {
    stop::end_process(FAILED)
}

extern "C" fn on_exit() {
    if has_faulted() {
        // SAFETY: a null stream stands for all.
        unsafe { libc::fflush(ptr::null_mut()) };
        stop::end_process(FAILED)
    }
}
