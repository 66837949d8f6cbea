//! P6: A0 must not multicast, so the patch runs a cluster load that has a scalar base with its multicast mask, the low
//! 16 bits of M0, cleared.

use super::{Change, Site};
use crate::encode::{Binary, M0, Unary, inline};
use crate::error::Reason;
use crate::scratch::Scratch;

pub fn patch(site: &Site<'_>, scratch: &mut Scratch<'_>) -> Result<Change, Reason> {
    let [saved] = scratch.sgprs(site.analysis, site.address)?;
    let clear = [Unary::Move.of(saved, M0), Binary::PackHighHalves.of(M0, inline(0), M0)];
    Ok(Change::Body(clear.into_iter().chain(site.words()).chain([Unary::Move.of(M0, saved)]).collect()))
}
