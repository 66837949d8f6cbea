//! Borrows the file descriptors that a program passes to the driver.

#![expect(unsafe_code, reason = "takes descriptors from C")]

use std::ffi::c_int;
use std::os::fd::BorrowedFd;

use rustix::io::Errno;

/// # Safety
/// The program does not close `file` during its own call.
pub unsafe fn borrow<'a>(file: c_int) -> Result<BorrowedFd<'a>, Errno> {
    // SAFETY: as the caller promises.
    if file < 0 { Err(Errno::BADF) } else { Ok(unsafe { BorrowedFd::borrow_raw(file) }) }
}
