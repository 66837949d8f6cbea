//! Makes a HIP launch call return an error if the translator refuses its kernel.

use std::ffi::c_uint;
use std::ptr;

use super::{INVALID_DEVICE_FUNCTION, Pointer, SUCCESS, Status, device, held};
use crate::{hsa, report};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [c_uint; 3]);

/// HIP 7 crashes when it is asked about a kernel for which it has no code.
pub fn if_there_is_code(function: Pointer, call: impl FnOnce() -> Status) -> Status {
    held::lack(function, device::current).map_or_else(call, |reason| {
        report::once(log::Level::Error, format!("cannot launch a kernel: {reason}"));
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
