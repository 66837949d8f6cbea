//! Lets a launch that asks for more dynamic LDS than the GPU has pass HIP's check.
//!
//! HIP is given a small substitute size (`ticket`), and writes it to the dispatch packet, also when it replays a graph.
//! The HSA tool maps it back to the real size (`redeem`). The substitutes are odd sizes just under the GPU's limit. A
//! launch that really asks for one of them gets more LDS than it needs, which costs only speed.

use std::sync::Mutex;

use crate::lock;

const MAX_TICKETS: usize = 1024;

/// The real sizes. The one at index `i` has the substitute size `limit - 1 - 2 * i`.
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
