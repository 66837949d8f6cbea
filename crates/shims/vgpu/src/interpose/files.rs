//! Wraps the C library's functions that take a path. The wrappers open the driver's device files themselves, and
//! redirect its other paths to the folder that the `sysfs` module makes.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ptr;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, DIR, FILE};
use rustix::io::Errno;

use super::{descriptor, fail, next};
use crate::buffer::own_path;
use crate::driver::Driver;
use crate::{model, stop, sysfs};

type Path = *const c_char;
type Any = *mut c_void;

const RENDER_NODE: &str = "/dev/dri/renderD";

enum Entry {
    Kfd,
    RenderNode(u32),
    /// The path that stands for another file or folder of the driver.
    Other(CString),
}

impl Entry {
    /// `None` if the path is not the driver's.
    ///
    /// # Safety
    /// `path` is null or a C string.
    unsafe fn at(path: Path) -> Option<Self> {
        // SAFETY: as the caller promises.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_str().ok())??;
        stop::on_panic(|| match path.strip_prefix(RENDER_NODE).and_then(|minor| minor.parse().ok()) {
            Some(minor) if model::with_render_minor(minor).is_some() => Some(Self::RenderNode(minor)),
            _ if path == "/dev/kfd" => Some(Self::Kfd),
            _ => sysfs::stand_in(path).map(Self::Other),
        })
    }

    /// A real file that looks like it. A device looks like one that everybody may use.
    fn path(&self) -> Path {
        match self {
            Self::Kfd | Self::RenderNode(_) => c"/dev/null".as_ptr(),
            Self::Other(path) => path.as_ptr(),
        }
    }

    fn open(&self, writes: bool) -> io::Result<File> {
        stop::on_panic(|| match self {
            Self::Kfd => Driver::start().node.try_clone(),
            Self::RenderNode(minor) => open_render_node(*minor),
            Self::Other(_) if writes => Err(Errno::ACCESS.into()),
            Self::Other(path) => {
                use rustix::fs::{Mode, OFlags, open};
                Ok(open(path, OFlags::CLOEXEC, Mode::empty())?.into())
            }
        })
    }
}

/// All the GPUs have one file, so the descriptor's position tells which was opened.
pub fn open_render_node(minor: u32) -> io::Result<File> {
    let mut file = File::options().read(true).write(true).open(own_path(&Driver::start().render_node))?;
    file.seek(SeekFrom::Start(minor.into()))?;
    Ok(file)
}

/// Defines functions that pass their calls on, to the next definition or to a body, with `path` replaced.
macro_rules! redirect {
    ($path:ident; $([$($name:ident),+] $arguments:tt -> $result:ty $(= $body:expr)?;)*) => {
        $(redirect!(@each $path; [$($name)+] $arguments -> $result; [$($body)?]);)*
    };
    (@each $path:ident; [$($name:ident)+] $arguments:tt -> $result:ty; $body:tt) => {
        $(redirect!(@one $path; $name $arguments -> $result; $body);)+
    };
    (@one $path:ident; $name:ident ($($argument:ident: $type:ty),*) -> $result:ty; []) => {
        redirect!(@one $path; $name ($($argument: $type),*) -> $result; [
            next!(@ concat!(stringify!($name), "\0").as_ptr().cast(), unsafe extern "C" fn($($type),*) -> $result)(
                $($argument),*
            )
        ]);
    };
    (@one $path:ident; $name:ident ($($argument:ident: $type:ty),*) -> $result:ty; [$body:expr]) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller's own arguments, for a function of this signature. The entry outlives the call.
            unsafe {
                let entry = Entry::at($path);
                let $path = entry.as_ref().map_or($path, Entry::path);
                $body
            }
        }
    };
}

redirect! { path;
    [stat, stat64](path: Path, result: Any) -> c_int = status(AT_FDCWD, path, result, 0);
    [lstat, lstat64](path: Path, result: Any) -> c_int = status(AT_FDCWD, path, result, AT_SYMLINK_NOFOLLOW);
    [fstatat, fstatat64](folder: c_int, path: Path, result: Any, flags: c_int) -> c_int =
        status(folder, path, result, flags);
    [__xstat, __xstat64](_version: c_int, path: Path, result: Any) -> c_int = status(AT_FDCWD, path, result, 0);
    [__lxstat, __lxstat64](_version: c_int, path: Path, result: Any) -> c_int =
        status(AT_FDCWD, path, result, AT_SYMLINK_NOFOLLOW);
    [__fxstatat, __fxstatat64](_version: c_int, folder: c_int, path: Path, result: Any, flags: c_int) -> c_int =
        status(folder, path, result, flags);
    [statx](folder: c_int, path: Path, flags: c_int, mask: c_uint, result: Any) -> c_int =
        libc::syscall(libc::SYS_statx, folder, path, flags, mask, result) as c_int;
    [access, eaccess, euidaccess](path: Path, mode: c_int) -> c_int;
    [faccessat](folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int;
    [readlink](path: Path, result: Any, size: usize) -> isize;
    [readlinkat](folder: c_int, path: Path, result: Any, size: usize) -> isize;
    [__readlink_chk](path: Path, result: Any, size: usize, room: usize) -> isize;
    [realpath](path: Path, result: Any) -> Any;
    [__realpath_chk](path: Path, result: Any, room: usize) -> Any;
    [getxattr, lgetxattr](path: Path, name: Path, result: Any, size: usize) -> isize;
    [listxattr, llistxattr](path: Path, result: Any, size: usize) -> isize;
    [opendir](path: Path) -> *mut DIR;
    [scandir, scandir64](path: Path, result: Any, filter: Any, compare: Any) -> c_int;
    [chdir](path: Path) -> c_int;
}

/// Programs that were built before glibc 2.33 call `__xstat`, and `dlsym` finds either that or `stat`, never both.
unsafe fn status(folder: c_int, path: Path, result: Any, flags: c_int) -> c_int {
    // SAFETY: the C library's structure is the kernel's.
    unsafe { libc::syscall(libc::SYS_newfstatat, c_long::from(folder), path, result, c_long::from(flags)) as c_int }
}

/// Defines functions that open the driver's own entries, and pass other calls on.
macro_rules! opens {
    ($([$($name:ident),+] $arguments:tt -> $result:ty = $open:expr;)*) => {
        $($(opens!(@one $name $arguments -> $result = $open);)+)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty = $open:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Next = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: the caller's own arguments, for a function of this signature.
            unsafe { $open.unwrap_or_else(|| next!(@ concat!(stringify!($name), "\0").as_ptr().cast(), Next)($($argument),*)) }
        }
    };
}

opens! {
    [open, open64](path: Path, flags: c_int, mode: c_uint) -> c_int = open_descriptor(path, flags);
    [__open_2, __open64_2](path: Path, flags: c_int) -> c_int = open_descriptor(path, flags);
    [openat, openat64](folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int = open_descriptor(path, flags);
    [__openat_2, __openat64_2](folder: c_int, path: Path, flags: c_int) -> c_int = open_descriptor(path, flags);
    [fopen, fopen64](path: Path, mode: Path) -> *mut FILE = open_stream(path, mode);
}

unsafe fn open_descriptor(path: Path, flags: c_int) -> Option<c_int> {
    // SAFETY: the caller passes a path.
    let file = unsafe { Entry::at(path) }?.open(flags & libc::O_ACCMODE != libc::O_RDONLY);
    Some(descriptor(file.and_then(|file| {
        let is_no_folder = flags & libc::O_DIRECTORY != 0 && !file.metadata()?.is_dir();
        if is_no_folder { Err(Errno::NOTDIR.into()) } else { Ok(file) }
    })))
}

unsafe fn open_stream(path: Path, mode: Path) -> Option<*mut FILE> {
    // SAFETY: the caller passes two strings. The stream takes over a descriptor that nothing else owns.
    unsafe {
        let entry = Entry::at(path)?;
        Some(match entry.open(CStr::from_ptr(mode).to_bytes().iter().any(|letter| b"wa+".contains(letter))) {
            Ok(file) => libc::fdopen(descriptor(Ok(file)), mode),
            Err(error) => fail(&error, ptr::null_mut()),
        })
    }
}
