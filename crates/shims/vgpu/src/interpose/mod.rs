//! Wraps the C library's functions through which programs reach the GPU driver. Calls that do not concern the driver
//! are passed on to the C library.
//!
//! `open` and `ioctl` are variadic, but the platform's calling convention passes variadic arguments like any others.

#![expect(unsafe_code, reason = "stands in for functions of the C library")]

mod files;
mod mappings;

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

pub use self::files::open_render_node;
use crate::descriptors::borrow;
use crate::driver::{Driver, is_same_file};
use crate::{ioctl as calls, stop};

/// The definition that ours hides.
macro_rules! next {
    ($name:literal as $signature:ty) => {
        next!(@ $name.as_ptr(), $signature)
    };
    (@ $name:expr, $signature:ty) => {{
        use std::ffi::c_void;
        use std::sync::atomic::{AtomicPtr, Ordering};
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        if NEXT.load(Ordering::Relaxed).is_null() {
            NEXT.store($crate::interpose::next_definition($name), Ordering::Relaxed);
        }
        std::mem::transmute::<*mut c_void, $signature>(NEXT.load(Ordering::Relaxed))
    }};
}
pub(crate) use next;

/// # Safety
/// `name` is a C string.
pub(crate) unsafe fn next_definition(name: *const std::ffi::c_char) -> *mut std::ffi::c_void {
    // SAFETY: C strings.
    unsafe {
        // An older glibc's `dlsym` finds the first `realpath`, which cannot allocate its result. No other function here
        // has two versions.
        match std::ffi::CStr::from_ptr(name) == c"realpath" {
            true => libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.3".as_ptr()),
            false => libc::dlsym(libc::RTLD_NEXT, name),
        }
    }
}

fn fail<T>(error: &io::Error, result: T) -> T {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    result
}

pub fn descriptor(file: io::Result<File>) -> c_int {
    file.map_or_else(|error| fail(&error, -1), File::into_raw_fd)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    const DRIVER_LETTER: u8 = b'K';
    let [number, letter, ..] = request.to_le_bytes();
    // SAFETY: the caller's own arguments, of which the last is the one for `request`.
    unsafe {
        let is_ours =
            |driver: &&Driver| letter == DRIVER_LETTER && borrow(file).is_ok_and(|it| is_same_file(it, &driver.node));
        match Driver::started().filter(is_ours) {
            Some(driver) => {
                stop::on_panic(|| calls::serve(driver, number, argument)).map_or_else(|error| fail(&error, -1), |()| 0)
            }
            None => next!(c"ioctl" as unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int)(file, request, argument),
        }
    }
}
