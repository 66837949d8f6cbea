//! Changes what an ELF file tells the dynamic loader.
//!
//! Nothing in the file moves. A new segment at its end holds the dynamic entries and their strings, so the cost does not
//! depend on the size of the code. Its header takes the place of one that the loader does not need, since GNU `strip`
//! breaks a file whose program headers have moved. Only if there is none do those move to the new segment too.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, Pod, U16, U32, U64, bytes_of, bytes_of_slice, elf};

use crate::linking::{Dynamic, Entry, Header, Segment};

const PAGE: u64 = 4096;
/// The sections in which signing tools keep a signature, and the text with which Linux's ends a file.
const SIGNATURE_SECTIONS: [&str; 4] = [".sig", ".signature", ".sign", ".sha256_sig"];
const SIGNATURE_TRAILER: &[u8] = b"~Module signature appended~\n";

#[derive(Clone, Debug, Default)]
pub struct Relink {
    pub search_path: Vec<String>,
    /// Otherwise it becomes a `DT_RPATH`, which comes before `LD_LIBRARY_PATH`.
    pub is_runpath: bool,
    /// A library to load after those that the file links.
    pub needed: Option<String>,
    /// A library whose symbols come before the file's own.
    pub auxiliary: Option<&'static str>,
    /// Libraries that the file names by a path, and that are to be searched for by their names.
    pub unpinned: Vec<String>,
    /// Imported symbols, each with the one to import in its place.
    pub renamed: Vec<(String, String)>,
}

/// Bytes to write, and where.
struct Patches<'a> {
    file: &'a [u8],
    list: Vec<(u64, Vec<u8>)>,
}

impl Patches<'_> {
    fn set<T: Pod>(&mut self, place: &T, value: T) {
        let offset = bytes_of(place).as_ptr().addr() - self.file.as_ptr().addr();
        self.list.push((offset as u64, bytes_of(&value).to_vec()));
    }
}

fn add_string(strings: &mut Vec<u8>, text: &str) -> u64 {
    let offset = strings.len() as u64;
    strings.extend(text.bytes().chain([0]));
    offset
}

pub(crate) fn entry(tag: u32, value: u64) -> Entry {
    Entry { d_tag: U64::new(LE, tag.into()), d_val: U64::new(LE, value) }
}

impl Relink {
    /// `copy` is a writable file with the same bytes as `original`.
    pub fn apply(&self, original: &[u8], copy: &Path) -> Result<()> {
        let file = File::options().write(true).open(copy)?;
        Ok(self.patches(original)?.list.iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, *offset))?)
    }

    fn patches<'a>(&self, file: &'a [u8]) -> Result<Patches<'a>> {
        let dynamic = Dynamic::parse(file)?.context("it is not linked dynamically")?;
        let sections = dynamic.header.sections(LE, file)?;
        let is_signed = SIGNATURE_SECTIONS.iter().any(|name| sections.section_by_name(LE, name.as_bytes()).is_some());
        ensure!(!is_signed && !file.ends_with(SIGNATURE_TRAILER), "it is signed, and its copy has to be changed");
        let (mut patches, mut strings) = (Patches { file, list: Vec::new() }, dynamic.strings.to_vec());
        self.rename_imports(&sections, &mut strings, &mut patches)?;
        let mut entries = self.entries(&dynamic, &mut strings)?;
        if let Some((mut needs, _)) = sections.gnu_verneed(LE, file)? {
            while let Some((need, _)) = needs.next()? {
                patches.set(&need.vn_file, U32::new(LE, self.name_at(&dynamic, need.vn_file.get(LE).into())? as u32));
            }
        }

        let (offset, address) = end_of(&dynamic, file.len() as u64)?;
        let spare = spare_segment(&dynamic);
        let table_size =
            if spare.is_some() { 0 } else { (size_of_val(dynamic.segments) + size_of::<Segment>()) as u64 };
        let entries_size = size_of_val(&entries[..]) as u64;
        let (strings_start, strings_size) = (table_size + entries_size, strings.len() as u64);
        for entry in &mut entries {
            match entry.tag32(LE) {
                Some(elf::DT_STRTAB) => entry.d_val.set(LE, address + strings_start),
                Some(elf::DT_STRSZ) => entry.d_val.set(LE, strings_size),
                _ => {}
            }
        }
        let segment = |kind, start: u64, size, alignment| Segment {
            p_type: U32::new(LE, kind),
            p_flags: U32::new(LE, elf::PF_R | elf::PF_W),
            p_offset: U64::new(LE, offset + start),
            p_vaddr: U64::new(LE, address + start),
            p_paddr: U64::new(LE, address + start),
            p_filesz: U64::new(LE, size),
            p_memsz: U64::new(LE, size),
            p_align: U64::new(LE, alignment),
        };
        let moved = |old: &Segment| match old.p_type(LE) {
            elf::PT_PHDR if spare.is_none() => segment(elf::PT_PHDR, 0, table_size, 8),
            elf::PT_DYNAMIC => segment(elf::PT_DYNAMIC, table_size, entries_size, 8),
            _ => *old,
        };
        let added = segment(elf::PT_LOAD, 0, strings_start + strings_size, PAGE);
        let kept = dynamic.segments.iter().enumerate().filter(|&(index, _)| Some(index) != spare);
        let segments = Vec::from_iter(kept.map(|(_, old)| moved(old)).chain([added]));
        let table_offset = if spare.is_some() { dynamic.header.e_phoff(LE) } else { offset };
        patches.set(&dynamic.header.e_phoff, U64::new(LE, table_offset));
        patches.set(&dynamic.header.e_phnum, U16::new(LE, segments.len().try_into()?));
        patches.list.push((table_offset, bytes_of_slice(&segments).to_vec()));
        if let Some(own) = sections.iter().find(|section| section.sh_type(LE) == elf::SHT_DYNAMIC) {
            let of_strings = sections.section(own.link(LE))?;
            for (section, start, size) in [(own, table_size, entries_size), (of_strings, strings_start, strings_size)] {
                patches.set(&section.sh_offset, U64::new(LE, offset + start));
                patches.set(&section.sh_addr, U64::new(LE, address + start));
                patches.set(&section.sh_size, U64::new(LE, size));
            }
        }
        patches.list.push((offset + table_size, [bytes_of_slice(&entries), &strings].concat()));
        Ok(patches)
    }

    /// The new dynamic entries, with the one that ends them.
    fn entries(&self, dynamic: &Dynamic<'_>, strings: &mut Vec<u8>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for old in dynamic.entries {
            match old.tag32(LE) {
                Some(elf::DT_RPATH | elf::DT_RUNPATH) => {}
                Some(elf::DT_NEEDED) => entries.push(entry(elf::DT_NEEDED, self.name_at(dynamic, old.d_val(LE))?)),
                _ => entries.push(*old),
            }
        }
        let search_path = self.search_path.join(":");
        let texts = [self.needed.as_deref(), self.auxiliary, Some(&search_path)];
        let path_tag = if self.is_runpath { elf::DT_RUNPATH } else { elf::DT_RPATH };
        for (tag, text) in [elf::DT_NEEDED, elf::DT_AUXILIARY, path_tag].into_iter().zip(texts) {
            entries.extend(text.map(|text| entry(tag, add_string(strings, text))));
        }
        entries.push(entry(elf::DT_NULL, 0));
        Ok(entries)
    }

    /// The offset of the name by which the library at this offset is to be asked for. A file name ends its path.
    fn name_at(&self, dynamic: &Dynamic<'_>, offset: u64) -> Result<u64> {
        let path = dynamic.text(offset)?;
        let slash = path.rfind('/').filter(|_| self.unpinned.contains(&path));
        Ok(offset + slash.map_or(0, |slash| slash as u64 + 1))
    }

    fn rename_imports<'a>(
        &self,
        sections: &SectionTable<'a, Header>,
        strings: &mut Vec<u8>,
        patches: &mut Patches<'a>,
    ) -> Result<()> {
        if self.renamed.is_empty() {
            return Ok(());
        }
        let symbols = sections.symbols(LE, patches.file, elf::SHT_DYNSYM)?;
        let versions = sections.gnu_versym(LE, patches.file)?.map_or(&[][..], |(versions, _)| versions);
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_undefined(LE)) {
            let name = symbols.symbol_name(LE, symbol)?;
            if let Some((_, new)) = self.renamed.iter().find(|(old, _)| old.as_bytes() == name) {
                patches.set(&symbol.st_name, U32::new(LE, add_string(strings, new).try_into()?));
                versions.get(index).into_iter().for_each(|it| patches.set(&it.0, U16::new(LE, elf::VER_NDX_GLOBAL)));
            }
        }
        Ok(())
    }
}

/// Only a program needs a header for its program headers. The loader reads no note but the properties, which have two.
fn spare_segment(dynamic: &Dynamic<'_>) -> Option<usize> {
    let of_kind = |kind| dynamic.segments.iter().enumerate().filter(move |(_, segment)| segment.p_type(LE) == kind);
    let table = of_kind(elf::PT_PHDR).filter(|_| !dynamic.is_program());
    table.chain(of_kind(elf::PT_NOTE)).map(|(index, _)| index).next()
}

/// The offset and the address of the new segment.
fn end_of(dynamic: &Dynamic<'_>, file_size: u64) -> Result<(u64, u64)> {
    const MAX_ADDRESS: u64 = 1 << 46;
    let loads = Vec::from_iter(dynamic.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD));
    let end = loads.iter().map(|load| load.p_vaddr(LE).saturating_add(load.p_memsz(LE))).max().unwrap_or(u64::MAX);
    ensure!(end < MAX_ADDRESS, "its segments lie outside the address space");
    let [offset, address] = [file_size, end].map(|end| end.next_multiple_of(PAGE));
    if !dynamic.is_program() {
        return Ok((offset, address));
    }
    // Linux before 5.18 looks for a program's headers as if its first segment mapped the whole file.
    let base = loads[0].p_vaddr(LE).saturating_sub(loads[0].p_offset(LE));
    let offset = offset.max(address - base);
    Ok((offset, base + offset))
}
