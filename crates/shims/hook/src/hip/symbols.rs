//! Finds the real HIP and ROCr functions that this library's wrappers hide.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
pub use waveport::sources::HIP;

/// How the name of ROCr's file starts.
pub const ROCR: &str = "libhsa-runtime64";

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Each name, and our function for it.
pub type Wrappers = &'static [(&'static str, *const c_void)];

/// Keeps the first address that is found. It takes no lock, since the dynamic loader may hold its own.
fn remembered(cell: &AtomicPtr<c_void>, find: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if cell.load(Ordering::Acquire).is_null() {
        cell.store(find(), Ordering::Release);
    }
    cell.load(Ordering::Acquire)
}

pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: every glibc for this architecture has the function in this version.
    unsafe {
        let within = |scope| libc::dlvsym(scope, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
        // Unless this library is preloaded, the C library may come before it.
        let find =
            || Some(within(libc::RTLD_NEXT)).filter(|it| !it.is_null()).unwrap_or_else(|| within(libc::RTLD_DEFAULT));
        mem::transmute::<*mut c_void, Dlsym>(remembered(&ADDRESS, find))
    }
}

pub struct Real {
    /// Ends with a zero byte.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Real {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    pub fn address(&self) -> Option<*mut c_void> {
        let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
        let library = if self.name.starts_with("hsa_") { ROCR } else { HIP };
        let find = || within(libc::RTLD_NEXT, name).or_else(|| in_library(library, name)).unwrap_or(ptr::null_mut());
        Some(remembered(&self.address, find)).filter(|address| !address.is_null())
    }
}

fn within(library: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: a valid handle and a C string.
    Some(unsafe { real_dlsym()(library, name.as_ptr()) }).filter(|address| !address.is_null())
}

pub fn is_named(path: &CStr, start: &str) -> bool {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(start.as_bytes()))
}

/// Also looks outside the global scope. It keeps the library loaded, so that the address stays valid.
pub fn in_library(start: &str, name: &CStr) -> Option<*mut c_void> {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a named library, and `paths` is the variable below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*library).dlpi_name).to_owned()) };
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: as `visit` expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut paths).cast()) };
    paths.iter().filter(|path| is_named(path, start)).find_map(|path| {
        // SAFETY: a library that is already loaded.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        let address = (!library.is_null()).then(|| within(library, name))??;
        let base = |address| library_of(address).map(|info| info.dli_fbase);
        if base(address) != base(in_library as *const c_void) {
            return Some(address);
        }
        // A ported HIP has this library as its auxiliary, which comes first. Only HIP's own symbols have versions.
        let version = version_of(name, path)?;
        // SAFETY: a valid handle and C strings.
        Some(unsafe { libc::dlvsym(library, name.as_ptr(), version.as_ptr()) }).filter(|address| !address.is_null())
    })
}

/// The version under which a library's file defines a symbol.
fn version_of(name: &CStr, path: &CStr) -> Option<CString> {
    // SAFETY: the loader has mapped the same file.
    let bytes = unsafe { Mmap::map(&File::open(OsStr::from_bytes(path.to_bytes())).ok()?) }.ok()?;
    let elf = ElfFile64::<LittleEndian>::parse(&*bytes).ok()?;
    let symbol = elf.dynamic_symbols().find(|it| it.is_definition() && it.name_bytes() == Ok(name.to_bytes()))?;
    let versions = elf.elf_section_table().versions(LittleEndian, &*bytes).ok()??;
    CString::new(versions.version(versions.version_index(LittleEndian, symbol.index())).ok()??.name()).ok()
}

/// The program or library that holds `address`.
pub fn library_of(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros are a valid `Dl_info`, and the address is only compared.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}
