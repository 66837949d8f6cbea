//! Wraps the queries about a queue, and `hsa_shut_down`. Both apply to every kind of intercepted queue.

use super::api::{self, INVALID_ARGUMENT, SUCCESS, Status};
use super::queue::Queue;
use super::{cooperative_queues, counted_queues, senders};

/// No queue can be destroyed once tools are told of the end, so each call of `hsa_shut_down` is taken for the last.
pub extern "C" fn shut_down() -> Status {
    cooperative_queues::trim();
    counted_queues::trim();
    // SAFETY: it may be called at any time.
    unsafe { api::shut_down() }
}

/// With the hardware's doorbell or its ring of prefetched kernel descriptors, HIP would go round the interceptor. It
/// does without each when the query fails.
pub unsafe extern "C" fn info(queue: Queue, attribute: u32, value: *mut u8) -> Status {
    const DOORBELL: u32 = 1;
    const USE_COUNT: u32 = 2;
    const PREFETCH_RING: u32 = 8;
    // SAFETY: the caller's own arguments.
    unsafe {
        match attribute {
            DOORBELL | PREFETCH_RING if senders::is_watched(queue) => INVALID_ARGUMENT,
            USE_COUNT if let Some(users) = counted_queues::users(queue).filter(|_| !value.is_null()) => {
                value.cast::<u32>().write(users);
                SUCCESS
            }
            _ => api::queue_info(queue, attribute, value),
        }
    }
}
