//! Numbers the *sites* that have accessed memory: each is an instruction, together with the calls that led to it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Frame;
use crate::lines::frames_in_code_object;

/// A site's number has to fit in a record of an access.
pub const SITE_BITS: u32 = 19;

/// A loaded code object.
#[derive(Default)]
pub struct Code {
    /// Its file, if that has line tables.
    pub elf: Option<Vec<u8>>,
    /// Whether no compiler has left its mark on it.
    pub is_assembly: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(pub u32);

impl Site {
    /// The caller of a kernel, and any site for which there is no number left.
    pub const NONE: Self = Self(0);
}

struct Entry {
    code: Arc<Code>,
    address: u64,
    caller: Site,
}

#[derive(Default)]
pub struct Sites {
    entries: Vec<Entry>,
    /// Each entry keeps its code, so the code's address stays its own.
    numbers: FxHashMap<(usize, u64, Site), Site>,
}

impl Sites {
    pub fn number(&mut self, code: &Arc<Code>, address: u64, caller: Site) -> Site {
        let key = (Arc::as_ptr(code).addr(), address, caller);
        if let Some(&site) = self.numbers.get(&key) {
            return site;
        }
        if self.entries.len() + 1 == 1 << SITE_BITS {
            return Site::NONE;
        }
        self.entries.push(Entry { code: code.clone(), address, caller });
        *self.numbers.entry(key).or_insert(Site(self.entries.len() as u32))
    }

    fn entry(&self, site: Site) -> Option<&Entry> {
        self.entries.get((site.0 as usize).checked_sub(1)?)
    }

    pub fn address(&self, site: Site) -> Option<u64> {
        self.entry(site).map(|entry| entry.address)
    }

    pub fn frames(&self, site: Site) -> Vec<Frame> {
        let stack = std::iter::successors(self.entry(site), |entry| self.entry(entry.caller));
        stack
            .filter_map(|entry| Some(frames_in_code_object(entry.code.elf.as_ref()?, entry.address)))
            .flatten()
            .collect()
    }
}
