//! Stores the scratch (private) memory of a wave's lanes.

use crate::FaultKind;
use crate::garbage::Garbage;

/// A lane's storage grows by this much at a time, since most of a large stack is never touched.
const GROWTH: usize = 256;

pub struct Scratch {
    /// Bytes for each lane.
    size: usize,
    lanes: Vec<Vec<u8>>,
}

impl Scratch {
    pub fn new(size: u32) -> Self {
        Self { size: size as usize, lanes: Vec::new() }
    }

    /// `lane` is below 64.
    #[inline]
    pub fn bytes(
        &mut self,
        lane: usize,
        address: u64,
        bytes: usize,
        garbage: &mut Garbage,
    ) -> Result<&mut [u8], FaultKind> {
        let end = address.saturating_add(bytes as u64);
        if end > self.size as u64 {
            return Err(FaultKind::OutsideScratch { address, bytes, size: self.size });
        }
        let end = end as usize;
        if self.lanes.get(lane).is_none_or(|storage| storage.len() < end) {
            self.grow(lane, end, garbage);
        }
        Ok(&mut self.lanes[lane][end - bytes..end])
    }

    #[cold]
    fn grow(&mut self, lane: usize, end: usize, garbage: &mut Garbage) {
        self.lanes.resize_with(self.lanes.len().max(lane + 1), Vec::new);
        let storage = &mut self.lanes[lane];
        let old = storage.len();
        storage.resize(end.next_multiple_of(GROWTH).min(self.size), 0);
        garbage.fill_bytes(&mut storage[old..]);
    }
}
