//! Finds the file of a loaded code object, for its symbols and source lines. ROCr lists those files for debuggers.

#![expect(unsafe_code, reason = "asks the dynamic loader for a symbol")]

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use percent_encoding::percent_decode_str;

/// Offsets in `struct r_debug` and `struct link_map`.
const FIRST_MAP: u64 = 8;
const MAP_NAME: u64 = 8;
const MAP_NEXT: u64 = 24;
const MAX_MAPS: usize = 1 << 20;
const MAX_FILE_BYTES: u64 = 4 << 30;

/// The address of ROCr's `_amdgpu_r_debug`, or 0.
static LIST: AtomicU64 = AtomicU64::new(0);

/// The GPU's own thread must not call it, since it takes the dynamic loader's lock.
pub fn find_list() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mut paths = Vec::from_iter(
        maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).filter(|it| it.contains("/libhsa-runtime64")),
    );
    paths.dedup();
    for path in paths.into_iter().filter_map(|path| CString::new(path).ok()) {
        // SAFETY: C strings, and a library that is loaded already.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if !library.is_null() {
                LIST.fetch_max(libc::dlsym(library, c"_amdgpu_r_debug".as_ptr()).addr() as u64, Relaxed);
                libc::dlclose(library);
            }
        }
    }
}

/// That of the code object which is loaded at `base`. Other threads may change the list, so it is read as a file.
pub fn read(base: u64) -> Option<Vec<u8>> {
    let memory = File::open("/proc/self/mem").ok()?;
    let word = |address: u64| {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_le_bytes(bytes))
    };
    let maps = std::iter::successors(word(LIST.load(Relaxed) + FIRST_MAP), |map| word(map.checked_add(MAP_NEXT)?));
    let map = maps.take(MAX_MAPS).filter(|&map| word(map) == Some(base)).last()?;
    let mut name = vec![0; 4 * libc::PATH_MAX as usize];
    memory.read_at(&mut name, word(map + MAP_NAME)?).ok()?;

    // It is `file://PATH` or `memory://PID`, with `#offset=N&size=N` unless it is a whole file.
    let uri = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
    let (place, range) = uri.split_once('#').unwrap_or((uri, ""));
    let number = |key: &str| {
        let text = range.split('&').find_map(|field| field.strip_prefix(key))?;
        text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
    };
    let file = match place.strip_prefix("file://") {
        Some(path) => File::open(OsStr::from_bytes(&Vec::from_iter(percent_decode_str(path)))).ok()?,
        None => memory,
    };
    let size = number("size=").or_else(|| Some(file.metadata().ok()?.len())).filter(|&size| size <= MAX_FILE_BYTES)?;
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, number("offset=").unwrap_or(0)).ok().map(|()| bytes)
}
