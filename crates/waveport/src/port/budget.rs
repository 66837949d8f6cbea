//! Bounds the total size of the jobs that run at once.

use std::sync::{Condvar, Mutex};

pub struct Budget {
    total: u64,
    left: Mutex<u64>,
    has_grown: Condvar,
}

/// It is given back when it is dropped.
pub struct Share<'a>(&'a Budget, u64);

impl Budget {
    pub fn new(total: u64) -> Self {
        Self { total, left: Mutex::new(total), has_grown: Condvar::new() }
    }

    /// Waits until there is room. A job that is larger than the budget runs alone.
    pub fn take(&self, size: u64) -> Share<'_> {
        let (size, left) = (size.min(self.total), self.left.lock().expect("no holder panics"));
        *self.has_grown.wait_while(left, |left| *left < size).expect("no holder panics") -= size;
        Share(self, size)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        *self.0.left.lock().expect("no holder panics") += self.1;
        self.0.has_grown.notify_all();
    }
}
