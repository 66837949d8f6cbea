//! Relabels a code object for another processor, without changing its machine code.

use std::mem::offset_of;

use waveport_target::{Processor, TargetId};

use crate::elf::{self, Elf, Header};
use crate::{Error, metadata, offset_of};

/// Where the ELF header names the target, and what it holds there for this one.
pub(crate) fn flags_field(target: TargetId) -> (usize, [u8; 4]) {
    (offset_of!(Header, e_flags), target.elf_flags().to_le_bytes())
}

/// A copy of a code object, labelled for another processor that runs the same machine code.
///
/// The metadata keeps its size. It gets the new name if that has the old one's length, as it has for all but a generic
/// target.
pub fn retag(bytes: &[u8], processor: Processor) -> Result<Vec<u8>, Error> {
    let (parsed, mut copy) = (Elf::parse(bytes)?, bytes.to_vec());
    let from = elf::target(parsed.header)?;
    let (offset, flags) = flags_field(TargetId { processor, ..from });
    copy[offset..][..flags.len()].copy_from_slice(&flags);
    let [old, new] = [from.processor, processor].map(|it| TargetId::from(it).isa_name());
    if old != new && old.len() == new.len() {
        for rest in metadata::after(&parsed, old.as_bytes())? {
            let end = offset_of(rest, bytes);
            copy[end - old.len()..end].copy_from_slice(new.as_bytes());
        }
    }
    Ok(copy)
}
