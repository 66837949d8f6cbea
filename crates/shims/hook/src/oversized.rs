//! Gets launches past HIP that ask for more dynamic LDS than the GPU has.
//!
//! HIP is given a ticket in place of the size, and writes that to the packet, also when it replays a graph. Tickets are
//! odd sizes just under the GPU's limit. A launch that really asks for one gets more than it needs, which is only slow.

use std::sync::Mutex;

use crate::lock;

const MAX_TICKETS: usize = 1024;

/// By ticket.
static SIZES: Mutex<Vec<u32>> = Mutex::new(Vec::new());

pub fn ticket(bytes: u32, limit: u32) -> Option<u32> {
    let mut sizes = lock(&SIZES);
    if !sizes.contains(&bytes) && sizes.len() < MAX_TICKETS {
        sizes.push(bytes);
    }
    sizes.iter().position(|&size| size == bytes).map(|index| limit - 1 - 2 * index as u32)
}

/// The size that a launch asked for, given the dynamic part of its packet's.
pub fn redeem(bytes: u32, limit: u32) -> u32 {
    let index = (limit - 1).checked_sub(bytes).filter(|distance| distance % 2 == 0).map(|distance| distance / 2);
    index.and_then(|index| lock(&SIZES).get(index as usize).copied()).unwrap_or(bytes)
}
