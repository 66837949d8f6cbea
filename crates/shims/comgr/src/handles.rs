//! Tables of the objects that C refers to by numeric handle, so that a wrong or stale handle gives an error, not a
//! crash.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::boundary::{Status, required};

/// Ours are odd. Those of the real COMGR are aligned pointers.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(u64);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn is_real(self) -> bool {
        self != Self::NULL && self.0.is_multiple_of(2)
    }
}

pub struct Table<T>(Mutex<BTreeMap<Handle, T>>);

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Handle, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, object: T) -> Handle {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let handle = Handle(NEXT.fetch_add(2, Ordering::Relaxed));
        self.lock().insert(handle, object);
        handle
    }

    pub fn with<R>(&self, handle: Handle, work: impl FnOnce(&mut T) -> R) -> Result<R, Status> {
        required(self.lock().get_mut(&handle), "handle").map(work)
    }

    pub fn remove(&self, handle: Handle) -> Result<(), Status> {
        required(self.lock().remove(&handle), "handle").map(drop)
    }
}
