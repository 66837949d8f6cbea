//! Wraps HIP's functions that load code, and passes HIP replacements that are labelled for its GPUs. HIP would
//! otherwise reject foreign code before any HSA tool sees it.

use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use anyhow::Result;
use waveport::split::map;
use waveport_container::Container;

use super::{NOT_INITIALIZED, Pointer, SUCCESS, Status, device, held, split, translated};
use crate::plan::{Plan, Use};
use crate::policy::{self, Policy};
use crate::replacement::Replacement;
use crate::{contained, image, report};

/// A wrapper's magic number and version.
const FAT: [u32; 2] = [0x4849_5046, 1];
const SPLIT: [u32; 2] = [0x4b50_4948, 1];

#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    kind: [u32; 2],
    /// A bundle, or a split binary's marker.
    image: *const u8,
    /// Which bundle of a split binary it stands for.
    index: u64,
}

/// After an error HIP gets no code, and fails the load or the launch.
fn decide(choose: impl FnOnce(&Policy) -> Result<Option<Replacement>>) -> Option<Replacement> {
    contained(|| policy::current().map_or(Ok(None), choose)).unwrap_or_else(|error| {
        report::error(error);
        Some(Replacement::empty())
    })
}

/// For a bundle or a code object. What cannot be read is left for HIP to judge.
fn replace(image: &[u8], usage: impl FnOnce() -> Use) -> Option<Replacement> {
    decide(|policy| {
        let container = Container::parse(image).ok();
        let bundle = container.as_ref().and_then(|container| container.bundles().first());
        let Some((bundle, Ok(labels))) = bundle.map(|bundle| (bundle, bundle.labels())) else { return Ok(None) };
        Replacement::of_bundle(Plan::all(policy, &labels, usage())?, bundle, &labels)
    })
}

fn replace_module(image: &[u8]) -> Option<Replacement> {
    replace(image, || Use::Module(device::current()))
}

/// # Safety
/// `path` is null or a C string.
unsafe fn replace_file(path: *const c_char) -> Option<Replacement> {
    // SAFETY: as the caller promises.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    replace_module(&map(OsStr::from_bytes(path.to_bytes()).as_ref()).ok()?)
}

/// Has `load` give HIP the bundle, which is then held until it is unloaded.
///
/// # Safety
/// `load` fills `handle` if it succeeds.
unsafe fn hold(replacement: Replacement, handle: *mut Pointer, load: impl FnOnce(*const u8) -> Status) -> Status {
    let status = load(replacement.bundle.as_ptr());
    if status == SUCCESS {
        // SAFETY: as the caller promises.
        held::insert(unsafe { *handle }, replacement);
    }
    status
}

/// # Safety
/// As for [`hold`], and `image` is null or whole.
unsafe fn load_image(image: *const u8, handle: *mut Pointer, load: impl FnOnce(*const u8) -> Status) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        match image::whole(image).and_then(replace_module) {
            Some(replacement) => hold(replacement, handle, load),
            None => load(image),
        }
    }
}

wrappers! {
    hipModuleLoadData, hipModuleLoadFatBinary: (module: *mut Pointer, image: *const u8) => |real| {
        load_image(image, module, |image| real(module, image))
    }
    hipModuleLoadDataEx: (
        module: *mut Pointer, image: *const u8, count: c_uint, options: Pointer, values: Pointer
    ) => |real| {
        load_image(image, module, |image| real(module, image, count, options, values))
    }
    hipModuleLoad: (module: *mut Pointer, path: *const c_char) => |real| {
        let Some(replacement) = replace_file(path) else { return real(module, path) };
        hold(replacement, module, |image| {
            real!(hipModuleLoadData(module: *mut Pointer, image: *const u8) -> Status).unwrap_or(NOT_INITIALIZED)
        })
    }
    hipLibraryLoadData: (
        library: *mut Pointer, image: *const u8, jit_options: Pointer, jit_values: Pointer, jit_count: c_uint,
        options: Pointer, values: Pointer, count: c_uint
    ) => |real| {
        load_image(image, library, |image| real(library, image, jit_options, jit_values, jit_count, options, values, count))
    }
    hipLibraryLoadFromFile: (
        library: *mut Pointer, path: *const c_char, jit_options: Pointer, jit_values: Pointer, jit_count: c_uint,
        options: Pointer, values: Pointer, count: c_uint
    ) => |real| {
        let Some(replacement) = replace_file(path) else {
            return real(library, path, jit_options, jit_values, jit_count, options, values, count);
        };
        hold(replacement, library, |image| {
            real!(hipLibraryLoadData(
                library: *mut Pointer, image: *const u8, jit_options: Pointer, jit_values: Pointer, jit_count: c_uint,
                options: Pointer, values: Pointer, count: c_uint
            ) -> Status)
            .unwrap_or(NOT_INITIALIZED)
        })
    }
    hipModuleUnload, hipLibraryUnload: (handle: Pointer) => |real| {
        let held = held::remove(handle);
        held.iter().flat_map(|held| &held.replacement.foreign).for_each(translated::unload_copies);
        real(handle)
    }
}

export!(register as __hipRegisterFatBinary(original: *const Wrapper) -> Pointer);
export!(unregister as __hipUnregisterFatBinary(handle: Pointer) -> ());

unsafe fn register(original: *const Wrapper) -> Pointer {
    // SAFETY: the compiler passes its wrapper. HIP keeps only the pointer to the bundle, which is held.
    unsafe {
        let replacement = match *original {
            Wrapper { kind: FAT, image, .. } => {
                image::whole(image).and_then(|image| replace(image, || Use::FatBinary(original.addr())))
            }
            Wrapper { kind: SPLIT, image, index } => decide(|it| split::replacement(it, image, index as u32 as usize)),
            _ => None,
        };
        let replaced = replacement.as_ref().map(|it| Wrapper { kind: FAT, image: it.bundle.as_ptr(), index: 0 });
        let wrapper = replaced.as_ref().map_or(original, ptr::from_ref);
        let handle = real!(__hipRegisterFatBinary(wrapper: *const Wrapper) -> Pointer).unwrap_or(ptr::null_mut());
        if let Some(replacement) = replacement {
            held::insert(handle, replacement);
        }
        handle
    }
}

unsafe fn unregister(handle: Pointer) {
    let _held = held::remove(handle);
    // SAFETY: the caller's own argument.
    unsafe { real!(__hipUnregisterFatBinary(handle: Pointer) -> ()) };
}
