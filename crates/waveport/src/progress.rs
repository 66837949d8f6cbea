//! The callback through which a long job reports its progress.

use std::sync::atomic::{AtomicU64, Ordering};

/// `done` rises from 0 to `total`, in a unit of the job's own.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Such as `translating`.
    pub activity: &'static str,
    pub done: u64,
    pub total: u64,
}

/// Any of the job's threads may call it. Pass `&|_| {}` to be told nothing.
pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

pub(crate) struct Meter<'a> {
    start: Progress,
    done: AtomicU64,
    report: OnProgress<'a>,
}

impl<'a> Meter<'a> {
    pub fn start(activity: &'static str, total: u64, report: OnProgress<'a>) -> Self {
        let start = Progress { activity, done: 0, total };
        report(start);
        Self { start, done: AtomicU64::new(0), report }
    }

    pub fn advance(&self, amount: u64) {
        (self.report)(Progress { done: self.done.fetch_add(amount, Ordering::Relaxed) + amount, ..self.start });
    }
}
