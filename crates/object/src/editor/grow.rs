//! Appends code, symbols and notes to a code object. Linked code reaches its data by PC-relative offsets that have no
//! relocations, so everything new goes after the existing contents.

use std::ops::Range;

use object::elf::{self, ProgramHeader64};
use object::{LittleEndian as LE, U16, U32, U64, pod};

use super::{EditError, ElfEditor, PAGE, SectionHeader, Symbol, file_range, malformed};

impl ElfEditor {
    /// The addresses of the pool so far.
    pub fn pool(&self) -> Range<u64> {
        self.pool.addresses()
    }

    /// Adds words to the pool, and returns their address. Nothing else may have been added to the file.
    pub fn append(&mut self, words: &[u32]) -> Result<u64, EditError> {
        let (address, start) = (self.pool().end, self.pool.offset + self.pool.size as usize);
        self.resize(start + 4 * words.len())?;
        self.pool.size += 4 * words.len() as u64;
        self.write(address, words.iter().copied());
        Ok(address)
    }

    pub fn append_copies(&mut self, word: u32, count: usize) -> Result<u64, EditError> {
        if count == 0 { Ok(self.pool().end) } else { self.append(&vec![word; count]) }
    }

    pub fn resize(&mut self, size: usize) -> Result<(), EditError> {
        self.bytes.try_reserve(size - self.bytes.len())?;
        self.bytes.resize(size, 0);
        Ok(())
    }

    /// Adds bytes at a multiple of 8, and returns their offset.
    fn append_to_file(&mut self, bytes: &[u8]) -> Result<u64, EditError> {
        let offset = self.bytes.len().next_multiple_of(8);
        self.resize(offset)?;
        self.bytes.try_reserve(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(offset as u64)
    }

    /// Copies a section that is not loaded to the end of the file, so that [`Self::extend_last`] can add to it.
    fn move_to_end(&mut self, section: usize) -> Result<(), EditError> {
        let (old, offset) = (file_range(&self.sections[section]), self.append_to_file(&[])?);
        self.bytes.try_reserve(old.len())?;
        self.bytes.extend_from_within(old);
        self.sections[section].sh_offset.set(LE, offset);
        Ok(())
    }

    /// Makes the section reach to the end of the file.
    fn extend_last(&mut self, section: usize) {
        let section = &mut self.sections[section];
        section.sh_size.set(LE, self.bytes.len() as u64 - section.sh_offset.get(LE));
    }

    /// Adds global functions of the pool to `.symtab`, if there is one. Each has a name of the file plus `suffix`.
    pub fn add_symbols(&mut self, functions: &[super::NewSymbol], suffix: &str) -> Result<(), EditError> {
        let Some(table) = self.sections.iter().position(|it| it.sh_type.get(LE) == elf::SHT_SYMTAB) else {
            return Ok(());
        };
        let names = self.sections[table].sh_link.get(LE) as usize;
        let is_movable = |it: &SectionHeader| !super::has_flag(it, elf::SHF_ALLOC);
        if !self.sections.get(names).is_some_and(|it| it.sh_type.get(LE) == elf::SHT_STRTAB && is_movable(it)) {
            return Err(malformed("its .symtab has no string table of its own").into());
        }
        self.move_to_end(names)?;
        let (start, mut symbols) = (self.sections[names].sh_offset.get(LE) as usize, Vec::new());
        for (name, addresses) in functions {
            let index = u32::try_from(self.bytes.len() - start);
            symbols.push(Symbol {
                st_name: U32::new(LE, index.map_err(|_| EditError::Impossible("the symbols' names exceed 4 GiB"))?),
                st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
                st_other: elf::STV_DEFAULT,
                st_shndx: U16::new(LE, self.pool.section as u16),
                st_value: U64::new(LE, addresses.start),
                st_size: U64::new(LE, addresses.end - addresses.start),
            });
            self.bytes.try_reserve(name.len() + suffix.len() + 1)?;
            self.bytes.extend_from_within(name.clone());
            self.bytes.extend(suffix.bytes().chain([0]));
        }
        self.extend_last(names);
        self.move_to_end(table)?;
        self.bytes.try_reserve(size_of_val(&symbols[..]))?;
        self.bytes.extend_from_slice(pod::bytes_of_slice(&symbols));
        self.extend_last(table);
        Ok(())
    }

    /// Gives a section of notes longer contents. They are no longer loaded, since their addresses cannot grow; tools
    /// and the runtime read notes from the file.
    pub fn replace_notes(&mut self, section: usize, contents: &[u8]) -> Result<(), EditError> {
        let old = file_range(&self.sections[section]);
        self.bytes[old.clone()].fill(0);
        let (offset, size) = (self.append_to_file(contents)?, contents.len() as u64);
        let header = &mut self.sections[section];
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, size);
        header.sh_flags.set(LE, header.sh_flags.get(LE) & !u64::from(elf::SHF_ALLOC));
        for segment in self.segments.iter_mut().filter(|segment| segment.p_type.get(LE) == elf::PT_NOTE) {
            let start = segment.p_offset.get(LE) as usize;
            let covered = start..start + segment.p_filesz.get(LE) as usize;
            if covered == old {
                segment.p_offset.set(LE, offset);
                segment.p_filesz.set(LE, size);
                segment.p_memsz.set(LE, size);
            } else if covered.start < old.end && old.start < covered.end {
                return Err(EditError::Impossible(
                    "the metadata must grow, but shares its PT_NOTE with another section",
                ));
            }
        }
        Ok(())
    }

    /// Writes the headers back where the ELF header says that they are.
    pub fn store_headers(&mut self) {
        let parts = [
            (0, pod::bytes_of(&self.header)),
            (self.header.e_phoff.get(LE), pod::bytes_of_slice(&self.segments)),
            (self.header.e_shoff.get(LE), pod::bytes_of_slice(&self.sections)),
        ];
        for (offset, part) in parts {
            self.bytes[offset as usize..][..part.len()].copy_from_slice(part);
        }
    }

    /// If the file has grown, adds the pool's headers and moves both tables to the end.
    pub fn finish(mut self) -> Result<Vec<u8>, EditError> {
        if self.bytes.len() == self.input_size {
            return Ok(self.bytes);
        }
        if self.pool.size != 0 {
            self.add_pool_headers();
        }
        if self.sections.len() >= elf::SHN_LORESERVE.into() || self.segments.len() >= elf::PN_XNUM.into() {
            return Err(EditError::Impossible("it has too many sections or segments for one more"));
        }
        let segments = self.bytes.len().next_multiple_of(8);
        let sections = segments + size_of_val(&self.segments[..]);
        self.resize(sections + size_of_val(&self.sections[..]))?;
        self.header.e_phoff.set(LE, segments as u64);
        self.header.e_phnum.set(LE, self.segments.len() as u16);
        self.header.e_shoff.set(LE, sections as u64);
        self.header.e_shnum.set(LE, self.sections.len() as u16);
        self.store_headers();
        Ok(self.bytes)
    }

    fn add_pool_headers(&mut self) {
        let (word, long) = (|value| U32::new(LE, value), |value| U64::new(LE, value));
        let (address, offset, size) = (long(self.pool.address), long(self.pool.offset as u64), long(self.pool.size));
        self.segments.push(ProgramHeader64 {
            p_type: word(elf::PT_LOAD),
            p_flags: word(elf::PF_R | elf::PF_X),
            p_offset: offset,
            p_vaddr: address,
            p_paddr: address,
            p_filesz: size,
            p_memsz: size,
            p_align: long(PAGE),
        });
        self.sections.push(SectionHeader {
            sh_name: word(0),
            sh_type: word(elf::SHT_PROGBITS),
            sh_flags: long((elf::SHF_ALLOC | elf::SHF_EXECINSTR).into()),
            sh_addr: address,
            sh_offset: offset,
            sh_size: size,
            sh_link: word(0),
            sh_info: word(0),
            sh_addralign: long(PAGE),
            sh_entsize: long(0),
        });
    }
}
