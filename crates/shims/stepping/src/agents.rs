//! Asks the runtime for each agent's processor and stepping.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use crate::route::Agent;
use waveport_hsa::api::{self, Handle, SUCCESS, Status};
use waveport_hsa::lock;
use waveport_process::settings::text;

static KNOWN: Mutex<BTreeMap<Handle, Agent>> = Mutex::new(BTreeMap::new());

pub fn forget_all() {
    lock(&KNOWN).clear();
}

pub fn describe(handle: Handle) -> Agent {
    if let Some(agent) = lock(&KNOWN).get(&handle) {
        return agent.clone();
    }
    let name = text("HSA_HOTSWAP_FORCE_GFX").map(|name| name.to_lowercase()).or_else(|| isa_name(handle));
    let forced_revision = text("HSA_HOTSWAP_FORCE_ASIC_REVISION").and_then(|text| text.trim().parse().ok());
    let agent = Agent::new(name.as_deref().unwrap_or_default(), forced_revision.or_else(|| revision(handle)));
    // A query that has failed is tried again, since the agent may be an A0.
    if name.is_some() && agent.revision.is_some() {
        lock(&KNOWN).insert(handle, agent.clone());
    }
    agent
}

/// `None` if the runtime does not list them.
pub fn all() -> Option<Vec<Agent>> {
    let mut handles = Vec::<Handle>::new();
    // SAFETY: the tool has started, and the callback gets the list.
    let is_listed =
        api::has(api::AGENTS) && unsafe { api::iterate_agents(collect, (&raw mut handles).cast()) } == SUCCESS;
    is_listed.then(|| handles.into_iter().map(describe).collect())
}

unsafe extern "C" fn collect(handle: Handle, list: *mut c_void) -> Status {
    // SAFETY: it is its caller's list.
    unsafe { (*list.cast::<Vec<Handle>>()).push(handle) };
    SUCCESS
}

/// The first is the agent's own. A generic one may follow it.
fn isa_name(agent: Handle) -> Option<String> {
    const NAME_LENGTH: u32 = 0;
    const NAME: u32 = 1;
    if !api::has(api::AGENT_ISAS) || !api::has(api::ISA_INFO) {
        return None;
    }
    let (mut isas, mut length) = (Vec::<Handle>::new(), 0_u32);
    // SAFETY: the tool has started, and each value has its attribute's size. Some runtimes do not count the NUL.
    unsafe {
        api::iterate_isas(agent, collect, (&raw mut isas).cast());
        let ask = |attribute, value| (api::isa_info(*isas.first()?, attribute, value) == SUCCESS).then_some(());
        ask(NAME_LENGTH, (&raw mut length).cast())?;
        let mut name = vec![0; length as usize + 1];
        ask(NAME, name.as_mut_ptr())?;
        Some(String::from_utf8_lossy(&name).into_owned())
    }
}

fn revision(agent: Handle) -> Option<u32> {
    const ASIC_REVISION: u32 = 0xa012;
    let mut revision = 0_u32;
    // SAFETY: the tool has started, and the value has the attribute's size.
    let is_told = api::has(api::AGENT_INFO)
        && unsafe { api::agent_info(agent, ASIC_REVISION, (&raw mut revision).cast()) } == SUCCESS;
    is_told.then_some(revision)
}
