//! Runs translations on this machine's threads or on a Ray cluster.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use waveport_translate::{Llvm, LlvmError};

use super::ray::{self, RayWorkers};
use crate::error::Result;

/// This machine's cores, or a Ray cluster.
pub struct Workers {
    ray: Option<RayWorkers>,
    /// It is not rayon's global pool, of whose threads a forked child has none. `None` if no thread can start.
    pool: OnceLock<Option<ThreadPool>>,
    llvm: OnceLock<Llvm>,
}

impl Workers {
    /// A thread for each core, or as many as `RAYON_NUM_THREADS` says. They start when there is work for several.
    pub const fn threads() -> Self {
        Self { ray: None, pool: OnceLock::new(), llvm: OnceLock::new() }
    }

    /// The running cluster at `address`. Its nodes are sent `program` and run it as `PROGRAM ray-task`, which must call
    /// [`serve_ray_task`](super::serve_ray_task). The `waveport` command does.
    pub fn on_ray(address: &str, program: PathBuf) -> Result<Self> {
        Ok(Self { ray: Some(RayWorkers::new(ray::join_cluster(address, &[])?, program)), ..Self::threads() })
    }

    pub(crate) fn is_on_ray(&self) -> bool {
        self.ray.is_some()
    }

    pub(super) fn ray(&self) -> Option<&RayWorkers> {
        self.ray.as_ref()
    }

    pub(super) fn llvm(&self) -> Result<&Llvm, LlvmError> {
        match self.llvm.get() {
            Some(llvm) => Ok(llvm),
            None => Llvm::find().map(|llvm| self.llvm.get_or_init(|| llvm)),
        }
    }

    /// Runs `work` where rayon can spread it. One item stays on the calling thread, since a program that launches a
    /// kernel from within `dlopen` can start no other.
    pub(crate) fn run<R: Send>(&self, items: usize, work: impl FnOnce() -> R + Send) -> R {
        let is_spread = items > 1 && rayon::current_thread_index().is_none();
        match is_spread.then(|| self.pool.get_or_init(|| ThreadPoolBuilder::new().build().ok())) {
            Some(Some(pool)) => pool.install(work),
            _ => work(),
        }
    }

    /// Maps the items in order, on threads that are not rayon's and so may wait for the cache. No item is started after
    /// one has failed.
    pub(crate) fn map<T: Sync, R: Send + Sync>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.ray.as_ref().map_or_else(cores, RayWorkers::width);
        let (results, next): (Vec<_>, _) = (items.iter().map(|_| OnceLock::new()).collect(), AtomicUsize::new(0));
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
        thread::scope(|scope| {
            for _ in 0..threads.min(items.len()) {
                scope.spawn(|| {
                    while let Some(index) = take() {
                        if results[index].get_or_init(|| work(&items[index])).is_err() {
                            next.store(items.len(), Ordering::Relaxed);
                        }
                    }
                });
            }
        });
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}
