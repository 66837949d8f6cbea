//! Checks a cooperative launch against the translated kernel's occupancy, since a grid that does not fit on the GPU all
//! at once would never finish.

use std::ffi::{c_int, c_uint};
use std::slice;

use super::refusals::{self, Dim3, launch, launch_any};
use super::translated::Translated;
use super::{Pointer, SUCCESS, Status, device, lds};
use crate::report;

const TOO_LARGE: Status = 720;

/// The status of a launch on this thread's device that must not be made. HIP judges all else, with the same rule.
pub fn objection(function: Pointer, Dim3(grid): Dim3, Dim3(block): Dim3, lds: usize) -> Option<Status> {
    let product = |sizes: [c_uint; 3]| sizes.into_iter().map(u128::from).product::<u128>();
    let threads = c_int::try_from(product(block)).ok().filter(|&threads| threads > 0)?;
    let most = match Translated::of(function, lds)?.and_then(|kernel| kernel.fullest_grid(threads)) {
        Ok((blocks, _)) => blocks,
        Err(status) => return Some(status),
    };
    let blocks = product(grid);
    (blocks > most as u128).then(|| {
        report::error(format_args!(
            "a cooperative launch has {blocks} blocks, but the GPU holds {most} of its translation"
        ));
        refusals::fail();
        TOO_LARGE
    })
}

/// `hipLaunchParams`.
#[repr(C)]
struct StubLaunch {
    function: Pointer,
    grid: Dim3,
    block: Dim3,
    arguments: Pointer,
    lds: usize,
    stream: Pointer,
}

/// `hipFunctionLaunchParams`.
#[repr(C)]
struct HandleLaunch {
    function: Pointer,
    grid: Dim3,
    block: Dim3,
    lds: c_uint,
    stream: Pointer,
    arguments: Pointer,
}

/// Judges each launch on the device of its stream.
///
/// # Safety
/// `launches` is null or has `count` items.
unsafe fn first_objection<T>(
    launches: *const T,
    count: c_int,
    stream_of: fn(&T) -> Pointer,
    judge: fn(&T) -> Option<Status>,
) -> Option<Status> {
    let (own, count) = (device::current_number()?, usize::try_from(count).ok().filter(|_| !launches.is_null())?);
    // SAFETY: as the caller promises, and HIP checks each stream and device.
    unsafe {
        let select = |device| real!(hipSetDevice(device: c_int) -> Status) == Some(SUCCESS);
        let objection = slice::from_raw_parts(launches, count).iter().find_map(|launch| {
            let stream = stream_of(launch);
            select(real!(hipGetStreamDeviceId(stream: Pointer) -> c_int)?).then(|| judge(launch))?
        });
        select(own);
        objection.inspect(|_| _ = refusals::fail())
    }
}

wrappers! {
    hipLaunchCooperativeKernel, hipLaunchCooperativeKernel_spt: (
        function: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, lds: c_uint, stream: Pointer
    ) => |real| {
        objection(function, grid, block, lds as usize)
            .unwrap_or_else(|| launch(function, || real(function, grid, block, arguments, lds::admit(function, lds), stream)))
    }
    hipModuleLaunchCooperativeKernel: (
        function: Pointer, x: c_uint, y: c_uint, z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        lds: c_uint, stream: Pointer, arguments: Pointer
    ) => |real| {
        objection(function, Dim3([x, y, z]), Dim3([block_x, block_y, block_z]), lds as usize).unwrap_or_else(|| {
            launch(function, || real(function, x, y, z, block_x, block_y, block_z, lds::admit(function, lds), stream, arguments))
        })
    }
    hipLaunchCooperativeKernelMultiDevice: (all: *const StubLaunch, count: c_int, flags: c_uint) => |real| {
        first_objection(all, count, |it| it.stream, |it| objection(it.function, it.grid, it.block, it.lds))
            .unwrap_or_else(|| launch_any(|| real(all, count, flags)))
    }
    hipModuleLaunchCooperativeKernelMultiDevice: (all: *const HandleLaunch, count: c_int, flags: c_uint) => |real| {
        first_objection(all, count, |it| it.stream, |it| objection(it.function, it.grid, it.block, it.lds as usize))
            .unwrap_or_else(|| launch_any(|| real(all, count, flags)))
    }
}
