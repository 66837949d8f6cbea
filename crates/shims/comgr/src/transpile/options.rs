//! Reads the two versions of the C struct of translation options.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use waveport_cache::Cache;

use crate::boundary::{Status, required, string};

const CACHE_DISABLE: u64 = 1 << 0;
const CACHE_READONLY: u64 = 1 << 1;
const USE_OPT_LEVEL: u64 = 1 << 4;
const USE_KERNEL_NAME: u64 = 1 << 5;
const V1_FLAGS: u64 = 0xf;
const V2_FLAGS: u64 = V1_FLAGS | USE_OPT_LEVEL | USE_KERNEL_NAME;
const MAX_OPT_LEVEL: u32 = 3;

#[repr(C)]
struct Shared {
    cache_directory: *const c_char,
    cache_skip_kernels: *const c_char,
    _rules_path: *const c_char,
    flags: u64,
}

#[repr(C)]
pub struct V1 {
    size: usize,
    shared: Shared,
}

#[repr(C)]
pub struct V2 {
    version: u32,
    shared: Shared,
    kernel_name: *const c_char,
    opt_level: u32,
}

#[derive(Default)]
pub struct Options {
    pub cache: Option<Cache>,
    /// Comma-separated.
    pub uncached_kernels: String,
    pub kernel: Option<String>,
}

impl Options {
    pub unsafe fn from_v1(options: *const V1) -> Result<Self, Status> {
        if options.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the first field says whether there are the others.
        unsafe {
            required(((*options).size >= size_of::<V1>()).then_some(()), "options' size")?;
            Self::read(&(*options).shared, V1_FLAGS)
        }
    }

    pub unsafe fn from_v2(options: *const V2) -> Result<Self, Status> {
        if options.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the first field says whether there are the others, and a flag whether the name is set.
        unsafe {
            required(((*options).version == 2).then_some(()), "options' version")?;
            let has = |flag| (*options).shared.flags & flag != 0;
            required((!has(USE_OPT_LEVEL) || (*options).opt_level <= MAX_OPT_LEVEL).then_some(()), "opt_level")?;
            let name = || string((*options).kernel_name).to_str().ok().filter(|name| !name.is_empty());
            let kernel = has(USE_KERNEL_NAME).then(|| required(name(), "kernel_name")).transpose()?;
            Ok(Self { kernel: kernel.map(str::to_owned), ..Self::read(&(*options).shared, V2_FLAGS)? })
        }
    }

    unsafe fn read(shared: &Shared, known_flags: u64) -> Result<Self, Status> {
        required((shared.flags & !known_flags == 0).then_some(()), "set of flags")?;
        // SAFETY: each is a string or null.
        let [folder, uncached] = [shared.cache_directory, shared.cache_skip_kernels].map(|it| unsafe { string(it) });
        let cache = (!folder.is_empty() && shared.flags & CACHE_DISABLE == 0).then(|| {
            Cache::at(OsStr::from_bytes(folder.to_bytes()).into()).read_only(shared.flags & CACHE_READONLY != 0)
        });
        Ok(Self { cache, uncached_kernels: uncached.to_string_lossy().into_owned(), kernel: None })
    }
}
