//! Wraps each HIP function that gives a handle for a kernel, and records which code the handle belongs to.

use std::ffi::{c_char, c_uint};
use std::ptr;

use super::{Pointer, SUCCESS, Status, held};

/// # Safety
/// `status` is that of the call that was to fill `function`.
unsafe fn note(status: Status, parent: Pointer, function: *mut Pointer) -> Status {
    // SAFETY: HIP has just written the handle. It keeps the name for as long as the kernel.
    unsafe {
        if let Some(function) = (status == SUCCESS).then(|| *function).filter(|function| !function.is_null()) {
            let name = real!(hipKernelNameRef(function: Pointer) -> *const c_char);
            held::add_part(parent, function, name.unwrap_or(ptr::null()));
        }
    }
    status
}

wrappers! {
    hipModuleGetFunction, hipLibraryGetKernel: (function: *mut Pointer, parent: Pointer, name: *const c_char) => |real| {
        note(real(function, parent, name), parent, function)
    }
    hipGetFuncBySymbol, hipKernelGetFunction: (function: *mut Pointer, other_handle: Pointer) => |real| {
        note(real(function, other_handle), other_handle, function)
    }
    hipLibraryEnumerateKernels: (kernels: *mut Pointer, room: c_uint, library: Pointer) => |real| {
        let (status, mut total) = (real(kernels, room, library), 0);
        if status == SUCCESS {
            let count = &raw mut total;
            real!(hipLibraryGetKernelCount(count: *mut c_uint, library: Pointer) -> Status);
        }
        (0..room.min(total) as usize).for_each(|index| _ = note(status, library, kernels.add(index)));
        status
    }
    hipLibraryGetModule: (module: *mut Pointer, library: Pointer) => |real| {
        let status = real(module, library);
        if status == SUCCESS {
            held::add_part(library, *module, ptr::null());
        }
        status
    }
}

export!(register as __hipRegisterFunction(
    module: Pointer, stub: Pointer, symbol: Pointer, name: *const c_char, threads: c_uint, thread: Pointer,
    block: Pointer, block_size: Pointer, grid_size: Pointer, wave_size: Pointer
) -> ());

#[expect(clippy::too_many_arguments, reason = "they are HIP's")]
unsafe fn register(
    module: Pointer,
    stub: Pointer,
    symbol: Pointer,
    name: *const c_char,
    threads: c_uint,
    thread: Pointer,
    block: Pointer,
    block_size: Pointer,
    grid_size: Pointer,
    wave_size: Pointer,
) {
    held::add_part(module, stub, name);
    // SAFETY: the caller's own arguments.
    unsafe {
        real!(__hipRegisterFunction(
            module: Pointer, stub: Pointer, symbol: Pointer, name: *const c_char, threads: c_uint, thread: Pointer,
            block: Pointer, block_size: Pointer, grid_size: Pointer, wave_size: Pointer
        ) -> ())
    };
}
