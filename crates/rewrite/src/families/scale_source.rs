//! P11: the prefix of a scaled product has a third source that is unused but read. Zero there looks like `s0`, and
//! stalls the scalar unit.

use super::{Change, Site};

/// `v0`, in the prefix's second word.
pub const UNUSED_SOURCE: u32 = 0x100 << 18;
const FIELD: u32 = 0x1ff << 18;

pub fn patch(site: &Site<'_>) -> Option<Change> {
    let word = site.word(1);
    (word & FIELD != UNUSED_SOURCE).then_some(Change::InPlace(1, word & !FIELD | UNUSED_SOURCE))
}
