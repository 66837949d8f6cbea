//! The C functions that load a split binary's code objects through a cache of open archives.

use std::ffi::{c_char, c_void};
use std::slice;

use memmap2::Mmap;
use waveport_container::kpack::{Loader, Marker, Settings};

use crate::boundary::{self, Out, required};
use crate::status::{Status, guard};

#[unsafe(no_mangle)]
pub extern "C" fn kpack_cache_create(out: Out<'_, Box<Loader<Mmap>>>) -> Status {
    guard(|| {
        waveport_process::messages::show_on_stderr();
        required(out)?.write(Box::new(Loader::new(Settings::from_environment(), boundary::map)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kpack_cache_destroy(_: Option<Box<Loader<Mmap>>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_load_code_object(
    cache: Option<&Loader<Mmap>>,
    marker: *const u8,
    binary: *const c_char,
    bundle: u32,
    arches: *const *const c_char,
    arch_count: usize,
    data: Out<'_, *mut c_void>,
    size: Out<'_, usize>,
) -> Status {
    guard(|| {
        if marker.is_null() || arches.is_null() || arch_count == 0 {
            return Err(Status::InvalidArgument);
        }
        let (cache, data, size) = (required(cache)?, required(data)?, required(size)?);
        // SAFETY: `binary` is a string or null, and so is each of the `arch_count` entries of `arches`.
        let (binary, arches) = unsafe {
            let arches = slice::from_raw_parts(arches, arch_count).iter().filter_map(|&arch| boundary::text(arch).ok());
            (boundary::path(binary)?, arches.collect::<Vec<_>>())
        };
        let arches: Vec<&str> = arches.iter().map(AsRef::as_ref).collect();
        // SAFETY: the caller passed a whole marker, and its parser asks for nothing beyond it.
        let marker = Marker::read_each_byte(|offset| unsafe { marker.add(offset).read() })?;
        let object = cache.load(&marker, binary, bundle as usize, &arches)?;
        boundary::hand_over(&object, data, size)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kpack_free_code_object(data: *mut c_void) {
    // SAFETY: it came from `malloc`, or is null.
    unsafe { libc::free(data) }
}
