//! Saves ROCr's original API tables so that a tool can call them, and installs the tool's replacement functions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use anyhow::{Result, ensure};
use waveport_target::Processor;

pub use crate::slots::*;

pub type Status = u32;
pub type Handle = u64;
pub type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
pub type Writer = unsafe extern "C" fn(packets: *const c_void, count: u64);
pub type Handler = unsafe extern "C" fn(*const c_void, u64, u64, *mut c_void, Writer);
pub type RegionVisitor = unsafe extern "C" fn(region: Handle, kept: *mut Option<Handle>) -> Status;

pub const SUCCESS: Status = 0;
pub const ERROR: Status = 0x1000;
pub const INVALID_ARGUMENT: Status = 0x1001;
pub const INVALID_QUEUE_CREATION: Status = 0x1002;
pub const INCOMPATIBLE_ARGUMENTS: Status = 0x100d;
pub const INVALID_CODE_OBJECT: Status = 0x1010;

/// `hsa_queue_add_write_index`, in each memory order.
pub const QUEUE_RESERVES: [usize; 4] =
    [QUEUE_RESERVE, QUEUE_RESERVE_ACQUIRE, QUEUE_RESERVE_RELAXED, QUEUE_RESERVE_RELEASE];

pub const AGENT_NAME: u32 = 0;
pub const AGENT_NAME_BYTES: usize = 64;

pub const LOADER_EXTENSION: u16 = 0x201;

const HEADER_WORDS: usize = 2;

#[repr(C)]
pub struct Root {
    version: [u32; 4],
    core: *mut Table,
    extension: *mut Table,
}

/// The functions follow it.
#[repr(C)]
struct Table {
    major: u32,
    bytes: u32,
}

/// Copies of the tables, up to the last slot that is used.
static CORE: [AtomicPtr<c_void>; EXECUTABLE_LOAD / 8 + 1] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
static EXTENSION: [AtomicPtr<c_void>; QUEUES_CREATE / 8 + 1] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
static LOADER: [AtomicPtr<c_void>; READER_FROM_PART_OF_FILE / 8 + 1] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

macro_rules! functions {
    (-> $result:ty; $($table:ident[$slot:expr] $name:ident($($argument:ident: $kind:ty),*);)*) => {$(
        /// # Safety
        /// The tool has started, and the arguments are as HSA requires.
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $kind),*) -> $result {
            type Function = unsafe extern "C" fn($($kind),*) -> $result;
            // SAFETY: `save` has filled the slot with a function of this signature.
            unsafe {
                mem::transmute::<*mut c_void, Function>($table[$slot / 8].load(Ordering::Acquire))($($argument),*)
            }
        }
    )*};
}

functions! {
    -> ();
    CORE[SIGNAL_STORE] signal_store(signal: Handle, value: u64);
}

functions! {
    -> u64;
    CORE[QUEUE_READ_INDEX] queue_read_index(queue: *mut c_void);
    CORE[QUEUE_RESERVE] queue_reserve(queue: *mut c_void, count: u64);
}

functions! {
    -> Status;
    CORE[OLD_EXTENSION_TABLE] old_extension_table(extension: u16, major: u16, minor: u16, table: *mut c_void);
    CORE[AGENTS] iterate_agents(visitor: Visitor, data: *mut c_void);
    CORE[AGENT_ISAS] iterate_isas(agent: Handle, visitor: Visitor, data: *mut c_void);
    CORE[PROGRAM_LOAD] program_load(executable: Handle, reader: Handle, options: *const c_char, loaded: *mut Handle);
    CORE[AGENT_INFO] agent_info(agent: Handle, attribute: u32, value: *mut u8);
    CORE[SHUT_DOWN] shut_down();
    CORE[QUEUE_CREATE] queue_create(
        agent: Handle, size: u32, kind: u32, callback: *mut c_void, data: *mut c_void, scratch: u32, lds: u32,
        queue: *mut *mut c_void
    );
    CORE[QUEUE_DESTROY] queue_destroy(queue: *mut c_void);
    CORE[AGENT_REGIONS] agent_regions(agent: Handle, visit: RegionVisitor, kept: *mut Option<Handle>);
    CORE[REGION_INFO] region_info(region: Handle, attribute: u32, value: *mut u32);
    CORE[MEMORY_ALLOCATE] memory_allocate(region: Handle, bytes: usize, address: *mut u64);
    CORE[MEMORY_COPY] memory_copy(destination: u64, source: *const u8, bytes: usize);
    CORE[ISA_FROM_NAME] isa_from_name(name: *const c_char, isa: *mut Handle);
    CORE[OLD_ISA_INFO] old_isa_info(isa: Handle, attribute: u32, index: u32, value: *mut u8);
    CORE[ISA_INFO] isa_info(isa: Handle, attribute: u32, value: *mut u8);
    CORE[WAVEFRONT_INFO] wavefront_info(wavefront: Handle, attribute: u32, value: *mut u32);
    CORE[OLD_EXECUTABLE_LOAD] old_executable_load(
        executable: Handle, agent: Handle, object: *const u8, options: *const c_char
    );
    CORE[EXECUTABLE_DESTROY] executable_destroy(executable: Handle);
    CORE[EXECUTABLE_FREEZE] executable_freeze(executable: Handle, options: *const c_char);
    CORE[DEFINE_VARIABLE] define_variable(executable: Handle, agent: Handle, name: *const c_char, address: u64);
    CORE[EXTENSION_TABLE] extension_table(extension: u16, major: u16, bytes: usize, table: *mut c_void);
    CORE[READER_FROM_FILE] reader_from_file(file: c_int, reader: *mut Handle);
    CORE[READER_FROM_MEMORY] reader_from_memory(bytes: *const u8, size: usize, reader: *mut Handle);
    CORE[READER_DESTROY] reader_destroy(reader: Handle);
    CORE[EXECUTABLE_CREATE] executable_create(profile: u32, rounding: u32, options: *const c_char, executable: *mut Handle);
    CORE[EXECUTABLE_LOAD] executable_load(
        executable: Handle, agent: Handle, reader: Handle, options: *const c_char, loaded: *mut Handle
    );
    EXTENSION[INTERCEPT_CREATE] intercept_create(
        agent: Handle, size: u32, kind: u32, callback: *mut c_void, data: *mut c_void, scratch: u32, lds: u32,
        queue: *mut *mut c_void
    );
    EXTENSION[INTERCEPT_REGISTER] intercept_register(queue: *mut c_void, handler: Handler, data: *mut c_void);
    EXTENSION[QUEUE_SET_PROFILING] queue_set_profiling(queue: *mut c_void, is_on: c_int);
    EXTENSION[QUEUE_SET_UNIT_MASK] queue_set_unit_mask(queue: *mut c_void, bits: u32, mask: *const u32);
    EXTENSION[QUEUE_SET_PRIORITY] queue_set_priority(queue: *mut c_void, priority: u32);
    EXTENSION[QUEUE_INFO] queue_info(queue: *mut c_void, attribute: u32, value: *mut u8);
    EXTENSION[COUNTED_QUEUE_RELEASE] counted_queue_release(queue: *mut c_void);
    EXTENSION[QUEUES_CREATE] queues_create(agent: Handle, descriptors: *mut c_void, count: u32);
    LOADER[LOADED_INFO] loaded_info(loaded: Handle, attribute: u32, value: *mut u64);
    LOADER[READER_FROM_PART_OF_FILE] reader_from_part_of_file(
        file: c_int, offset: usize, size: usize, reader: *mut Handle
    );
}

pub fn check(status: Status, action: &str) -> Result<()> {
    ensure!(status == SUCCESS, "the runtime cannot {action}: HSA status {status:#x}");
    Ok(())
}

/// Copies the runtime's functions. Those that it lacks are null.
///
/// # Safety
/// `root` is the one that ROCr passed to `OnLoad`.
pub unsafe fn save(root: &Root) -> Result<()> {
    const LAST_MAJOR: u32 = 3;
    let major = root.version[0];
    ensure!(major <= LAST_MAJOR, "this ROCm's tool interface has version {major}, and the last known is {LAST_MAJOR}");
    // SAFETY: each table says how large it is, and nothing else runs while tools start.
    unsafe {
        for (table, copy) in [(root.core, &CORE[..]), (root.extension, &EXTENSION[..])] {
            let words = table.as_ref().map_or(0, |table| table.bytes as usize / 8);
            for (index, slot) in copy.iter().enumerate().skip(HEADER_WORDS) {
                let function = (index < words).then(|| table.cast::<*mut c_void>().add(index).read());
                slot.store(function.unwrap_or_default(), Ordering::Release);
            }
        }
        if has(EXTENSION_TABLE) {
            extension_table(LOADER_EXTENSION, 1, size_of_val(&LOADER), LOADER.as_ptr().cast_mut().cast());
        }
    }
    Ok(())
}

fn saved(table: &[AtomicPtr<c_void>], slot: usize) -> *const c_void {
    table[slot / 8].load(Ordering::Acquire)
}

/// Whether the runtime has the function in this slot of the core table.
pub fn has(slot: usize) -> bool {
    !saved(&CORE, slot).is_null()
}

pub fn can_read_part_of_file() -> bool {
    !saved(&LOADER, READER_FROM_PART_OF_FILE).is_null()
}

/// Whether the runtime has the function in this slot of AMD's extension table.
pub fn has_extension(slot: usize) -> bool {
    !saved(&EXTENSION, slot).is_null()
}

/// A runtime that can has every function here, up to [`QUEUE_INFO`].
pub fn can_intercept_queues() -> bool {
    has_extension(INTERCEPT_REGISTER) && can_read_part_of_file() && has(EXECUTABLE_LOAD)
}

impl Root {
    fn slot(&self, slot: usize) -> *mut *const c_void {
        self.core.wrapping_byte_add(slot).cast()
    }
}

/// Puts each hook into its slot of the core table, if the runtime has that function.
///
/// # Safety
/// `root` has been saved, and each hook has its slot's signature.
pub unsafe fn install(root: &Root, hooks: &[(usize, *const c_void)]) {
    for &(slot, hook) in hooks.iter().filter(|&&(slot, _)| has(slot)) {
        // SAFETY: the table has this slot.
        unsafe { root.slot(slot).write(hook) };
    }
}

/// The same for AMD's extension table.
///
/// # Safety
/// As for [`install`].
pub unsafe fn install_extensions(root: &Root, hooks: &[(usize, *const c_void)]) {
    for &(slot, hook) in hooks.iter().filter(|&&(slot, _)| has_extension(slot)) {
        // SAFETY: the table has this slot.
        unsafe { root.extension.byte_add(slot).cast::<*const c_void>().write(hook) };
    }
}

/// Leaves a slot alone if a later tool has replaced the hook.
///
/// # Safety
/// As for [`install`].
pub unsafe fn uninstall(root: &Root, hooks: &[(usize, *const c_void)]) {
    for &(slot, hook) in hooks.iter().filter(|&&(slot, _)| has(slot)) {
        // SAFETY: the table has this slot.
        unsafe {
            if root.slot(slot).read() == hook {
                root.slot(slot).write(saved(&CORE, slot));
            }
        }
    }
}

/// Whether a slot no longer holds what was saved.
///
/// # Safety
/// `root` has been saved.
pub unsafe fn is_replaced(root: &Root, slot: usize) -> bool {
    // SAFETY: the table has this slot.
    has(slot) && unsafe { root.slot(slot).read() } != saved(&CORE, slot)
}

/// What loading added to the addresses of a code object, and those that it now covers.
///
/// # Safety
/// `loaded` is a code object of a living executable.
pub unsafe fn placement(loaded: Handle) -> Result<(u64, std::ops::Range<u64>)> {
    const DELTA_BASE_AND_SIZE: [u32; 3] = [8, 9, 10];
    let mut values = [0; 3];
    for (attribute, value) in DELTA_BASE_AND_SIZE.into_iter().zip(&mut values) {
        // SAFETY: as the caller promises, and each of these is 8 bytes.
        check(unsafe { loaded_info(loaded, attribute, value) }, "say where it loaded a code object")?;
    }
    let [delta, base, size] = values;
    Ok((delta, base..base + size))
}

/// `None` for a CPU, and for a processor that is unknown here.
pub fn processor(agent: Handle) -> Option<Processor> {
    let mut name = [0; AGENT_NAME_BYTES];
    // SAFETY: the runtime checks the handle, and the name has this size.
    unsafe { agent_info(agent, AGENT_NAME, name.as_mut_ptr()) };
    Processor::from_name(CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?)
}
