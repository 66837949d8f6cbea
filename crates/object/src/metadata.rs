//! Reads and writes a code object's metadata, the MessagePack document in its `NT_AMDGPU_METADATA` notes.

use memchr::memmem;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use rmpv::Value;
use rmpv::decode::Error::DepthLimitExceeded;
use rmpv::decode::read_value_with_max_depth;

use crate::Error;
use crate::elf::Elf;

/// The key of the document's array of kernels.
pub const KERNELS_KEY: &str = "amdhsa.kernels";
const PRINTF_KEY: &str = "amdhsa.printf";

const NOTE_OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
const NOTE_ALIGN: usize = 4;

/// Real documents nest five deep; the limit keeps the decoder's recursion off the end of the stack.
const MAX_NESTING: usize = 32;
/// Real documents have four or five.
const MAX_FIELDS: usize = 256;

/// A metadata document, with its kernels taken out so that each can move into its [`Kernel`](crate::Kernel).
#[derive(Default)]
pub(crate) struct Document {
    pub kernels: Vec<Value>,
    pub other_fields: Vec<(Value, Value)>,
}

impl Document {
    /// The linker keeps one note for each input file or LTO partition. Their kernels and `printf` formats add up.
    pub fn read(elf: &Elf<'_>) -> Result<Self, Error> {
        let mut document = Self::default();
        for (_, note) in notes(elf)? {
            let Value::Map(fields) = decode(note)? else { return Err(Error::Metadata("it is not a map".into())) };
            fields.into_iter().try_for_each(|(key, value)| document.merge_field(key, value))?;
        }
        Ok(document)
    }

    pub fn merge_field(&mut self, key: Value, value: Value) -> Result<(), Error> {
        if self.other_fields.len() == MAX_FIELDS {
            return Err(Error::Metadata(format!("it has more than {MAX_FIELDS} top-level keys")));
        }
        let earlier = self.other_fields.iter_mut().find(|(earlier_key, _)| *earlier_key == key);
        match (key.as_str(), earlier, value) {
            (Some(KERNELS_KEY), _, Value::Array(kernels)) => self.kernels.extend(kernels),
            (Some(KERNELS_KEY), ..) => return Err(Error::Metadata(format!("`{KERNELS_KEY}` is not an array"))),
            (Some(PRINTF_KEY), Some((_, Value::Array(formats))), Value::Array(more)) => formats.extend(more),
            (_, Some(_), _) => {}
            (_, None, value) => self.other_fields.push((key, value)),
        }
        Ok(())
    }

    pub fn into_value(self) -> Value {
        let kernels = (KERNELS_KEY.into(), Value::Array(self.kernels));
        Value::Map([kernels].into_iter().chain(self.other_fields).collect())
    }
}

/// Each metadata document, with the index of its section.
pub(crate) fn notes<'a>(elf: &Elf<'a>) -> Result<Vec<(usize, &'a [u8])>, Error> {
    let mut found = Vec::new();
    for (index, section) in elf.section_table.enumerate() {
        let Some(mut notes) = section.notes(LE, elf.bytes)? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == NOTE_OWNER && note.n_type(LE) == NT_AMDGPU_METADATA {
                found.push((index.0, note.desc()));
            }
        }
    }
    Ok(found)
}

pub(crate) fn decode(mut bytes: &[u8]) -> Result<Value, Error> {
    // The decoder counts an array or map twice, and a string in the innermost three times.
    read_value_with_max_depth(&mut bytes, 2 * MAX_NESTING + 3).map_err(|error| match error {
        DepthLimitExceeded => Error::Metadata(format!("it nests more than {MAX_NESTING} deep")),
        _ => Error::Metadata(error.to_string()),
    })
}

/// The metadata of a loadable or relocatable code object, with all its notes merged into one document.
pub fn read_metadata(elf_bytes: &[u8]) -> Result<Value, Error> {
    Ok(Document::read(&Elf::parse(elf_bytes)?)?.into_value())
}

/// A whole `NT_AMDGPU_METADATA` note, for a `.note` section aligned to 4 bytes.
pub fn metadata_note(metadata: &Value) -> Vec<u8> {
    let mut document = Vec::new();
    rmpv::encode::write_value(&mut document, metadata).expect("writing to memory cannot fail");
    let owner = [NOTE_OWNER, b"\0"].concat();
    let mut note = [owner.len() as u32, document.len() as u32, NT_AMDGPU_METADATA].map(u32::to_le_bytes).concat();
    for field in [owner, document] {
        note.extend(field);
        note.resize(note.len().next_multiple_of(NOTE_ALIGN), 0);
    }
    note
}

/// What follows each occurrence of `text` in the metadata. A search is much faster than a walk, and is exact for an
/// encoded key, which starts with a byte that no name holds.
pub(crate) fn after<'a>(elf: &Elf<'a>, text: &[u8]) -> Result<Vec<&'a [u8]>, Error> {
    let in_note = |(_, note): (usize, &'a [u8])| memmem::find_iter(note, text).map(move |at| &note[at + text.len()..]);
    Ok(notes(elf)?.into_iter().flat_map(in_note).collect())
}
