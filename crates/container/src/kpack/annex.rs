//! The *annex*: extra bytes that a kpack archive can carry for one consumer, and that other readers never see.
//!
//! They lie just before the table of contents, followed by their CRC-32, their length as a `u32`, and a magic number.

use std::io;

use super::Error;

const MAGIC: &[u8; 8] = b"WPANNEX1";
const TOC_OFFSET: std::ops::Range<usize> = 8..16;

/// `archive` is one that [`Writer`](super::Writer) has finished.
pub fn attach(archive: &mut Vec<u8>, annex: &[u8]) -> io::Result<()> {
    let offset = toc_offset(archive).ok_or(io::ErrorKind::InvalidInput)?;
    let length = u32::try_from(annex.len()).map_err(io::Error::other)?;
    let framed = [annex, &checksum(annex).to_le_bytes(), &length.to_le_bytes(), MAGIC].concat();
    archive[TOC_OFFSET].copy_from_slice(&((offset + framed.len()) as u64).to_le_bytes());
    archive.splice(offset..offset, framed);
    Ok(())
}

pub fn find(archive: &[u8]) -> Result<Option<&[u8]>, Error> {
    let Some(framed) = toc_offset(archive).and_then(|offset| archive[..offset].strip_suffix(MAGIC)) else {
        return Ok(None);
    };
    let checked = || {
        let (rest, length) = framed.split_last_chunk()?;
        let (rest, sum) = rest.split_last_chunk()?;
        let annex = &rest[rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..];
        (checksum(annex) == u32::from_le_bytes(*sum)).then_some(annex)
    };
    checked().map(Some).ok_or(Error::Malformed("its annex is damaged"))
}

fn toc_offset(archive: &[u8]) -> Option<usize> {
    let offset = u64::from_le_bytes(archive.get(TOC_OFFSET)?.try_into().ok()?);
    usize::try_from(offset).ok().filter(|&offset| offset <= archive.len())
}

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
