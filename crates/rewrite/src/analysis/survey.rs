//! Holds the result of the pass over all of `.text`: a byte of flags for each word, and a few facts about each
//! function.

use std::ops::Range;

use super::effects::Scalars;
use super::functions::Function;

/// The bits of a word's mark.
pub mod mark {
    /// An instruction starts here.
    pub const START: u8 = 1;
    /// Control can arrive here other than from the instruction before, or the loader writes here.
    pub const ENTRY: u8 = 1 << 1;
    /// A function starts here, in mode 0.
    pub const FUNCTION: u8 = 1 << 2;
    /// The instruction may be a site, or the start of a hazard.
    pub const CANDIDATE: u8 = 1 << 3;
    /// The instruction may not move to make room for a jump.
    pub const PINNED: u8 = 1 << 4;
    /// The word is part of a data symbol.
    pub const DATA: u8 = 1 << 5;
}

/// How much is known of where calls land.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Calls {
    /// Each has a known target.
    Direct,
    /// Some go through a pointer, but the only code addresses that the object forms are those of functions.
    ToFunctions,
    /// Some go through a pointer that may lead anywhere.
    Wild,
}

/// A way into a function other than by its start and its own branches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub target: u64,
    /// The jump, if it is one.
    pub source: Option<u64>,
}

pub struct Marks {
    pub addresses: Range<u64>,
    pub bytes: Vec<u8>,
}

impl Marks {
    fn index(&self, address: u64) -> usize {
        (address.wrapping_sub(self.addresses.start) / 4) as usize
    }

    /// Whether the word has any of these bits. One outside `.text` has none.
    #[inline]
    pub fn has(&self, address: u64, bits: u8) -> bool {
        self.bytes.get(self.index(address)).is_some_and(|mark| mark & bits != 0)
    }

    #[inline]
    pub fn add(&mut self, address: u64, bits: u8) {
        let index = self.index(address);
        self.bytes.get_mut(index).into_iter().for_each(|mark| *mark |= bits);
    }

    /// The words of a range of `.text` that have any of these bits.
    pub fn find(&self, addresses: Range<u64>, bits: u8) -> impl Iterator<Item = u64> {
        let (mut rest, end) =
            (self.bytes[self.index(addresses.start)..self.index(addresses.end)].iter(), addresses.end);
        std::iter::from_fn(move || rest.position(|mark| mark & bits != 0).map(|_| end - 4 - 4 * rest.len() as u64))
    }
}

pub struct Survey {
    pub marks: Marks,
    pub functions: Vec<Function>,
    /// In the order of their targets.
    pub arrivals: Vec<Arrival>,
    /// Runs of `s_nop`, or of zeros between functions, that control cannot reach.
    pub padding: Vec<Range<u64>>,
    pub calls: Calls,
    /// Whether any instruction may select a bank other than 0.
    pub selects_banks: bool,
    /// The scalar registers that any function names.
    pub named: Scalars,
}

impl Survey {
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.addresses.end <= address);
        self.functions.get(index).filter(|function| function.addresses.contains(&address)).map(|_| index)
    }

    pub fn arrivals_in(&self, function: &Function) -> &[Arrival] {
        let position = |address| self.arrivals.partition_point(|arrival| arrival.target < address);
        &self.arrivals[position(function.addresses.start)..position(function.addresses.end)]
    }
}
