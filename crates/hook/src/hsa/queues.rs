//! Makes every queue of the program an intercepted one, since foreign code can be loaded at any time.

use std::ffi::c_void;
use std::ptr;

use super::api::{self, Handle, INVALID_ARGUMENT, SUCCESS, Status};
use super::{backlog, cooperative_queues, counted_queues, packets, senders};

pub type Queue = *mut c_void;

pub const COOPERATIVE: u32 = 2;
const NORMAL_PRIORITY: u32 = 1;

/// `hsa_queue_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    kind_and_features: [u32; 2],
    pub ring: *mut [u16; 32],
    pub doorbell: Handle,
    pub packets: u32,
    pub id: u64,
}

impl Header {
    /// # Safety
    /// The queue exists.
    pub unsafe fn of(queue: Queue) -> Self {
        // SAFETY: as the caller promises.
        unsafe { queue.cast::<Self>().read() }
    }
}

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
pub struct Request {
    pub agent: Handle,
    pub packets: u32,
    pub kind: u32,
    pub callback: *mut c_void,
    pub data: *mut c_void,
    pub scratch: u32,
    pub lds: u32,
}

pub fn succeeded(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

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

    pub fn open_intercepted(self) -> Result<Queue, Status> {
        /// ROCr needs room for packets of its own. A queue may be larger than was asked for.
        const FEWEST_PACKETS: u32 = 4;
        let Self { agent, packets, kind, callback, data, scratch, lds } = self;
        let packets = if packets.is_power_of_two() { packets.max(FEWEST_PACKETS) } else { packets };
        let mut queue = ptr::null_mut();
        // SAFETY: the runtime checks the arguments, and then the queue has just been made.
        unsafe {
            succeeded(api::intercept_create(agent, packets, kind, callback, data, scratch, lds, &mut queue))?;
            succeeded(api::intercept_register(queue, packets::intercept, queue))
                .inspect_err(|_| _ = api::queue_destroy(queue))?;
        }
        senders::watch(queue);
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
