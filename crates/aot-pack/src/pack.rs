//! Reads and writes pack files, and checks that a pack's index is consistent when it is opened.

use std::io::{self, Cursor, Read};

use rayon::prelude::*;
use serde::Deserialize;
use waveport_container::kpack::{self, Archive, Compression, Encoder, MAX_SHARED_FRAME, Writer, annex, solid};

use crate::dissect::dissect;
use crate::{Index, Kernel, MAX_ARGUMENT_BYTES, PackedImage, Variant};

/// The annex's first byte. The index of version 1 is the same, but is not compressed.
const VERSION: u8 = 2;
const MAX_INDEX_BYTES: u64 = 256 << 20;
/// Slow to write, but as quick to read as any other level.
const ZSTD_LEVEL: i32 = 19;

/// Enough for the longest expression of a manifest.
const MAX_DEPTH: usize = 800;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Archive(#[from] kpack::Error),
    #[error("it is a kpack archive, but not one that `waveport aot build` made")]
    NoIndex,
    #[error("its index has version {0}, and only 1 to {VERSION} are supported")]
    Version(u8),
    #[error("its index is malformed: {0}")]
    Malformed(String),
}

/// An open pack. `B` holds the file's bytes.
pub struct Pack<B> {
    pub index: Index,
    archive: Archive<B>,
}

impl<B: AsRef<[u8]>> Pack<B> {
    pub fn parse(bytes: B) -> Result<Self, Error> {
        let index = read_index(bytes.as_ref());
        Ok(Self { archive: Archive::parse(bytes)?, index: index? })
    }

    /// The image's code object.
    pub fn read(&self, image: &PackedImage) -> Result<Vec<u8>, Error> {
        let missing = || Error::Malformed(format!("the archive lacks `{}`", image.key));
        Ok(self.archive.get(&image.key, &self.index.target).ok_or_else(missing)?.read()?)
    }
}

pub fn read_index(archive: &[u8]) -> Result<Index, Error> {
    let (&version, bytes) = annex::find(archive)?.and_then(<[u8]>::split_first).ok_or(Error::NoIndex)?;
    let mut expanded = Vec::new();
    let bytes = match version {
        1 => bytes,
        VERSION => {
            let read =
                zstd::Decoder::with_buffer(bytes).and_then(|it| it.take(MAX_INDEX_BYTES).read_to_end(&mut expanded));
            read.map(|_| &expanded[..]).map_err(|error| Error::Malformed(error.to_string()))?
        }
        _ => return Err(Error::Version(version)),
    };
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    let index = Index::deserialize(&mut deserializer).map_err(|error| Error::Malformed(error.to_string()))?;
    match index.kernels.iter().find(|kernel| !is_consistent(kernel)) {
        Some(kernel) => Err(Error::Malformed(format!("the tables of `{}` do not fit together", kernel.interface.name))),
        None => Ok(index),
    }
}

/// Whether every position that picking follows is in range.
fn is_consistent(Kernel { interface, grid, keys, variants, images, .. }: &Kernel) -> bool {
    let product = |sizes: &mut dyn Iterator<Item = usize>| sizes.fold(1, usize::saturating_mul);
    let fits = |variant: &Variant| match variant {
        Variant::Built { images: own, table } => {
            own.end as usize <= images.len()
                && table.bins.len() <= keys.len()
                && !table.cells.is_empty()
                && table.cells.len() == product(&mut table.bins.iter().map(Vec::len))
                && table.cells.iter().all(|cell| own.contains(cell))
        }
        _ => true,
    };
    grid.len() <= 3
        && keys.iter().all(|&key| key < interface.arguments.len())
        && interface.arguments.iter().all(|it| it.multiple.is_power_of_two() && it.offset < MAX_ARGUMENT_BYTES)
        && variants.len() == product(&mut interface.axes.iter().map(|axis| axis.values.len()))
        && variants.iter().all(fits)
}

/// How a pack stores its images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// Neighbours are compressed together, since the images of a kernel are much alike.
    #[default]
    Solid,
    /// Each is compressed alone, so that any kpack reader can read it.
    Zstd,
    Plain,
}

/// `images` are the code objects, in the order of the index's kernels and their images.
pub fn write(index: &Index, images: &[&[u8]], storage: Storage) -> io::Result<Vec<u8>> {
    let compression =
        if storage == Storage::Plain { Compression::None } else { Compression::Zstd { level: ZSTD_LEVEL } };
    let (mut groups, mut size) = (Vec::<Vec<&[u8]>>::new(), 0);
    for &image in images {
        size += image.len();
        match groups.last_mut().filter(|_| storage == Storage::Solid && size <= MAX_SHARED_FRAME) {
            Some(group) => group.push(image),
            None => {
                groups.push(vec![image]);
                size = image.len();
            }
        }
    }
    let blobs = groups.par_iter().map(|group| {
        Encoder::new(compression)?.encode(match storage {
            Storage::Solid => solid::join(&Vec::from_iter(group.iter().map(|image| dissect(image)))).into(),
            Storage::Zstd | Storage::Plain => group[0].into(),
        })
    });
    let blobs = blobs.collect::<io::Result<Vec<_>>>()?;

    let (mut pack, target) = (Cursor::new(Vec::new()), &index.target);
    let mut writer = Writer::new(&mut pack, &index.library, target, compression)?;
    let mut keys = index.kernels.iter().flat_map(|kernel| &kernel.images).map(|image| &image.key);
    for (group, blob) in groups.iter().zip(&blobs) {
        for (part, (image, key)) in group.iter().zip(&mut keys).enumerate() {
            match storage {
                Storage::Solid => writer.add_part(key, target, blob, part, image)?,
                Storage::Zstd | Storage::Plain => writer.add(key, target, blob, None)?,
            }
        }
    }
    writer.finish()?;
    let compressed = zstd::bulk::compress(&index.to_bytes(), ZSTD_LEVEL)?;
    annex::attach(pack.get_mut(), &[&[VERSION], &compressed[..]].concat())?;
    Ok(pack.into_inner())
}

impl Index {
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("an index is plain data")
    }
}
