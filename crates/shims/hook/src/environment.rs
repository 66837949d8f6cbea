//! Sets an environment variable while other threads may read the environment, as they can when a program opens this
//! library with `dlopen`.

#![expect(unsafe_code, reason = "changes the C library's environment")]

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// `setenv` may free the list that a reader is walking, so this publishes a new list.
pub fn set(name: &str, value: &str) {
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return };
    let entry: &CStr = Box::leak(entry.into_boxed_c_str());
    let name = &entry.to_bytes()[..=name.len()];
    let with_entry = |old: *mut *const c_char| {
        // SAFETY: unless it is null, the list holds C strings up to a null pointer.
        let entries = (0..).map_while(|at| unsafe {
            (!old.is_null() && !(*old.add(at)).is_null()).then(|| CStr::from_ptr(*old.add(at)))
        });
        let mut new = Vec::from_iter(entries);
        if new.contains(&entry) {
            return None;
        }
        new.retain(|other| !other.to_bytes().starts_with(name));
        Some(Vec::from_iter(new.iter().chain([&entry]).map(|it| it.as_ptr()).chain([ptr::null()])).leak().as_mut_ptr())
    };
    // SAFETY: the C library takes any such list, and never frees one that is not its own.
    _ = unsafe { environ.fetch_update(Ordering::AcqRel, Ordering::Acquire, with_entry) };
}
