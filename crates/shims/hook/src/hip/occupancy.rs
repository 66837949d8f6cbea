//! Answers occupancy queries for the translated kernel, whose registers and LDS differ from the source's.
//!
//! HIP is asked about the placeholder first, so that HIP validates the arguments.

use std::ffi::{c_int, c_uint};

use super::translated::{Translated, correct};
use super::{Pointer, Status};

/// The most dynamic LDS with which so many blocks fit, or as many as fit with none.
fn available_lds(kernel: &Translated, blocks: c_int, threads: c_int) -> Result<usize, Status> {
    let blocks = blocks.min(kernel.active_blocks(threads, 0)?).max(1);
    let (mut fitting, mut too_much) = (0, kernel.lds_limit() as usize + 1);
    while too_much - fitting > 1 {
        let middle = fitting.midpoint(too_much);
        if kernel.active_blocks(threads, middle)? >= blocks { fitting = middle } else { too_much = middle }
    }
    Ok(fitting)
}

wrappers! {
    hipOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor: (
        blocks: *mut c_int, function: Pointer, threads: c_int, lds: usize
    ) => |real| {
        correct(function, lds, || real(blocks, function, threads, lds), |kernel| {
            kernel.active_blocks(threads, kernel.dynamic_lds).map(|count| *blocks = count)
        })
    }
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags: (
        blocks: *mut c_int, function: Pointer, threads: c_int, lds: usize, flags: c_uint
    ) => |real| {
        correct(function, lds, || real(blocks, function, threads, lds, flags), |kernel| {
            kernel.active_blocks(threads, kernel.dynamic_lds).map(|count| *blocks = count)
        })
    }
    hipOccupancyMaxPotentialBlockSize, hipModuleOccupancyMaxPotentialBlockSize: (
        blocks: *mut c_int, threads: *mut c_int, function: Pointer, lds: usize, limit: c_int
    ) => |real| {
        correct(function, lds, || real(blocks, threads, function, lds, limit), |kernel| {
            kernel.fullest_grid(limit).map(|grid| (*blocks, *threads) = grid)
        })
    }
    hipModuleOccupancyMaxPotentialBlockSizeWithFlags: (
        blocks: *mut c_int, threads: *mut c_int, function: Pointer, lds: usize, limit: c_int, flags: c_uint
    ) => |real| {
        correct(function, lds, || real(blocks, threads, function, lds, limit, flags), |kernel| {
            kernel.fullest_grid(limit).map(|grid| (*blocks, *threads) = grid)
        })
    }
    hipOccupancyAvailableDynamicSMemPerBlock: (
        bytes: *mut usize, function: Pointer, blocks: c_int, threads: c_int
    ) => |real| {
        correct(function, 0, || real(bytes, function, blocks, threads), |kernel| {
            available_lds(&kernel, blocks, threads).map(|available| *bytes = available)
        })
    }
}
