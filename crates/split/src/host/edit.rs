//! Records edits to a file and applies them while the file is copied, so that a large binary is never held in memory.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use crate::Problem;

pub(super) enum Piece {
    /// A range of the input, with its patches.
    Input(Range<u64>),
    Bytes(Vec<u8>),
    Zeros(u64),
}

/// All offsets are those of the input.
pub struct Edit<'a> {
    /// What the user must know about the result.
    pub warning: Option<&'static str>,
    input: &'a [u8],
    patches: BTreeMap<u64, Vec<u8>>,
    /// In file order, and disjoint.
    splices: Vec<(Range<u64>, Vec<Piece>)>,
}

impl<'a> Edit<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { warning: None, input, patches: BTreeMap::new(), splices: Vec::new() }
    }

    /// Overwrites bytes, wherever they end up.
    pub(super) fn patch(&mut self, offset: u64, bytes: &[u8]) {
        self.patches.insert(offset, bytes.to_vec());
    }

    /// The offset of something that was parsed in place.
    pub(super) fn offset_of<T: ?Sized>(&self, part: &'a T) -> u64 {
        (std::ptr::from_ref(part).cast::<u8>().addr() - self.input.as_ptr().addr()) as u64
    }

    /// Overwrites a field or record that was parsed in place.
    pub(super) fn set<T: object::Pod>(&mut self, field: &'a T, value: T) {
        self.patch(self.offset_of(field), object::bytes_of(&value));
    }

    /// Replaces a range with something of any length.
    pub(super) fn splice(&mut self, range: Range<u64>, pieces: Vec<Piece>) -> Result<(), Problem> {
        let overlaps = self.splices.iter().any(|(other, _)| range.start < other.end && other.start < range.end);
        if overlaps || range.start > range.end || range.end > self.input.len() as u64 {
            return Err(Problem::damaged("its parts overlap"));
        }
        self.splices.push((range, pieces));
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        Ok(())
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let mut position = 0;
        for (range, pieces) in &self.splices {
            self.copy(position..range.start, out)?;
            for piece in pieces {
                match piece {
                    Piece::Input(range) => self.copy(range.clone(), out)?,
                    Piece::Bytes(bytes) => out.write_all(bytes)?,
                    Piece::Zeros(count) => drop(io::copy(&mut io::repeat(0).take(*count), out)?),
                }
            }
            position = range.end;
        }
        self.copy(position..self.input.len() as u64, out)
    }

    fn copy(&self, range: Range<u64>, out: &mut impl Write) -> io::Result<()> {
        let (mut position, end) = (range.start as usize, range.end as usize);
        for (&offset, patch) in self.patches.range(range) {
            let offset = offset as usize;
            if offset < position || offset + patch.len() > end {
                return Err(io::Error::other("the binary is damaged: its parts overlap"));
            }
            out.write_all(&self.input[position..offset])?;
            out.write_all(patch)?;
            position = offset + patch.len();
        }
        out.write_all(&self.input[position..end])
    }
}
