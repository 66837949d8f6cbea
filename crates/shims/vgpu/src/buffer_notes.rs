//! Exports the functions with which the intercept library tells the checker of HIP's allocations.

#![expect(unsafe_code, reason = "exports C functions, and walks the stack")]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, mem, ptr, slice};

use waveport_check::{AllocationKind, Caller, Checker};

use crate::driver::Driver;
use crate::stop;

/// The first words of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const libc::c_char,
}

fn caller(return_address: *const c_void) -> Option<Caller> {
    const RTLD_DL_LINKMAP: c_int = 2;
    // SAFETY: zeros are a valid `Dl_info`, and on success the loader gives a map with a name.
    unsafe {
        let (mut info, mut map) = (mem::zeroed(), ptr::null_mut::<c_void>());
        let is_found = libc::dladdr1(return_address, &mut info, &mut map, RTLD_DL_LINKMAP) != 0;
        let LinkMap { bias, name } = map.cast::<LinkMap>().as_ref().filter(|_| is_found)?;
        let name = OsStr::from_bytes(CStr::from_ptr(*name).to_bytes());
        let file = if name.is_empty() { env::current_exe().ok()? } else { PathBuf::from(name) };
        Some(Caller { file, address: (return_address.addr() as u64).wrapping_sub(bias + 1) })
    }
}

/// # Safety
/// `stack` holds `depth` return addresses.
unsafe fn callers(stack: *const *const c_void, depth: usize) -> Vec<Caller> {
    // SAFETY: as the caller promises.
    let callers = unsafe { slice::from_raw_parts(stack, depth) }.iter().filter_map(|&address| caller(address));
    callers.skip_while(|caller| caller.file.ends_with("libhotswap_intercept.so")).collect()
}

fn with_checker(tell: impl FnOnce(&mut Checker)) {
    stop::on_panic(|| Driver::started()?.gpu().checking.as_mut().map(|checking| tell(&mut checking.checker)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_vgpu_allocated(
    start: u64,
    size: u64,
    padding: u64,
    is_host_visible: bool,
    stack: *const *const c_void,
    depth: usize,
) {
    let kind = if is_host_visible { AllocationKind::HostVisible } else { AllocationKind::Device };
    // SAFETY: the intercept library passes its own array.
    let callers = unsafe { callers(stack, depth) };
    with_checker(|checker| checker.allocate(start, size, padding, kind, callers));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_vgpu_freed(start: u64, stack: *const *const c_void, depth: usize) {
    // SAFETY: the intercept library passes its own array.
    let callers = unsafe { callers(stack, depth) };
    with_checker(|checker| checker.free(start, callers));
}

#[unsafe(no_mangle)]
extern "C" fn waveport_vgpu_released(start: u64, size: u64) {
    with_checker(|checker| checker.forget(start..start.saturating_add(size)));
}
