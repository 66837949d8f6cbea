//! Wraps `mmap` and `munmap`. The wrappers forget managed pages that are unmapped, map another process's buffer from
//! that process's file, and align the runtime's address reservations.
//!
//! They make system calls directly, because allocators call them before `dlsym` can be used.

use std::ffi::{c_int, c_long, c_void};
use std::os::fd::AsRawFd;
use std::{io, ptr};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};
use rustix::io::Errno;

use super::fail;
use crate::buffer::FOREIGN_OFFSETS;
use crate::descriptors::borrow;
use crate::driver::{Driver, is_same_file};
use crate::memory::PAGE;
use crate::stop::{self, Stop};

/// The flags with which ROCr reserves addresses for an allocation, and a guard page before it.
const RESERVATION: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// ROCr takes a buffer whose size is not whole pages for a fragment of a block, and refuses to share it unless the
/// block starts on a multiple of 2 MiB. Here each buffer is its own block.
fn reserve_aligned(size: u64) -> *mut c_void {
    const BLOCK: u64 = 2 << 20;
    let padded = size.checked_next_multiple_of(PAGE).map_or(u64::MAX, |size| size.saturating_add(BLOCK));
    let [protection, flags, file, offset] = [PROT_NONE, RESERVATION, -1, 0].map(c_long::from);
    // SAFETY: the kernel picks unused addresses, and only the ends of those are unmapped.
    unsafe {
        let Ok(low) = u64::try_from(libc::syscall(libc::SYS_mmap, 0_u64, padded, protection, flags, file, offset))
        else {
            return MAP_FAILED;
        };
        let start = (low + PAGE).next_multiple_of(BLOCK) - PAGE;
        for unused in [low..start, start + padded - BLOCK..low + padded].into_iter().filter(|it| !it.is_empty()) {
            libc::syscall(libc::SYS_munmap, unused.start, unused.end - unused.start);
        }
        ptr::with_exposed_provenance_mut(start as usize)
    }
}

fn forget_managed(start: *mut c_void, size: u64) {
    let start = start.addr() as u64;
    let end = start.checked_add(size).and_then(|end| end.checked_next_multiple_of(PAGE));
    let end = end.filter(|&end| end > start && start.is_multiple_of(PAGE));
    if let Some((driver, end)) = Driver::started().zip(end).filter(|(driver, end)| driver.managed.overlaps(start..*end))
        && let Err(error) = stop::on_panic(|| driver.managed.forget(&mut driver.gpu().memory, start..end))
    {
        Stop::failed(format_args!("cannot unmap managed memory at {start:#x}: {error}")).exit();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, size: u64) -> c_int {
    forget_managed(start, size);
    // SAFETY: the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_munmap, start, size) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    start: *mut c_void,
    size: u64,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> *mut c_void {
    let map = |file: c_int, offset: u64| {
        let [protection, flags, file] = [protection, flags, file].map(c_long::from);
        // SAFETY: the caller's own arguments, or another name for the same pages.
        let address = unsafe { libc::syscall(libc::SYS_mmap, start, size, protection, flags, file, offset) };
        ptr::with_exposed_provenance_mut(address as usize)
    };
    // SAFETY: the descriptor is only asked for its identity.
    let is_render_node =
        |driver: &&Driver| unsafe { borrow(file) }.is_ok_and(|it| is_same_file(it, &driver.render_node));
    let is_reservation = start.is_null() && protection == PROT_NONE && flags == RESERVATION && size != 0;
    let mapped = match Driver::started().filter(|_| FOREIGN_OFFSETS.contains(&offset)).filter(is_render_node) {
        Some(driver) => stop::on_panic(|| -> io::Result<_> {
            let buffer = driver.gpu().allocations.pool.foreign(offset).ok_or(Errno::INVAL)?;
            let size = size.checked_next_multiple_of(PAGE).ok_or(Errno::INVAL)?;
            let extent = buffer.extent(offset - buffer.node_offset, size)?;
            Ok(map(extent.file.as_raw_fd(), extent.offset))
        })
        .unwrap_or_else(|error| fail(&error, MAP_FAILED)),
        None if is_reservation && Driver::started().is_some() => reserve_aligned(size),
        None => map(file, offset),
    };
    if mapped != MAP_FAILED {
        forget_managed(mapped, size);
    }
    mapped
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    start: *mut c_void,
    size: u64,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> *mut c_void {
    // SAFETY: the same function under its other name.
    unsafe { mmap(start, size, protection, flags, file, offset) }
}
