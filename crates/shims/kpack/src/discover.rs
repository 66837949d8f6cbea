//! Finds the file that is mapped at an address.

use std::ffi::{c_char, c_void};

use waveport_container::kpack::mapped_file;

use crate::boundary::Out;
use crate::status::{Status, guard};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_discover_binary_path(
    address: *const c_void,
    path: *mut c_char,
    capacity: usize,
    offset: Out<'_, usize>,
) -> Status {
    guard(|| {
        if address.is_null() || path.is_null() || capacity == 0 {
            return Err(Status::InvalidArgument);
        }
        if !cfg!(target_os = "linux") {
            return Err(Status::NotImplemented);
        }
        let (file, file_offset) = mapped_file(address.addr()).ok_or(Status::PathDiscoveryFailed)?;
        if file.len() >= capacity {
            return Err(Status::InvalidArgument);
        }
        // SAFETY: the buffer has room for the name and its NUL.
        unsafe { path.cast::<u8>().copy_from_nonoverlapping([&file[..], b"\0"].concat().as_ptr(), file.len() + 1) };
        if let Some(offset) = offset {
            offset.write(file_offset);
        }
        Ok(())
    })
}
