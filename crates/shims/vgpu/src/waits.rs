//! Makes the program's threads sleep while they wait for the GPU.
//!
//! HIP asks ROCr to spin. That would take a core from the emulator, or half its CPU time on a machine with few cores.

#![expect(unsafe_code, reason = "stands in for a function of ROCr")]

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;
use std::time::Duration;

use crate::clock;
use crate::queue::{SIGNAL_VALUE, satisfies};

/// Each pause is an eighth longer than the last, so a wait ends at most that much late.
const PAUSES: RangeInclusive<Duration> = Duration::from_micros(10)..=Duration::from_millis(1);

/// HSA makes the timeout a hint. It is counted in ticks of the system's clock.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    condition: u32,
    expected: i64,
    timeout: u64,
    _: u32,
) -> i64 {
    // SAFETY: a signal's handle is the address of its `amd_signal_t`, which outlives every wait for it.
    let value = unsafe { AtomicI64::from_ptr((signal + SIGNAL_VALUE) as *mut i64) };
    let (end, mut pause) = (clock::now().saturating_add(timeout), *PAUSES.start());
    loop {
        let seen = value.load(Ordering::Acquire);
        if satisfies(seen, condition, expected) != Some(false) || clock::now() >= end {
            return seen;
        }
        thread::sleep(pause);
        pause = (pause + pause / 8).min(*PAUSES.end());
    }
}
