//! `libhsa-hotswap.so`: an HSA tool that rewrites gfx12.5 code objects as ROCr loads them, with patches for the GPU's
//! stepping and with entry trampolines. The `route` module picks the rewrite for each code object.

#![expect(unsafe_code, reason = "speaks HSA's C interface")]

mod agents;
mod loads;
mod rewriting;
mod route;

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{iter, ptr};

use waveport_hsa::api::{self, Root};
use waveport_hsa::{contained, readers, report};

/// Those of the runtime that the tool is started in.
static TABLES: AtomicPtr<Root> = AtomicPtr::new(ptr::null_mut());

const REQUIRED: [usize; 4] =
    [api::READER_FROM_FILE, api::READER_FROM_MEMORY, api::READER_DESTROY, api::EXECUTABLE_LOAD];

fn hooks() -> Vec<(usize, *const c_void)> {
    let loads = [
        (api::EXECUTABLE_LOAD, loads::from_reader as *const c_void),
        (api::OLD_EXECUTABLE_LOAD, loads::from_address as _),
        (api::PROGRAM_LOAD, loads::without_agent as _),
        (api::EXECUTABLE_DESTROY, loads::destroy as _),
    ];
    iter::chain(readers::HOOKS, loads).collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: *mut Root, _: u64, _: u64, _: *const *const c_char) -> bool {
    // SAFETY: ROCr passes its tables, and each hook has its slot's signature.
    let start = || unsafe {
        let Some(root) = tables.as_ref() else { return Ok(false) };
        // A tool that is listed twice is started twice.
        if TABLES.load(Ordering::Acquire) == tables && api::is_replaced(root, api::EXECUTABLE_LOAD) {
            return Ok(true);
        }
        api::save(root)?;
        anyhow::ensure!(REQUIRED.into_iter().all(api::has), "this ROCm lacks the loader's functions");
        loads::forget_all();
        agents::forget_all();
        api::install(root, &hooks());
        TABLES.store(tables, Ordering::Release);
        Ok(true)
    };
    contained(start).map_err(|error| report::error(error.context("no code is rewritten"))).unwrap_or(false)
}

/// Executables that are still alive are destroyed after this, so their code is kept until the next start.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    // SAFETY: the tables outlive their tools.
    unsafe {
        if let Some(root) = TABLES.swap(ptr::null_mut(), Ordering::AcqRel).as_ref() {
            api::uninstall(root, &hooks());
        }
    }
    readers::forget_all();
}
