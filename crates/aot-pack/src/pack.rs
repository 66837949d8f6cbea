//! Reads and writes pack files, and checks that a pack's index is consistent when it is opened.

use std::io::{self, Cursor};

use serde::Deserialize;
use waveport_container::kpack::{self, Archive, Blob, Compression, Writer, annex};

use crate::{Index, Kernel, MAX_ARGUMENT_BYTES, PackedImage, Variant};

/// The annex's first byte.
const VERSION: u8 = 1;

/// Enough for the longest expression of a manifest.
const MAX_DEPTH: usize = 800;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Archive(#[from] kpack::Error),
    #[error("it is a kpack archive, but not one that `waveport aot build` made")]
    NoIndex,
    #[error("its index has version {0}, and only {VERSION} is supported")]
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
    if version != VERSION {
        return Err(Error::Version(version));
    }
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

/// `blobs` are in the order of the index's kernels and their images.
pub fn write(index: &Index, blobs: &[Blob<'_>], compression: Compression) -> io::Result<Vec<u8>> {
    let mut pack = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut pack, &index.library, &index.target, compression)?;
    for (image, blob) in index.kernels.iter().flat_map(|kernel| &kernel.images).zip(blobs) {
        writer.add(&image.key, &index.target, blob, None)?;
    }
    writer.finish()?;
    annex::attach(pack.get_mut(), &index.to_bytes())?;
    Ok(pack.into_inner())
}

impl Index {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        rmp_serde::encode::write(&mut bytes, self).expect("an index is plain data");
        bytes
    }
}
