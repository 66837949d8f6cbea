//! The exported C functions. Each `unsafe` block relies on the safety contract in the crate's documentation.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use waveport_aot_pack::{Arguments, Call};

use crate::flash::{self, LogSums, Params};
use crate::hip::{Handle, Hip};
use crate::library::{Bytes, Library};
use crate::status::{self, Result, Status, report};

type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[repr(C)]
struct PackBytes {
    data: *const u8,
    size: usize,
}

fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Status::InvalidArgument.because(format_args!("`{name}` is null")))
}

unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: it is a string unless it is null.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)
}

unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: it has that many items unless it is null.
    let items = (!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, count) });
    required(items.or((count == 0).then_some(&[])), name)
}

/// After a failure, C has a null pointer.
fn hand_over(out: Out<'_, Option<Box<Library>>>, open: impl FnOnce() -> Result<Library>) -> Status {
    report(|| {
        let out = required(out, "library")?.write(None);
        open().map(|library| *out = Some(Box::new(library)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn waveport_last_error() -> *const c_char {
    status::last_message()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_library_open(
    folder: *const c_char,
    name: *const c_char,
    out: Out<'_, Option<Box<Library>>>,
) -> Status {
    hand_over(out, || {
        // SAFETY: strings or null.
        let (folder, name) = unsafe { (string(folder, "folder")?, string(name, "name")?) };
        Library::open(OsStr::from_bytes(folder.to_bytes()).as_ref(), &name.to_string_lossy())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_library_from_memory(
    packs: *const PackBytes,
    count: usize,
    out: Out<'_, Option<Box<Library>>>,
) -> Status {
    hand_over(out, || {
        if count == 0 {
            return Err(Status::InvalidArgument.because("a library has at least one pack"));
        }
        // SAFETY: `count` packs, whose bytes outlive the library.
        let named = |(number, pack): (usize, &PackBytes)| unsafe {
            Ok((format!("linked pack {number}"), Bytes::Borrowed(array(pack.data, pack.size, "data")?)))
        };
        // SAFETY: as above.
        Library::new(unsafe { array(packs, count, "packs") }?.iter().enumerate().map(named))
    })
}

#[unsafe(no_mangle)]
extern "C" fn waveport_library_close(library: Option<Box<Library>>) {
    report(|| {
        drop(library);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn waveport_library_describe(library: Option<&Library>) -> *const c_char {
    let mut text = ptr::null();
    report(|| required(library, "library").map(|library| text = library.description().as_ptr()));
    text
}

#[unsafe(no_mangle)]
extern "C" fn waveport_check_gpu(library: Option<&Library>, stream: Handle) -> Status {
    report(|| required(library, "library")?.on(stream).map(drop))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_launch(
    library: Option<&Library>,
    id: u64,
    stream: Handle,
    grid: Option<&[u32; 3]>,
    configuration: i32,
    values: *const i64,
    count: usize,
) -> Status {
    report(|| {
        // SAFETY: `count` values of eight bytes.
        let values = unsafe { array(values, count, "values") }?;
        let session = required(library, "library")?.on(stream)?;
        let what = "such kernel: the caller was built from another version of the manifest";
        let ((kernel, _), mut arguments) = (session.kernel(what, |kernel| kernel.id == id)?, Arguments::default());
        let call = Call { values, grid: grid.copied(), configuration: configuration.try_into().ok() };
        session.prepare(kernel, call, &mut arguments)?.map_or(Ok(()), |launch| session.launch(&launch, &arguments))
    })
}

#[unsafe(no_mangle)]
extern "C" fn waveport_allocate(out: Out<'_, Handle>, size: usize) -> Status {
    report(|| {
        let out = required(out, "pointer")?.write(Handle(0));
        Hip::get()?.allocate(size).map(|memory| *out = memory)
    })
}

#[unsafe(no_mangle)]
extern "C" fn waveport_free(memory: Handle) -> Status {
    report(|| Hip::get()?.free(memory))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_copy(to: *mut c_void, from: *const c_void, size: usize) -> Status {
    // SAFETY: both hold that many bytes.
    report(|| Hip::get().and_then(|hip| hip.synchronize().and_then(|()| unsafe { hip.copy(to, from, size) })))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_hip_function(name: *const c_char, out: Out<'_, *mut c_void>) -> Status {
    report(|| {
        let out = required(out, "function")?.write(ptr::null_mut());
        // SAFETY: a string or null.
        Hip::get()?.function(unsafe { string(name, "name") }?).map(|function| *out = function.as_ptr())
    })
}

/// The version comes first, since another one's struct may be smaller.
unsafe fn params<'a>(params: *const Params, version: i32) -> Result<&'a Params> {
    if version != flash::VERSION {
        let problem = format!("the parameters have version {version}, and this library takes {}", flash::VERSION);
        return Err(Status::Version.because(problem));
    }
    // SAFETY: that struct, or null.
    required(unsafe { params.as_ref() }, "params")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_attn_fwd(
    library: Option<&Library>,
    given: *const Params,
    version: i32,
    stream: Handle,
) -> Status {
    // SAFETY: the struct of that version, or null.
    report(|| flash::forward(required(library, "library")?, unsafe { params(given, version) }?, LogSums::OWN, stream))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waveport_attn_bwd(
    library: Option<&Library>,
    given: *const Params,
    version: i32,
    stream: Handle,
) -> Status {
    // SAFETY: the struct of that version, or null.
    report(|| flash::backward(required(library, "library")?, unsafe { params(given, version) }?, LogSums::OWN, stream))
}
