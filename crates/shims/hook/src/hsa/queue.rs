//! The memory layout of `hsa_queue_t`.

use std::ffi::c_void;

use super::api::Handle;

pub type Queue = *mut c_void;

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
