//! Looks up libraries in the dynamic loader's list. It avoids `dladdr`, which searches all of a library's symbols.

#![expect(unsafe_code, reason = "speaks to the dynamic loader")]

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::slice;

use waveport_container::kpack::mapped_file;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Mapped {
    start: usize,
    /// As the loader was given it. The program's is empty.
    pub path: PathBuf,
}

type Test<'a> = &'a dyn Fn(&Path, Range<usize>) -> bool;

impl Mapped {
    pub fn at(address: usize) -> Option<Self> {
        Self::find(&|_, addresses| addresses.contains(&address))
    }

    /// By the name that another library asks for.
    pub fn named(name: &str) -> Option<Self> {
        Self::find(&|path, _| is_named(path, name))
    }

    /// The first whose file name starts like this.
    pub fn starting(start: &str) -> Option<Self> {
        Self::find(&|path, _| path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes())))
    }

    /// Unlike `path`, it is absolute and has no links.
    pub fn file(&self) -> Option<PathBuf> {
        mapped_file(self.start).map(|(path, _)| OsString::from_vec(path).into())
    }

    fn find(test: Test<'_>) -> Option<Self> {
        let mut search = (test, None);
        // SAFETY: as `visit` expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}

pub fn is_named(path: &Path, needed: &str) -> bool {
    path.file_name().is_some_and(|name| Some(name) == Path::new(needed).file_name())
}

unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a named library with its segments, and `search` is the variable of `find`.
    let (library, (test, found), path, segments) = unsafe {
        let library = &*library;
        let segments = slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        (library, &mut *search.cast::<(Test<'_>, Option<Mapped>)>(), CStr::from_ptr(library.dlpi_name), segments)
    };
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let (Some(first), Some(last)) = (loaded.clone().next(), loaded.max_by_key(|it| it.p_vaddr)) else { return 0 };
    let [start, end] =
        [first.p_vaddr, last.p_vaddr + last.p_memsz].map(|it| library.dlpi_addr.wrapping_add(it) as usize);
    *found = test(path, start..end).then(|| Mapped { start, path: path.into() });
    found.is_some().into()
}
