//! Reads and rewrites a Windows PE32+ host binary.
//!
//! Windows allows no gap between sections, so the marker's section keeps the bundles' size in memory. Only the start of
//! that section is stored in the file.

use std::io::{self, Write};
use std::ops::Range;

use object::pe::{self, ImageDebugDirectory, ImageNtHeaders64, ImageSectionHeader};
use object::read::pe::PeFile64;
use object::{FileKind, LittleEndian as LE, U32};

use super::edit::Piece;
use super::{Edit, Format, Pointer, Span, word_at};
use crate::Problem;
use crate::error::Result;

const BUNDLE_SECTION: &[u8; 8] = b".hip_fat";
const WRAPPER_SECTION: &[u8; 8] = b".hipFatB";
const MARKER_SECTION: &[u8; 8] = b".kpackrf";
const MAX_FILE_ALIGNMENT: u32 = 64 << 10;

pub(super) struct Pe<'a>(PeFile64<'a>);

impl<'a> Pe<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Problem> {
        if FileKind::parse(bytes) != Ok(FileKind::Pe64) {
            return Ok(None);
        }
        Ok(Some(Self(PeFile64::parse(bytes)?)))
    }

    fn headers(&self) -> &'a ImageNtHeaders64 {
        self.0.nt_headers()
    }

    fn section(&self, name: &[u8; 8]) -> Option<&'a ImageSectionHeader> {
        self.0.section_table().iter().find(|section| section.name == *name)
    }

    fn address(&self, relative: u32) -> u64 {
        self.headers().optional_header.image_base.get(LE).saturating_add(relative.into())
    }

    fn span(&self, name: &[u8; 8]) -> Result<Option<Span>, Problem> {
        let Some(section) = self.section(name) else { return Ok(None) };
        let (offset, size) = section.pe_file_range();
        Span::checked(self.0.data(), offset.into(), self.address(section.virtual_address.get(LE)), size.into())
            .map(Some)
    }

    /// Gives a section a new name and new contents in the file. Its size in memory stays.
    fn replace_section(
        &self,
        edit: &mut Edit<'a>,
        [old, new]: [&[u8; 8]; 2],
        contents: Vec<u8>,
    ) -> Result<(), Problem> {
        let section = self.section(old).ok_or_else(|| Problem::damaged("a section is missing"))?;
        let alignment = self.headers().optional_header.file_alignment.get(LE);
        if !alignment.is_power_of_two() || alignment > MAX_FILE_ALIGNMENT {
            return Err(Problem::damaged("its file alignment is impossible"));
        }
        let (start, old_size) = (u64::from(section.pointer_to_raw_data.get(LE)), section.size_of_raw_data.get(LE));
        let (end, size) = (start + u64::from(old_size), contents.len().next_multiple_of(alignment as usize));
        let adjust = |edit: &mut Edit<'a>, field: &'a U32<LE>| {
            edit.set(field, U32::new(LE, field.get(LE).saturating_add(size as u32).saturating_sub(old_size)));
        };
        edit.patch(edit.offset_of(&section.name), new);
        adjust(edit, &section.size_of_raw_data);
        adjust(edit, &self.headers().optional_header.size_of_initialized_data);
        for field in self.file_offsets()?.into_iter().filter(|field| u64::from(field.get(LE)) >= end) {
            adjust(edit, field);
        }
        let padding = Piece::Zeros((size - contents.len()) as u64);
        edit.splice(start..end, vec![Piece::Bytes(contents), padding])?;
        self.remove_signature(edit)?;
        self.update_checksum(edit)
    }

    /// Every field that holds a file offset, apart from the signature's.
    fn file_offsets(&self) -> Result<Vec<&'a U32<LE>>, Problem> {
        let sections = self.0.section_table();
        let mut fields = vec![&self.headers().file_header.pointer_to_symbol_table];
        fields.extend(sections.iter().map(|section| &section.pointer_to_raw_data));
        if let Some(directory) = self.0.data_directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG) {
            let entries =
                object::slice_from_all_bytes::<ImageDebugDirectory>(directory.data(self.0.data(), &sections)?);
            let entries = entries.map_err(|()| Problem::damaged("its debug directory is cut short"))?;
            fields.extend(entries.iter().map(|entry| &entry.pointer_to_raw_data));
        }
        Ok(fields)
    }

    /// A signature no longer holds once the file has changed.
    fn remove_signature(&self, edit: &mut Edit<'a>) -> Result<(), Problem> {
        let Some(directory) = self.0.data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY) else { return Ok(()) };
        let (offset, size) = directory.address_range();
        edit.warning = Some("its signature was removed; sign it again");
        edit.patch(edit.offset_of(directory), &[0; 8]);
        edit.splice(offset.into()..u64::from(offset) + u64::from(size), Vec::new())
    }

    /// Zero means that the file has no checksum.
    fn update_checksum(&self, edit: &mut Edit<'a>) -> Result<(), Problem> {
        let field = &self.headers().optional_header.check_sum;
        if field.get(LE) != 0 {
            let mut checksum = Checksum::default();
            edit.set(field, U32::new(LE, 0));
            edit.write_to(&mut checksum)?;
            edit.set(field, U32::new(LE, checksum.value()));
        }
        Ok(())
    }
}

impl<'a> Format<'a> for Pe<'a> {
    fn bundle_section(&self) -> Result<Option<Span>, Problem> {
        self.span(BUNDLE_SECTION)
    }

    fn wrapper_section(&self) -> Result<Option<Span>, Problem> {
        self.span(WRAPPER_SECTION)
    }

    fn marker_section(&self) -> Result<Option<Span>, Problem> {
        self.span(MARKER_SECTION)
    }

    fn pointers(&self, target: Span, _wrappers: Span) -> Result<Vec<Pointer>, Problem> {
        let (bytes, sections) = (self.0.data(), self.0.section_table());
        let mut pointers = Vec::new();
        for block in self.0.data_directories().relocation_blocks(bytes, &sections)?.into_iter().flatten() {
            for relocation in block?.filter(|relocation| relocation.typ == pe::IMAGE_REL_BASED_DIR64) {
                let value = sections.pe_data_at(bytes, relocation.virtual_address).and_then(|field| word_at(field, 0));
                if value.is_some_and(|value| target.holds(value)) {
                    pointers.push(Pointer { address: self.address(relocation.virtual_address), target: value });
                }
            }
        }
        Ok(pointers)
    }

    /// A base relocation adds to whatever the field holds.
    fn retarget(&self, _: &mut Edit<'a>, _: Span, _: &[u64]) -> Result<(), Problem> {
        Ok(())
    }

    fn replace_bundles(&self, edit: &mut Edit<'a>, _: Span, marker: Vec<u8>) -> Result<(), Problem> {
        self.replace_section(edit, [BUNDLE_SECTION, MARKER_SECTION], marker)
    }

    fn room(&self, marker: Span) -> Result<Range<u64>, Problem> {
        let size = self.section(MARKER_SECTION).map_or(0, |section| section.virtual_size.get(LE));
        Ok(marker.address..marker.address + u64::from(size))
    }

    fn replace_marker(&self, edit: &mut Edit<'a>, marker: Span, address: u64, bundles: Vec<u8>) -> Result<(), Problem> {
        let padding = vec![0; (address - marker.address) as usize];
        self.replace_section(edit, [MARKER_SECTION, BUNDLE_SECTION], [padding, bundles].concat())
    }
}

/// The sum of a file's 16-bit words with carries added back in, plus its length.
#[derive(Default)]
struct Checksum {
    sum: u64,
    length: u64,
}

impl Checksum {
    fn value(&self) -> u32 {
        (self.sum.saturating_sub(1) % 0xffff + 1 + self.length) as u32
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            self.sum += u64::from(byte) << (self.length % 2 * 8);
            self.length += 1;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
