//! Allocates the pool of global memory on each GPU that backs LDS for kernels that need more LDS than the GPU has.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result};
use waveport::pipeline::lds_pool;

use super::api::{self, Handle, SUCCESS, Status, check};
use crate::lock;

const COMPUTE_UNITS: u32 = 0xa002;
const REGION_FLAGS: u32 = 1;
const COARSE_GRAINED: u32 = 4;

/// By agent. The runtime frees them when it ends.
static POOLS: Mutex<BTreeMap<Handle, u64>> = Mutex::new(BTreeMap::new());

pub fn forget_all() {
    lock(&POOLS).clear();
}

pub fn address(agent: Handle) -> Result<u64> {
    let mut pools = lock(&POOLS);
    if let Some(&address) = pools.get(&agent) {
        return Ok(address);
    }
    Ok(*pools.entry(agent).or_insert(allocate(agent)?))
}

fn allocate(agent: Handle) -> Result<u64> {
    let (mut slots, mut region, mut address) = (0_u32, None, 0);
    // SAFETY: each result has the size of its attribute, and the header fits into the pool.
    unsafe {
        check(api::agent_info(agent, COMPUTE_UNITS, (&raw mut slots).cast()), "count the compute units")?;
        check(api::agent_regions(agent, keep_device_memory, &mut region), "list the GPU's memory")?;
        let region = region.context("the GPU has no memory of its own")?;
        check(api::memory_allocate(region, lds_pool::bytes(slots), &mut address), "allocate memory for LDS")?;
        let header = lds_pool::header(slots);
        check(api::memory_copy(address, header.as_ptr(), header.len()), "prepare the memory for LDS")?;
    }
    Ok(address)
}

/// The GPU's own memory comes before the system's.
unsafe extern "C" fn keep_device_memory(region: Handle, kept: *mut Option<Handle>) -> Status {
    let mut flags = 0;
    // SAFETY: the runtime passes its region, and the variable above.
    unsafe {
        if api::region_info(region, REGION_FLAGS, &mut flags) == SUCCESS && flags & COARSE_GRAINED != 0 {
            (*kept).get_or_insert(region);
        }
    }
    SUCCESS
}
