//! Caches the text of recently printed instructions, since compiled code repeats most of its encodings.

const MAX_ENTRIES: usize = 1 << 13;
const BYTES_OF_CODE_FOR_EACH_ENTRY: usize = 32;
/// Longer lines are rare.
const MAX_TEXT: usize = 79;

#[derive(Clone, Copy)]
struct Entry {
    length: u8,
    text: [u8; MAX_TEXT],
}

/// A direct-mapped table of instructions of 4 and 8 bytes.
pub(crate) struct Memo {
    /// The encodings, apart from the entries so that a miss touches little. 0 marks an empty place.
    keys: Vec<u64>,
    entries: Vec<Entry>,
}

impl Memo {
    pub fn for_code(bytes: usize) -> Self {
        let count = (bytes / BYTES_OF_CODE_FOR_EACH_ENTRY).clamp(2, MAX_ENTRIES).next_power_of_two();
        Self { keys: vec![0; count], entries: vec![Entry { length: 0, text: [0; MAX_TEXT] }; count] }
    }

    /// Each size has its own places, since an instruction's second word can be zero.
    #[inline]
    fn place(&self, key: u64, size: usize) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize & (self.keys.len() - 2) | (size / 8)
    }

    /// Appends the text of the instruction at the start of `bytes`, and returns its size.
    #[inline]
    pub fn recall(&self, bytes: &[u8], text: &mut Vec<u8>) -> Option<usize> {
        let words = u64::from_le_bytes(*bytes.first_chunk()?);
        let is_known = |&(key, size): &(u64, usize)| key != 0 && self.keys[self.place(key, size)] == key;
        let (key, size) = [(words & 0xffff_ffff, 4), (words, 8)].into_iter().find(is_known)?;
        let entry = &self.entries[self.place(key, size)];
        crate::print::append_prefix(text, entry.text, entry.length.into());
        Some(size)
    }

    pub fn remember(&mut self, encoding: &[u8], text: &[u8]) {
        if encoding.len() <= 8 && text.len() <= MAX_TEXT {
            let key = encoding.iter().rfold(0, |key, &byte| key << 8 | u64::from(byte));
            let place = self.place(key, encoding.len());
            self.keys[place] = key;
            self.entries[place].length = text.len() as u8;
            self.entries[place].text[..text.len()].copy_from_slice(text);
        }
    }
}
