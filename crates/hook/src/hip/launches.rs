//! Turns a refused kernel into a HIP error from the call that launched it.

use std::ffi::{c_int, c_uint};
use std::{ptr, slice};

use super::{INVALID_DEVICE_FUNCTION, Pointer, SUCCESS, Status, cooperative, device, held, lds};
use crate::{hsa, report};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [c_uint; 3]);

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

/// HIP 7 crashes when it is asked about a kernel for which it has no code.
pub fn if_there_is_code(function: Pointer, call: impl FnOnce() -> Status) -> Status {
    held::lack(function, device::current).map_or_else(call, |reason| {
        report::once(format!("error: cannot launch a kernel: {reason}\n"));
        fail()
    })
}

pub fn launch(function: Pointer, call: impl FnOnce() -> Status) -> Status {
    if_there_is_code(function, || launch_any(call))
}

pub fn launch_any(call: impl FnOnce() -> Status) -> Status {
    if is_tool_missing() {
        hsa::report_missing_tool();
        return fail();
    }
    hsa::catching_refusals(call).unwrap_or_else(fail)
}

fn is_tool_missing() -> bool {
    let flags = 0;
    // SAFETY: it may be called at any time. The launch would start HIP too, and the tool with it.
    let start_hip = || unsafe { real!(hipInit(flags: c_uint) -> Status) };
    !hsa::is_started() && held::any_is_foreign() && start_hip() == Some(SUCCESS) && !hsa::is_started()
}

/// A launch with chevrons reports only through `hipGetLastError`, which a launch of no function sets.
pub fn fail() -> Status {
    let (null, one, lds) = (ptr::null_mut(), Dim3([1; 3]), 0);
    // SAFETY: HIP checks the function first.
    unsafe {
        real!(hipLaunchKernel(null: Pointer, one: Dim3, one: Dim3, null: Pointer, lds: usize, null: Pointer) -> Status)
    };
    INVALID_DEVICE_FUNCTION
}
