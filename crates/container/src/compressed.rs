//! Reads compressed offload bundles (`CCOB`): a header, then a zlib or zstd stream that expands to a plain bundle.

use std::io::{self, Read, Write};

use flate2::bufread::ZlibDecoder;
use md5::{Digest, Md5};

use crate::plain::{Table, read_array};
use crate::{BundleError, Entry, Label};

pub(crate) const MAGIC: &[u8; 4] = b"CCOB";

/// The most that one bundle may expand to, which bounds the time spent on it.
pub const MAX_EXPANDED_SIZE: u64 = 32 << 30;

/// The most bytes that the entries wanted from one compressed bundle may hold, which bounds memory.
pub const MAX_KEPT_SIZE: u64 = 4 << 30;

#[derive(Clone, Copy, Debug)]
enum Method {
    Zlib,
    Zstd,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Compressed<'a> {
    method: Method,
    expanded_size: u64,
    /// The start of the expanded bundle's MD5.
    hash: [u8; 8],
    stream: &'a [u8],
}

fn within(size: u64, limit: u64) -> Result<u64, BundleError> {
    if size <= limit { Ok(size) } else { Err(BundleError::TooLarge { size, limit }) }
}

impl<'a> Compressed<'a> {
    /// Splits the bundle that `bytes` starts with from what follows it.
    pub fn split_off(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), BundleError> {
        let failed = BundleError::reading("header");
        let mut rest = bytes;
        let [_, _, _, _, version @ .., method_low, method_high] = read_array::<8>(&mut rest).map_err(&failed)?;
        let version = u16::from_le_bytes(version);
        let mut read_size = || match version {
            1 | 2 => read_array(&mut rest).map(|size| u32::from_le_bytes(size).into()).map_err(&failed),
            3 => read_array(&mut rest).map(u64::from_le_bytes).map_err(&failed),
            _ => Err(BundleError::UnsupportedVersion(version)),
        };
        let total_size = if version == 1 { None } else { Some(read_size()?) };
        let expanded_size = within(read_size()?, MAX_EXPANDED_SIZE)?;
        let hash = read_array(&mut rest).map_err(&failed)?;
        let method = match u16::from_le_bytes([method_low, method_high]) {
            0 => Method::Zlib,
            1 => Method::Zstd,
            other => return Err(BundleError::UnsupportedMethod(other)),
        };

        let open_ended = Self { method, expanded_size, hash, stream: rest };
        let stream_size = match total_size {
            Some(total) => total
                .checked_sub((bytes.len() - rest.len()) as u64)
                .ok_or(BundleError::Malformed("it is smaller than its own header"))?,
            None => open_ended.measure_stream()?,
        };
        let parts = usize::try_from(stream_size).ok().and_then(|size| rest.split_at_checked(size));
        let (stream, rest) = parts.ok_or(BundleError::CutShort("compressed data"))?;
        Ok((Self { stream, ..open_ended }, rest))
    }

    /// Its hash and its sizes, if its producer has filled in the hash.
    pub fn fingerprint(&self) -> Option<Vec<u8>> {
        let sizes = [self.expanded_size, self.stream.len() as u64].map(u64::to_le_bytes);
        (self.hash != [0; 8]).then(|| [self.hash, sizes[0], sizes[1]].concat())
    }

    /// Version 1 stores no total size: it ends where its stream does.
    fn measure_stream(&self) -> Result<u64, BundleError> {
        let mut unread = self.stream;
        let expanded = self.decoder(&mut unread).and_then(|mut decoder| io::copy(&mut decoder, &mut io::sink()));
        self.check_size(expanded.map_err(BundleError::reading("compressed data"))?)?;
        Ok((self.stream.len() - unread.len()) as u64)
    }

    /// Yields at most one byte more than the header promises, which is enough to show that it lies.
    fn decoder<'s>(&self, stream: impl io::BufRead + 's) -> io::Result<impl Read + 's> {
        let decoder: Box<dyn Read> = match self.method {
            Method::Zlib => Box::new(ZlibDecoder::new(stream)),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(stream)?.single_frame()),
        };
        Ok(decoder.take(self.expanded_size + 1))
    }

    fn check_size(&self, expanded: u64) -> Result<(), BundleError> {
        if expanded == self.expanded_size {
            Ok(())
        } else {
            Err(BundleError::Corrupt("it does not expand to the size in its header".into()))
        }
    }

    /// Expands only the table, so the hash goes unchecked.
    pub fn table(&self) -> Result<Table, BundleError> {
        Table::read(&mut self.decoder(self.stream).map_err(BundleError::reading("entry table"))?, self.expanded_size)
    }

    pub fn entries(
        &self,
        wanted: impl Fn(&Label) -> bool,
        checks_hash: bool,
    ) -> Result<Vec<Entry<'static>>, BundleError> {
        let failed = BundleError::reading("compressed data");
        let (inner, hash) = (self.decoder(self.stream).map_err(&failed)?, checks_hash.then(Md5::new));
        let mut reader = Hashing { inner, hash, position: 0 };
        let mut slots = Table::read(&mut reader, self.expanded_size)?.slots;
        slots.retain(|slot| wanted(&slot.label));
        if slots.is_empty() {
            return Ok(Vec::new());
        }
        within(slots.iter().map(|slot| slot.label.size).sum(), MAX_KEPT_SIZE)?;

        let mut entries = Vec::new();
        for slot in slots {
            let mut bytes = Vec::new();
            reader.copy_until(slot.offset, &mut io::sink()).map_err(&failed)?;
            reader.copy_until(slot.offset + slot.label.size, &mut bytes).map_err(&failed)?;
            if bytes.len() as u64 != slot.label.size {
                self.check_size(reader.position)?;
            }
            entries.push(Entry { label: slot.label, bytes: bytes.into() });
        }
        if !checks_hash {
            return Ok(entries);
        }
        reader.copy_until(u64::MAX, &mut io::sink()).map_err(&failed)?;
        self.check_size(reader.position)?;
        if reader.hash.is_some_and(|hash| !hash.finalize().starts_with(&self.hash)) {
            return Err(BundleError::Corrupt("its contents do not match its hash".into()));
        }
        Ok(entries)
    }
}

struct Hashing<R> {
    inner: R,
    hash: Option<Md5>,
    position: u64,
}

impl<R: Read> Hashing<R> {
    /// Stops early at the end of the stream.
    fn copy_until(&mut self, end: u64, out: &mut impl Write) -> io::Result<u64> {
        let length = end.saturating_sub(self.position);
        io::copy(&mut self.take(length), out)
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hash.iter_mut().for_each(|hash| hash.update(&buffer[..count]));
        self.position += count as u64;
        Ok(count)
    }
}
