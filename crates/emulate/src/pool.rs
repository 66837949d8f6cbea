//! Runs one function on several threads at once, and keeps the threads for the next.
//!
//! They are the C library's threads. One of Rust's own takes the dynamic loader's lock as it starts, and a program may
//! hold that while it waits for the virtual GPU in a library's constructor.

#![expect(unsafe_code, reason = "starts threads, and lends them a function")]

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Waking a thread takes about this long, so a thread looks for news for as long before it sleeps.
const PATIENCE: Duration = Duration::from_micros(100);

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct State {
    job: Option<Job<'static>>,
    /// The threads that may still take the job, and those that run it.
    vacancies: usize,
    working: usize,
    panic: Option<Box<dyn Any + Send>>,
    is_closed: bool,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    changed: Condvar,
    changes: AtomicU64,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn announce(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changes.fetch_add(1, Relaxed);
        self.changed.notify_all();
    }

    fn when(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let (seen, since) = (self.changes.load(Relaxed), Instant::now());
        if !is_ready(&self.lock()) {
            while self.changes.load(Relaxed) == seen && since.elapsed() < PATIENCE {
                std::thread::yield_now();
            }
        }
        self.changed.wait_while(self.lock(), |state| !is_ready(state)).unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        loop {
            let mut state = self.when(|state| state.is_closed || state.vacancies > 0);
            let Some(job) = state.job else { return };
            (state.vacancies, state.working) = (state.vacancies - 1, state.working + 1);
            drop(state);
            let panic = catch_unwind(AssertUnwindSafe(job)).err();
            self.announce(|state| (state.working, state.panic) = (state.working - 1, state.panic.take().or(panic)));
        }
    }
}

#[derive(Default)]
pub struct Pool {
    board: Arc<Board>,
    threads: Vec<libc::pthread_t>,
}

impl Pool {
    /// Calls `job` on this thread, and on up to `helpers` others that are free before that call ends.
    pub fn run(&mut self, helpers: usize, job: Job<'_>) {
        if helpers == 0 {
            return job();
        }
        while self.threads.len() < helpers && self.start_thread() {}
        // SAFETY: no thread has it once this function has returned.
        let lent = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        self.board.announce(|state| (state.job, state.vacancies) = (Some(lent), helpers));
        let panic = catch_unwind(AssertUnwindSafe(job)).err();
        self.board.lock().vacancies = 0;
        let mut state = self.board.when(|state| state.working == 0);
        state.job = None;
        if let Some(panic) = state.panic.take().or(panic) {
            resume_unwind(panic);
        }
    }

    /// Returns whether the system allows it.
    fn start_thread(&mut self) -> bool {
        extern "C" fn serve(board: *mut c_void) -> *mut c_void {
            // SAFETY: the pool keeps the board until the thread has ended.
            unsafe { &*board.cast::<Board>() }.serve();
            std::ptr::null_mut()
        }
        let (mut thread, board) = (0, Arc::as_ptr(&self.board).cast_mut().cast());
        // SAFETY: default attributes, and the argument that the function expects.
        let is_started = unsafe { libc::pthread_create(&mut thread, std::ptr::null(), serve, board) } == 0;
        self.threads.extend(is_started.then_some(thread));
        is_started
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !self.threads.is_empty() {
            self.board.announce(|state| state.is_closed = true);
        }
        for &thread in &self.threads {
            // SAFETY: it is this pool's thread, and is joined once.
            unsafe { libc::pthread_join(thread, std::ptr::null_mut()) };
        }
    }
}
