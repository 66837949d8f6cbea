//! Parses a code object's ELF header, sections and segments.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use waveport_target::TargetId;

use crate::limits::check_apart;
use crate::{Error, NameBudget};

pub(crate) const ELFOSABI_AMDGPU_HSA: u8 = 64;

pub(crate) type Header = FileHeader64<LE>;

#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    /// A power of two.
    pub align: u64,
    /// Empty for a zero-filled (`NOBITS`) section.
    pub data: &'a [u8],
    pub executable: bool,
    pub writable: bool,
    pub allocated: bool,
}

impl<'a> Section<'a> {
    /// The bytes from `address` to the end of the section.
    pub fn data_at(&self, address: u64) -> Option<&'a [u8]> {
        self.data.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)
    }
}

/// A `PT_LOAD` segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub address: u64,
    /// At least `data.len()`; the rest is zero. The file's size does not bound it.
    pub memory_size: u64,
    pub data: &'a [u8],
    pub writable: bool,
    pub executable: bool,
}

/// The target of a loadable or relocatable code object, from its header alone.
pub fn read_target(bytes: &[u8]) -> Result<TargetId, Error> {
    target(header(bytes)?)
}

fn header(bytes: &[u8]) -> Result<&Header, Error> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::NotCodeObject);
    }
    require_bytes(bytes, "ELF header", 0, size_of::<Header>() as u64)?;
    let header = Header::parse(bytes).map_err(|_| Error::NotCodeObject)?;
    if !header.is_little_endian() || header.e_machine(LE) != elf::EM_AMDGPU {
        return Err(Error::NotCodeObject);
    }
    if header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
        return Err(Error::NotHsa(header.e_ident.os_abi));
    }
    match version(header) {
        4..=6 => Ok(header),
        other => Err(Error::UnsupportedVersion(other)),
    }
}

/// ABI version 0 stands for code object version 2.
pub(crate) fn version(header: &Header) -> u32 {
    u32::from(header.e_ident.abi_version) + 2
}

pub(crate) fn target(header: &Header) -> Result<TargetId, Error> {
    let flags = header.e_flags(LE);
    TargetId::from_elf_flags(flags).ok_or(Error::UnknownProcessor(flags as u8))
}

fn require_bytes(bytes: &[u8], part: &'static str, offset: u64, size: u64) -> Result<(), Error> {
    if offset.saturating_add(size) > bytes.len() as u64 {
        return Err(Error::CutShort { part, size: bytes.len() });
    }
    Ok(())
}

pub(crate) struct Elf<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub section_table: SectionTable<'a, Header>,
    names: NameBudget,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = header(bytes)?;
        let table_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
        require_bytes(bytes, "section table", header.e_shoff(LE), table_size)?;
        let section_table = header.sections(LE, bytes)?;
        check_apart(bytes, section_table.iter().filter_map(|section| section.data(LE, bytes).ok()), "sections")?;
        Ok(Self { bytes, header, section_table, names: NameBudget::for_file(bytes.len()) })
    }

    /// Also requires what a loader needs: a shared object with a section table.
    pub fn parse_loadable(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf = Self::parse(bytes)?;
        match elf.header.e_type(LE) {
            elf::ET_DYN if elf.section_table.is_empty() => Err(Error::Malformed("it has no section table".into())),
            elf::ET_DYN => Ok(elf),
            elf::ET_REL => Err(Error::Relocatable),
            other => Err(Error::Malformed(format!("its ELF type is {other}, not a shared object"))),
        }
    }

    pub fn name(&self, name: &'a [u8]) -> Result<&'a str, Error> {
        self.names.spend(name.len())?;
        str::from_utf8(name).map_err(|_| Error::Malformed(format!("the name `{}` is not UTF-8", name.escape_ascii())))
    }

    pub fn sections(&self) -> Result<Vec<Section<'a>>, Error> {
        self.section_table.iter().map(|section| self.section(section)).collect()
    }

    fn section(&self, section: &elf::SectionHeader64<LE>) -> Result<Section<'a>, Error> {
        let name = self.name(self.section_table.section_name(LE, section)?)?;
        let (address, size, align) = (section.sh_addr(LE), section.sh_size(LE), section.sh_addralign(LE).max(1));
        if address.checked_add(size).is_none() || !align.is_power_of_two() {
            return Err(Error::Malformed(format!("section `{name}` has an impossible address, size or alignment")));
        }
        let has_flag = |flag: u32| section.sh_flags(LE) & u64::from(flag) != 0;
        Ok(Section {
            name,
            address,
            size,
            align,
            data: section.data(LE, self.bytes)?,
            executable: has_flag(elf::SHF_EXECINSTR),
            writable: has_flag(elf::SHF_WRITE),
            allocated: has_flag(elf::SHF_ALLOC),
        })
    }

    pub fn segments(&self) -> Result<Vec<Segment<'a>>, Error> {
        let headers = self.header.program_headers(LE, self.bytes)?;
        let loads = headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD);
        let segments = loads.map(|header| self.segment(header)).collect::<Result<Vec<_>, _>>()?;
        check_apart(self.bytes, segments.iter().map(|segment| segment.data), "segments").map(|()| segments)
    }

    fn segment(&self, header: &elf::ProgramHeader64<LE>) -> Result<Segment<'a>, Error> {
        let (address, memory_size) = (header.p_vaddr(LE), header.p_memsz(LE));
        let data =
            header.data(LE, self.bytes).map_err(|()| Error::CutShort { part: "segments", size: self.bytes.len() })?;
        if address.checked_add(memory_size).is_none() || memory_size < data.len() as u64 {
            return Err(Error::Malformed(format!("the segment at {address:#x} has an impossible size")));
        }
        let has_flag = |flag: u32| header.p_flags(LE) & flag != 0;
        Ok(Segment { address, memory_size, data, writable: has_flag(elf::PF_W), executable: has_flag(elf::PF_X) })
    }
}
