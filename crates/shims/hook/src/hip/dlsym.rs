//! Wraps `dlsym`, so that programs that open HIP with `dlopen`, as Triton does, also get this library's wrappers.
//! It wraps `hipGetProcAddress` for the same reason.

use super::symbols::{Dlsym, HIP, Wrappers, is_named, library_of, real_dlsym};
use super::{
    Pointer, SUCCESS, allocations, attributes, cooperative, device, functions, launches, lds, modules, occupancy,
};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

const ALL_WRAPPERS: [Wrappers; 9] = [
    allocations::WRAPPERS,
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

fn wrapper_named(name: &CStr) -> Option<*const c_void> {
    let mut wrappers = ALL_WRAPPERS.into_iter().chain([WRAPPERS]).flatten();
    wrappers.find(|(own, _)| own.as_bytes() == name.to_bytes()).map(|&(_, wrapper)| wrapper)
}

/// The name of the function at this address, if it is one of HIP's.
fn name_in_hip(address: Pointer) -> Option<&'static CStr> {
    let found = library_of(address).filter(|it| !it.dli_fname.is_null() && !it.dli_sname.is_null())?;
    // SAFETY: the dynamic loader gives C strings, and HIP stays loaded.
    unsafe { is_named(CStr::from_ptr(found.dli_fname), HIP).then(|| CStr::from_ptr(found.dli_sname)) }
}

/// In the global scope another library's wrapper may come first, and its `RTLD_NEXT` must not lead back to ours.
unsafe extern "C" fn answer(library: *mut c_void, name: *const c_char) -> Answer {
    let dlsym = real_dlsym();
    // SAFETY: the caller's own arguments.
    let wrapper = unsafe {
        wrapper_named(CStr::from_ptr(name)).filter(|_| match library {
            libc::RTLD_NEXT => false,
            libc::RTLD_DEFAULT => name_in_hip(dlsym(library, name)).is_some(),
            _ => !dlsym(library, name).is_null(),
        })
    };
    Answer { wrapper: wrapper.unwrap_or(ptr::null()), dlsym }
}

wrappers! {
    hipGetProcAddress: (name: *const c_char, found: *mut Pointer, version: c_int, flags: u64, outcome: Pointer) => |real| {
        let status = real(name, found, version, flags, outcome);
        if status == SUCCESS && let Some(wrapper) = name_in_hip(*found).and_then(wrapper_named) {
            *found = wrapper.cast_mut();
        }
        status
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!("jmp {}", sym waveport_dlsym)
}

/// Jumps to the real one, since that tells from its return address whose scope to search.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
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
