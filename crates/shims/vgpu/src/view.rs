//! Maps buffers a second time for the virtual GPU, since the runtime's mapping may be unreadable or be unmapped first.
//!
//! It makes system calls directly, because this library's `mmap` and `munmap` may take a lock that the caller holds.

#![expect(unsafe_code, reason = "maps memory that the program shares")]

use std::ffi::c_long;
use std::fs::File;
use std::os::fd::AsRawFd;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE};
use rustix::io::{Errno, Result};

/// Whole pages of a file.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub file: &'a File,
    pub offset: u64,
    pub size: u64,
}

pub struct View {
    pub start: u64,
    pub size: u64,
}

impl View {
    /// Maps the extents one after another.
    pub fn new(extents: &[Extent<'_>]) -> Result<Self> {
        let size = extents.iter().map(|extent| extent.size).sum();
        // SAFETY: the kernel picks unused addresses.
        let start = unsafe { map(0, size, [PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1], 0) }?;
        let view = Self { start, size };
        let mut address = start;
        for &Extent { file, offset, size } in extents {
            // SAFETY: it replaces only a part of the reservation above.
            unsafe { map(address, size, [PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.as_raw_fd()], offset) }?;
            address += size;
        }
        Ok(view)
    }
}

unsafe fn map(address: u64, size: u64, arguments: [i32; 3], offset: u64) -> Result<u64> {
    let [protection, flags, file] = arguments.map(c_long::from);
    // SAFETY: the caller owns any fixed address.
    let start = unsafe { libc::syscall(libc::SYS_mmap, address, size, protection, flags, file, offset) };
    u64::try_from(start).map_err(|_| Errno::NOMEM)
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view owns these pages.
        unsafe { libc::syscall(libc::SYS_munmap, self.start, self.size) };
    }
}
