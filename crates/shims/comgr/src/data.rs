//! COMGR's data objects. If the process has a real COMGR, that library creates them, since HIP also passes them to
//! functions that only it implements.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::{ptr, slice};

use waveport_object::read_target;

use crate::boundary::{Status, contained, copy_out, required, string};
use crate::handles::{Handle, Table};

const RELOCATABLE: u32 = 7;
const EXECUTABLE: u32 = 8;
const LAST_KIND: u32 = 0x15;

static OBJECTS: Table<Object> = Table::new();

#[derive(Clone, Default)]
struct Object {
    kind: u32,
    name: CString,
    bytes: Option<Arc<Vec<u8>>>,
}

/// Defines a function that leaves the real COMGR's objects to that library's function.
macro_rules! ours_or_real {
    ($(fn $name:ident = $real:ident($data:ident $(, $argument:ident: $kind:ty)*) $body:block)*) => {$(
        pub unsafe extern "C" fn $name($data: Handle $(, $argument: $kind)*) -> Status {
            // SAFETY: the caller's own arguments.
            contained(|| unsafe {
                match $data.is_real() {
                    true => required(real!($real($data: Handle $(, $argument: $kind)*) -> Status), "handle")?.check(),
                    false => $body,
                }
            })
        }
    )*};
}

ours_or_real! {
    fn release = amd_comgr_release_data(data) {
        OBJECTS.remove(data)
    }

    fn get_kind = amd_comgr_get_data_kind(data, kind: *mut u32) {
        *required(kind.as_mut(), "output")? = OBJECTS.with(data, |object| object.kind)?;
        Ok(())
    }

    fn set_bytes = amd_comgr_set_data(data, size: usize, bytes: *const u8) {
        required((size != 0 && !bytes.is_null()).then_some(()), "data")?;
        let mut copy = with_capacity(size)?;
        copy.extend_from_slice(slice::from_raw_parts(bytes, size));
        OBJECTS.with(data, |object| object.bytes = Some(Arc::new(copy)))
    }

    fn get_bytes = amd_comgr_get_data(data, size: *mut usize, buffer: *mut u8) {
        copy_out(&bytes_of(data, None)?, size, buffer)
    }

    fn set_name = amd_comgr_set_data_name(data, name: *const c_char) {
        OBJECTS.with(data, |object| object.name = string(name).to_owned())
    }

    fn get_name = amd_comgr_get_data_name(data, size: *mut usize, buffer: *mut u8) {
        OBJECTS.with(data, |object| copy_out(object.name.as_bytes_with_nul(), size, buffer))?
    }
}

pub unsafe extern "C" fn create(kind: u32, data: *mut Handle) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe {
        if let Some(status) = real!(amd_comgr_create_data(kind: u32, data: *mut Handle) -> Status) {
            return status.check();
        }
        required((1..=LAST_KIND).contains(&kind).then_some(()), "kind")?;
        let data = required(data.as_mut(), "output")?;
        *data = OBJECTS.insert(Object { kind, ..Object::default() });
        Ok(())
    })
}

/// Also names the processors that are newer than the real COMGR.
pub unsafe extern "C" fn get_isa_name(data: Handle, size: *mut usize, buffer: *mut u8) -> Status {
    // SAFETY: the caller's own arguments.
    contained(|| unsafe {
        let real = || real!(amd_comgr_get_data_isa_name(data: Handle, size: *mut usize, buffer: *mut u8) -> Status);
        if data.is_real() && real() == Some(Status::SUCCESS) {
            return Ok(());
        }
        let target = read_target(&bytes_of(data, Some(&[RELOCATABLE, EXECUTABLE]))?);
        let name = target.map_err(|error| Status::INVALID_ARGUMENT.because(error))?.isa_name();
        copy_out(format!("{name}\0").as_bytes(), size, buffer)
    })
}

fn with_capacity(size: usize) -> Result<Vec<u8>, Status> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map(|()| bytes).map_err(|error| Status::OUT_OF_RESOURCES.because(error))
}

/// The bytes of an object, which has one of these kinds if any are given.
unsafe fn bytes_of(data: Handle, kinds: Option<&[u32]>) -> Result<Arc<Vec<u8>>, Status> {
    let (mut kind, mut size) = (0, 0);
    // SAFETY: the handle is the caller's, and the buffer has room for the size that was given.
    unsafe {
        get_kind(data, &raw mut kind).check()?;
        required(kinds.is_none_or(|kinds| kinds.contains(&kind)).then_some(()), "input's kind")?;
        if !data.is_real() {
            return required(OBJECTS.with(data, |object| object.bytes.clone())?, "input's data");
        }
        get_bytes(data, &raw mut size, ptr::null_mut()).check()?;
        let mut bytes = with_capacity(size)?;
        get_bytes(data, &raw mut size, bytes.as_mut_ptr()).check()?;
        bytes.set_len(size);
        Ok(Arc::new(bytes))
    }
}

pub unsafe fn read_executable(data: Handle) -> Result<Arc<Vec<u8>>, Status> {
    // SAFETY: the handle is the caller's.
    unsafe { bytes_of(data, Some(&[EXECUTABLE])) }
}

pub fn new_executable(bytes: Vec<u8>) -> Result<Handle, Status> {
    let mut data = Handle::NULL;
    // SAFETY: the object is new, and the pointers are to variables.
    unsafe {
        create(EXECUTABLE, &raw mut data).check()?;
        match data.is_real() {
            true => set_bytes(data, bytes.len(), bytes.as_ptr()).check().inspect_err(|_| _ = release(data))?,
            false => OBJECTS.with(data, |object| object.bytes = Some(Arc::new(bytes)))?,
        }
    }
    Ok(data)
}
