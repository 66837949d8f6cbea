//! P3: on A0, `s_barrier_signal_isfirst` can give a wrong SCC for the cluster barrier, so it becomes
//! `s_barrier_signal`. Other barriers are left alone: they work, and kernels use their SCC to elect a wave.

use super::{Change, Site};
use crate::analysis::effects::SCC;
use crate::error::Reason;

/// Both name barrier -3.
const SIGNAL_IS_FIRST: u32 = 0xbe80_4fc3;
const SIGNAL: u32 = 0xbe80_4ec3;

pub fn matches(word: u32) -> bool {
    word == SIGNAL_IS_FIRST
}

pub fn patch(site: &Site<'_>) -> Result<Change, Reason> {
    match site.analysis.live(site.end()) & SCC {
        0 => Ok(Change::InPlace(0, SIGNAL)),
        _ => Err("A0 cannot tell which wave reaches a cluster barrier first, and the answer in SCC may be read"),
    }
}
