//! Walks the stack to find the library on whose behalf HIP is being called.

#![expect(unsafe_code, reason = "speaks to the unwinder")]

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use waveport_target::Processor;

use super::Library;
use super::mapped::is_named;
use crate::policy::Policy;

/// The nearest caller with a [wish](Library::wish). One without acts for its own caller, if that links it. If none has
/// a wish, the nearest whose linked libraries agree on a source is the answer, or else the last. hiprtc always acts for
/// its caller, so that it compiles for what that has been shown.
pub fn client(policy: &Policy, gpu: Processor) -> Option<Arc<Library>> {
    let mut chain: Vec<Arc<Library>> = Vec::new();
    each_caller(&mut |address| {
        let Some(caller) = Library::at(policy, address) else { return false };
        if caller.contents.is_runtime || chain.last().is_some_and(|client| Arc::ptr_eq(client, &caller)) {
            return true;
        }
        let links =
            |client: &Library| caller.contents.linking.needed.iter().any(|name| is_named(client.name.as_ref(), name));
        if chain.last().is_some_and(|client| client.is_program || !links(client)) {
            return false;
        }
        chain.push(caller.clone());
        caller.wish(policy, gpu).is_none()
    });
    let last = chain.last()?;
    let nearest = || chain.iter().find(|library| library.wish_as_caller(policy, gpu).is_some());
    Some(last.wish(policy, gpu).map_or_else(nearest, |_| None).unwrap_or(last).clone())
}

type Visitor<'a> = &'a mut dyn FnMut(usize) -> bool;

/// Gives `visit` an address in each function on the stack, from the innermost, for as long as it returns true.
fn each_caller(mut visit: Visitor<'_>) {
    type Step = unsafe extern "C" fn(frame: *mut c_void, visit: *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, visit: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    unsafe extern "C" fn step(frame: *mut c_void, visit: *mut c_void) -> c_int {
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder passes its frame, and the variable below.
        let goes_on = unsafe { (*visit.cast::<Visitor<'_>>())(_Unwind_GetIP(frame).wrapping_sub(1)) };
        if goes_on { 0 } else { END_OF_STACK }
    }
    // SAFETY: as `step` expects.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
