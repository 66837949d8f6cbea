//! Parses a linked ELF host binary. The submodules remove its offload bundles and put them back.

mod headers;
mod refill;
mod rewrite;
mod room;

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{SectionIndex, SymbolIndex};

use super::{Edit, Format, Pointer, Span, word_at};
use crate::Problem;
use crate::error::Result;

const BUNDLE_SECTION: &str = ".hip_fatbin";
const WRAPPER_SECTION: &str = ".hipFatBinSegment";
const MARKER_SECTION: &str = ".rocm_kpack_ref";

type Header = FileHeader64<LE>;
type Section = SectionHeader64<LE>;
type Segment = ProgramHeader64<LE>;

pub(super) struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    segments: &'a [Segment],
    sections: SectionTable<'a, Header>,
}

/// A processor's relocations that store an address: load base plus addend, and symbol plus addend.
struct AddressRelocations {
    relative: u32,
    symbolic: u32,
}

impl<'a> Elf<'a> {
    /// `None` unless it is a program or shared library that could be a HIP host.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Problem> {
        if !bytes.starts_with(&[&elf::ELFMAG[..], &[elf::ELFCLASS64, elf::ELFDATA2LSB]].concat()) {
            return Ok(None);
        }
        let header = Header::parse(bytes)?;
        if !matches!(header.e_type(LE), elf::ET_EXEC | elf::ET_DYN) || header.e_machine(LE) == elf::EM_AMDGPU {
            return Ok(None);
        }
        let sections = header.sections(LE, bytes).map_err(|_| Problem::damaged("its section table is cut short"))?;
        Ok(Some(Self { bytes, header, segments: header.program_headers(LE, bytes)?, sections }))
    }

    fn section(&self, name: &str) -> Option<(SectionIndex, &'a Section)> {
        self.sections.section_by_name(LE, name.as_bytes())
    }

    /// A debug file keeps the headers of these sections, but not their contents.
    fn named_span(&self, name: &str) -> Result<Option<Span>, Problem> {
        let section = self.section(name).filter(|(_, section)| section.sh_type(LE) != elf::SHT_NOBITS);
        section.map(|(_, section)| self.span(section)).transpose()
    }

    fn span(&self, section: &Section) -> Result<Span, Problem> {
        Span::checked(self.bytes, section.sh_offset(LE), section.sh_addr(LE), section.sh_size(LE))
    }

    fn loaded_sections(&self) -> impl Iterator<Item = (SectionIndex, &'a Section)> {
        self.sections.enumerate().filter(|(_, section)| section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0)
    }

    fn loads(&self) -> impl Iterator<Item = (usize, &'a Segment)> {
        self.segments.iter().enumerate().filter(|(_, segment)| segment.p_type(LE) == elf::PT_LOAD)
    }

    /// After this, sums of a segment's fields cannot overflow.
    fn check_segments(&self) -> Result<(), Problem> {
        self.segments.iter().try_for_each(|segment| {
            Span::checked(self.bytes, segment.p_offset(LE), segment.p_vaddr(LE), segment.p_filesz(LE))?;
            (segment.p_memsz(LE) < 1 << 62).then_some(()).ok_or_else(|| Problem::damaged("a segment is too large"))
        })
    }

    fn dynamic(&self) -> Result<&'a [Dyn64<LE>], Problem> {
        Ok(self.sections.dynamic(LE, self.bytes)?.map(|(entries, _)| entries).unwrap_or_default())
    }

    fn address_relocations(&self) -> Result<AddressRelocations, Problem> {
        let (relative, symbolic) = match self.header.e_machine(LE) {
            elf::EM_X86_64 => (elf::R_X86_64_RELATIVE, elf::R_X86_64_64),
            elf::EM_AARCH64 => (elf::R_AARCH64_RELATIVE, elf::R_AARCH64_ABS64),
            _ => return Err(Problem::Refused("its host processor is neither x86-64 nor AArch64".into())),
        };
        Ok(AddressRelocations { relative, symbolic })
    }

    /// The loader's relocations with addends, by section.
    fn relocations(&self) -> Result<Vec<&'a [Rela64<LE>]>, Problem> {
        let lists = self.loaded_sections().filter_map(|(_, section)| section.rela(LE, self.bytes).transpose());
        lists.map(|list| Ok(list?.0)).collect()
    }

    fn word_at_address(&self, address: u64) -> Option<u64> {
        self.loads()
            .find_map(|(_, load)| word_at(load.data(LE, self.bytes).ok()?, address.checked_sub(load.p_vaddr(LE))?))
    }
}

impl<'a> Format<'a> for Elf<'a> {
    fn bundle_section(&self) -> Result<Option<Span>, Problem> {
        self.named_span(BUNDLE_SECTION)
    }

    fn wrapper_section(&self) -> Result<Option<Span>, Problem> {
        self.named_span(WRAPPER_SECTION)
    }

    fn marker_section(&self) -> Result<Option<Span>, Problem> {
        self.named_span(MARKER_SECTION)
    }

    fn pointers(&self, target: Span, wrappers: Span) -> Result<Vec<Pointer>, Problem> {
        let kinds = self.address_relocations()?;
        let symbols = self.sections.symbols(LE, self.bytes, elf::SHT_DYNSYM)?;
        let mut pointers = Vec::new();
        let mut offer = |address, value: Option<u64>| {
            if wrappers.holds(address) || value.is_some_and(|value| target.holds(value)) {
                pointers.push(Pointer { address, target: value });
            }
        };
        for relocation in self.relocations()?.into_iter().flatten() {
            let base = match (relocation.r_type(LE, false), relocation.r_sym(LE, false)) {
                (kind, _) if kind == kinds.relative => Some(0),
                (kind, symbol) if kind == kinds.symbolic && symbol != 0 => {
                    let symbol = symbols.symbol(SymbolIndex(symbol as usize))?;
                    (symbol.st_shndx.get(LE) != elf::SHN_UNDEF).then(|| symbol.st_value.get(LE))
                }
                _ => continue,
            };
            offer(relocation.r_offset.get(LE), base.map(|base| base.wrapping_add_signed(relocation.r_addend.get(LE))));
        }
        for (_, section) in self.loaded_sections() {
            for address in section.relr(LE, self.bytes)?.into_iter().flatten() {
                offer(address, self.word_at_address(address));
            }
        }
        Ok(pointers)
    }

    fn retarget(&self, edit: &mut Edit<'a>, wrappers: Span, targets: &[u64]) -> Result<(), Problem> {
        headers::retarget(self, edit, wrappers, targets)
    }

    fn replace_bundles(&self, edit: &mut Edit<'a>, bundles: Span, marker: Vec<u8>) -> Result<(), Problem> {
        rewrite::run(self, edit, bundles, marker)
    }

    fn room(&self, marker: Span) -> Result<Range<u64>, Problem> {
        Ok(refill::Gap::find(self, marker)?.addresses)
    }

    fn replace_marker(&self, edit: &mut Edit<'a>, marker: Span, address: u64, bundles: Vec<u8>) -> Result<(), Problem> {
        refill::Gap::find(self, marker)?.fill(self, edit, address, bundles)
    }
}
