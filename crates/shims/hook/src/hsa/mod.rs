//! The HSA tool: the part of this library that ROCr starts inside `hsa_init`, and that replaces entries in ROCr's API
//! tables to see code object loads and queue packets.

#![expect(unsafe_code, reason = "speaks HSA's C interface")]

mod backlog;
mod cooperative_queues;
mod counted_queues;
mod described_queues;
mod executables;
mod intercepted;
mod loaded;
mod packets;
mod pool;
mod presentation;
mod queue;
mod queue_queries;
mod queues;
mod senders;

use std::ffi::{c_char, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
pub use executables::{placeholder_of, with_dummy_imports};
pub use loaded::Substitute;
pub use senders::catching_refusals;
use waveport_hsa::{api, readers};

use crate::policy::{self, Policy};
use crate::{contained, environment, report};

static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// For ROCr after 7.2.
const NEWER_QUEUE_HOOKS: [(usize, *const c_void); 4] = [
    (api::COUNTED_QUEUE_ACQUIRE, counted_queues::acquire as _),
    (api::COUNTED_QUEUE_RELEASE, counted_queues::release as _),
    (api::QUEUE_INFO, queue_queries::info as _),
    (api::QUEUES_CREATE, described_queues::create as _),
];

/// Makes a loaded library a tool.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_PRELOAD: extern "C" fn() = lift_tool_gate;

/// A ROCr that was built with rocprofiler-register starts no tools without this.
extern "C" fn lift_tool_gate() {
    if !policy::is_disabled() {
        environment::set("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    }
}

pub fn is_started() -> bool {
    IS_STARTED.load(Ordering::Acquire)
}

pub fn report_missing_tool() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        report::error(
            "ROCm has not started waveport's HSA tool, so no kernel can be translated\n\
             help: preload libhotswap_intercept.so before ROCm starts, as `waveport run` does, \
             and leave HSA_TOOLS_ROCPROFILER_V1_TOOLS as it sets it",
        );
    });
}

/// ROCr says nothing of a tool that it does not start.
#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> api::Status {
    // SAFETY: it may be called at any time.
    let status = unsafe { real!(hsa_init() -> api::Status) }.unwrap_or(api::ERROR);
    if status == api::SUCCESS && !is_started() && policy::current().is_some_and(Policy::adapts) {
        report_missing_tool();
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(tables: *const api::Root, _: u64, _: u64, _: *const *const c_char) -> bool {
    let start = || {
        report::print_at_exit();
        let Some(policy) = policy::current().filter(|policy| policy.adapts() && !is_started()) else {
            return Ok(false);
        };
        let mut hooks = vec![
            (api::QUEUE_CREATE, queues::create as *const c_void),
            (api::QUEUE_DESTROY, queues::destroy as _),
            (api::SHUT_DOWN, queue_queries::shut_down as _),
            (api::EXECUTABLE_LOAD, executables::load as _),
            (api::OLD_EXECUTABLE_LOAD, executables::load_object as _),
            (api::EXECUTABLE_DESTROY, executables::destroy as _),
        ];
        hooks.extend(api::QUEUE_RESERVES.map(|slot| (slot, queues::reserve as _)));
        hooks.extend(readers::HOOKS);
        hooks.extend(policy.presented.iter().flat_map(|_| presentation::HOOKS));
        // SAFETY: ROCr passes its tables, and each hook has its slot's signature.
        unsafe {
            api::save(&*tables)?;
            ensure!(api::can_intercept_queues(), "this ROCm is too old to have its queues intercepted");
            api::install(&*tables, &hooks);
            if api::has_extension(api::COUNTED_QUEUE_ACQUIRE) {
                api::install_extensions(&*tables, &NEWER_QUEUE_HOOKS);
            }
        }
        IS_STARTED.store(true, Ordering::Release);
        Ok(true)
    };
    contained(start).inspect_err(|error| report::error(error)).unwrap_or(false)
}

/// ROCr resets its tables and destroys every executable after this.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    IS_STARTED.store(false, Ordering::Release);
    cooperative_queues::forget_all();
    counted_queues::forget_all();
    executables::forget_all();
    pool::forget_all();
    readers::forget_all();
    senders::forget_all();
}
