//! Reads glibc's list of loaded libraries. It opens none, since that would run constructors out of their order.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{iter, ptr, slice};

const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

/// `struct link_map`, whose address is the library's handle.
#[repr(C)]
struct Library {
    bias: u64,
    path: *const c_char,
    /// Tags and values, up to a tag of 0.
    dynamic: *const [u64; 2],
    next: *const Library,
}

/// `Dl_serinfo` up to its array of folders, and then each `Dl_serpath`: they have one size.
#[repr(C)]
#[derive(Clone, Copy)]
struct SearchEntry {
    size_or_name: usize,
    count_or_flags: c_uint,
}

/// The paths of those whose file names start with `stem`.
pub fn named(stem: &str) -> Vec<PathBuf> {
    collect(&|library| {
        // SAFETY: the loader names every library.
        let path = unsafe { path(library.path) };
        let is_wanted = path.file_name().is_some_and(|name| name.as_bytes().starts_with(stem.as_bytes()));
        is_wanted.then(|| path.to_owned()).into_iter().collect()
    })
}

/// Where the loader looks for `file`, in order, on behalf of each library that needs it.
pub fn search_paths(file: &str) -> Vec<PathBuf> {
    collect(&|library| match library.needs(file) {
        true => library.search_folders().iter().map(|folder| folder.join(file)).collect(),
        false => Vec::new(),
    })
}

fn collect(paths_of: &dyn Fn(&Library) -> Vec<PathBuf>) -> Vec<PathBuf> {
    unsafe extern "C" fn once(_: *mut libc::dl_phdr_info, _: usize, walk: *mut c_void) -> c_int {
        // SAFETY: it is the variable below.
        unsafe { (*walk.cast::<&mut dyn FnMut()>())() };
        1
    }
    let mut paths = Vec::new();
    // SAFETY: the program heads the list, which cannot change during `dl_iterate_phdr`.
    unsafe {
        let program = libc::dlopen(ptr::null(), libc::RTLD_LAZY).cast::<Library>().as_ref();
        let mut walk: &mut dyn FnMut() =
            &mut || paths.extend(iter::successors(program, |library| library.next.as_ref()).flat_map(paths_of));
        libc::dl_iterate_phdr(Some(once), (&raw mut walk).cast());
    }
    paths
}

unsafe fn path<'a>(text: *const c_char) -> &'a Path {
    // SAFETY: the caller passes a C string.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

impl Library {
    fn needs(&self, file: &str) -> bool {
        let values = |wanted| {
            // SAFETY: no entry past the last is read.
            let entries = (0..).map_while(|index| Some(unsafe { *self.dynamic.add(index) }).filter(|it| it[0] != 0));
            entries.filter(move |&[tag, _]| tag == wanted).map(|[_, value]| value)
        };
        let Some(strings) = (!self.dynamic.is_null()).then(|| values(DT_STRTAB).next()).flatten() else { return false };
        // The loader has relocated the address, unless the section is read-only.
        let strings = if strings < self.bias { strings.wrapping_add(self.bias) } else { strings };
        // SAFETY: each is the offset of a string.
        values(DT_NEEDED).any(|name| unsafe { path((strings + name) as *const c_char) } == Path::new(file))
    }

    fn search_folders(&self) -> Vec<PathBuf> {
        let handle = ptr::from_ref(self).cast_mut().cast();
        let mut header = SearchEntry { size_or_name: 0, count_or_flags: 0 };
        // SAFETY: the first request gives the size and the count, which head the buffer for the second.
        unsafe {
            libc::dlinfo(handle, libc::RTLD_DI_SERINFOSIZE, (&raw mut header).cast());
            let mut buffer = vec![header; header.size_or_name.div_ceil(size_of::<SearchEntry>()).max(1)];
            if libc::dlinfo(handle, libc::RTLD_DI_SERINFO, buffer.as_mut_ptr().cast()) != 0 {
                return Vec::new();
            }
            let folders = slice::from_raw_parts(buffer.as_ptr().add(1), header.count_or_flags as usize);
            folders.iter().map(|folder| path(folder.size_or_name as *const c_char).to_owned()).collect()
        }
    }
}
