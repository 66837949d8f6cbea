//! P11: the scale prefix of a scaled WMMA has a third source, which is unused but still read. A zero in that field
//! encodes `s0` and stalls the scalar unit, so the patch sets it to `v0`.

use super::{Change, Site};

/// `v0`, in the prefix's second word.
pub const UNUSED_SOURCE: u32 = 0x100 << 18;
const FIELD: u32 = 0x1ff << 18;

pub fn patch(site: &Site<'_>) -> Option<Change> {
    let word = site.word(1);
    (word & FIELD != UNUSED_SOURCE).then_some(Change::InPlace(1, word & !FIELD | UNUSED_SOURCE))
}
