//! Matches packets to the launch calls that wrote them, so that a refused kernel fails the right call.
//!
//! Streams share hardware queues, and the thread that rings a doorbell is shown every packet that is ready, not only
//! its own. So a packet is attributed to the launch that reserved its slot in the ring.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::{ptr, thread};

use super::api;
use super::executables::has_placeholders;
use super::queue::Header;
use crate::lock;

struct Claim {
    indices: Range<u64>,
    sender: usize,
    is_refused: bool,
}

/// By the address of each intercepted queue.
static CLAIMS: Mutex<BTreeMap<usize, Vec<Claim>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Outside,
    Launching,
    HasClaims,
    /// A packet that no launch had claimed was refused in this thread.
    Refused,
}

thread_local! {
    /// Its address also names the thread.
    static STATE: Cell<State> = const { Cell::new(State::Outside) };
}

fn this_thread() -> usize {
    STATE.with(|state| ptr::from_ref(state).addr())
}

pub fn watch(queue: *mut c_void) {
    lock(&CLAIMS).insert(queue.expose_provenance(), Vec::new());
}

pub fn forget_all() {
    lock(&CLAIMS).clear();
}

pub fn is_watched(queue: *mut c_void) -> bool {
    lock(&CLAIMS).contains_key(&queue.addr())
}

/// To be called before the queue is destroyed.
pub fn forget(queue: *mut c_void) {
    lock(&CLAIMS).remove(&queue.addr());
}

/// Notes that this thread has reserved these places.
pub fn claim(queue: *mut c_void, indices: Range<u64>) {
    if STATE.get() != State::Outside
        && has_placeholders()
        && let Some(claims) = lock(&CLAIMS).get_mut(&queue.addr())
    {
        claims.push(Claim { indices, sender: this_thread(), is_refused: false });
        STATE.set(STATE.get().max(State::HasClaims));
    }
}

/// Tells whether a launch will pass the refusal of this packet on to the program.
pub fn refuse(queue: *mut c_void, index: u64) -> bool {
    let mut claims = lock(&CLAIMS);
    match claims.get_mut(&queue.addr()).into_iter().flatten().find(|claim| claim.indices.contains(&index)) {
        Some(claim) => claim.is_refused = true,
        None if STATE.get() == State::Outside => return false,
        None => STATE.set(State::Refused),
    }
    true
}

/// `None` if the call launched a kernel that was refused.
pub fn catching_refusals<T>(call: impl FnOnce() -> T) -> Option<T> {
    if STATE.get() != State::Outside {
        return Some(call());
    }
    STATE.set(State::Launching);
    let result = call();
    let is_refused = STATE.get() != State::Launching && settle_claims();
    (STATE.replace(State::Outside) != State::Refused && !is_refused).then_some(result)
}

/// Waits until the thread's packets have been seen, which an earlier one that is still being written holds up.
fn settle_claims() -> bool {
    let (sender, mut is_refused) = (this_thread(), false);
    loop {
        let mut behind = None;
        for (&queue, claims) in lock(&CLAIMS).iter_mut() {
            let queue = ptr::with_exposed_provenance_mut(queue);
            claims.retain(|claim| {
                // SAFETY: a queue is removed before it is destroyed.
                let is_seen = claim.sender == sender && unsafe { api::queue_read_index(queue) } >= claim.indices.end;
                is_refused |= is_seen && claim.is_refused;
                behind = (claim.sender == sender && !is_seen).then_some((queue, claim.indices.end - 1)).or(behind);
                !is_seen
            });
        }
        let Some((queue, last)) = behind else { return is_refused };
        thread::yield_now();
        // SAFETY: the launch's stream keeps its queue. HIP may have put off ringing, and a second ring does no harm.
        unsafe { api::signal_store(Header::of(queue).doorbell, last) };
    }
}
