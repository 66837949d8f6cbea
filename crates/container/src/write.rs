//! Writes offload bundles, plain or compressed.

use std::io;

use md5::{Digest, Md5};
use waveport_target::TargetId;
use zstd::stream::raw::CParameter;

use crate::{compressed, plain};

/// A plain bundle of ids and contents. Each entry starts at a multiple of `alignment`.
pub fn plain_bundle(entries: &[(&str, &[u8])], alignment: usize) -> Vec<u8> {
    let mut table = [&plain::MAGIC[..], &(entries.len() as u64).to_le_bytes()].concat();
    let mut bundle = vec![0; table.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>()];
    for (id, contents) in entries {
        bundle.resize(bundle.len().next_multiple_of(alignment), 0);
        table.extend([bundle.len(), contents.len(), id.len()].map(|field| (field as u64).to_le_bytes()).concat());
        table.extend(id.as_bytes());
        bundle.extend(*contents);
    }
    bundle[..table.len()].copy_from_slice(&table);
    bundle
}

/// A plain bundle of code objects, as HIP wants it.
pub fn hip_bundle(objects: &[(TargetId, &[u8])]) -> Vec<u8> {
    /// HIP reads a bundle's table by taking this many bytes.
    const ALIGNMENT: usize = 4096;
    const HOST: (&str, &[u8]) = ("host-x86_64-unknown-linux--", &[]);
    let ids = Vec::from_iter(objects.iter().map(|(target, _)| format!("hipv4-{}", target.isa_name())));
    let devices = ids.iter().zip(objects).map(|(id, &(_, object))| (id.as_str(), object));
    plain_bundle(&Vec::from_iter([HOST].into_iter().chain(devices)), ALIGNMENT)
}

/// In format version 2, which more runtimes read than version 3.
pub fn compressed_bundle(plain: &[u8], level: i32) -> io::Result<Vec<u8>> {
    const HEADER_SIZE: usize = 24;
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    // One target's code resembles the next one's, which may be far away.
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
    let stream = compressor.compress(plain)?;
    let field =
        |size| u32::try_from(size).map(u32::to_le_bytes).map_err(|_| io::Error::other("a bundle exceeds 4 GiB"));
    let sizes = [field(HEADER_SIZE + stream.len())?, field(plain.len())?].concat();
    Ok([&compressed::MAGIC[..], &[2, 0, 1, 0], &sizes, &Md5::digest(plain)[..8], &stream].concat())
}
