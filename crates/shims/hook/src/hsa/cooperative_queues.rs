//! Intercepts each GPU's one cooperative queue.
//!
//! ROCr counts the users of that queue and frees it itself. But an intercepted queue also frees the one that it wraps,
//! and expects to be its only writer. So all users share one intercepted queue, which is never destroyed: when the
//! runtime shuts down, the wrapped queue is released through a handle of its own.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use super::api::{self, Handle, Status};
use super::intercepted::{Request, succeeded};
use super::queue::{Header, Queue};
use super::senders;
use crate::lock;

struct Shared {
    intercepted: usize,
    /// It holds two of ROCr's references: its own, and that of the intercepted queue.
    wrapped: usize,
    users: usize,
}

/// By agent.
static QUEUES: Mutex<BTreeMap<Handle, Shared>> = Mutex::new(BTreeMap::new());

pub fn forget_all() {
    lock(&QUEUES).clear();
}

pub fn open(request: Request) -> Result<Queue, Status> {
    let Request { agent, packets, kind, callback, data, scratch, lds } = request;
    let mut queues = lock(&QUEUES);
    if let Some(shared) = queues.get_mut(&agent) {
        shared.users += 1;
        return Ok(ptr::with_exposed_provenance_mut(shared.intercepted));
    }
    let mut plain = ptr::null_mut();
    // SAFETY: the runtime checks the arguments, and then both queues have just been made.
    unsafe {
        succeeded(api::queue_create(agent, packets, kind, callback, data, scratch, lds, &mut plain))?;
        let opened = request.open_intercepted();
        match opened {
            Ok(queue) if Header::of(queue).id == Header::of(plain).id => {
                let (intercepted, wrapped) = (queue.expose_provenance(), plain.expose_provenance());
                queues.insert(agent, Shared { intercepted, wrapped, users: 1 });
            }
            // HSA also allows a runtime to give each user a queue of its own, which needs no special care.
            _ => _ = api::queue_destroy(plain),
        }
        opened
    }
}

/// Tells whether the queue is one of these.
pub fn release(queue: Queue) -> bool {
    let mut queues = lock(&QUEUES);
    let shared = queues.values_mut().find(|shared| shared.intercepted == queue.addr());
    shared.map(|shared| shared.users = shared.users.saturating_sub(1)).is_some()
}

/// Gives the queues that nobody uses back to the runtime.
pub fn trim() {
    let unused: Vec<_> = lock(&QUEUES).extract_if(.., |_, shared| shared.users == 0).collect();
    for (_, Shared { intercepted, wrapped, .. }) in unused {
        senders::forget(ptr::without_provenance_mut(intercepted));
        for _ in 0..2 {
            // SAFETY: both references are ours.
            unsafe { api::queue_destroy(ptr::with_exposed_provenance_mut(wrapped)) };
        }
    }
}
