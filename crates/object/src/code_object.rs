//! A parsed code object: its sections, symbols, relocations and kernels.

use std::sync::OnceLock;

use rmpv::Value;
use waveport_target::TargetId;

use crate::elf::{self, Elf};
use crate::kernel::KernelReader;
use crate::metadata::Document;
use crate::{Error, Kernel, LookupError, Relocation, Section, Segment, Symbol, names};

/// A loadable code object of version 4 to 6.
#[derive(Debug)]
pub struct CodeObject<'a> {
    bytes: &'a [u8],
    target: TargetId,
    version: u32,
    sections: Vec<Section<'a>>,
    segments: Vec<Segment<'a>>,
    symbols: Vec<Symbol<'a>>,
    relocations: Vec<Relocation<'a>>,
    kernels: Vec<Kernel>,
    pub(crate) entry_points: Vec<u64>,
    pub(crate) other_metadata: Vec<(Value, Value)>,
    whole_metadata: OnceLock<Value>,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut object = Self::without_metadata(bytes)?;
        let document = Document::read(&Elf::parse(bytes)?)?;
        let reader = KernelReader::new(object.target.processor, &object.sections, &object.symbols);
        object.kernels = document.kernels.into_iter().map(|kernel| reader.read(kernel)).collect::<Result<_, _>>()?;
        object.entry_points = object.kernels.iter().map(|kernel| kernel.entry).collect();
        object.other_metadata = document.other_fields;
        Ok(object)
    }

    pub(crate) fn without_metadata(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf = Elf::parse_loadable(bytes)?;
        Ok(Self {
            bytes,
            target: elf::target(elf.header)?,
            version: elf::version(elf.header),
            sections: elf.sections()?,
            segments: elf.segments()?,
            symbols: elf.symbols()?,
            relocations: elf.dynamic_relocations()?,
            kernels: Vec::new(),
            entry_points: Vec::new(),
            other_metadata: Vec::new(),
            whole_metadata: OnceLock::new(),
        })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn target(&self) -> TargetId {
        self.target
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    /// In metadata order.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Each kernel's [`entry`](Kernel::entry).
    pub fn entry_points(&self) -> &[u64] {
        &self.entry_points
    }

    /// The one kernel that [is named](Kernel::is_named) `name`. A symbol wins over a demangled name.
    pub fn find_kernel(&self, name: &str) -> Result<&Kernel, LookupError> {
        names::find(&self.kernels, name)
    }

    /// Indexed by ELF section number, so the null section comes first.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.sections
    }

    /// The loaded section that holds an address.
    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        let holds = |section: &&Section<'_>| address.checked_sub(section.address).is_some_and(|at| at < section.size);
        self.sections.iter().filter(|section| section.allocated).find(holds)
    }

    pub fn segments(&self) -> &[Segment<'a>] {
        &self.segments
    }

    /// Those of `.dynsym` and `.symtab`, each once.
    pub fn symbols(&self) -> &[Symbol<'a>] {
        &self.symbols
    }

    pub fn relocations(&self) -> &[Relocation<'a>] {
        &self.relocations
    }

    /// The bytes from `address` to the end of its executable section. They are empty at the very end of the
    /// section, where a kernel without a body can lie.
    pub fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        let executable = self.sections.iter().filter(|section| section.executable);
        executable.filter_map(|section| section.data_at(address)).max_by_key(|code| code.len())
    }

    /// All metadata notes as one document. The first call copies every kernel's entry.
    pub fn metadata(&self) -> &Value {
        self.whole_metadata
            .get_or_init(|| self.metadata_with(self.kernels.iter().map(|it| it.metadata.clone()).collect()))
    }

    /// The metadata document with `kernels` in place of the object's own entries.
    pub fn metadata_with(&self, kernels: Vec<Value>) -> Value {
        Document { kernels, other_fields: self.other_metadata.clone() }.into_value()
    }
}
