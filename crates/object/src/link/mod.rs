//! Links translated kernels, the source's data and one metadata note into a code object that replaces the source.
//!
//! Each kernel's code is a [`Body`], which stands alone: it holds the functions that it calls, and names nothing but
//! the few symbols of [`Import`]. So linking needs no other program.

mod body;
mod file;
mod image;
mod metadata;

use rustc_hash::FxHashMap;
use waveport_target::{Processor, TargetId};

use crate::{CodeObject, Descriptor, Kernel, RelocationKind};
pub use body::{Addressing, Body, Fixup, Import};
use file::{Layout, OutputFile, OutputRelocation, OutputSymbol, Part};
use image::DataImage;
pub use image::image_start;
pub use metadata::MachineFields;

/// Marks the start of the *image*, the copy of the source's sections through which kernels reach its data.
pub const IMAGE_SYMBOL: &str = "__waveport_image";
/// The memory that stands in for LDS. The loader defines it.
pub const LDS_POOL_SYMBOL: &str = "__waveport_lds_pool";
/// Holds the counter of a grid-wide barrier. It lies outside the image, whose parts it would otherwise push apart.
pub const BARRIER_SECTION: &str = ".waveport.barrier";

const ENTRY_ALIGNMENT: usize = 256;
/// The instruction prefetcher reads up to this far past the last instruction.
const PREFETCH_BYTES: usize = 1024;
/// The imports that have an entry in the GOT, in order.
const GOT_ENTRIES: [Import; 2] = [Import::Image, Import::LdsPool];

/// Where the output finds the source's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// It has its own image.
    Own,
    /// Its loader defines [`IMAGE_SYMBOL`] as the address of [`image_start`] in a loaded copy of the source.
    Imported,
}

/// Why the source as a whole has no replacement.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(String);

/// The version of the output. Generic targets need version 6, which differs from version 5 in nothing else.
pub fn output_version(source: &CodeObject<'_>, target: TargetId) -> u32 {
    if source.version() == 5 && target.processor.is_generic() { 6 } else { source.version() }
}

/// `kernels` belong to `source`, and each comes with its translation.
pub fn link(
    source: &CodeObject<'_>,
    target: TargetId,
    kernels: &[(&Kernel, &Body)],
    data: Data,
) -> Result<Vec<u8>, LinkError> {
    let fixups = || kernels.iter().flat_map(|(_, body)| &body.fixups);
    let uses = |import| fixups().any(|fixup| fixup.import == import);
    let image = match data {
        Data::Own => DataImage::new(source, uses(Import::Image))?,
        Data::Imported => DataImage::empty(source),
    };
    let (text, entries) = join_code(target.processor, kernels);
    let mut file = OutputFile::new(target, output_version(source, target), metadata::note(source, target, kernels));
    file.set(Part::Text, text);
    file.set(Part::Descriptors, vec![0; kernels.len() * Descriptor::SIZE]);
    file.set(Part::Barrier, vec![0; if uses(Import::Barrier) { 4 } else { 0 }]);

    let descriptor_names = Vec::from_iter(kernels.iter().map(|(kernel, _)| format!("{}.kd", kernel.name)));
    for (position, ((kernel, body), &entry)) in kernels.iter().zip(&entries).enumerate() {
        let (descriptor, size) = ((position * Descriptor::SIZE) as u64, Descriptor::SIZE as u64);
        file.symbols.push(OutputSymbol::exported(&kernel.name, Part::Text, entry, body.code.len() as u64));
        file.symbols.push(OutputSymbol::exported(&descriptor_names[position], Part::Descriptors, descriptor, size));
    }
    image.add_to(&mut file)?;
    add_imports(&mut file, kernels, &entries, data);

    let layout = file.lay_out();
    for (position, ((_, body), &entry)) in kernels.iter().zip(&entries).enumerate() {
        let offset = position * Descriptor::SIZE;
        let distance = (layout.address(Part::Text) + entry) - (layout.address(Part::Descriptors) + offset as u64);
        let descriptor = Descriptor { entry_offset: distance.cast_signed(), ..body.descriptor };
        file.put(Part::Descriptors, offset, &descriptor.to_bytes());
        for fixup in &body.fixups {
            let offset = entry + u64::from(fixup.offset);
            if let Some(word) = resolve(fixup, layout.address(Part::Text) + offset, &layout) {
                file.put(Part::Text, offset as usize, &word.to_le_bytes());
            }
        }
    }
    file.write(&layout)
}

/// All code, and where each kernel starts in it.
fn join_code(processor: Processor, kernels: &[(&Kernel, &Body)]) -> (Vec<u8>, Vec<u64>) {
    const NOP: u32 = 0xbf80_0000;
    const CODE_END: u32 = 0xbf9f_0000;
    let filler = if processor.has_code_end() { CODE_END } else { NOP }.to_le_bytes();
    let pad = |text: &mut Vec<u8>, size: usize| text.extend(filler.iter().cycle().take(size - text.len()));
    let size: usize = kernels.iter().map(|(_, body)| body.code.len().next_multiple_of(ENTRY_ALIGNMENT)).sum();
    let (mut text, mut entries) = (Vec::with_capacity(size + PREFETCH_BYTES), Vec::new());
    for (_, body) in kernels {
        entries.push(text.len() as u64);
        text.extend_from_slice(&body.code);
        let end = text.len().next_multiple_of(ENTRY_ALIGNMENT);
        pad(&mut text, end);
    }
    pad(&mut text, size + PREFETCH_BYTES);
    (text, entries)
}

/// Adds the relocations through which the loader supplies the addresses that the linker cannot know.
fn add_imports(file: &mut OutputFile<'_>, kernels: &[(&Kernel, &Body)], entries: &[u64], data: Data) {
    let (mut symbols, mut has_entry) = (FxHashMap::default(), [false; GOT_ENTRIES.len()]);
    for ((_, body), &entry) in kernels.iter().zip(entries) {
        for fixup in body.fixups.iter().filter(|fixup| fixup.addressing != Addressing::Relative) {
            let name = if fixup.import == Import::Image { IMAGE_SYMBOL } else { LDS_POOL_SYMBOL };
            let is_own = fixup.import == Import::Image && data == Data::Own;
            let symbol = (!is_own).then(|| *symbols.entry(name).or_insert_with(|| file.import(name)));
            let relocation = match fixup.addressing {
                Addressing::Absolute => {
                    let kind = if fixup.is_high { RelocationKind::Abs32Hi } else { RelocationKind::Abs32Lo };
                    let offset = entry + u64::from(fixup.offset);
                    OutputRelocation { part: Part::Text, offset, kind, symbol, addend: fixup.addend }
                }
                _ if std::mem::replace(&mut has_entry[got_position(fixup.import)], true) => continue,
                _ => {
                    let kind = if is_own { RelocationKind::Relative64 } else { RelocationKind::Abs64 };
                    let offset = 8 * got_position(fixup.import) as u64;
                    OutputRelocation { part: Part::Got, offset, kind, symbol, addend: 0 }
                }
            };
            file.relocations.push(relocation);
        }
    }
    file.set(Part::Got, vec![0; if has_entry.contains(&true) { 8 * GOT_ENTRIES.len() } else { 0 }]);
}

fn got_position(import: Import) -> usize {
    GOT_ENTRIES.iter().position(|&entry| entry == import).unwrap_or_default()
}

/// The word of a fixup that lies at `address`. `None` if the loader writes it.
fn resolve(fixup: &Fixup, address: u64, layout: &Layout) -> Option<u32> {
    let target = match (fixup.addressing, fixup.import) {
        (Addressing::Absolute, _) => return None,
        (Addressing::ThroughGot, import) => layout.address(Part::Got) + 8 * got_position(import) as u64,
        (Addressing::Relative, Import::Barrier) => layout.address(Part::Barrier),
        (Addressing::Relative, _) => layout.address(Part::Data),
    };
    let distance = target.wrapping_add_signed(fixup.addend).wrapping_sub(address);
    Some(if fixup.is_high { distance >> 32 } else { distance } as u32)
}
