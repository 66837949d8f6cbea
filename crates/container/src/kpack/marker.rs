//! Reads and writes the marker: the record in a split binary that says where its kpack archives are.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use super::{Error, decode};
use crate::file::SPLIT_MARKER_SECTIONS;

/// In a search path, it stands for the arch that is wanted.
pub const ARCH_PLACEHOLDER: &str = "@GFXARCH@";

pub const MAX_MARKER_SIZE: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Marker {
    /// Archive files, absolute or relative to the binary's folder.
    #[serde(rename = "kpack_search_paths")]
    pub search_paths: Vec<String>,
    /// The binary's keys, without their `#N`.
    pub kernel_name: String,
}

impl Marker {
    /// A marker has no length or terminator, so this takes from `bytes` only what belongs to it.
    pub fn read(bytes: impl Read) -> Result<Self, Error> {
        let marker: Self = decode(bytes.take(MAX_MARKER_SIZE)).map_err(Error::Marker)?;
        if marker.search_paths.is_empty() { Err(Error::Marker("it names no archive".into())) } else { Ok(marker) }
    }

    /// For a marker in memory, which may end where its mapping does. `byte_at` gets no offset beyond it.
    pub fn read_each_byte(byte_at: impl Fn(usize) -> u8) -> Result<Self, Error> {
        struct Bytes<I>(I);
        impl<I: Iterator<Item = u8>> Read for Bytes<I> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                Ok(buffer.iter_mut().take(1).zip(&mut self.0).map(|(place, byte)| *place = byte).count())
            }
        }
        Self::read(Bytes((0..).map(byte_at)))
    }

    /// From the marker section of an ELF or PE file.
    pub fn of_binary(binary: &[u8]) -> Result<Self, Error> {
        let unreadable = |error: object::Error| Error::Marker(error.to_string());
        let file = object::File::parse(binary).map_err(unreadable)?;
        let section = SPLIT_MARKER_SECTIONS.into_iter().find_map(|name| file.section_by_name(name));
        Self::read(section.ok_or(Error::Marker("the binary has none".into()))?.data().map_err(unreadable)?)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("strings can be written to a vector")
    }

    /// The archives that are there for any arch, given the folder that really holds the binary.
    pub fn archives_present(&self, folder: &Path) -> Vec<PathBuf> {
        let mut archives = Vec::new();
        for pattern in self.search_paths.iter().map(|path| folder.join(path)) {
            let name = pattern.file_name().unwrap_or_default().to_string_lossy();
            let Some((start, end)) = name.split_once(ARCH_PLACEHOLDER) else {
                archives.push(pattern);
                continue;
            };
            let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
            let files = fs::read_dir(pattern.parent().unwrap_or(folder)).into_iter().flatten().flatten();
            archives.extend(files.filter(|file| file.file_name().to_str().is_some_and(fits)).map(|file| file.path()));
        }
        archives.retain(|archive| archive.is_file());
        archives.sort();
        archives.dedup();
        archives
    }
}
