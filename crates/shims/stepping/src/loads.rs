//! Wraps the three HSA functions that load a code object into an executable, so that they load the rewritten one.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;

use crate::route::{Agent, Patches, Route, Switches, route};
use anyhow::{Context, Result};
use waveport_cache::Key;
use waveport_hsa::api::{self, Handle, INCOMPATIBLE_ARGUMENTS, INVALID_CODE_OBJECT, SUCCESS, Status};
use waveport_hsa::{contained, image, lock, readers, report};
use waveport_object::read_target;
use waveport_target::TargetId;

use crate::{agents, rewriting};

/// The rewritten objects, by executable. The runtime keeps pointers into them.
static OUTPUTS: Mutex<BTreeMap<Handle, Vec<Vec<u8>>>> = Mutex::new(BTreeMap::new());

pub fn forget_all() {
    lock(&OUTPUTS).clear();
}

struct Load<'a> {
    executable: Handle,
    agent: Handle,
    object: &'a [u8],
    /// Has the runtime load other bytes in the object's place, or else the object.
    pass_on: &'a dyn Fn(Option<&[u8]>) -> Status,
}

impl Load<'_> {
    fn run(&self) -> Status {
        contained(|| self.follow_route()).map_err(report::error).unwrap_or(INVALID_CODE_OBJECT)
    }

    fn follow_route(&self) -> Result<Status> {
        let Ok(target) = read_target(self.object) else { return Ok((self.pass_on)(None)) };
        let route = route(&agents::describe(self.agent), Some(target.processor), Switches::from_environment());
        let failure = match self.attempt(target, route) {
            Err(failure) if route.trampolines => failure,
            outcome => return self.explain(outcome, target, route),
        };
        let route = Route { trampolines: false, ..route };
        let status = self.explain(self.attempt(target, route), target, route)?;
        if status == SUCCESS {
            log::warn!("{target} code is loaded without entry trampolines: {failure:#}");
        }
        Ok(status)
    }

    /// An error if the rewriter refuses the object, or the runtime its output.
    fn attempt(&self, target: TargetId, route: Route) -> Result<Status> {
        if route == Route::default() {
            return Ok((self.pass_on)(None));
        }
        log::debug!("{target} code gets {}", describe(route));
        let Some(output) = rewriting::rewrite(self.object, target, route)? else { return Ok((self.pass_on)(None)) };
        let status = (self.pass_on)(Some(&output));
        // A load that has failed half way can leave pointers too.
        lock(&OUTPUTS).entry(self.executable).or_default().push(output);
        api::check(status, "load the rewritten code object").map(|()| status)
    }

    fn explain(&self, outcome: Result<Status>, target: TargetId, route: Route) -> Result<Status> {
        let outcome = outcome.inspect_err(|_| report::dump(Key::of([self.object]), self.object));
        outcome.with_context(|| format!("{target} code is not loaded, since it needs {}", describe(route)))
    }
}

fn describe(route: Route) -> String {
    let patches =
        route.patches.map(|it| if it == Patches::ForA0 { "the patches for A0" } else { "strict mode's patch" });
    Vec::from_iter(patches.into_iter().chain(route.trampolines.then_some("entry trampolines"))).join(" and ")
}

pub unsafe extern "C" fn from_reader(
    executable: Handle,
    agent: Handle,
    reader: Handle,
    options: *const c_char,
    loaded: *mut Handle,
) -> Status {
    // SAFETY: the caller's own arguments, and bytes that outlive the executable.
    let pass_on = &|substitute: Option<&[u8]>| unsafe {
        let Some(bytes) = substitute else { return api::executable_load(executable, agent, reader, options, loaded) };
        let mut reader = 0;
        let mut status = api::reader_from_memory(bytes.as_ptr(), bytes.len(), &raw mut reader);
        if status == SUCCESS {
            status = api::executable_load(executable, agent, reader, options, loaded);
            api::reader_destroy(reader);
        }
        status
    };
    let contents = readers::contents(reader);
    Load { executable, agent, object: contents.as_deref().map_or(&[], AsRef::as_ref), pass_on }.run()
}

/// The handle of a code object without a reader is its address.
pub unsafe extern "C" fn from_address(
    executable: Handle,
    agent: Handle,
    start: *const u8,
    options: *const c_char,
) -> Status {
    // SAFETY: the caller's own arguments, and bytes that outlive the executable.
    unsafe {
        let pass_on = &|substitute: Option<&[u8]>| {
            api::old_executable_load(executable, agent, substitute.map_or(start, <[u8]>::as_ptr), options)
        };
        Load { executable, agent, object: image::whole(start).unwrap_or_default(), pass_on }.run()
    }
}

/// Nothing tells where such code will run, so it is kept from a machine that may have an A0.
pub unsafe extern "C" fn without_agent(
    executable: Handle,
    reader: Handle,
    options: *const c_char,
    loaded: *mut Handle,
) -> Status {
    let object = readers::contents(reader).and_then(|it| read_target((*it).as_ref()).ok()).map(|it| it.processor);
    let needs_patches = |agent| route(agent, object, Switches::from_environment()).patches == Some(Patches::ForA0);
    if agents::all().unwrap_or_else(|| vec![Agent::new("gfx1250", Some(0))]).iter().any(needs_patches) {
        report::error("gfx1250 code is not loaded without an agent, since it could reach an A0 unpatched");
        return INCOMPATIBLE_ARGUMENTS;
    }
    // SAFETY: the caller's own arguments.
    unsafe { api::program_load(executable, reader, options, loaded) }
}

pub unsafe extern "C" fn destroy(executable: Handle) -> Status {
    // They are taken first, since another thread may get this handle as soon as it is free.
    let outputs = lock(&OUTPUTS).remove(&executable);
    // SAFETY: the caller's own argument.
    let status = unsafe { api::executable_destroy(executable) };
    if let Some(outputs) = outputs.filter(|_| status != SUCCESS) {
        lock(&OUTPUTS).entry(executable).or_default().extend(outputs);
    }
    status
}
