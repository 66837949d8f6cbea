//! Reads what an ELF file tells the dynamic loader.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, StringTable, elf};

use crate::HOOK;

pub(crate) type Header = elf::FileHeader64<LE>;
pub(crate) type Segment = elf::ProgramHeader64<LE>;
pub(crate) type Entry = elf::Dyn64<LE>;

#[derive(Clone, Debug, Default)]
pub struct Linking {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The folders of its `DT_RUNPATH`, or else of its `DT_RPATH`, as it spells them.
    pub search_path: Vec<String>,
    /// A `DT_RPATH` comes before `LD_LIBRARY_PATH`, and also serves the libraries that this one loads.
    pub is_rpath: bool,
    pub auxiliary: Vec<String>,
    pub is_program: bool,
}

/// The parts of a file that the dynamic loader reads. They are found without the section headers.
pub(crate) struct Dynamic<'a> {
    pub header: &'a Header,
    pub segments: &'a [Segment],
    /// Without the one that ends them.
    pub entries: &'a [Entry],
    pub strings: &'a [u8],
}

impl<'a> Dynamic<'a> {
    /// `None` for anything but a dynamically linked x86-64 file.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>> {
        let header = Header::parse(bytes).ok().filter(|it| it.is_little_endian() && it.e_machine(LE) == elf::EM_X86_64);
        let Some(header) = header else { return Ok(None) };
        let segments = header.program_headers(LE, bytes)?;
        // A file of debugging information has the header of that segment, and no contents.
        let dynamic = segments.iter().find(|it| it.p_type(LE) == elf::PT_DYNAMIC && it.p_filesz(LE) > 0);
        let Some(entries) = dynamic.map(|segment| segment.dynamic(LE, bytes)).transpose()?.flatten() else {
            return Ok(None);
        };
        let entries = entries.split(|entry| entry.d_tag(LE) == 0).next().unwrap_or_default();
        let value = |tag| entries.iter().find(|entry| entry.tag32(LE) == Some(tag)).map(|entry| entry.d_val(LE));
        let strings = value(elf::DT_STRTAB).zip(value(elf::DT_STRSZ)).and_then(|(address, size)| {
            let mut loads = segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
            loads.find_map(|load| load.data_range(LE, bytes, address, size).ok()?)
        });
        Ok(Some(Self { header, segments, entries, strings: strings.context("its dynamic strings lie outside it")? }))
    }

    pub fn text(&self, offset: u64) -> Result<String> {
        let table = StringTable::new(self.strings, 0, self.strings.len() as u64);
        let text = u32::try_from(offset).ok().and_then(|offset| table.get(offset).ok());
        Ok(String::from_utf8_lossy(text.context("a dynamic entry names no string")?).into_owned())
    }

    fn texts(&self, tag: u32) -> Result<Vec<String>> {
        self.entries.iter().filter(|entry| entry.tag32(LE) == Some(tag)).map(|it| self.text(it.d_val(LE))).collect()
    }

    pub fn is_program(&self) -> bool {
        self.segments.iter().any(|segment| segment.p_type(LE) == elf::PT_INTERP)
    }
}

impl Linking {
    /// `None` for anything but a dynamically linked x86-64 file.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>> {
        let Some(dynamic) = Dynamic::parse(bytes)? else { return Ok(None) };
        let (runpath, soname) = (dynamic.texts(elf::DT_RUNPATH)?, dynamic.texts(elf::DT_SONAME)?.pop());
        let is_rpath = runpath.is_empty();
        let lists = if is_rpath { dynamic.texts(elf::DT_RPATH)? } else { runpath };
        let folders = lists.iter().flat_map(|list| list.split(':')).filter(|folder| !folder.is_empty());
        Ok(Some(Self {
            is_program: dynamic.is_program() && soname.is_none(),
            soname,
            needed: dynamic.texts(elf::DT_NEEDED)?,
            search_path: folders.map(String::from).collect(),
            is_rpath,
            auxiliary: dynamic.texts(elf::DT_AUXILIARY)?,
        }))
    }

    /// The folders of its search path, for the file at `path`.
    pub fn folders(&self, path: &Path) -> Vec<PathBuf> {
        let origin = path.parent().unwrap_or(path);
        let expand = |folder: &String| match folder.strip_prefix("$ORIGIN").or(folder.strip_prefix("${ORIGIN}")) {
            Some(rest) => origin.join(rest.trim_start_matches('/')),
            None => folder.into(),
        };
        self.search_path.iter().map(expand).collect()
    }

    pub fn loads_hook(&self) -> bool {
        self.auxiliary.iter().chain(&self.needed).any(|name| name == HOOK)
    }
}
