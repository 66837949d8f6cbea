//! Wraps `dlsym`, so that programs that open HIP with `dlopen`, as Triton does, also get this library's wrappers.
//!
//! `hipGetProcAddress` calls `dlsym`, so it needs no wrapper of its own.

use super::symbols::{Dlsym, Wrappers, real_dlsym};
use super::{attributes, cooperative, device, functions, launches, lds, modules, occupancy};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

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
