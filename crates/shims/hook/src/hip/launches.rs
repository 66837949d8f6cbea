//! Wraps each HIP function that launches a kernel.

use std::ffi::{c_int, c_uint};
use std::slice;

use super::refusals::{Dim3, launch, launch_any};
use super::{Pointer, Status, cooperative, lds};

/// `hipLaunchAttribute`.
#[repr(C)]
struct Attribute {
    kind: c_uint,
    padding: c_uint,
    value: [c_int; 16],
}

/// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG` of HIP 7, which differ in the type of the size.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration<Size> {
    grid: Dim3,
    block: Dim3,
    lds: Size,
    stream: Pointer,
    attributes: *const Attribute,
    count: c_uint,
}

/// # Safety
/// The configuration has as many attributes as it says.
unsafe fn launch_configured<Size: Copy + TryInto<u32> + TryFrom<u32>>(
    given: Option<&Configuration<Size>>,
    function: Pointer,
    call: impl FnOnce(Option<&Configuration<Size>>) -> Status,
) -> Status {
    const COOPERATIVE: c_uint = 2;
    let Some(&given) = given else { return call(None) };
    // SAFETY: as the caller promises.
    let attributes =
        (!given.attributes.is_null()).then(|| unsafe { slice::from_raw_parts(given.attributes, given.count as _) });
    let is_cooperative = attributes.into_iter().flatten().any(|it| it.kind == COOPERATIVE && it.value[0] != 0);
    let judged_lds = given.lds.try_into().ok().filter(|_| is_cooperative);
    judged_lds
        .and_then(|bytes| cooperative::objection(function, given.grid, given.block, bytes as usize))
        .unwrap_or_else(|| {
            launch(function, || call(Some(&Configuration { lds: lds::admit(function, given.lds), ..given })))
        })
}

wrappers! {
    hipLaunchKernel, hipLaunchKernel_spt: (
        function: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, lds: usize, stream: Pointer
    ) => |real| {
        launch(function, || real(function, grid, block, arguments, lds::admit(function, lds), stream))
    }
    hipExtLaunchKernel: (
        function: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, lds: usize, stream: Pointer, start: Pointer,
        stop: Pointer, flags: c_int
    ) => |real| {
        launch(function, || real(function, grid, block, arguments, lds::admit(function, lds), stream, start, stop, flags))
    }
    hipModuleLaunchKernel: (
        function: Pointer, x: c_uint, y: c_uint, z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        lds: c_uint, stream: Pointer, arguments: Pointer, extra: Pointer
    ) => |real| {
        let lds = lds::admit(function, lds);
        launch(function, || real(function, x, y, z, block_x, block_y, block_z, lds, stream, arguments, extra))
    }
    hipExtModuleLaunchKernel,
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j: (
        function: Pointer, x: c_uint, y: c_uint, z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        lds: usize, stream: Pointer, arguments: Pointer, extra: Pointer, start: Pointer, stop: Pointer, flags: c_uint
    ) => |real| {
        let lds = lds::admit(function, lds);
        launch(function, || real(function, x, y, z, block_x, block_y, block_z, lds, stream, arguments, extra, start, stop, flags))
    }
    hipHccModuleLaunchKernel,
    _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_: (
        function: Pointer, x: c_uint, y: c_uint, z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        lds: usize, stream: Pointer, arguments: Pointer, extra: Pointer, start: Pointer, stop: Pointer
    ) => |real| {
        let lds = lds::admit(function, lds);
        launch(function, || real(function, x, y, z, block_x, block_y, block_z, lds, stream, arguments, extra, start, stop))
    }
    hipLaunchKernelExC: (given: Option<&Configuration<usize>>, function: Pointer, arguments: Pointer) => |real| {
        launch_configured(given, function, |admitted| real(admitted, function, arguments))
    }
    hipDrvLaunchKernelEx: (
        given: Option<&Configuration<c_uint>>, function: Pointer, arguments: Pointer, extra: Pointer
    ) => |real| {
        launch_configured(given, function, |admitted| real(admitted, function, arguments, extra))
    }
    hipExtLaunchMultiKernelMultiDevice: (launches: Pointer, count: c_int, flags: c_uint) => |real| {
        launch_any(|| real(launches, count, flags))
    }
    hipLaunchByPtr: (function: Pointer) => |real| {
        launch(function, || real(function))
    }
    hipGraphLaunch, hipGraphLaunch_spt: (graph: Pointer, stream: Pointer) => |real| {
        launch_any(|| real(graph, stream))
    }
}
