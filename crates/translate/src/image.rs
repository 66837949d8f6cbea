//! Finds the sections and the start address of the *image*: the copy of the source code object's sections through which
//! translated kernels reach the source's data.

use waveport_object::{CodeObject, Section};

/// Marks the image's start. Kernels find it through the GOT, so that the loader can supply it.
pub const IMAGE_SYMBOL: &str = "__waveport_image";
/// Holds the counter of a grid-wide barrier. It lies outside the image, whose parts it would otherwise push apart.
pub const BARRIER_SECTION: &str = ".waveport.barrier";
/// The loader's own tables, which no kernel reads.
const TABLES: [&str; 7] = [".note", ".dynsym", ".dynstr", ".hash", ".gnu.hash", ".rela", ".dynamic"];
/// Loaders align an object to a page, so no more can be promised.
const MAX_ALIGNMENT: u64 = 4096;

pub fn contents<'a>(source: &'a CodeObject<'a>) -> impl Iterator<Item = (usize, &'a Section<'a>)> {
    let is_content = |section: &Section<'_>| !TABLES.iter().any(|table| section.name.starts_with(table));
    source.sections().iter().enumerate().filter(move |(_, section)| section.allocated && is_content(section))
}

pub fn alignment<'a>(sections: impl Iterator<Item = &'a Section<'a>>) -> u64 {
    sections.map(|section| section.align.min(MAX_ALIGNMENT).next_power_of_two()).max().unwrap_or(1)
}

pub fn aligned_start(sections: &[&Section<'_>]) -> u64 {
    let lowest = sections.iter().map(|section| section.address).min().unwrap_or(0);
    lowest - lowest % alignment(sections.iter().copied())
}

/// The source address at which a whole image starts.
pub fn image_start(source: &CodeObject<'_>) -> u64 {
    aligned_start(&contents(source).map(|(_, section)| section).collect::<Vec<_>>())
}
