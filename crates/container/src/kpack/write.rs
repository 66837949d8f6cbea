//! Writes a kpack archive as a stream. Threads compress objects in parallel, and one writer adds them in a fixed order.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Seek, Write};

use sha2::{Digest, Sha256};

use super::toc::{Entry, Extent, Origin, SCHEME_NONE, SCHEME_SOLID, SCHEME_ZSTD, Toc};
use super::{HEADER_SIZE, MAGIC, MAX_FRAME_BYTES, MAX_FRAMES, MAX_OBJECT_SIZE, VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zstd { level: i32 },
}

impl Default for Compression {
    fn default() -> Self {
        Self::Zstd { level: 3 }
    }
}

/// Turns objects into their stored form. It is worth keeping for many objects.
pub struct Encoder(Option<zstd::bulk::Compressor<'static>>);

/// An object in its stored form, for a [`Writer`] of the same [`Compression`].
pub struct Blob<'a> {
    bytes: Cow<'a, [u8]>,
    digest: [u8; 32],
    original_size: u64,
}

impl Encoder {
    pub fn new(compression: Compression) -> io::Result<Self> {
        let Compression::Zstd { level } = compression else { return Ok(Self(None)) };
        let mut compressor = zstd::bulk::Compressor::new(level)?;
        // Without it, most damage to a frame would load as wrong code.
        compressor.include_checksum(true)?;
        Ok(Self(Some(compressor)))
    }

    pub fn encode<'a>(&mut self, object: Cow<'a, [u8]>) -> io::Result<Blob<'a>> {
        let original_size = object.len() as u64;
        if original_size > MAX_OBJECT_SIZE {
            return Err(io::Error::other("a kpack archive holds no object over 4 GiB"));
        }
        let bytes = match &mut self.0 {
            Some(compressor) => compressor.compress(&object)?.into_boxed_slice().into_vec().into(),
            None => object,
        };
        // Equal objects give equal frames, and a frame is the shorter one to hash.
        Ok(Blob { digest: Sha256::digest(&bytes).into(), bytes, original_size })
    }
}

pub struct Writer<W> {
    out: W,
    toc: Toc,
    is_compressed: bool,
    extents: Vec<Extent>,
    ordinals: HashMap<[u8; 32], usize>,
    position: u64,
}

impl<W: Write + Seek> Writer<W> {
    /// `out` must be empty.
    pub fn new(mut out: W, group: &str, family: &str, compression: Compression) -> io::Result<Self> {
        let is_compressed = compression != Compression::None;
        // The header and the frame count are filled in at the end.
        let position = HEADER_SIZE + if is_compressed { 4 } else { 0 };
        out.write_all(&vec![0; position as usize])?;
        let toc =
            Toc { format_version: VERSION, group_name: group.into(), gfx_arch_family: family.into(), ..Toc::default() };
        Ok(Self { out, toc, is_compressed, extents: Vec::new(), ordinals: HashMap::new(), position })
    }

    /// An object equal to an earlier one is stored only once.
    pub fn add(&mut self, key: &str, arch: &str, blob: &Blob<'_>, origin: Option<Origin>) -> io::Result<()> {
        self.enter(key, arch, blob, Entry { original_size: blob.original_size, metadata: origin, ..Entry::default() })
    }

    /// For the object at position `part` of a [solid](super::solid) frame. ROCm's own loader cannot read such an archive.
    pub fn add_part(&mut self, key: &str, arch: &str, blob: &Blob<'_>, part: usize, object: &[u8]) -> io::Result<()> {
        let part = Some((part, super::annex::checksum(object)));
        let entry = Entry { original_size: object.len() as u64, part, ..Entry::default() };
        self.enter(key, arch, blob, entry)
    }

    fn enter(&mut self, key: &str, arch: &str, blob: &Blob<'_>, entry: Entry) -> io::Result<()> {
        if self.toc.toc.get(key).is_some_and(|arches| arches.contains_key(arch)) {
            return Err(io::Error::other(format!("`{key}` has two code objects for {arch}")));
        }
        let ordinal = match self.ordinals.get(&blob.digest) {
            Some(&ordinal) => ordinal,
            None => self.store(blob)?,
        };
        if !self.toc.gfx_arches.iter().any(|known| known == arch) {
            self.toc.gfx_arches.push(arch.into());
        }
        let entry = Entry { kind: "hsaco".into(), ordinal, ..entry };
        self.toc.toc.entry(key.into()).or_default().insert(arch.into(), entry);
        Ok(())
    }

    fn store(&mut self, blob: &Blob<'_>) -> io::Result<usize> {
        let (ordinal, size) = (self.extents.len(), blob.bytes.len() as u64);
        if self.is_compressed {
            self.position += 4;
            if ordinal == MAX_FRAMES || self.position + size - HEADER_SIZE > MAX_FRAME_BYTES {
                return Err(io::Error::other("a compressed kpack archive holds at most 4 GiB and 1,048,576 objects"));
            }
            self.out.write_all(&(size as u32).to_le_bytes())?;
        }
        self.out.write_all(&blob.bytes)?;
        self.extents.push(Extent { offset: self.position, size });
        self.ordinals.insert(blob.digest, ordinal);
        self.position += size;
        Ok(ordinal)
    }

    /// Returns the archive's size.
    pub fn finish(self) -> io::Result<u64> {
        let Self { mut out, mut toc, is_compressed, extents, position, .. } = self;
        let mut header = [&MAGIC[..], &VERSION.to_le_bytes(), &position.to_le_bytes()].concat();
        header.resize(HEADER_SIZE as usize, 0);
        let is_solid = toc.toc.values().flat_map(|arches| arches.values()).any(|entry| entry.part.is_some());
        toc.compression_scheme = Some(
            if is_solid {
                SCHEME_SOLID
            } else if is_compressed {
                SCHEME_ZSTD
            } else {
                SCHEME_NONE
            }
            .into(),
        );
        if is_compressed {
            header.extend((extents.len() as u32).to_le_bytes());
            (toc.zstd_offset, toc.zstd_size) = (Some(HEADER_SIZE), Some(position - HEADER_SIZE));
        } else {
            toc.blobs = Some(extents);
        }
        let toc = rmp_serde::to_vec_named(&toc).map_err(io::Error::other)?;
        out.write_all(&toc)?;
        out.rewind()?;
        out.write_all(&header)?;
        out.flush().map(|()| position + toc.len() as u64)
    }
}
