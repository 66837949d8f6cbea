//! Detects a file's format, and finds the offload bundles in a host binary.

use object::read::elf::FileHeader;
use object::{Endianness, Object, ObjectSection, elf};

use crate::{Error, compressed, plain};

const BUNDLE_SECTIONS: [&str; 2] = [".hip_fatbin", ".hip_fat"];
pub(crate) const SPLIT_MARKER_SECTIONS: [&str; 2] = [".rocm_kpack_ref", ".kpackrf"];

pub(crate) enum Content<'a> {
    CodeObject { elf_flags: u32 },
    Bundles(&'a [u8]),
}

pub(crate) fn classify(bytes: &[u8]) -> Result<Content<'_>, Error> {
    if bytes.starts_with(&elf::ELFMAG) {
        classify_elf(bytes)
    } else if bytes.starts_with(b"MZ") {
        host_bundles(bytes)
    } else if bytes.starts_with(compressed::MAGIC) || bytes.starts_with(plain::MAGIC) {
        Ok(Content::Bundles(bytes))
    } else {
        Err(Error::NotGpuCode)
    }
}

fn classify_elf(bytes: &[u8]) -> Result<Content<'_>, Error> {
    type Header = elf::FileHeader64<Endianness>;
    if bytes.len() < size_of::<Header>() {
        return Err(Error::CutShort("ELF header"));
    }
    // HIP has no 32-bit hosts.
    let (header, endian) = Header::parse(bytes).and_then(|it| Ok((it, it.endian()?))).map_err(|_| Error::HostOnly)?;
    let table_size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    if header.e_shoff(endian).saturating_add(table_size) > bytes.len() as u64 {
        return Err(Error::CutShort("section table"));
    }
    match header.e_machine(endian) {
        elf::EM_AMDGPU => Ok(Content::CodeObject { elf_flags: header.e_flags(endian) }),
        _ => host_bundles(bytes),
    }
}

fn host_bundles(bytes: &[u8]) -> Result<Content<'_>, Error> {
    let file = object::File::parse(bytes).map_err(|error| Error::MalformedHost(error.to_string()))?;
    let find = |names: [&str; 2]| names.into_iter().find_map(|name| file.section_by_name(name));
    if find(SPLIT_MARKER_SECTIONS).is_some() {
        return Err(Error::Split);
    }
    let section = find(BUNDLE_SECTIONS).ok_or(Error::HostOnly)?;
    section.data().map(Content::Bundles).map_err(|_| Error::CutShort("GPU code"))
}
