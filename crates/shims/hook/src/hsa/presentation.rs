//! Makes HSA's queries return the name and wave size of the processor that is presented in place of the real GPU.
//!
//! HIP and OpenCL call through the same API table. They get the real values, since they compile their own kernels for
//! the real GPU.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use waveport_target::TargetId;

use super::api::{self, AGENT_NAME, AGENT_NAME_BYTES, Handle, SUCCESS, Status};
use crate::hip::symbols::{HIP, ROCR, is_named, library_of};
use crate::policy::{self, Shown};

const AGENT_WAVE_SIZE: u32 = 6;
const PRODUCT_NAME: u32 = 0xa009;
const ISA_NAME_LENGTH: u32 = 0;
const ISA_NAME: u32 = 1;
const ISA_WAVE_SIZE: u32 = 3;

pub const HOOKS: [(usize, *const c_void); 5] = [
    (api::AGENT_INFO, agent_info as _),
    (api::ISA_FROM_NAME, isa_from_name as _),
    (api::ISA_INFO, isa_info as _),
    (api::OLD_ISA_INFO, old_isa_info as _),
    (api::WAVEFRONT_INFO, wavefront_info as _),
];

/// Whether the current HSA call comes from other code than that of a runtime on top of ROCr.
pub fn is_for_program() -> bool {
    let mut frames = [ptr::null_mut(); 32];
    // SAFETY: there is room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as _) };
    let ours = library_of(is_for_program as _).map(|library| library.dli_fbase);
    let libraries = frames.iter().take(count as usize).filter_map(|&frame| library_of(frame));
    // SAFETY: a library that is on the stack stays loaded, and has a name.
    let mut callers =
        libraries.filter(|it| Some(it.dli_fbase) != ours).map(|it| unsafe { CStr::from_ptr(it.dli_fname) });
    !callers.find(|path| !is_named(path, ROCR)).is_some_and(|path| is_named(path, HIP) || is_named(path, "libamdocl"))
}

/// # Safety
/// There is room for `size` bytes, which is more than the text has.
unsafe fn write_text(place: *mut u8, text: &str, size: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        place.write_bytes(0, size);
        place.copy_from_nonoverlapping(text.as_ptr(), text.len());
    }
}

unsafe extern "C" fn agent_info(agent: Handle, attribute: u32, value: *mut u8) -> Status {
    let shown = || policy::current()?.presented_for(api::processor(agent)?).filter(|_| is_for_program());
    // SAFETY: the caller's own arguments, and then the value that the runtime has just written.
    unsafe {
        let status = api::agent_info(agent, attribute, value);
        match (status, attribute) {
            (SUCCESS, AGENT_NAME) if let Some(it) = shown() => {
                write_text(value, it.target.processor.name(), AGENT_NAME_BYTES);
            }
            (SUCCESS, PRODUCT_NAME) if let Some(it) = shown() => {
                write_text(value, &it.product_name(), AGENT_NAME_BYTES)
            }
            (SUCCESS, AGENT_WAVE_SIZE) if let Some(it) = shown() => value.cast::<u32>().write(it.wave.lanes()),
            _ => {}
        }
        status
    }
}

/// A GPU also has the ISA of its generic target, which must not give it away.
fn shown_for_isa(isa: Handle) -> Option<Shown> {
    let mut name = [0; 256];
    // SAFETY: the runtime checks the handle, and its names are far shorter.
    unsafe { api::isa_info(isa, ISA_NAME, name.as_mut_ptr()) };
    let TargetId { processor, .. } = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.parse().ok()?;
    let policy = policy::current()?;
    let gpu = policy.gpus.iter().find(|&&gpu| gpu == processor || gpu.generic() == Some(processor))?;
    policy.presented_for(*gpu).filter(|_| is_for_program())
}

/// Tells whether it has answered.
///
/// # Safety
/// `value` is null, or has room for the answer.
unsafe fn describe_isa(isa: Handle, attribute: u32, value: *mut u8) -> bool {
    let is_changed = [ISA_NAME_LENGTH, ISA_NAME, ISA_WAVE_SIZE].contains(&attribute) && !value.is_null();
    let Some(Shown { target, wave }) = is_changed.then(|| shown_for_isa(isa)).flatten() else { return false };
    let name = target.isa_name();
    // SAFETY: as the caller promises. ROCr's length counts the final zero.
    unsafe {
        match attribute {
            ISA_NAME => write_text(value, &name, name.len() + 1),
            ISA_NAME_LENGTH => value.cast::<u32>().write(name.len() as u32 + 1),
            _ => value.cast::<u32>().write(wave.lanes()),
        }
    }
    true
}

unsafe extern "C" fn isa_info(isa: Handle, attribute: u32, value: *mut u8) -> Status {
    // SAFETY: the caller's own arguments.
    unsafe { if describe_isa(isa, attribute, value) { SUCCESS } else { api::isa_info(isa, attribute, value) } }
}

unsafe extern "C" fn old_isa_info(isa: Handle, attribute: u32, index: u32, value: *mut u8) -> Status {
    // SAFETY: the caller's own arguments.
    unsafe {
        if describe_isa(isa, attribute, value) { SUCCESS } else { api::old_isa_info(isa, attribute, index, value) }
    }
}

/// The presented processor's name leads to the ISA of the GPU that stands for it.
unsafe extern "C" fn isa_from_name(name: *const c_char, isa: *mut Handle) -> Status {
    let stand_in = || {
        // SAFETY: the caller passes a string, or null.
        let wanted: TargetId =
            (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_str().ok()?.parse().ok()?;
        let policy = policy::current()?;
        let gpu =
            policy.gpus.iter().find(|&&gpu| policy.presented_for(gpu).is_some_and(|it| it.target.matches(&wanted)));
        CString::new(TargetId::from(*gpu?).isa_name()).ok().filter(|_| is_for_program())
    };
    // SAFETY: the caller's own arguments, or another string.
    unsafe { api::isa_from_name(stand_in().as_ref().map_or(name, |name| name.as_ptr()), isa) }
}

/// The size is a wavefront's only attribute.
unsafe extern "C" fn wavefront_info(wavefront: Handle, attribute: u32, value: *mut u32) -> Status {
    // SAFETY: the caller's own arguments, and then the value that the runtime has just written.
    unsafe {
        let status = api::wavefront_info(wavefront, attribute, value);
        if let Some(shown) =
            policy::current().and_then(|it| it.presented).filter(|_| status == SUCCESS && is_for_program())
        {
            *value = shown.wave.lanes();
        }
        status
    }
}
