//! Converts strings, paths and results between C and Rust, and maps files into memory.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

use memmap2::Mmap;

use crate::status::Status;

/// A pointer through which C gets a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn required<T>(pointer: Option<T>) -> Result<T, Status> {
    pointer.ok_or(Status::InvalidArgument)
}

unsafe fn string<'a>(pointer: *const c_char) -> Result<&'a CStr, Status> {
    // SAFETY: it is a string unless it is null.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))
}

pub unsafe fn text<'a>(pointer: *const c_char) -> Result<Cow<'a, str>, Status> {
    // SAFETY: it is a string or null.
    Ok(unsafe { string(pointer) }?.to_string_lossy())
}

pub unsafe fn path<'a>(pointer: *const c_char) -> Result<&'a Path, Status> {
    // SAFETY: it is a string or null.
    let string = unsafe { string(pointer) }?;
    #[cfg(unix)]
    let name = <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(string.to_bytes());
    #[cfg(not(unix))]
    let name = OsStr::new(required(string.to_str().ok())?);
    Ok(Path::new(name))
}

/// Gives C a copy from `malloc`, which some callers free themselves.
pub fn hand_over(
    bytes: &[u8],
    data: &mut MaybeUninit<*mut c_void>,
    size: &mut MaybeUninit<usize>,
) -> Result<(), Status> {
    // SAFETY: any size may be asked for.
    let block = unsafe { libc::malloc(bytes.len().max(1)) };
    if block.is_null() {
        return Err(Status::OutOfMemory);
    }
    // SAFETY: the block is new, and large enough.
    unsafe { block.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    data.write(block);
    size.write(bytes.len());
    Ok(())
}

pub fn map(path: &Path) -> io::Result<Mmap> {
    // Before opening, which would wait for a FIFO's writer.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() == 0 {
        return Err(io::Error::other("it is empty or not a regular file"));
    }
    // SAFETY: like the library that it belongs to, an installed archive is replaced, never changed in place.
    unsafe { Mmap::map(&File::open(path)?) }
}
