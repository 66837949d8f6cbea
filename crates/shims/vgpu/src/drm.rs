//! Replaces the libdrm functions that ROCr calls, since the real ones would dereference the virtual GPU's handles.
//!
//! A device handle points to the GPU's `Model`. A buffer handle is the number of an allocation that has no address.

#![expect(unsafe_code, reason = "stands in for functions of libdrm")]

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::{io, ptr};

use rustix::io::Errno;

use crate::allocations::Pages;
use crate::clock::CLOCK_HZ;
use crate::descriptors::borrow;
use crate::driver::{Driver, Gpu, is_same_file};
use crate::interpose::{self, next};
use crate::model::{self, Model};
use crate::{buffer, memory, stop};

/// The start of `struct amdgpu_gpu_info`, up to the last field that ROCr reads.
#[repr(C)]
struct GpuInfo {
    chip: [u32; 3],
    family: u32,
    flags_and_clocks: [u64; 3],
    layout: [u32; 8],
    counter_khz: u32,
}

/// `struct amdgpu_bo_metadata`, which the driver only stores.
type Metadata = [u8; 280];

/// `struct amdgpu_bo_info`.
#[repr(C)]
struct BufferInfo {
    size: u64,
    alignment: u64,
    heap: u32,
    flags: u64,
    metadata: Metadata,
}

/// `enum amdgpu_bo_handle_type`.
const KMS_HANDLE: c_int = 1;
const DMA_BUF: c_int = 2;

/// libdrm returns a negative error number.
fn status(call: impl FnOnce(&mut Gpu) -> io::Result<()>) -> c_int {
    let result = stop::on_panic(|| call(&mut Driver::started().ok_or(Errno::NODEV)?.gpu()));
    result.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EIO), |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: u32) -> c_int {
    stop::on_panic(|| interpose::descriptor(interpose::open_render_node(minor)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmClose(file: c_int) -> c_int {
    // SAFETY: the caller gives up the descriptor.
    unsafe { libc::close(file) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    file: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut *const Model,
) -> c_int {
    status(|_| {
        // SAFETY: the caller's descriptor, and its places for the three results.
        unsafe {
            let model = model::with_render_minor(rustix::fs::tell(borrow(file)?)? as u32).ok_or(Errno::NODEV)?;
            (*major, *minor, *device) = (3, 57, model);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: *const Model) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_device: *const Model) -> c_int {
    Driver::started().map_or(-1, |driver| driver.render_node.as_raw_fd())
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: *const Model) -> *const c_char {
    model::NAME.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(device: &Model, info: *mut GpuInfo) -> c_int {
    let counter_khz = (CLOCK_HZ / 1000) as u32;
    let known = GpuInfo {
        chip: [0; 3],
        family: device.processor.driver_family(),
        flags_and_clocks: [0; 3],
        layout: [0; 8],
        counter_khz,
    };
    // SAFETY: the caller passes a whole `amdgpu_gpu_info`.
    unsafe { info.write(known) };
    0
}

/// The result is the buffer's handle and its size.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_import(_device: *const Model, kind: c_int, file: c_int, result: *mut [u64; 2]) -> c_int {
    status(|Gpu { allocations, .. }| {
        if kind != DMA_BUF {
            return Err(Errno::PERM.into());
        }
        // SAFETY: the caller's descriptor, and its place for the result.
        unsafe {
            let buffer = allocations.pool.import(borrow(file)?)?;
            let size = buffer.description.size;
            result.write([allocations.add(Pages::Buffer(buffer), 0, true), size]);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_export(handle: u64, kind: c_int, result: *mut u32) -> c_int {
    status(|Gpu { allocations, .. }| {
        let buffer = allocations.buffer(handle)?;
        let exported = match kind {
            KMS_HANDLE => u32::try_from(handle).map_err(|_| Errno::NOSPC)?,
            DMA_BUF => allocations.pool.export(&buffer)?.into_raw_fd().cast_unsigned(),
            _ => return Err(Errno::PERM.into()),
        };
        // SAFETY: the caller's place for the result.
        unsafe { result.write(exported) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(handle: u64) -> c_int {
    status(|Gpu { memory, allocations, .. }| Ok(allocations.free(memory, handle).map(drop)?))
}

/// libdrm ignores the flags too, and maps for reading and writing.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(handle: u64, offset: u64, size: u64, address: u64, _flags: u64, operation: u32) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    status(|Gpu { memory, allocations, .. }| {
        let size = size.checked_next_multiple_of(memory::PAGE).ok_or(Errno::INVAL)?;
        Ok(match operation {
            MAP => allocations.map(memory, handle, address, offset, size),
            UNMAP => allocations.unmap(memory, handle, address),
            _ => Err(Errno::INVAL),
        }?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_cpu_map(handle: u64, result: *mut *mut c_void) -> c_int {
    status(|gpu| {
        let start = gpu.allocations.map_for_host(handle)?;
        // SAFETY: the caller's place for the result.
        unsafe { result.write(ptr::with_exposed_provenance_mut(start as usize)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(handle: u64, metadata: &Metadata) -> c_int {
    status(|gpu| gpu.allocations.buffer(handle)?.set_metadata(metadata))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_query_info(handle: u64, result: *mut BufferInfo) -> c_int {
    const GTT_HEAP: u32 = 2;
    const VRAM_HEAP: u32 = 4;
    status(|gpu| {
        let buffer = gpu.allocations.buffer(handle)?;
        let heap = if buffer.description.flags & buffer::VRAM != 0 { VRAM_HEAP } else { GTT_HEAP };
        let size = buffer.description.size;
        let mut info = BufferInfo { size, alignment: memory::PAGE, heap, flags: 0, metadata: [0; _] };
        buffer.metadata(&mut info.metadata)?;
        // SAFETY: the caller's place for the result.
        unsafe { result.write(info) };
        Ok(())
    })
}

/// ROCr asks through this call for the offset at which the host maps a buffer.
#[unsafe(no_mangle)]
unsafe extern "C" fn drmCommandWriteRead(file: c_int, command: c_ulong, data: *mut c_void, size: c_ulong) -> c_int {
    const GEM_MMAP: c_ulong = 1;
    type Next = unsafe extern "C" fn(c_int, c_ulong, *mut c_void, c_ulong) -> c_int;
    // SAFETY: the caller's own arguments. The command's data is a union of the handle and the offset.
    unsafe {
        let is_ours = |driver: &Driver| borrow(file).is_ok_and(|file| is_same_file(file, &driver.render_node));
        match command {
            _ if !Driver::started().is_some_and(is_ours) => {
                // libdrm may be loaded where only its own user finds it.
                next!(c"drmCommandWriteRead" as Option<Next>)
                    .map_or(-libc::ENOSYS, |next| next(file, command, data, size))
            }
            GEM_MMAP => status(|gpu| {
                *data.cast() = gpu.allocations.buffer((*data.cast::<u32>()).into())?.node_offset;
                Ok(())
            }),
            _ => -libc::EINVAL,
        }
    }
}
