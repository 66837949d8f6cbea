//! Limits the work of parsing one ELF file. Many of its entries can point at the same bytes, so without limits a small
//! file could take quadratic time.

use std::cell::Cell;

use crate::Error;

const FREE_NAME_BYTES: usize = 64 << 20;
const NAME_BYTES_PER_BYTE: usize = 16;

/// How many more bytes of names may be read from one file.
pub struct NameBudget(Cell<usize>);

impl NameBudget {
    pub fn for_file(size: usize) -> Self {
        Self(Cell::new(FREE_NAME_BYTES + NAME_BYTES_PER_BYTE * size))
    }

    pub fn spend(&self, length: usize) -> Result<(), Error> {
        let exceeded = || Error::Malformed("its names add up to more than 64 MiB and 16 times its size".into());
        self.0.get().checked_sub(length).map(|left| self.0.set(left)).ok_or_else(exceeded)
    }
}

/// Parts that lie side by side add up to no more than the file.
pub fn check_apart<'a>(file: &[u8], parts: impl Iterator<Item = &'a [u8]>, name: &str) -> Result<(), Error> {
    match parts.map(<[u8]>::len).fold(0, usize::saturating_add) <= file.len() {
        true => Ok(()),
        false => Err(Error::Malformed(format!("its {name} overlap"))),
    }
}
