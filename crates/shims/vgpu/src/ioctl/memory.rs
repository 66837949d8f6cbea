//! Serves the KFD ioctls that allocate, map and share memory.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::IntoRawFd;

use rustix::io::Errno;

use super::array;
use crate::allocations::Pages;
use crate::buffer::{Description, Ticket};
use crate::descriptors::borrow;
use crate::driver::{Driver, Gpu};
use crate::managed::Attribute;
use crate::memory::{PAGE, check_mapped};

const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const SVM: u8 = 0x20;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const IPC_IMPORT_HANDLE: u8 = 0x80;
const IPC_EXPORT_HANDLE: u8 = 0x81;

#[repr(C)]
struct Allocate {
    address: u64,
    size: u64,
    handle: u64,
    /// The host's address of pages to pin. For other memory it returns the offset in the render node.
    offset: u64,
    gpu: u32,
    flags: u32,
}

#[repr(C)]
struct AvailableMemory {
    bytes: u64,
    gpu: u32,
}

#[repr(C)]
struct Map {
    handle: u64,
    gpus: u64,
    count: u32,
    done: u32,
}

#[repr(C)]
struct DmaBufInfo {
    size: u64,
    metadata: u64,
    metadata_size: u32,
    gpu: u32,
    flags: u32,
    file: c_int,
}

#[repr(C)]
struct ImportDmaBuf {
    address: u64,
    handle: u64,
    gpu: u32,
    file: c_int,
}

#[repr(C)]
struct ExportDmaBuf {
    handle: u64,
    flags: u32,
    file: c_int,
}

#[repr(C)]
struct IpcExport {
    handle: u64,
    ticket: Ticket,
    gpu: u32,
    flags: u32,
}

#[repr(C)]
struct IpcImport {
    handle: u64,
    address: u64,
    offset: u64,
    ticket: Ticket,
    gpu: u32,
    flags: u32,
}

/// The attributes follow it.
#[repr(C)]
struct Svm {
    start: u64,
    size: u64,
    operation: u32,
    count: u32,
}

/// # Safety
/// `argument` points to the structure of the call with this number.
pub unsafe fn serve(driver: &Driver, number: u8, argument: *mut c_void) -> io::Result<()> {
    let Gpu { memory, allocations, code, checking, .. } = &mut *driver.gpu();
    // SAFETY: as the caller promises. A program keeps the memory that it pins while the GPU uses it.
    unsafe {
        match number {
            ALLOC_MEMORY_OF_GPU => {
                const USERPTR: u32 = 1 << 2;
                const WRITABLE: u32 = 1 << 31;
                let Allocate { address, size, handle, offset, gpu, flags } = &mut *argument.cast();
                let pages = if *flags & USERPTR != 0 {
                    check_mapped(*offset, *size)?;
                    Pages::Pinned { host: *offset, size: *size }
                } else {
                    let buffer = allocations.pool.allocate(Description { size: *size, gpu: *gpu, flags: *flags })?;
                    *offset = buffer.node_offset;
                    Pages::Buffer(buffer)
                };
                *handle = allocations.add(pages, *address, *flags & WRITABLE != 0);
            }
            FREE_MEMORY_OF_GPU => {
                let freed = allocations.free(memory, *argument.cast())?;
                code.forget(&freed);
                checking.iter_mut().for_each(|checking| checking.unload(&freed));
            }
            MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => {
                let call: &mut Map = &mut *argument.cast();
                if number == MAP_MEMORY_TO_GPU {
                    allocations.lend(memory, call.handle)?;
                }
                call.done = call.count;
            }
            AVAILABLE_MEMORY => {
                let call: &mut AvailableMemory = &mut *argument.cast();
                call.bytes = allocations.pool.available(call.gpu);
            }
            EXPORT_DMABUF => {
                let call: &mut ExportDmaBuf = &mut *argument.cast();
                call.file = allocations.pool.export(&allocations.buffer(call.handle)?)?.into_raw_fd();
            }
            GET_DMABUF_INFO => {
                let call: &mut DmaBufInfo = &mut *argument.cast();
                let Description { size, gpu, flags } = allocations.pool.import(borrow(call.file)?)?.description;
                (call.size, call.gpu, call.flags, call.metadata_size) = (size, gpu, flags, 0);
            }
            IMPORT_DMABUF => {
                let call: &mut ImportDmaBuf = &mut *argument.cast();
                let buffer = allocations.pool.import(borrow(call.file)?)?;
                call.handle = allocations.add(Pages::Buffer(buffer), call.address, true);
            }
            IPC_EXPORT_HANDLE => {
                let call: &mut IpcExport = &mut *argument.cast();
                call.ticket = allocations.pool.issue_ticket(&allocations.buffer(call.handle)?, call.flags)?;
            }
            IPC_IMPORT_HANDLE => {
                let call: &mut IpcImport = &mut *argument.cast();
                let (buffer, flags) = allocations.pool.redeem_ticket(call.ticket)?;
                (call.offset, call.flags) = (buffer.node_offset, flags);
                call.handle = allocations.add(Pages::Buffer(buffer), call.address, true);
            }
            SVM => {
                const SET: u32 = 0;
                let call = argument.cast::<Svm>();
                let Svm { start, size, operation, count } = *call;
                let attributes = array(call.add(1).cast::<Attribute>(), count);
                let end = start.checked_add(size).filter(|_| size != 0 && size.is_multiple_of(PAGE));
                let addresses = start..end.ok_or(Errno::INVAL)?;
                check_mapped(start, size)?;
                if operation == SET {
                    driver.managed.set(memory, addresses, attributes)?;
                } else {
                    driver.managed.get(memory, addresses, attributes)?;
                }
            }
            _ => return Err(Errno::NOTTY.into()),
        }
    }
    Ok(())
}
