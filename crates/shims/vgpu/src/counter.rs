//! Counts executed instructions. Tuning on a virtual GPU uses this count in place of time.

#![expect(unsafe_code, reason = "exports a C function")]

use std::sync::atomic::{AtomicU64, Ordering};

static INSTRUCTIONS: AtomicU64 = AtomicU64::new(0);

/// Comes before the dispatch's signal, which publishes it.
pub fn add(instructions: u64) {
    INSTRUCTIONS.fetch_add(instructions, Ordering::Relaxed);
}

/// Those of every finished dispatch of this process, summed over waves and GPUs.
#[unsafe(no_mangle)]
extern "C" fn waveport_vgpu_instructions() -> u64 {
    INSTRUCTIONS.load(Ordering::Relaxed)
}
