//! Records where placeholders are loaded in HSA executables. If a program uses HSA without HIP, its foreign code is
//! replaced here, since this is where its GPU becomes known.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use waveport_object::link::{IMAGE_SYMBOL, LDS_POOL_SYMBOL};
use waveport_object::read_target;

use super::api::{self, Handle, INCOMPATIBLE_ARGUMENTS, INVALID_CODE_OBJECT, SUCCESS, Status};
use super::loaded::Loaded;
use super::{presentation, readers};
use crate::foreign::Foreign;
use crate::policy::{self, Choice};
use crate::replacement::Adapted;
use crate::{contained, image, journal, lock, plan, report};

/// By their first address on the GPU.
static PLACEHOLDERS: Mutex<BTreeMap<u64, Arc<Loaded>>> = Mutex::new(BTreeMap::new());

/// The objects that were made here, by executable. The runtime keeps pointers into them.
static MADE: Mutex<BTreeMap<Handle, Vec<Vec<u8>>>> = Mutex::new(BTreeMap::new());

pub fn has_placeholders() -> bool {
    !lock(&PLACEHOLDERS).is_empty()
}

pub fn placeholder_at(address: u64) -> Option<Arc<Loaded>> {
    let placeholders = lock(&PLACEHOLDERS);
    placeholders
        .range(..=address)
        .next_back()
        .map(|(_, placeholder)| placeholder)
        .filter(|it| it.addresses.contains(&address))
        .cloned()
}

/// Any of the places where the placeholder of `foreign` is loaded.
pub fn placeholder_of(foreign: &Arc<Foreign>) -> Option<Arc<Loaded>> {
    lock(&PLACEHOLDERS).values().find(|placeholder| Arc::ptr_eq(&placeholder.foreign, foreign)).cloned()
}

thread_local! {
    static LACKS_IMPORTS: Cell<bool> = const { Cell::new(false) };
}

/// Lets `load` give HIP a translation that is never launched, so that its imports may have any address.
pub fn with_dummy_imports<T>(load: impl FnOnce() -> T) -> T {
    LACKS_IMPORTS.set(true);
    let result = load();
    LACKS_IMPORTS.set(false);
    result
}

pub fn forget_all() {
    lock(&PLACEHOLDERS).clear();
    lock(&MADE).clear();
}

#[derive(Clone, Copy)]
struct Load {
    executable: Handle,
    agent: Handle,
    options: *const c_char,
    /// Never null.
    loaded: *mut Handle,
}

impl Load {
    /// `None` if the runtime is to load the object as it is.
    unsafe fn adapt(self, elf: &[u8]) -> Result<Option<Status>> {
        let (Some(policy), Some(gpu), Ok(target)) = (policy::current(), api::processor(self.agent), read_target(elf))
        else {
            return Ok(None);
        };
        let wish = policy.wish(gpu, || None);
        let choice = policy.choose(gpu, &[target], wish);
        // HIP's objects have been chosen already, or are its own kernels.
        if choice == Choice::Own || target.processor == gpu && !presentation::is_for_program() {
            return Ok(None);
        }
        journal::choice(gpu, choice)?;
        let Choice::Adapt(from, route) = choice else {
            report::error(format_args!("a code object has {}", plan::lack(gpu, wish, [&*target.to_string()])));
            return Ok(Some(INCOMPATIBLE_ARGUMENTS));
        };
        let Adapted { object, foreign: _living } = Adapted::new(elf, from, route, gpu, None)?;
        let foreign = Foreign::of_placeholder(&object)?;
        let (start, size, mut reader) = (object.as_ptr(), object.len(), 0);
        lock(&MADE).entry(self.executable).or_default().push(object);
        // SAFETY: the object is kept for as long as the executable.
        unsafe {
            api::check(api::reader_from_memory(start, size, &mut reader), "read a code object")?;
            let status = self.read(reader, foreign);
            api::reader_destroy(reader);
            status.map(Some)
        }
    }

    /// `foreign` is what the reader's object is the placeholder of.
    unsafe fn read(self, reader: Handle, foreign: Option<Arc<Foreign>>) -> Result<Status> {
        let Self { executable, agent, options, loaded } = self;
        // SAFETY: the program's own arguments, and then the code object that has just been loaded.
        unsafe {
            let status = api::executable_load(executable, agent, reader, options, loaded);
            if let Some(foreign) = foreign.filter(|_| status == SUCCESS) {
                let (delta, addresses) = api::placement(*loaded)?;
                let placeholder = Loaded::new(foreign, executable, agent, delta, addresses);
                lock(&PLACEHOLDERS).insert(placeholder.addresses.start, Arc::new(placeholder));
            }
            Ok(status)
        }
    }
}

fn or_failure(load: impl FnOnce() -> Result<Status>) -> Status {
    contained(load).map_err(report::error).unwrap_or(INVALID_CODE_OBJECT)
}

pub unsafe extern "C" fn load(
    executable: Handle,
    agent: Handle,
    reader: Handle,
    options: *const c_char,
    result: *mut Handle,
) -> Status {
    let (contents, mut own) = (readers::contents(reader), 0);
    let elf = contents.as_deref().map_or(&[][..], AsRef::as_ref);
    let load = Load { executable, agent, options, loaded: if result.is_null() { &mut own } else { result } };
    // SAFETY: the caller's own arguments.
    or_failure(|| unsafe {
        if LACKS_IMPORTS.get() {
            for symbol in [IMAGE_SYMBOL, LDS_POOL_SYMBOL] {
                api::define_variable(executable, agent, CString::new(symbol)?.as_ptr(), 1 << 12);
            }
        }
        match Foreign::of_placeholder(elf)? {
            None => load.adapt(elf)?.map_or_else(|| load.read(reader, None), Ok),
            foreign => load.read(reader, foreign),
        }
    })
}

/// The handle of a code object without a reader is its address.
pub unsafe extern "C" fn load_object(
    executable: Handle,
    agent: Handle,
    object: *const u8,
    options: *const c_char,
) -> Status {
    let mut loaded = 0;
    // SAFETY: the caller's own arguments.
    or_failure(|| unsafe {
        let load = Load { executable, agent, options, loaded: ptr::from_mut(&mut loaded) };
        let status = load.adapt(image::whole(object).unwrap_or_default())?;
        Ok(status.unwrap_or_else(|| api::old_executable_load(executable, agent, object, options)))
    })
}

pub unsafe extern "C" fn destroy(executable: Handle) -> Status {
    let placeholders: Vec<_> =
        lock(&PLACEHOLDERS).extract_if(.., |_, placeholder| placeholder.executable == executable).collect();
    let _objects = lock(&MADE).remove(&executable);
    // SAFETY: the caller's own argument. It promises that none of the kernels is running.
    unsafe {
        placeholders.iter().for_each(|(_, placeholder)| placeholder.unload_translations());
        api::executable_destroy(executable)
    }
}
