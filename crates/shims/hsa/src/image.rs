//! Finds the size of a code object or offload bundle in memory, since HIP's functions take only its start address.

use std::slice;

use object::elf::{ELFMAG, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

const BUNDLE_MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The whole of a code object or a bundle. `None` for anything else, and for one that does not give its size.
///
/// # Safety
/// `start` is null or points to all that its own headers describe, which outlives the result.
pub unsafe fn whole<'a>(start: *const u8) -> Option<&'a [u8]> {
    if start.is_null() {
        return None;
    }
    // SAFETY: as the caller promises. Each read is of a part that the earlier ones have shown to exist.
    let first =
        |size: u64| isize::try_from(size).ok().map(|size| unsafe { slice::from_raw_parts(start, size as usize) });
    let number = |at: u64, size: u64| {
        let bytes = &first(at.checked_add(size)?)?[at as usize..];
        Some(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let size = match first(4)? {
        b"CCOB" => match number(4, 2)? {
            2 => number(8, 4)?,
            3 => number(8, 8)?,
            _ => return None,
        },
        b"__CL" if first(BUNDLE_MAGIC.len() as u64)? == BUNDLE_MAGIC => {
            let (mut entry, mut end) = (32_u64, 0);
            for _ in 0..number(24, 8)? {
                end = number(entry, 8)?.checked_add(number(entry + 8, 8)?)?.max(end);
                entry = (entry + 24).checked_add(number(entry + 16, 8)?)?;
            }
            end.max(entry)
        }
        magic if magic == ELFMAG => {
            let (header, _) = pod::from_bytes::<FileHeader64<LE>>(first(size_of::<FileHeader64<LE>>() as u64)?).ok()?;
            let table = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
            let table_end = header.e_shoff(LE).checked_add(table).filter(|_| header.is_supported())?;
            let sections = header.section_headers(LE, first(table_end)?).ok()?;
            let stored = sections.iter().filter_map(|section| section.file_range(LE));
            stored.map(|(offset, size)| offset.saturating_add(size)).fold(table_end, u64::max)
        }
        _ => return None,
    };
    first(size)
}
