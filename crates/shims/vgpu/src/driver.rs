//! Holds the emulated driver's state in this process, and starts the thread that acts as the GPU.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, ptr, thread};

use waveport_emulate::Progress;

use crate::allocations::Allocations;
use crate::buffer::{Pool, sparse_file};
use crate::checking::Checking;
use crate::code::Code;
use crate::events::Events;
use crate::faults;
use crate::managed::Managed;
use crate::memory::Memory;
use crate::queue::Queue;
use crate::stop::{self, Stop};
use crate::{loaded_files, model, profile};

/// Ringing a doorbell is a plain store, so an idle GPU polls, less and less often.
const PAUSES: std::ops::RangeInclusive<Duration> = Duration::from_micros(20)..=Duration::from_millis(2);

/// Null until the driver starts, and again in a forked child, which has no GPU thread and starts its own driver.
static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());

pub struct Driver {
    /// Stands for `/dev/kfd`.
    pub node: File,
    /// Holds the memory that the driver allocates.
    pub render_node: File,
    pub events: Events,
    pub managed: Managed,
    gpu: Mutex<Gpu>,
    /// The threads that want `gpu`. The GPU's own gives way, so that a long kernel does not keep them from allocating.
    waiting: AtomicUsize,
}

pub struct Gpu {
    pub memory: Memory,
    pub allocations: Allocations,
    pub code: Code,
    pub checking: Option<Checking>,
    pub queues: BTreeMap<u32, Queue>,
}

pub fn is_same_file(theirs: BorrowedFd<'_>, ours: &File) -> bool {
    let both = rustix::fs::fstat(theirs).and_then(|theirs| Ok((theirs, rustix::fs::fstat(ours)?)));
    both.is_ok_and(|(theirs, ours)| (theirs.st_dev, theirs.st_ino) == (ours.st_dev, ours.st_ino))
}

impl Driver {
    #[expect(unsafe_code, reason = "follows a pointer")]
    pub fn started() -> Option<&'static Self> {
        // SAFETY: a driver is never freed.
        unsafe { DRIVER.load(Ordering::Acquire).as_ref() }
    }

    pub fn start() -> &'static Self {
        static STARTING: Mutex<()> = Mutex::new(());
        let _starting = STARTING.lock();
        Self::started().unwrap_or_else(|| {
            model::check_runtime().unwrap_or_else(|stop| stop.exit());
            let failed = |error| Stop::failed(format_args!("cannot start the virtual GPU: {error}")).exit();
            let driver = Box::leak(Box::new(Self::new().unwrap_or_else(failed)));
            DRIVER.store(driver, Ordering::Release);
            driver
        })
    }

    fn new() -> io::Result<Self> {
        let render_node = sparse_file()?;
        let allocations = Allocations::new(Pool::new(render_node.try_clone()?));
        let gpu = Gpu {
            memory: Memory::new(),
            allocations,
            code: Code::default(),
            checking: Checking::from_environment(),
            queues: BTreeMap::new(),
        };
        profile::start();
        loaded_files::find_list();
        start_thread()?;
        Ok(Self {
            node: sparse_file()?,
            render_node,
            events: Events::default(),
            managed: Managed::default(),
            gpu: Mutex::new(gpu),
            waiting: AtomicUsize::new(0),
        })
    }

    pub fn gpu(&self) -> MutexGuard<'_, Gpu> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let gpu = self.gpu.lock().unwrap_or_else(PoisonError::into_inner);
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        gpu
    }

    fn work(&self) -> ! {
        let mut pause = *PAUSES.start();
        loop {
            if !faults::has_faulted() && self.serve_queues().unwrap_or_else(|stop| stop.exit()) {
                pause = *PAUSES.start();
            } else {
                thread::sleep(pause);
                pause = (pause + pause / 8).min(*PAUSES.end());
            }
        }
    }

    /// Tells whether any of them got further.
    fn serve_queues(&self) -> Result<bool, Stop> {
        while self.waiting.load(Ordering::Relaxed) != 0 {
            thread::yield_now();
        }
        let Gpu { memory, code, checking, queues, .. } = &mut *self.gpu();
        let mut is_busy = false;
        for queue in queues.values_mut() {
            is_busy |= queue.advance(memory, code, &self.events, checking.as_ref())?;
        }
        let outcomes = match checking {
            None => memory.device.advance(queues.values_mut().filter_map(Queue::running)),
            Some(checking) => {
                queues.values_mut().try_for_each(|queue| queue.show_write_index(memory, checking))?;
                let outcomes = Vec::from_iter(
                    queues
                        .iter_mut()
                        .filter_map(|(&id, queue)| queue.advance_checked(id, &mut memory.device, checking)),
                );
                queues.values_mut().try_for_each(|queue| queue.show_write_index(memory, checking))?;
                outcomes
            }
        };
        let running = queues.iter_mut().filter_map(|(&id, queue)| Some((id, queue.running()?.code_base(), queue)));
        for ((id, code_base, queue), outcome) in running.zip(outcomes) {
            let progress = match outcome {
                Ok(progress) => progress,
                Err(fault) => return faults::hand_over(&fault, code_base, queue.gpu, &self.events).map(|()| false),
            };
            checking.iter_mut().filter(|_| progress == Progress::Finished).for_each(|checking| checking.finish(id));
            queue.conclude(memory, &self.events, progress)?;
            is_busy |= progress != Progress::Waiting;
        }
        Ok(is_busy)
    }
}

/// A thread of Rust's own takes the dynamic loader's lock as it starts, and the program may hold that while it waits
/// for the GPU in a library's constructor. A thread-local value with a destructor would take it too.
#[expect(unsafe_code, reason = "calls the C library")]
fn start_thread() -> io::Result<()> {
    extern "C" fn run(_: *mut c_void) -> *mut c_void {
        stop::on_panic(|| {
            loop {
                match Driver::started() {
                    Some(driver) => driver.work(),
                    None => thread::yield_now(),
                }
            }
        })
    }
    extern "C" fn forget_driver() {
        DRIVER.store(ptr::null_mut(), Ordering::Release);
    }
    // SAFETY: the handler only stores a pointer.
    unsafe { libc::pthread_atfork(None, None, Some(forget_driver)) };
    // SAFETY: default attributes, and a function that ignores its argument.
    match unsafe { libc::pthread_create(&mut 0, ptr::null(), run, ptr::null_mut()) } {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}
