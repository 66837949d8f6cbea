//! Finds the real ROCm library: the one that the program would have loaded if waveport's had not taken its name.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::loaded;

/// Tells our libraries, and other copies of them, from the real ones.
#[unsafe(export_name = "waveport_stand_in")]
static STAND_IN: bool = true;

/// It takes no lock, since the dynamic loader may hold its own. Nothing is remembered until the library is found.
pub struct Real {
    /// The name that both libraries have.
    file: &'static str,
    /// The real one's, newest first.
    sonames: &'static [&'static str],
    /// Stands for a function that there is none of.
    fail: extern "C" fn() -> u32,
    scope: c_int,
    handle: AtomicPtr<c_void>,
}

impl Real {
    pub const fn new(file: &'static str, sonames: &'static [&'static str], fail: extern "C" fn() -> u32) -> Self {
        Self { file, sonames, fail, scope: libc::RTLD_LOCAL, handle: AtomicPtr::new(ptr::null_mut()) }
    }

    /// For a stand-in that is preloaded: libraries that wrap its functions look for the real ones in the global scope.
    pub const fn global(mut self) -> Self {
        self.scope = libc::RTLD_GLOBAL;
        self
    }

    /// Loads it if another library has asked for it and got ours. A wheel's libraries ask by the unversioned name.
    pub fn load_if_hidden(&self) -> Option<NonNull<c_void>> {
        self.first_of(loaded::search_paths(self.file))
    }

    fn handle(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.handle.load(Ordering::Acquire))
            .or_else(|| self.first_of(loaded::named(self.file.trim_end_matches(".so"))))
            .or_else(|| self.load_if_hidden())
            .or_else(|| self.first_of(self.sonames.iter().map(PathBuf::from).collect()))
    }

    fn first_of(&self, paths: Vec<PathBuf>) -> Option<NonNull<c_void>> {
        let open = |path: PathBuf| {
            let path = CString::new(path.into_os_string().into_vec()).ok()?;
            // SAFETY: a C string. The library is never closed, so its addresses stay valid.
            let handle = NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | self.scope) })?;
            symbol(handle.as_ptr(), c"waveport_stand_in").is_none().then_some(handle)
        };
        paths.into_iter().find_map(open).inspect(|handle| self.handle.store(handle.as_ptr(), Ordering::Release))
    }

    /// The address of a function whose name ends with a zero byte. Libraries that are preloaded after ours come first.
    pub fn function(&self, name: &str, remembered: &AtomicUsize) -> Option<usize> {
        if let address @ 1.. = remembered.load(Ordering::Acquire) {
            return Some(address);
        }
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        let handle = self.handle()?;
        let address = symbol(libc::RTLD_NEXT, name).or_else(|| symbol(handle.as_ptr(), name))?;
        remembered.store(address, Ordering::Release);
        Some(address)
    }

    /// Binds every function at the first call of any, so that no other thread has to wait for the loader's lock.
    #[doc(hidden)]
    pub fn bind(&self, names: &[&str], addresses: &[AtomicUsize], wanted: usize) -> usize {
        let Some(address) = self.function(names[wanted], &addresses[wanted]) else {
            let (name, real) = (names[wanted].trim_end_matches('\0'), self.sonames.join(" or "));
            waveport_process::messages::show_on_stderr();
            log::error!("`{name}` needs ROCm's {real}, and none that has it was found");
            return self.fail as usize;
        };
        for (name, address) in names.iter().zip(addresses) {
            self.function(name, address);
        }
        address
    }
}

/// Leaves no error behind for the program's next `dlerror`.
fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: an open handle and a C string.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| address.expose_provenance())
    }
}
