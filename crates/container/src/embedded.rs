//! Finds the code objects and offload bundles that a program holds as plain data.

use std::ops::Range;

use memchr::memmem;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf};

use crate::{Bundle, compressed, plain};

/// Where each lies in `data`, in order. One that is part of another is left out.
pub fn embedded(data: &[u8]) -> Vec<Range<usize>> {
    let magics = [&elf::ELFMAG[..], compressed::MAGIC, plain::MAGIC];
    let mut starts = Vec::from_iter(magics.iter().flat_map(|magic| memmem::find_iter(data, magic)));
    starts.sort_unstable();
    let mut found: Vec<Range<usize>> = Vec::new();
    for start in starts {
        if found.last().is_none_or(|last| last.end <= start) {
            let size = object_size(&data[start..]).or_else(|| Bundle::size_of_first(&data[start..]));
            found.extend(size.map(|size| start..start + size));
        }
    }
    found
}

/// It ends with its table of sections or with its last section.
fn object_size(bytes: &[u8]) -> Option<usize> {
    let header = elf::FileHeader64::<LE>::parse(bytes).ok().filter(|it| it.e_machine(LE) == elf::EM_AMDGPU)?;
    let sections = header.section_headers(LE, bytes).ok().filter(|sections| !sections.is_empty())?;
    let ends = sections.iter().filter_map(|it| it.file_range(LE)).map(|(offset, size)| offset.saturating_add(size));
    let end = ends.fold(header.e_shoff(LE) + size_of_val(sections) as u64, u64::max);
    usize::try_from(end).ok().filter(|&end| end <= bytes.len())
}
