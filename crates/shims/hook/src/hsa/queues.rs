//! Wraps queue creation so that every queue of the program is intercepted, since foreign code can be loaded at any
//! time.

use std::ffi::c_void;

use super::api::{self, Handle, INVALID_ARGUMENT, SUCCESS, Status};
use super::intercepted::{Request, succeeded};
use super::queue::Queue;
use super::{backlog, cooperative_queues, senders};

pub const COOPERATIVE: u32 = 2;
const NORMAL_PRIORITY: u32 = 1;

/// Hands a new queue to the caller of an HSA function.
pub fn deliver(place: Option<&mut Queue>, open: impl FnOnce() -> Result<Queue, Status>) -> Status {
    place.map_or(INVALID_ARGUMENT, |place| open().map(|queue| *place = queue).err().unwrap_or(SUCCESS))
}

impl Request {
    /// The queue is to be given to [`destroy`].
    pub fn open(self) -> Result<Queue, Status> {
        if self.kind == COOPERATIVE { cooperative_queues::open(self) } else { self.open_intercepted() }
    }

    /// `prepare` sets what else the caller has asked for. The queue is destroyed if that fails.
    pub fn open_with(self, priority: u32, prepare: impl FnOnce(Queue) -> Status) -> Result<Queue, Status> {
        let queue = self.open()?;
        // SAFETY: the queue has just been made, and nobody else has it.
        unsafe {
            let status = if priority == NORMAL_PRIORITY { SUCCESS } else { api::queue_set_priority(queue, priority) };
            succeeded(status).and_then(|()| succeeded(prepare(queue))).inspect_err(|_| _ = destroy(queue))?;
        }
        Ok(queue)
    }
}

pub extern "C" fn create(
    agent: Handle,
    packets: u32,
    kind: u32,
    callback: *mut c_void,
    data: *mut c_void,
    scratch: u32,
    lds: u32,
    queue: Option<&mut Queue>,
) -> Status {
    deliver(queue, || Request { agent, packets, kind, callback, data, scratch, lds }.open())
}

pub unsafe extern "C" fn destroy(queue: Queue) -> Status {
    if cooperative_queues::release(queue) {
        return SUCCESS;
    }
    senders::forget(queue);
    // SAFETY: the caller's own argument.
    unsafe { api::queue_destroy(queue) }
}

/// Stands for each form of `hsa_queue_add_write_index`, with the strongest memory order.
pub unsafe extern "C" fn reserve(queue: Queue, count: u64) -> u64 {
    // SAFETY: the caller's own arguments.
    unsafe {
        let first = api::queue_reserve(queue, count);
        let indices = first..first.wrapping_add(count);
        senders::claim(queue, indices.clone());
        backlog::limit(queue, indices);
        first
    }
}
