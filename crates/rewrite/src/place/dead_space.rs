//! Tracks *dead space*, the words that control never reaches and that can hold new code: padding, unreachable runs of
//! `s_nop`, the leftover words of replaced instructions, and spare words in the pool.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::encode::REACH;

/// The bytes of the smallest gateway. Runs are sorted by how many more words they have: none, one, or several.
const SMALLEST_RUN: u64 = 12;
const CLASSES: usize = 3;
/// A search gives up after this many runs that are too short.
const LONGEST_SEARCH: usize = 64;

#[derive(Default)]
pub struct DeadSpace {
    /// From start to end.
    runs: [BTreeMap<u64, u64>; CLASSES],
    /// Single words, which only islands can use.
    scraps: Vec<u64>,
}

fn class_of(size: u64) -> usize {
    (((size - SMALLEST_RUN) / 4) as usize).min(CLASSES - 1)
}

impl DeadSpace {
    pub fn add(&mut self, run: Range<u64>) {
        match run.end - run.start {
            size @ SMALLEST_RUN.. => drop(self.runs[class_of(size)].insert(run.start, run.end)),
            _ => self.scraps.extend(run.step_by(4)),
        }
    }

    fn take_front(&mut self, class: usize, start: u64, size: u64) -> u64 {
        let end = self.runs[class].remove(&start).expect("the run was just found");
        self.add(start + size..end);
        start
    }

    /// Room that a branch at `site`, or in the word after it, reaches. Room ahead lasts for more of the later sites.
    pub fn take_in_reach(&mut self, site: u64, size: u64) -> Option<u64> {
        let (behind, ahead) = (site.saturating_sub(REACH - 4)..site, site..site + REACH);
        let (class, start) = (class_of(size)..CLASSES).find_map(|class| {
            let runs = self.runs[class].range(ahead.clone()).take(LONGEST_SEARCH);
            let mut runs = runs.chain(self.runs[class].range(behind.clone()).rev().take(LONGEST_SEARCH));
            runs.find(|&(start, end)| end - start >= size).map(|(&start, _)| (class, start))
        })?;
        Some(self.take_front(class, start, size))
    }

    /// The room for a body that is nearest to `site`, among the runs of its function that suit.
    pub fn take_nearest(
        &mut self,
        site: u64,
        size: u64,
        function: &Range<u64>,
        suits: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let runs = &self.runs[CLASSES - 1];
        let fits = |&(&start, &end): &(&u64, &u64)| end - start >= size && suits(start);
        let ahead = runs.range(site..function.end).take(LONGEST_SEARCH).find(fits);
        let behind = runs.range(function.start..site).rev().take(LONGEST_SEARCH).find(fits);
        let start =
            ahead.into_iter().chain(behind).map(|(&start, _)| start).min_by_key(|start| start.abs_diff(site))?;
        Some(self.take_front(CLASSES - 1, start, size))
    }

    /// All of it, as runs from start to end.
    pub fn into_runs(self) -> BTreeMap<u64, u64> {
        self.scraps.into_iter().map(|word| (word, word + 4)).chain(self.runs.into_iter().flatten()).collect()
    }
}
