//! Holds machine code in pages that can be executed, and no longer written.
//!
//! It calls the kernel directly, since the virtual GPU wraps the C library's `mmap`.

use std::ffi::c_void;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

pub struct Pages {
    start: *mut c_void,
    size: usize,
}

// SAFETY: they never change.
unsafe impl Send for Pages {}

impl Pages {
    pub fn new(code: &[u8]) -> rustix::io::Result<Self> {
        let size = code.len();
        // SAFETY: the pages are new, and hold `size` bytes.
        unsafe {
            let start =
                mmap_anonymous(std::ptr::null_mut(), size, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)?;
            let pages = Self { start, size };
            start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), size);
            mprotect(start, size, MprotectFlags::READ | MprotectFlags::EXEC)?;
            Ok(pages)
        }
    }

    pub fn start(&self) -> *const c_void {
        self.start
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: they are its own. If that fails, they stay.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}
