//! The virtual GPU's timestamp counter, which reads the system clock.

use rustix::time::{ClockId, clock_gettime};

pub const CLOCK_HZ: u64 = 100_000_000;

/// The ticks of the GPU's clock, and of the system's.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * CLOCK_HZ + time.tv_nsec as u64 / (1_000_000_000 / CLOCK_HZ)
}
