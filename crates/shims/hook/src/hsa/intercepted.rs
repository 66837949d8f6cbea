//! Creates one intercepted queue: a queue whose packets this tool sees before the GPU does.

use std::ffi::c_void;
use std::ptr;

use super::api::{self, Handle, SUCCESS, Status};
use super::queue::Queue;
use super::{packets, senders};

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

impl Request {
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
