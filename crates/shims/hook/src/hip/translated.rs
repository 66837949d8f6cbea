//! Finds the translation that a kernel's launch will run, for the HIP calls that describe a kernel before its launch.
//!
//! A copy of the translation is loaded as a module of its own and never launched. HIP is asked about that copy, so each
//! answer follows the rules of the HIP version in use.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::{Arc, Mutex};

use super::{INVALID_DEVICE_FUNCTION, NOT_INITIALIZED, Pointer, SUCCESS, Status, device, held, refusals};
use crate::foreign::Foreign;
use crate::hsa::{self, Substitute};
use crate::{contained, lock, report};

struct LoadedCopy {
    module: usize,
    function: usize,
    /// They keep the addresses in the key from being used again, and HIP points into the second.
    _kept: (Arc<Foreign>, Arc<[u8]>),
}

/// By the addresses of the source and of the translation, and by the device.
static COPIES: Mutex<BTreeMap<(usize, usize, c_int), LoadedCopy>> = Mutex::new(BTreeMap::new());

pub struct Translated {
    foreign: Arc<Foreign>,
    name: String,
    pub substitute: Substitute,
    /// The launch's dynamic LDS that is real LDS.
    pub dynamic_lds: usize,
}

fn succeeded(status: Option<Status>) -> Result<(), Status> {
    let status = status.unwrap_or(NOT_INITIALIZED);
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Has `answer` replace what `ask`, which is HIP's own call, has written.
pub fn correct(
    function: Pointer,
    lds: usize,
    ask: impl FnOnce() -> Status,
    answer: impl FnOnce(Translated) -> Result<(), Status>,
) -> Status {
    let status = refusals::if_there_is_code(function, ask);
    let translated = (status == SUCCESS).then(|| Translated::of(function, lds)).flatten();
    translated.and_then(|translated| translated.and_then(answer).err()).unwrap_or(status)
}

impl Translated {
    /// For a stub or a handle on this thread's device. `None` if it is not translated, or if no processor could give it
    /// so much LDS: HIP's own answer is right for those. An error if it is refused.
    pub fn of(function: Pointer, dynamic_lds: usize) -> Option<Result<Self, Status>> {
        let (foreign, name) = held::foreign_kernel(function, device::current)?;
        let placeholder = hsa::placeholder_of(&foreign).or_else(|| {
            let mut room = [0_u64; 32];
            let attributes = room.as_mut_ptr();
            // SAFETY: there is room for the attributes. HIP loads a fat binary when it is first asked about a stub.
            unsafe { real!(hipFuncGetAttributes(attributes: *mut u64, function: Pointer) -> Status) };
            hsa::placeholder_of(&foreign)
        })?;
        let Ok(kernel) = contained(|| foreign.kernel_named(&name)).map_err(report::error) else {
            return Some(Err(INVALID_DEVICE_FUNCTION));
        };
        let room = foreign.from.processor.max_lds_bytes().saturating_sub(kernel.lds_size);
        let dynamic = u32::try_from(dynamic_lds).ok().filter(|&bytes| bytes <= room)?;
        let Some(substitute) = placeholder.substitute_for_launch(kernel, dynamic) else {
            return Some(Err(refusals::fail()));
        };
        Some(Ok(Self { dynamic_lds: substitute.on_chip(dynamic) as usize, foreign, name, substitute }))
    }

    pub fn lds_limit(&self) -> u32 {
        self.foreign.to.max_lds_bytes()
    }

    /// How many blocks a multiprocessor holds at once.
    pub fn active_blocks(&self, threads: c_int, lds: usize) -> Result<c_int, Status> {
        let (function, mut count) = (self.copy()?, 0);
        let blocks = &raw mut count;
        // SAFETY: HIP's own handle, and room for the answer.
        succeeded(unsafe {
            real!(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks: *mut c_int, function: Pointer, threads: c_int, lds: usize
            ) -> Status)
        })?;
        // LLVM has made sure that one block fits, also where HIP takes the register file for smaller than it is.
        let fits = threads as u32 <= self.substitute.max_workgroup_size
            && self.substitute.lds_size as usize + lds <= self.lds_limit() as usize;
        Ok(count.max(fits.into()))
    }

    /// The blocks that the whole GPU holds at once, and their size, which is the largest that fits up to `limit`.
    pub fn fullest_grid(&self, limit: c_int) -> Result<(c_int, c_int), Status> {
        let (function, lds, mut answer) = (self.copy()?, self.dynamic_lds, (0, 0));
        let (blocks, threads) = (&raw mut answer.0, &raw mut answer.1);
        // SAFETY: HIP's own handle, and room for the answers.
        succeeded(unsafe {
            real!(hipModuleOccupancyMaxPotentialBlockSize(
                blocks: *mut c_int, threads: *mut c_int, function: Pointer, lds: usize, limit: c_int
            ) -> Status)
        })?;
        Ok(answer)
    }

    fn copy(&self) -> Result<Pointer, Status> {
        let object = &self.substitute.object;
        let device = device::current_number().ok_or(NOT_INITIALIZED)?;
        let key = (Arc::as_ptr(&self.foreign).addr(), object.as_ptr().addr(), device);
        if let Some(copy) = lock(&COPIES).get(&key) {
            return Ok(ptr::with_exposed_provenance_mut(copy.function));
        }
        let (module, function) = self.load_copy()?;
        let (module, function) = (module.expose_provenance(), function.expose_provenance());
        let copy = LoadedCopy { module, function, _kept: (self.foreign.clone(), object.clone()) };
        // Another thread may have been quicker, and then this module is spare.
        let kept = lock(&COPIES).entry(key).or_insert(copy).function;
        if kept != function {
            unload(module);
        }
        Ok(ptr::with_exposed_provenance_mut(kept))
    }

    fn load_copy(&self) -> Result<(Pointer, Pointer), Status> {
        let name = CString::new(&*self.name).map_err(|_| INVALID_DEVICE_FUNCTION)?;
        let (mut loaded, mut found) = (ptr::null_mut(), ptr::null_mut());
        let (module, function) = (&raw mut loaded, &raw mut found);
        let (image, name) = (self.substitute.object.as_ptr(), name.as_ptr());
        // SAFETY: the image is kept for as long as the module, and there is room for each handle.
        unsafe {
            succeeded(hsa::with_dummy_imports(
                || real!(hipModuleLoadData(module: *mut Pointer, image: *const u8) -> Status),
            ))?;
            succeeded(
                real!(hipModuleGetFunction(function: *mut Pointer, loaded: Pointer, name: *const c_char) -> Status),
            )?;
        }
        Ok((loaded, found))
    }
}

fn unload(module: usize) {
    let module = ptr::with_exposed_provenance_mut(module);
    // SAFETY: it is a copy's module, which nobody else knows.
    unsafe { real!(hipModuleUnload(module: Pointer) -> Status) };
}

pub fn unload_copies(foreign: &Arc<Foreign>) {
    let copies: Vec<_> = lock(&COPIES).extract_if(.., |key, _| key.0 == Arc::as_ptr(foreign).addr()).collect();
    copies.iter().for_each(|(_, copy)| unload(copy.module));
}
