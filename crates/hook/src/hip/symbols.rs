//! Finds HIP's own functions, and gives ours to programs that open HIP privately, as Triton does.
//!
//! `hipGetProcAddress` calls `dlsym`, so it needs no wrapper of its own.

use std::arch::naked_asm;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use super::{attributes, cooperative, device, functions, launches, lds, modules, occupancy};

/// How the names of the runtimes' files start.
pub const HIP: &str = "libamdhip64";
pub const ROCR: &str = "libhsa-runtime64";

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Each name, and our function for it.
pub type Wrappers = &'static [(&'static str, *const c_void)];

const WRAPPERS: [Wrappers; 8] = [
    attributes::WRAPPERS,
    cooperative::WRAPPERS,
    device::WRAPPERS,
    functions::WRAPPERS,
    launches::WRAPPERS,
    lds::WRAPPERS,
    modules::WRAPPERS,
    occupancy::WRAPPERS,
];

/// Keeps the first address that is found. It takes no lock, since the dynamic loader may hold its own.
fn remembered(cell: &AtomicPtr<c_void>, find: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if cell.load(Ordering::Acquire).is_null() {
        cell.store(find(), Ordering::Release);
    }
    cell.load(Ordering::Acquire)
}

fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: every glibc for this architecture has the function in this version.
    unsafe {
        let find = || libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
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
        (!library.is_null()).then(|| within(library, name))?
    })
}

/// Comes back in two registers.
#[repr(C)]
struct Answer {
    wrapper: *const c_void,
    dlsym: Dlsym,
}

/// The global scope has our functions anyway, and another library's `RTLD_NEXT` must not lead back to them.
unsafe extern "C" fn answer(library: *mut c_void, name: *const c_char) -> Answer {
    let dlsym = real_dlsym();
    // SAFETY: the caller's own arguments.
    let wrapper = unsafe {
        let wanted = CStr::from_ptr(name).to_bytes();
        let mut wrappers = WRAPPERS.into_iter().flatten();
        let is_private = ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&library);
        wrappers.find(|(name, _)| name.as_bytes() == wanted).filter(|_| is_private && !dlsym(library, name).is_null())
    };
    Answer { wrapper: wrapper.map_or(ptr::null(), |&(_, wrapper)| wrapper), dlsym }
}

/// Jumps to the real one, since that tells from its return address whose scope to search.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        "push rdi",
        "push rsi",
        "push rsi", // Aligns the stack.
        "call {answer}",
        "pop rsi",
        "pop rsi",
        "pop rdi",
        "test rax, rax",
        "jz 2f",
        "ret",
        "2: jmp rdx",
        answer = sym answer,
    )
}

/// The program or library that holds `address`.
pub fn library_of(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros are a valid `Dl_info`, and the address is only compared.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}
