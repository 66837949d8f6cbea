//! Records the bytes that a launch has written, and finds where two launches differ.

use rustc_hash::FxHashMap;

const LINE: usize = 64;
/// About 300 MB.
const MAX_LINES: usize = 1 << 21;

#[derive(Clone)]
struct Line {
    /// Zero where nothing was written.
    bytes: [u8; LINE],
    mask: u64,
    /// The last wave that wrote each byte.
    waves: [u8; LINE],
}

#[derive(Default)]
pub struct Written {
    /// By address, as positions in `lines`.
    index: FxHashMap<u64, u32>,
    lines: Vec<Line>,
    first_wave: Option<u8>,
    pub has_several_writers: bool,
    /// Whether a plain store replaced what another wave had written.
    pub has_overlap: bool,
}

/// The parts of an access that lie in one line each: the line, the offset in it, and the range in the access.
#[inline]
fn pieces(address: u64, size: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let offset = address as usize % LINE;
    let (line, split) = (address - offset as u64, size.min(LINE - offset));
    [(line, offset, 0..split), (line + LINE as u64, 0, split..size)].into_iter().filter(|piece| !piece.2.is_empty())
}

impl Written {
    pub fn bytes(&self) -> usize {
        self.lines.iter().map(|line| line.mask.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.lines.len() >= MAX_LINES
    }

    /// An address near each byte that was written.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.index.keys().copied()
    }

    fn line(&self, address: u64) -> Option<&Line> {
        self.index.get(&address).map(|&position| &self.lines[position as usize])
    }

    /// Replaces those of up to 64 bytes that were written.
    #[inline]
    pub fn overlay(&self, address: u64, bytes: &mut [u8]) {
        for (line, offset, range) in pieces(address, bytes.len()) {
            let Some(line) = self.line(line) else { continue };
            for (byte, position) in bytes[range].iter_mut().zip(offset..) {
                if line.mask >> position & 1 != 0 {
                    *byte = line.bytes[position];
                }
            }
        }
    }

    /// Whether anything is new.
    #[inline]
    pub fn store(&mut self, address: u64, bytes: &[u8], wave: u8, is_atomic: bool) -> bool {
        self.has_several_writers |= *self.first_wave.get_or_insert(wave) != wave;
        let mut is_new = false;
        for (line, offset, range) in pieces(address, bytes.len()) {
            let position = *self.index.entry(line).or_insert_with(|| {
                self.lines.push(Line { bytes: [0; LINE], mask: 0, waves: [0; LINE] });
                self.lines.len() as u32 - 1
            });
            let line = &mut self.lines[position as usize];
            for (&byte, position) in bytes[range].iter().zip(offset..) {
                let was_written = line.mask >> position & 1 != 0;
                is_new |= !was_written | (line.bytes[position] != byte);
                self.has_overlap |= was_written & !is_atomic & (line.waves[position] != wave);
                (line.bytes[position], line.waves[position]) = (byte, wave);
                line.mask |= 1 << position;
            }
        }
        is_new
    }

    /// The eight bytes at an aligned address, which started as `initial`.
    pub fn cell(&self, address: u64, initial: u64) -> u64 {
        let mut bytes = initial.to_le_bytes();
        self.overlay(address, &mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Whether any byte of the cell was written.
    pub fn touches(&self, cell: u64) -> bool {
        self.cell(cell, 0) != 0 || self.cell(cell, u64::MAX) != u64::MAX
    }

    /// The addresses of the cells that end up unequal, in order.
    pub fn differences(&self, other: &Self, initial: impl Fn(u64) -> u64) -> Vec<u64> {
        let contents = |written: &Self, address| written.line(address).map(|line| (line.mask, line.bytes));
        let lines = self.index.keys().chain(other.index.keys().filter(|line| !self.index.contains_key(line)));
        let unequal = lines.filter(|&&line| contents(self, line) != contents(other, line));
        let cells = unequal.flat_map(|&line| (line..line + LINE as u64).step_by(8));
        let mut cells: Vec<_> =
            cells.filter(|&cell| self.cell(cell, initial(cell)) != other.cell(cell, initial(cell))).collect();
        cells.sort_unstable();
        cells
    }
}
