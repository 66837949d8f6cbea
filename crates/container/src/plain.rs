//! Reads the table of entries at the start of an uncompressed offload bundle.

use std::io::{self, Read};

use crate::{BundleError, Label};

pub(crate) const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

// A compressed table is not bounded by the file's size.
const MAX_ENTRIES: u64 = 4096;
const MAX_ID_LENGTH: u64 = 1024;

pub(crate) struct Table {
    /// The device entries that are not empty, by offset. None overlaps another or the table.
    pub slots: Vec<Slot>,
    pub table_size: u64,
    /// The format stores no length: a bundle ends with its last entry.
    pub bundle_size: u64,
}

pub(crate) struct Slot {
    pub label: Label,
    pub offset: u64,
}

pub(crate) fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

impl Table {
    /// Reads the table of a bundle that can be at most `available` bytes long.
    pub fn read(reader: &mut impl Read, available: u64) -> Result<Self, BundleError> {
        let failed = BundleError::reading("entry table");
        let read_u64 = |reader: &mut _| read_array(reader).map(u64::from_le_bytes).map_err(&failed);
        if read_array(reader).map_err(&failed)? != *MAGIC {
            return Err(BundleError::Malformed("it does not start with a bundle's magic"));
        }
        let count = read_u64(reader)?;
        if count > MAX_ENTRIES {
            return Err(BundleError::Malformed("it claims more than 4,096 entries"));
        }

        let mut table = Self { slots: Vec::new(), table_size: MAGIC.len() as u64 + 8, bundle_size: 0 };
        for _ in 0..count {
            let (offset, size, id_length) = (read_u64(reader)?, read_u64(reader)?, read_u64(reader)?);
            if id_length > MAX_ID_LENGTH {
                return Err(BundleError::Malformed("an entry's id is longer than 1,024 bytes"));
            }
            let mut id = vec![0; id_length as usize];
            reader.read_exact(&mut id).map_err(&failed)?;
            table.table_size += 24 + id_length;
            if size == 0 {
                continue;
            }
            let end = offset.checked_add(size).filter(|&end| end <= available);
            table.bundle_size = table.bundle_size.max(end.ok_or(BundleError::CutShort("entries"))?);
            if !id.starts_with(b"host") {
                let label = Label::new(String::from_utf8_lossy(&id).into_owned(), table.slots.len(), size);
                table.slots.push(Slot { label, offset });
            }
        }
        table.bundle_size = table.bundle_size.max(table.table_size);
        table.slots.sort_by_key(|slot| slot.offset);
        table.check_disjoint().map(|()| table)
    }

    fn check_disjoint(&self) -> Result<(), BundleError> {
        let mut end = self.table_size;
        for slot in &self.slots {
            if slot.offset < end {
                return Err(BundleError::Malformed("its entries overlap"));
            }
            end = slot.offset + slot.label.size;
        }
        Ok(())
    }
}
