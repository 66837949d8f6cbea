//! Finds the few metadata fields that a rewrite reads or changes, and edits them in the encoded note.

use std::ops::Range;

use object::LittleEndian as LE;
use rmp::Marker;

use super::{EditError, ElfEditor, file_range};
use crate::Error;
use crate::elf::Elf;
use crate::metadata::{KERNELS_KEY, notes};
use crate::scanner::{Item, Scanner};

/// A note's sizes and type, and the padded name `AMDGPU`.
const NOTE_HEADER: usize = 20;

#[derive(Clone, Debug)]
pub struct Count {
    pub value: u32,
    /// Its encoding in the file.
    pub at: Range<usize>,
}

/// One element of `amdhsa.kernels`. A field of the wrong type counts as missing.
#[derive(Clone, Debug, Default)]
pub struct KernelEntry {
    /// The descriptor's symbol without `.kd`.
    pub name: Range<usize>,
    pub sgprs: Option<Count>,
    pub vgprs: Option<Count>,
    pub max_workgroup_size: Option<u32>,
    /// Whether `.cluster_dims` says that the kernel runs in no cluster.
    pub is_unclustered: bool,
    /// The encoding of `.gfx1250_revision`, and its text if it is a string.
    pub revision: Option<(Range<usize>, Option<Range<usize>>)>,
}

struct Note {
    section: usize,
    document: Range<usize>,
    align: usize,
}

#[derive(Default)]
pub struct MetadataFields {
    notes: Vec<Note>,
    pub kernels: Vec<KernelEntry>,
}

/// New bytes for a range of the file.
pub type Edit = (Range<usize>, Vec<u8>);

impl Count {
    /// Keeps the length of the encoding if the value fits it.
    pub fn set_to(&self, value: u32) -> Edit {
        let (marker, width) = match self.at.len() {
            1 if value < 0x80 => (Marker::FixPos(value as u8), 0),
            ..=2 if value < 0x100 => (Marker::U8, 1),
            ..=3 if value < 0x1_0000 => (Marker::U16, 2),
            ..=5 => (Marker::U32, 4),
            _ => (Marker::U64, 8),
        };
        (self.at.clone(), [&[marker.to_u8()], &u64::from(value).to_be_bytes()[8 - width..]].concat())
    }
}

impl MetadataFields {
    pub fn read(editor: &ElfEditor) -> Result<Self, Error> {
        let mut fields = Self::default();
        for (section, contents) in notes(&Elf::parse(&editor.bytes)?)? {
            let start = crate::offset_of(contents, &editor.bytes);
            let document = start..start + contents.len();
            let read = read_kernels(Scanner { bytes: &editor.bytes[..document.end], at: start }, &mut fields.kernels);
            read.ok_or_else(|| Error::Metadata("it is not a MessagePack map of kernels".into()))?;
            let align = editor.sections[section].sh_addralign.get(LE).max(4) as usize;
            fields.notes.push(Note { section, document, align });
        }
        Ok(fields)
    }

    /// Edits that keep their length are made in place. A section with any other is rebuilt at the end of the file.
    pub fn store(&self, editor: &mut ElfEditor, mut edits: Vec<Edit>) -> Result<(), EditError> {
        for (range, bytes) in edits.extract_if(.., |(range, bytes)| range.len() == bytes.len()) {
            editor.bytes[range].copy_from_slice(&bytes);
        }
        edits.sort_unstable_by_key(|(range, _)| range.start);
        let within = |range: &Range<usize>| {
            let position = |offset| edits.partition_point(|(edited, _)| edited.start < offset);
            &edits[position(range.start)..position(range.end)]
        };
        for notes in self.notes.chunk_by(|a, b| a.section == b.section) {
            let section = file_range(&editor.sections[notes[0].section]);
            if within(&section).is_empty() {
                continue;
            }
            let (mut contents, mut copied) = (Vec::new(), section.start);
            for Note { document, align, .. } in notes {
                contents.extend(&editor.bytes[copied..document.start]);
                let start = contents.len();
                copied = document.start;
                for (range, bytes) in within(document) {
                    contents.extend(editor.bytes[copied..range.start].iter().chain(bytes));
                    copied = range.end;
                }
                contents.extend(&editor.bytes[copied..document.end]);
                let size = (contents.len() - start) as u32;
                contents[start - NOTE_HEADER.next_multiple_of(*align) + 4..][..4].copy_from_slice(&size.to_le_bytes());
                contents.resize(contents.len().next_multiple_of(*align), 0);
                copied = section.end.min(document.start + document.len().next_multiple_of(*align));
            }
            contents.extend(&editor.bytes[copied..section.end]);
            editor.replace_notes(notes[0].section, &contents)?;
        }
        Ok(())
    }
}

fn read_kernels(mut document: Scanner<'_>, kernels: &mut Vec<KernelEntry>) -> Option<()> {
    for _ in 0..document.map()? {
        if document.key()? != KERNELS_KEY.as_bytes() {
            document.value()?;
            continue;
        }
        for _ in 0..document.array()? {
            kernels.push(read_kernel(&mut document)?);
        }
    }
    Some(())
}

fn read_kernel(scanner: &mut Scanner<'_>) -> Option<KernelEntry> {
    let (mut entry, mut symbol) = (KernelEntry::default(), None);
    for _ in 0..scanner.map()? {
        let key = scanner.key()?;
        let start = scanner.at;
        let (text, count) = match scanner.value()? {
            Item::Text { length } => (Some(scanner.at - length..scanner.at), None),
            Item::Number(value) => (None, value.try_into().ok().map(|value| Count { value, at: start..scanner.at })),
            _ => (None, None),
        };
        match key {
            b".name" => entry.name = text.unwrap_or_default(),
            b".symbol" => symbol = text.filter(|text| scanner.bytes[text.clone()].ends_with(b".kd")),
            b".sgpr_count" => entry.sgprs = count,
            b".vgpr_count" => entry.vgprs = count,
            b".max_flat_workgroup_size" => entry.max_workgroup_size = count.map(|count| count.value),
            b".cluster_dims" => entry.is_unclustered = is_one_workgroup(Scanner { at: start, ..*scanner }),
            b".gfx1250_revision" => entry.revision = Some((start..scanner.at, text)),
            _ => {}
        }
    }
    Some(KernelEntry { name: symbol.map_or(entry.name.clone(), |it| it.start..it.end - ".kd".len()), ..entry })
}

fn is_one_workgroup(mut dimensions: Scanner<'_>) -> bool {
    let has_three = dimensions.array() == Some(3);
    let sizes = [(); 3].map(|()| if let Some(Item::Number(size)) = dimensions.item() { Some(size) } else { None });
    has_three && (sizes == [Some(0); 3] || sizes == [Some(1); 3])
}
