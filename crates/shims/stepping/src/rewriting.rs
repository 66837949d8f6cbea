//! Performs the rewrite that `route` has picked, through the `waveport` crate and its disk cache.

use std::sync::LazyLock;

use waveport::cache::Cache;
use waveport_rewrite::{Error, Isa, Options, Request, Stepping};
use waveport_target::TargetId;

use crate::route::{Patches, Route};

static CACHE: LazyLock<Option<Cache>> = LazyLock::new(Cache::from_environment);

/// `None` if the object needs no change.
pub fn rewrite(object: &[u8], target: TargetId, route: Route) -> Result<Option<Vec<u8>>, Error> {
    waveport::cache::rewrite(CACHE.as_ref(), object, request(target, route)?)
}

fn request(target: TargetId, route: Route) -> Result<Request, Error> {
    let isa = |stepping| Isa { target, stepping: target.processor.has_a0_stepping().then_some(stepping) };
    let options = Options::from_environment(route.trampolines, route.patches == Some(Patches::StrictB0));
    let to = if route.patches == Some(Patches::ForA0) { Stepping::A0 } else { Stepping::B0 };
    Request::between(isa(Stepping::B0), isa(to), options)
}
