//! Makes room for a long jump by merging adjacent sites and moving neighbouring instructions into the body. The run of
//! instructions that one jump replaces is a *stretch*.

use std::ops::Range;

use super::Placing;
use crate::Error;
use crate::analysis::survey::{Calls, mark};
use crate::code::Code;
use crate::encode::REACH;
use crate::families::Patch;

/// Longer stretches would gain nothing.
const MOST_MERGED: usize = 64;
const MOST_EVICTED: u64 = 128;
const LONGEST_INSTRUCTION: u64 = 20;

/// Instructions that are replaced by one jump. Only the first may be an entry point.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub addresses: Range<u64>,
    /// The positions in the plan of the sites among them.
    pub patches: Range<usize>,
    /// The target of the last of them, if it is a jump.
    pub jumps_to: Option<u64>,
}

impl Stretch {
    /// Where control goes on after it.
    pub fn sequel(&self) -> u64 {
        self.jumps_to.unwrap_or(self.addresses.end)
    }

    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

impl Placing<'_, '_> {
    /// Its sites' bodies, and the instructions between them as they now stand.
    pub(super) fn body_of(&self, stretch: &Stretch) -> Vec<u32> {
        let (mut body, mut copied) = (Vec::with_capacity(32), stretch.addresses.start);
        let between = |from: u64, to: u64| Code::of(self.image).words(from).take(((to - from) / 4) as usize);
        for patch in &self.plan.patches[stretch.patches.clone()] {
            body.extend(between(copied, patch.addresses.start).chain(self.plan.body(patch)));
            copied = patch.addresses.end;
        }
        body.extend(between(copied, stretch.addresses.end));
        body
    }

    /// Whether all entry points of the function are known.
    fn may_rearrange(&self) -> bool {
        self.shared.calls != Calls::Wild && !self.function.jumps_anywhere
    }

    /// The end of the instruction at `address`, if it can move.
    fn movable(&self, address: u64) -> Option<u64> {
        let is_loose = self.marks.has(address, mark::START) && !self.marks.has(address, mark::PINNED);
        let end = address + u64::from(is_loose.then(|| Code::of(self.image).decode(address))??.size());
        let is_own = self.function.addresses.contains(&address) && end <= self.function.addresses.end;
        (is_own && self.marks.find(address + 4..end, mark::ENTRY).next().is_none()).then_some(end)
    }

    /// The address after it, if control gets there only by running through it.
    fn continuation(&self, stretch: &Stretch) -> Option<u64> {
        Some(stretch.addresses.end).filter(|&end| stretch.jumps_to.is_none() && !self.marks.has(end, mark::ENTRY))
    }

    /// Takes in the site that follows, if it does.
    fn merge_next(&self, stretch: &mut Stretch) -> bool {
        let follows = |next: &&Patch| Some(next.addresses.start) == self.continuation(stretch);
        let next = self.plan.patches.get(stretch.patches.end).filter(follows);
        let Some(next) = next.filter(|_| stretch.patches.len() < MOST_MERGED) else { return false };
        (stretch.addresses.end, stretch.jumps_to) = (next.addresses.end, next.jumps_to);
        stretch.patches.end += 1;
        true
    }

    fn widen_forwards(&self, stretch: &mut Stretch) -> bool {
        self.continuation(stretch).and_then(|next| self.movable(next)).map(|end| stretch.addresses.end = end).is_some()
    }

    fn widen_backwards(&self, stretch: &mut Stretch) -> bool {
        let start = stretch.addresses.start;
        let mut earlier = (4..=LONGEST_INSTRUCTION).step_by(4).map(|size| start.wrapping_sub(size));
        let previous =
            earlier.find(|&it| self.marks.has(it, mark::START)).filter(|_| !self.marks.has(start, mark::ENTRY));
        previous.filter(|&it| self.movable(it) == Some(start)).map(|it| stretch.addresses.start = it).is_some()
    }

    /// The site with those straight after it. If they are too short for a long jump and can be widened to hold one,
    /// they are.
    pub(super) fn roomiest(&self, mut site: Stretch) -> Stretch {
        if !self.may_rearrange() {
            return site;
        }
        while self.merge_next(&mut site) {}
        let mut wide = site.clone();
        while wide.size() < self.jump_size() && (self.widen_forwards(&mut wide) || self.widen_backwards(&mut wide)) {
            while self.merge_next(&mut wide) {}
        }
        let has_registers = self.has_free_pair(wide.addresses.start) && self.has_free_pair(wide.sequel());
        if wide.size() >= self.jump_size() && has_registers { wide } else { site }
    }

    /// Makes at least `size` bytes of dead space within reach of `site`, by moving other instructions to the pool.
    pub(super) fn evict(&mut self, site: u64, size: u64) -> Result<(), Error> {
        let (function, reach) = (&self.function.addresses, REACH - 2 * MOST_EVICTED);
        let windows = [site..function.end.min(site + reach), function.start.max(site.saturating_sub(reach))..site];
        for (side, window) in windows.into_iter().enumerate().filter(|_| self.may_rearrange()).collect::<Vec<_>>() {
            let mut starts = (window.start.max(self.searched[side])..window.end).step_by(4);
            let found =
                starts.find_map(|start| self.evictable(start).filter(|it| it.size() >= self.jump_size() + size));
            self.searched[side] = found.as_ref().map_or(window.end, |stretch| stretch.addresses.end);
            if let Some(stretch) = found {
                return self.far(&stretch);
            }
        }
        Ok(())
    }

    /// The longest stretch from `start` that has no site, and a free pair at both ends.
    fn evictable(&self, start: u64) -> Option<Stretch> {
        let first = self.movable(start).filter(|_| self.has_free_pair(start))?;
        let (mut stretch, mut longest) = (Stretch { addresses: start..first, patches: 0..0, jumps_to: None }, None);
        while stretch.size() < MOST_EVICTED && self.widen_forwards(&mut stretch) {
            longest = self.has_free_pair(stretch.addresses.end).then(|| stretch.clone()).or(longest);
        }
        longest
    }
}
