//! Reads an archive. Opening it indexes every object, so that a fetch touches only that object's bytes.

use std::collections::BTreeMap;

use super::annex::checksum;
use super::toc::{Entry, Extent, SCHEME_NONE, SCHEME_SOLID, SCHEME_ZSTD, Toc};
use super::{Error, MAGIC, MAX_FRAMES, MAX_OBJECT_SIZE, MAX_SHARED_FRAME, VERSION, decode, solid};
use crate::plain::read_array;

/// A zstd block takes at least 4 bytes, and gives at most 128 KiB.
const MAX_ZSTD_RATIO: u64 = 32 << 10;
/// Before compression, the streams of the most varied code take less than this many times its size.
const MAX_SOLID_RATIO: u64 = 8;

/// An open archive. `B` holds the file's bytes: a slice, a vector or a mapping.
pub struct Archive<B> {
    bytes: B,
    arches: Vec<String>,
    entries: BTreeMap<String, BTreeMap<String, Entry>>,
    /// By ordinal.
    extents: Vec<Extent>,
    is_compressed: bool,
}

/// One object of an archive, not yet expanded.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    bytes: &'a [u8],
    size: u64,
    part: Option<(usize, u32)>,
    is_compressed: bool,
}

impl<B: AsRef<[u8]>> Archive<B> {
    pub fn parse(bytes: B) -> Result<Self, Error> {
        let (body, toc) = split_body(bytes.as_ref())?;
        let toc: Toc = decode(toc).map_err(Error::Toc)?;
        let (extents, is_compressed) = match toc.compression_scheme.as_deref().unwrap_or(SCHEME_NONE) {
            SCHEME_NONE => (toc.blobs.unwrap_or_default(), false),
            SCHEME_ZSTD | SCHEME_SOLID => {
                let area = toc.zstd_offset.zip(toc.zstd_size).map(|(offset, size)| Extent { offset, size });
                (frames(body, area.ok_or(Error::Malformed("it does not say where its frames are"))?)?, true)
            }
            other => return Err(Error::Unsupported(format!("the compression scheme `{other}`"))),
        };
        for entry in toc.toc.values().flat_map(BTreeMap::values) {
            let extent = extents.get(entry.ordinal).ok_or(Error::Malformed("an entry names no stored object"))?;
            slice(body, *extent).ok_or(Error::Malformed("a stored object lies outside the file"))?;
            if entry.original_size > MAX_OBJECT_SIZE {
                return Err(Error::Malformed("an entry claims more than 4 GiB"));
            }
        }
        Ok(Self { bytes, arches: toc.gfx_arches, entries: toc.toc, extents, is_compressed })
    }

    /// The arches that the archive says it serves.
    pub fn arches(&self) -> &[String] {
        &self.arches
    }

    /// In byte order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The objects under one key, with their arches, in byte order.
    pub fn objects(&self, key: &str) -> impl Iterator<Item = (&str, Stored<'_>)> {
        let entries = self.entries.get(key).into_iter().flatten();
        entries.filter_map(|(arch, entry)| Some((arch.as_str(), self.stored(entry)?)))
    }

    /// Both must match exactly.
    pub fn get(&self, key: &str, arch: &str) -> Option<Stored<'_>> {
        self.stored(self.entries.get(key)?.get(arch)?)
    }

    fn stored(&self, entry: &Entry) -> Option<Stored<'_>> {
        let bytes = slice(self.bytes.as_ref(), *self.extents.get(entry.ordinal)?)?;
        Some(Stored { bytes, size: entry.original_size, part: entry.part, is_compressed: self.is_compressed })
    }
}

impl Stored<'_> {
    /// Its size when expanded.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Checks the frame's checksum, if it has one.
    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let wrong_size = || Error::Corrupt("its size is not the one in the table of contents".into());
        let declared = match self.is_compressed {
            true => zstd::zstd_safe::get_frame_content_size(self.bytes)
                .map_err(|_| Error::Corrupt("it does not start with a zstd frame".into()))?,
            false => Some(self.bytes.len() as u64),
        };
        if let Some((part, sum)) = self.part {
            let most = MAX_SOLID_RATIO * self.size.max(MAX_SHARED_FRAME as u64);
            let size = declared.filter(|&size| size <= most).ok_or_else(wrong_size)?;
            let frame = Self { size, part: None, ..*self }.read()?;
            let object = solid::extract(&frame, part, self.size as usize).filter(|it| checksum(it) == sum);
            return object.ok_or_else(|| Error::Corrupt("it is not where its entry says".into()));
        }
        if declared.is_some_and(|size| size != self.size) || self.size > MAX_ZSTD_RATIO * self.bytes.len() as u64 {
            return Err(wrong_size());
        }
        let mut object = Vec::new();
        object.try_reserve_exact(self.size as usize).map_err(|_| Error::OutOfMemory)?;
        if self.is_compressed {
            zstd::bulk::Decompressor::new()
                .and_then(|mut decoder| decoder.decompress_to_buffer(self.bytes, &mut object))
                .map_err(|error| Error::Corrupt(error.to_string()))?;
        } else {
            object.extend_from_slice(self.bytes);
        }
        if object.len() as u64 == self.size { Ok(object) } else { Err(wrong_size()) }
    }
}

/// Splits the file into what precedes the table of contents, and that table.
fn split_body(bytes: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let (mut header, cut_short) = (bytes, |_| Error::CutShort("header"));
    if read_array(&mut header).map_err(cut_short)? != *MAGIC {
        return Err(Error::Malformed("it does not start with `KPAK`"));
    }
    let version = u32::from_le_bytes(read_array(&mut header).map_err(cut_short)?);
    if version != VERSION {
        return Err(Error::Unsupported(format!("format version {version}")));
    }
    let toc_offset = u64::from_le_bytes(read_array(&mut header).map_err(cut_short)?);
    let parts = usize::try_from(toc_offset).ok().and_then(|offset| bytes.split_at_checked(offset));
    parts.filter(|(_, toc)| !toc.is_empty()).ok_or(Error::CutShort("stored objects"))
}

/// The area is a count, then each frame after its length.
fn frames(body: &[u8], area: Extent) -> Result<Vec<Extent>, Error> {
    let overrun = || Error::Malformed("its frames overrun their area");
    let mut rest = slice(body, area).ok_or_else(overrun)?;
    let read_u32 = |rest: &mut &[u8]| read_array(rest).map(|word| u32::from_le_bytes(word) as usize);
    let count = read_u32(&mut rest).map_err(|_| overrun())?;
    if count > MAX_FRAMES {
        return Err(Error::Malformed("it claims more than 1,048,576 frames"));
    }
    let mut frames = Vec::new();
    for _ in 0..count {
        let size = read_u32(&mut rest).map_err(|_| overrun())?;
        frames.push(Extent { offset: area.offset + area.size - rest.len() as u64, size: size as u64 });
        rest = rest.get(size..).ok_or_else(overrun)?;
    }
    Ok(frames)
}

fn slice(bytes: &[u8], Extent { offset, size }: Extent) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
