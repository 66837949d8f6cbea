//! Replaces `hsa_amd_queue_create`, which creates a queue for each of several queue descriptors.
//!
//! ROCr can intercept only a queue that it creates from the arguments of `hsa_queue_create`. So a descriptor's other
//! settings are applied afterwards, and the ring is always in system memory, whatever the descriptor asks for.

use std::ffi::c_void;
use std::{ptr, slice};

use super::api::{self, Handle, INVALID_ARGUMENT, SUCCESS, Status};
use super::intercepted::Request;
use super::queue::Queue;
use super::queues::{self};
use crate::report;

const VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;
const PACKET_BYTES: u32 = 64;

/// `hsa_amd_queue_create_desc_t`, with the compute engine's parameters.
#[repr(C)]
pub struct Descriptor {
    version: u16,
    placement: u16,
    engine: u8,
    reserved: [u8; 3],
    bytes: u32,
    priority: u32,
    callback: *mut c_void,
    data: *mut c_void,
    queue: Queue,
    unit_mask: *const u32,
    kind: u32,
    scratch: u32,
    unit_mask_bits: u32,
    more_reserved: [u32; 9],
}

const _: () = assert!(size_of::<Descriptor>() == 96);

impl Descriptor {
    /// # Safety
    /// The mask has as many bits as the descriptor says.
    unsafe fn create(&mut self, agent: Handle) -> Status {
        self.queue = ptr::null_mut();
        if self.engine != COMPUTE_ENGINE {
            // SAFETY: the caller's own descriptor. Such a queue takes no dispatch packets.
            return unsafe { api::queues_create(agent, ptr::from_mut(self).cast(), 1) };
        }
        let Self { bytes, priority, callback, data, unit_mask, kind, scratch, unit_mask_bits: bits, .. } = *self;
        let is_valid = bytes.is_power_of_two()
            && bytes >= PACKET_BYTES
            && bits.is_multiple_of(32)
            && (bits == 0) == unit_mask.is_null()
            && self.reserved == [0; _]
            && self.more_reserved == [0; _];
        if !is_valid {
            return INVALID_ARGUMENT;
        }
        let request = Request { agent, packets: bytes / PACKET_BYTES, kind, callback, data, scratch, lds: u32::MAX };
        // SAFETY: as the caller promises.
        let set_mask = |queue| if bits == 0 { SUCCESS } else { unsafe { set_unit_mask(queue, bits, unit_mask) } };
        queues::deliver(Some(&mut self.queue), || request.open_with(priority, set_mask))
    }
}

unsafe fn set_unit_mask(queue: Queue, bits: u32, mask: *const u32) -> Status {
    /// No error: the process may use only some of those compute units.
    const MASK_REDUCED: Status = 44;
    // SAFETY: the caller's own arguments.
    let status = unsafe { api::queue_set_unit_mask(queue, bits, mask) };
    if status == MASK_REDUCED { SUCCESS } else { status }
}

/// A descriptor that fails does not keep the others from their queues. The status is the first failure's.
pub unsafe extern "C" fn create(agent: Handle, descriptors: *mut Descriptor, count: u32) -> Status {
    if descriptors.is_null() || count == 0 {
        return INVALID_ARGUMENT;
    }
    // SAFETY: the caller's own arguments. Every version starts with its number, and this one has the size of ours.
    unsafe {
        let unknown = |version| {
            report::error(format_args!("cannot intercept a queue whose descriptor has version {version}"));
            INVALID_ARGUMENT
        };
        if (*descriptors).version != VERSION {
            return unknown((*descriptors).version);
        }
        let statuses = slice::from_raw_parts_mut(descriptors, count as usize).iter_mut().map(|descriptor| {
            if descriptor.version == VERSION { descriptor.create(agent) } else { unknown(descriptor.version) }
        });
        statuses.fold(SUCCESS, |first, status| if first == SUCCESS { status } else { first })
    }
}
