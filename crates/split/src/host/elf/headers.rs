//! Updates ELF relocations and section headers, for both splitting and unsplitting.

use object::read::elf::{FileHeader, SectionHeader};
use object::{I64, LittleEndian as LE, U64};

use super::Elf;
use crate::Problem;
use crate::error::Result;
use crate::host::edit::Piece;
use crate::host::{Edit, Span, WRAPPER_SIZE};

/// Gives each wrapper's relocation its new target.
pub(super) fn retarget<'a>(elf: &Elf<'a>, edit: &mut Edit<'a>, wrappers: Span, targets: &[u64]) -> Result<(), Problem> {
    let kinds = elf.address_relocations()?;
    for relocation in elf.relocations()?.into_iter().flatten() {
        let position = relocation.r_offset.get(LE).wrapping_sub(wrappers.address) / WRAPPER_SIZE;
        if let Some(&target) = targets.get(position as usize) {
            // With `-fgpu-rdc` it names a symbol, which another library could define too.
            edit.set(&relocation.r_info, U64::new(LE, kinds.relative.into()));
            edit.set(&relocation.r_addend, I64::new(LE, target as i64));
        }
    }
    Ok(())
}

/// Gives one section a new name and extent, and moves the others to where `place` puts an offset and an address.
/// The names gain one, so they go to the end of the file.
pub(super) fn update_sections<'a>(
    elf: &Elf<'a>,
    edit: &mut Edit<'a>,
    [old_name, new_name]: [&str; 2],
    extent: Span,
    place: impl Fn(u64, u64) -> (u64, u64),
) -> Result<(), Problem> {
    let names_index = elf.header.section_strings_index(LE, elf.bytes)?;
    let names = elf.span(elf.sections.section(names_index)?)?;
    let (name, file_end) = (format!("{new_name}\0").into_bytes(), elf.bytes.len() as u64);
    let renamed = elf.section(old_name).map(|(index, _)| index);
    for (index, section) in elf.sections.enumerate().skip(1) {
        let mut new = *section;
        let ((offset, address), size) = if index == names_index {
            (place(file_end, 0), names.size + name.len() as u64)
        } else if Some(index) == renamed {
            new.sh_name.set(LE, names.size as u32);
            new.sh_addralign.set(LE, 1);
            ((extent.offset, extent.address), extent.size)
        } else {
            (place(section.sh_offset(LE), section.sh_addr(LE)), section.sh_size(LE))
        };
        new.sh_offset.set(LE, offset);
        new.sh_addr.set(LE, address);
        new.sh_size.set(LE, size);
        edit.set(section, new);
    }
    edit.set(&elf.header.e_shoff, U64::new(LE, place(elf.header.e_shoff(LE), 0).0));
    edit.splice(file_end..file_end, vec![Piece::Input(names.offsets()), Piece::Bytes(name)])
}
