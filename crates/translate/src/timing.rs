//! Measures the time that a translation spends in each phase.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Transcode,
    Recover,
    Build,
    Analyse,
    Lower,
    Emit,
    Compile,
    Link,
    Check,
}

const NAMES: [&str; 9] =
    ["transcode", "decode and lift", "build SSA", "analyse", "lower", "write LLVM IR", "llc", "link", "check"];

/// The time spent in each phase, summed over threads.
#[derive(Default)]
pub struct Timings([AtomicU64; NAMES.len()]);

impl Timings {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0[phase as usize].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    pub fn phases(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        NAMES.into_iter().zip(self.0.iter().map(|nanos| Duration::from_nanos(nanos.load(Ordering::Relaxed))))
    }
}
