//! Writes a library that only links another one. It stands in for a symbolic link, which a wheel cannot hold.

use object::{bytes_of_slice, elf};

use crate::relink::entry;

const HEADERS_SIZE: u64 = 64 + 3 * 56;
/// A hash table with one empty bucket, and the symbol that every table starts with.
const TABLES: [u64; 5] = [1 << 32 | 1, 0, 0, 0, 0];
const SYMBOLS_OFFSET: u64 = 16;
const ENTRIES: u64 = 8;

/// `dlsym` on its handle finds the symbols of the library `name`, which lies in `folder`.
pub fn library(name: &str, folder: &str) -> Vec<u8> {
    let strings = format!("\0{name}\0{folder}\0").into_bytes();
    let tables = HEADERS_SIZE + 16 * ENTRIES;
    let strings_start = tables + size_of_val(&TABLES) as u64;
    let entries = [
        (elf::DT_NEEDED, 1),
        (elf::DT_RPATH, name.len() as u64 + 2),
        (elf::DT_HASH, tables),
        (elf::DT_SYMTAB, tables + SYMBOLS_OFFSET),
        (elf::DT_SYMENT, 24),
        (elf::DT_STRTAB, strings_start),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_NULL, 0),
    ];
    let segment = |kind: u32, start: u64, size: u64, alignment: u64| {
        [u64::from(elf::PF_R | elf::PF_W) << 32 | u64::from(kind), start, start, start, size, size, alignment]
    };
    // As 64-bit words: the identity, the type and machine, the entry, the two tables' offsets, and the sizes and counts.
    let kind = 1 << 32 | u64::from(elf::EM_X86_64) << 16 | u64::from(elf::ET_DYN);
    let header = [u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, kind, 0, 64, 0, 56 << 48 | 64 << 32, 3];
    let segments = [
        segment(elf::PT_LOAD, 0, strings_start + strings.len() as u64, 4096),
        segment(elf::PT_DYNAMIC, HEADERS_SIZE, 16 * ENTRIES, 8),
        segment(elf::PT_GNU_STACK, 0, 0, 16),
    ];
    let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let entries = bytes_of_slice(&entries.map(|(tag, value)| entry(tag, value))).to_vec();
    [words(&header), words(segments.as_flattened()), entries, words(&TABLES), strings].concat()
}
