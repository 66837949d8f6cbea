//! Records the bytes behind each HSA code object reader, since they cannot be got from its handle.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

use memmap2::MmapOptions;

use crate::api::{self, Handle, SUCCESS, Status};
use crate::lock;

pub type Contents = Arc<dyn AsRef<[u8]> + Send + Sync>;

static READERS: Mutex<BTreeMap<Handle, Contents>> = Mutex::new(BTreeMap::new());

pub const HOOKS: [(usize, *const c_void); 5] = [
    (api::READER_FROM_FILE, from_file as _),
    (api::READER_FROM_MEMORY, from_memory as _),
    (api::READER_DESTROY, destroy as _),
    (api::EXTENSION_TABLE, extension_table as _),
    (api::OLD_EXTENSION_TABLE, old_extension_table as _),
];

pub fn contents(reader: Handle) -> Option<Contents> {
    lock(&READERS).get(&reader).cloned()
}

pub fn forget_all() {
    lock(&READERS).clear();
}

/// # Safety
/// `status` is that of the call that was to fill `reader`.
unsafe fn remember(status: Status, reader: *mut Handle, contents: impl FnOnce() -> Option<Contents>) -> Status {
    if let Some(contents) = (status == SUCCESS).then(contents).flatten() {
        // SAFETY: the runtime has just written it.
        lock(&READERS).insert(unsafe { *reader }, contents);
    }
    status
}

fn mapped(file: c_int, options: &MmapOptions) -> Option<Contents> {
    // SAFETY: the runtime maps the file too.
    Some(Arc::new(unsafe { options.map(file) }.ok()?))
}

unsafe extern "C" fn from_memory(bytes: *const u8, size: usize, reader: *mut Handle) -> Status {
    // SAFETY: the caller's own arguments. It keeps the bytes for as long as the reader.
    unsafe {
        let status = api::reader_from_memory(bytes, size, reader);
        remember(status, reader, || (!bytes.is_null()).then(|| Arc::new(slice::from_raw_parts(bytes, size)) as _))
    }
}

unsafe extern "C" fn from_file(file: c_int, reader: *mut Handle) -> Status {
    // SAFETY: the caller's own arguments.
    unsafe { remember(api::reader_from_file(file, reader), reader, || mapped(file, &MmapOptions::new())) }
}

unsafe extern "C" fn from_part_of_file(file: c_int, offset: usize, size: usize, reader: *mut Handle) -> Status {
    let part = || mapped(file, MmapOptions::new().offset(offset as u64).len(size));
    // SAFETY: the caller's own arguments.
    unsafe { remember(api::reader_from_part_of_file(file, offset, size, reader), reader, part) }
}

/// The loader extension's table is the only way to the third kind of reader.
unsafe extern "C" fn extension_table(extension: u16, major: u16, bytes: usize, table: *mut c_void) -> Status {
    let has_slot = extension == api::LOADER_EXTENSION && bytes >= api::READER_FROM_PART_OF_FILE + size_of::<usize>();
    // SAFETY: the caller's own arguments.
    unsafe { replace_third(api::extension_table(extension, major, bytes, table), has_slot, table) }
}

unsafe extern "C" fn old_extension_table(extension: u16, major: u16, minor: u16, table: *mut c_void) -> Status {
    let has_slot = extension == api::LOADER_EXTENSION && minor >= 2;
    // SAFETY: the caller's own arguments.
    unsafe { replace_third(api::old_extension_table(extension, major, minor, table), has_slot, table) }
}

unsafe fn replace_third(status: Status, has_slot: bool, table: *mut c_void) -> Status {
    if status == SUCCESS && has_slot && api::can_read_part_of_file() {
        // SAFETY: the runtime has just filled this slot.
        unsafe { ptr::write(table.byte_add(api::READER_FROM_PART_OF_FILE).cast(), from_part_of_file as *const c_void) };
    }
    status
}

unsafe extern "C" fn destroy(reader: Handle) -> Status {
    lock(&READERS).remove(&reader);
    // SAFETY: the caller's own argument.
    unsafe { api::reader_destroy(reader) }
}
