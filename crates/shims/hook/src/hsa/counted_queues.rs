//! Replaces `hsa_amd_counted_queue_acquire`, which shares a few hardware queues among many users.
//!
//! ROCr creates the queues of its own pool where no tool can intercept them. So this module keeps a pool of intercepted
//! queues with the same rules, except that the users of one queue all get the same handle.

use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use waveport_process::settings::text;

use super::api::{self, ERROR, Handle, INVALID_ARGUMENT, INVALID_QUEUE_CREATION, SUCCESS, Status};
use super::intercepted::Request;
use super::queue::Queue;
use super::queues::{self};
use crate::lock;

const MULTIPLE_PRODUCERS: u32 = 0;
const HIGHEST_PRIORITY: u32 = 2;

struct Pooled {
    agent: Handle,
    priority: u32,
    queue: usize,
    users: u32,
}

/// A queue stays here when its last user has gone.
static POOL: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

pub fn forget_all() {
    lock(&POOL).clear();
}

/// Destroys the queues that nobody uses.
pub fn trim() {
    let unused: Vec<_> = lock(&POOL).extract_if(.., |pooled| pooled.users == 0).collect();
    for Pooled { queue, .. } in unused {
        // SAFETY: it is the pool's own.
        unsafe { queues::destroy(ptr::with_exposed_provenance_mut(queue)) };
    }
}

/// `None` for a queue that is not the pool's.
pub fn users(queue: Queue) -> Option<u32> {
    lock(&POOL).iter().find(|pooled| pooled.queue == queue.addr()).map(|pooled| pooled.users)
}

fn number(text: Option<String>) -> Option<u32> {
    text?.trim().parse().ok().filter(|&number| number > 0)
}

pub extern "C" fn acquire(
    agent: Handle,
    kind: u32,
    priority: u32,
    callback: *mut c_void,
    data: *mut c_void,
    _flags: u64,
    queue: Option<&mut Queue>,
) -> Status {
    queues::deliver(queue, || {
        if priority > HIGHEST_PRIORITY {
            return Err(INVALID_ARGUMENT);
        }
        if kind != MULTIPLE_PRODUCERS {
            return Err(INVALID_QUEUE_CREATION);
        }
        let limit = number(text("GPU_MAX_HW_QUEUES")).unwrap_or(4) as usize;
        let mut pool = lock(&POOL);
        let alike: Vec<_> = pool.iter_mut().filter(|it| (it.agent, it.priority) == (agent, priority)).collect();
        let is_full = alike.len() >= limit;
        if let Some(least_used) = alike.into_iter().min_by_key(|pooled| pooled.users).filter(|_| is_full) {
            least_used.users += 1;
            return Ok(ptr::with_exposed_provenance_mut(least_used.queue));
        }
        let packets = number(text("HSA_COUNTED_QUEUE_SIZE")).unwrap_or(16384);
        let request = Request { agent, packets, kind, callback, data, scratch: 0, lds: 0 };
        // SAFETY: the queue has just been made.
        let queue = request.open_with(priority, |queue| unsafe { api::queue_set_profiling(queue, 1) })?;
        pool.push(Pooled { agent, priority, queue: queue.expose_provenance(), users: 1 });
        Ok(queue)
    })
}

pub unsafe extern "C" fn release(queue: Queue) -> Status {
    match lock(&POOL).iter_mut().find(|pooled| pooled.queue == queue.addr()) {
        Some(Pooled { users: 0, .. }) => ERROR,
        Some(Pooled { users, .. }) => {
            *users -= 1;
            SUCCESS
        }
        // SAFETY: the caller's own argument.
        None => unsafe { api::counted_queue_release(queue) },
    }
}
