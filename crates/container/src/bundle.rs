//! Gives one interface to a plain offload bundle, a compressed one, or a bare code object.

use crate::compressed::{self, Compressed};
use crate::plain::Table;
use crate::{BundleError, Entry, Error, Label};

/// One translation unit's code for every target. Copying it is cheap, and threads can open bundles side by side.
#[derive(Clone, Copy, Debug)]
pub struct Bundle<'a> {
    index: usize,
    offset: usize,
    form: Form<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    Bare { bytes: &'a [u8], elf_flags: u32 },
    Plain(&'a [u8]),
    Compressed(Compressed<'a>),
}

impl<'a> Bundle<'a> {
    pub(crate) fn bare(bytes: &'a [u8], elf_flags: u32) -> Self {
        Self { index: 0, offset: 0, form: Form::Bare { bytes, elf_flags } }
    }

    /// Walks concatenated bundles by their lengths, since a code object may itself contain a bundle's magic.
    pub(crate) fn walk(mut run: &'a [u8]) -> Result<Vec<Self>, Error> {
        let (mut bundles, length) = (Vec::new(), run.len());
        while let Some(padding) = run.iter().position(|&byte| byte != 0) {
            let index = bundles.len();
            let (form, rest) = Form::split_off(&run[padding..]).map_err(|problem| Error::Bundle { index, problem })?;
            bundles.push(Self { index, offset: length - run.len() + padding, form });
            run = rest;
        }
        Ok(bundles)
    }

    /// `None` unless `bytes` start with a bundle that has a device entry.
    pub(crate) fn size_of_first(bytes: &'a [u8]) -> Option<usize> {
        let (form, rest) = Form::split_off(bytes).ok()?;
        let labels = Self { index: 0, offset: 0, form }.labels().ok()?;
        (!labels.is_empty()).then_some(bytes.len() - rest.len())
    }

    /// Its position in the file, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Where it starts, in bytes from the start of its run.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether its entries take memory of their own when opened.
    pub fn is_compressed(&self) -> bool {
        matches!(self.form, Form::Compressed(_))
    }

    /// Bytes that tell a compressed bundle from any other, and that need no expanding.
    pub fn fingerprint(&self) -> Option<Vec<u8>> {
        if let Form::Compressed(compressed) = self.form { compressed.fingerprint() } else { None }
    }

    pub(crate) fn is_bare(&self) -> bool {
        matches!(self.form, Form::Bare { .. })
    }

    /// The device entries, in file order, without expanding their contents.
    pub fn labels(&self) -> Result<Vec<Label>, Error> {
        let table = match self.form {
            Form::Bare { bytes, elf_flags } => return Ok(vec![Label::bare(elf_flags, bytes.len() as u64)]),
            Form::Plain(bytes) => plain_table(bytes),
            Form::Compressed(compressed) => compressed.table(),
        };
        Ok(table.map_err(|problem| self.error(problem))?.slots.into_iter().map(|slot| slot.label).collect())
    }

    /// The `wanted` device entries, in file order. If there are any, a compressed bundle's hash is checked.
    pub fn open(&self, wanted: impl Fn(&Label) -> bool) -> Result<Vec<Entry<'a>>, Error> {
        self.read(wanted, true)
    }

    /// As a runtime reads them: a compressed bundle is expanded only up to the last, and its hash goes unchecked.
    pub fn open_unchecked(&self, wanted: impl Fn(&Label) -> bool) -> Result<Vec<Entry<'a>>, Error> {
        self.read(wanted, false)
    }

    fn read(&self, wanted: impl Fn(&Label) -> bool, checks_hash: bool) -> Result<Vec<Entry<'a>>, Error> {
        let entries = match self.form {
            Form::Bare { bytes, .. } => Ok(self
                .labels()?
                .into_iter()
                .filter(wanted)
                .map(|label| Entry { label, bytes: bytes.into() })
                .collect()),
            Form::Plain(bytes) => plain_entries(bytes, wanted),
            Form::Compressed(compressed) => compressed.entries(wanted, checks_hash),
        };
        entries.map_err(|problem| self.error(problem))
    }

    fn error(&self, problem: BundleError) -> Error {
        Error::Bundle { index: self.index, problem }
    }
}

impl<'a> Form<'a> {
    fn split_off(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), BundleError> {
        if bytes.starts_with(compressed::MAGIC) {
            return Compressed::split_off(bytes).map(|(compressed, rest)| (Self::Compressed(compressed), rest));
        }
        let parts = bytes.split_at_checked(plain_table(bytes)?.bundle_size as usize);
        parts.map(|(bundle, rest)| (Self::Plain(bundle), rest)).ok_or(BundleError::CutShort("entries"))
    }
}

fn plain_table(bytes: &[u8]) -> Result<Table, BundleError> {
    Table::read(&mut { bytes }, bytes.len() as u64)
}

fn plain_entries(bytes: &[u8], wanted: impl Fn(&Label) -> bool) -> Result<Vec<Entry<'_>>, BundleError> {
    let slots = plain_table(bytes)?.slots.into_iter().filter(|slot| wanted(&slot.label));
    slots
        .map(|slot| {
            let contents = bytes.get(slot.offset as usize..(slot.offset + slot.label.size) as usize);
            Ok(Entry { label: slot.label, bytes: contents.ok_or(BundleError::CutShort("entries"))?.into() })
        })
        .collect()
}
