//! Reads a code object's kernels one at a time, for callers that want a few of thousands.

use std::sync::OnceLock;

use rmp::decode::read_str_from_slice;
use rustc_hash::FxHashMap;

use crate::elf::Elf;
use crate::kernel::KernelReader;
use crate::metadata::{self, Document, KERNELS_KEY};
use crate::scanner::Scanner;
use crate::{CodeObject, Error, Kernel, Symbol};

pub struct Catalog<'a> {
    object: CodeObject<'a>,
    /// By the address of the descriptor.
    entries: FxHashMap<u64, Entry<'a>>,
}

struct Entry<'a> {
    symbol: &'a str,
    /// In MessagePack.
    metadata: &'a [u8],
    kernel: OnceLock<Box<Kernel>>,
}

impl<'a> Catalog<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (mut listed, mut document) = (Vec::new(), Document::default());
        let mut object = CodeObject::without_metadata(bytes)?;
        for (_, note) in metadata::notes(&Elf::parse(bytes)?)? {
            for (key, value) in fields(note).ok_or_else(malformed)? {
                match key {
                    KERNELS_KEY => list_kernels(value, &mut listed).ok_or_else(malformed)?,
                    _ => document.merge_field(key.into(), metadata::decode(value)?)?,
                }
            }
        }
        let reader = KernelReader::new(object.target().processor, object.sections(), object.symbols());
        let (mut entries, mut entry_points) = (FxHashMap::default(), Vec::new());
        entries.reserve(listed.len());
        for entry in listed {
            let (address, descriptor) = reader
                .descriptor(entry.symbol)
                .map_err(|problem| Error::Kernel { name: entry.symbol.into(), problem: problem.into() })?;
            entry_points.push(address.wrapping_add_signed(descriptor.entry_offset));
            entries.insert(address, entry);
        }
        (object.entry_points, object.other_metadata) = (entry_points, document.other_fields);
        Ok(Self { object, entries })
    }

    /// It lists no [kernels](CodeObject::kernels), but has their [entry points](CodeObject::entry_points).
    pub fn object(&self) -> &CodeObject<'a> {
        &self.object
    }

    /// The one whose descriptor lies at this address.
    pub fn kernel(&self, descriptor: u64) -> Result<&Kernel, Error> {
        let absent = || Error::Metadata(format!("it has no kernel at {descriptor:#x}"));
        let Entry { symbol, metadata, kernel } = self.entries.get(&descriptor).ok_or_else(absent)?;
        if let Some(kernel) = kernel.get() {
            return Ok(kernel);
        }
        let is_own = |it: &&Symbol<'_>| it.name == *symbol || Some(it.name) == symbol.strip_suffix(".kd");
        let symbols: Vec<_> = self.object.symbols().iter().filter(is_own).copied().collect();
        let reader = KernelReader::new(self.object.target().processor, self.object.sections(), &symbols);
        let read = reader.read(metadata::decode(metadata)?)?;
        Ok(kernel.get_or_init(|| read.into()))
    }
}

fn malformed() -> Error {
    Error::Metadata("it is not a map with an array of kernels that each have a `.symbol`".into())
}

fn list_kernels<'a>(array: &'a [u8], listed: &mut Vec<Entry<'a>>) -> Option<()> {
    let mut scanner = Scanner::new(array);
    for _ in 0..scanner.array()? {
        let (start, mut symbol) = (scanner.at, None);
        for _ in 0..scanner.map()? {
            let (key, value) = (scanner.key()?, scanner.encoded_value()?);
            symbol = symbol.or((key == b".symbol").then_some(value));
        }
        let (symbol, _) = read_str_from_slice(symbol?).ok()?;
        listed.push(Entry { symbol, metadata: &array[start..scanner.at], kernel: OnceLock::new() });
    }
    Some(())
}

/// The fields of a map, with each value still encoded.
fn fields(map: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let mut scanner = Scanner::new(map);
    (0..scanner.map()?).map(|_| Some((str::from_utf8(scanner.key()?).ok()?, scanner.encoded_value()?))).collect()
}
