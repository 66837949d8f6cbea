//! The C functions that open, query and read one kpack archive.

use std::ffi::{CString, c_char, c_void};
use std::path::Path;

use memmap2::Mmap;
use waveport_container::kpack::Archive;

use crate::boundary::{self, Out, required};
use crate::status::{Status, guard};

pub struct Handle {
    archive: Archive<Mmap>,
    arches: Vec<CString>,
    keys: Vec<CString>,
}

impl Handle {
    fn open(path: &Path) -> Result<Self, Status> {
        let archive = Archive::parse(boundary::map(path)?)?;
        let for_c = |name: &str| CString::new(name).map_err(|_| Status::InvalidFormat);
        let arches = archive.arches().iter().map(|arch| for_c(arch)).collect::<Result<_, _>>()?;
        let keys = archive.keys().map(for_c).collect::<Result<_, _>>()?;
        Ok(Self { archive, arches, keys })
    }
}

fn give<T>(value: Option<T>, out: Out<'_, T>) -> Status {
    guard(|| {
        required(out)?.write(required(value)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_open(path: *const c_char, out: Out<'_, Box<Handle>>) -> Status {
    guard(|| {
        // SAFETY: it is a string or null.
        required(out)?.write(Box::new(Handle::open(unsafe { boundary::path(path) }?)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_close(_: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_get_architecture_count(handle: Option<&Handle>, out: Out<'_, usize>) -> Status {
    give(handle.map(|handle| handle.arches.len()), out)
}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_get_binary_count(handle: Option<&Handle>, out: Out<'_, usize>) -> Status {
    give(handle.map(|handle| handle.keys.len()), out)
}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_get_architecture(handle: Option<&Handle>, index: usize, out: Out<'_, *const c_char>) -> Status {
    give(handle.and_then(|handle| Some(handle.arches.get(index)?.as_ptr())), out)
}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_get_binary(handle: Option<&Handle>, index: usize, out: Out<'_, *const c_char>) -> Status {
    give(handle.and_then(|handle| Some(handle.keys.get(index)?.as_ptr())), out)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_get_kernel(
    handle: Option<&Handle>,
    key: *const c_char,
    arch: *const c_char,
    data: Out<'_, *mut c_void>,
    size: Out<'_, usize>,
) -> Status {
    guard(|| {
        // SAFETY: each is a string or null.
        let (key, arch) = unsafe { (boundary::text(key)?, boundary::text(arch)?) };
        let (data, size) = (required(data)?, required(size)?);
        let stored = required(handle)?.archive.get(&key, &arch).ok_or(Status::KernelNotFound)?;
        boundary::hand_over(&stored.read()?, data, size)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_free_kernel(data: *mut c_void) {
    // SAFETY: it came from `malloc`, or is null.
    unsafe { libc::free(data) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_enumerate_architectures(
    path: *const c_char,
    callback: Option<unsafe extern "C" fn(*const c_char, *mut c_void) -> bool>,
    user: *mut c_void,
) -> Status {
    guard(|| {
        let callback = required(callback)?;
        // SAFETY: it is a string or null.
        let handle = Handle::open(unsafe { boundary::path(path) }?)?;
        // SAFETY: the string outlives the call, and `user` is the caller's own.
        handle.arches.iter().all(|arch| unsafe { callback(arch.as_ptr(), user) });
        Ok(())
    })
}
