//! Defines the translated code of one kernel, and reads such code from a compiler's relocatable object.

use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget};
use rustc_hash::FxHashMap;

use super::{BARRIER_SECTION, IMAGE_SYMBOL, LDS_POOL_SYMBOL, MachineFields};
use crate::elf::Elf;
use crate::metadata::Document;
use crate::{Descriptor, Error};

/// All that a translated kernel does not take from its source.
#[derive(Clone, Debug)]
pub struct Body {
    /// It starts with the entry point.
    pub code: Vec<u8>,
    /// The linker sets its entry offset.
    pub descriptor: Descriptor,
    pub fixups: Vec<Fixup>,
    pub metadata: MachineFields,
}

/// What a body can take the address of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Import {
    Image,
    LdsPool,
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// The address, which the loader writes into the code. ROCr needs a symbol for that, so it must be imported.
    Absolute,
    /// The distance from the word to the address, which must lie in the output.
    Relative,
    /// The distance from the word to a pointer that holds the import's address.
    ThroughGot,
}

/// A word of code that holds one half of an address or a distance, plus `addend`.
#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    pub offset: u32,
    pub import: Import,
    pub addressing: Addressing,
    pub is_high: bool,
    pub addend: i64,
}

impl Body {
    /// The kernels of a relocatable object, in the order of its metadata.
    pub fn all_in(relocatable: &[u8]) -> Result<Vec<Self>, Error> {
        let file = ElfFile64::<LE>::parse(relocatable)?;
        let symbols: FxHashMap<&str, _> = file.symbols().filter_map(|it| Some((it.name().ok()?, it))).collect();
        let symbol = |name: &str| symbols.get(name).ok_or_else(|| Error::Malformed(format!("it lacks `{name}`")));
        let relocations = file.section_by_name(".text").into_iter().flat_map(|text| text.relocations());
        let mut relocations = Vec::from_iter(relocations);
        relocations.sort_by_key(|&(offset, _)| offset);

        let read = |entry: rmpv::Value| {
            // LLVM takes a name that starts with the byte 1 as it is, and drops that byte from the symbol alone.
            let name = entry[".symbol"].as_str().unwrap_or_default();
            let name = name.strip_prefix('\u{1}').unwrap_or(name);
            let (descriptor, function) = (symbol(name)?, symbol(name.strip_suffix(".kd").unwrap_or(name))?);
            let descriptor = contents(&file, descriptor)?.first_chunk().map(Descriptor::from_bytes);
            let [first, last] = [0, function.size()]
                .map(|distance| relocations.partition_point(|&(offset, _)| offset < function.address() + distance));
            let fixup =
                |(offset, relocation): &(u64, Relocation)| fixup(&file, offset - function.address(), relocation);
            Ok(Self {
                code: contents(&file, function)?.to_vec(),
                descriptor: descriptor.ok_or_else(|| Error::Malformed(format!("`{name}` is too short")))?,
                fixups: relocations[first..last].iter().map(fixup).collect::<Result<_, _>>()?,
                metadata: MachineFields::of_entry(&entry),
            })
        };
        Document::read(&Elf::parse(relocatable)?)?.kernels.into_iter().map(read).collect()
    }

    /// Adds scratch that the kernel allocates at run time, and that the compiler therefore has not counted.
    pub fn add_stack(&mut self, bytes: u32) {
        self.descriptor.private_segment_size += bytes;
        self.metadata.set(MachineFields::SCRATCH, self.descriptor.private_segment_size);
    }
}

fn contents<'a>(file: &ElfFile64<'a, LE>, symbol: &ElfSymbol64<'a, '_, LE>) -> Result<&'a [u8], Error> {
    let section = symbol.section_index().map(|index| file.section_by_index(index)).transpose()?;
    let bytes = section.map(|section| section.data_range(symbol.address(), symbol.size())).transpose()?;
    bytes.flatten().ok_or_else(|| Error::Malformed("a kernel lies outside its section".into()))
}

fn fixup(file: &ElfFile64<'_, LE>, offset: u64, relocation: &Relocation) -> Result<Fixup, Error> {
    // gfx12.5 adds the first two as 64-bit literals. Their high words stay zero, since all data follows the code.
    const REL64: u32 = 5;
    const GOTPCREL: u32 = 7;
    const GOTPCREL32_LO: u32 = 8;
    const GOTPCREL32_HI: u32 = 9;
    const REL32_LO: u32 = 10;
    const REL32_HI: u32 = 11;
    let unknown = || Error::Malformed("a kernel has an unknown relocation".into());
    let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) = (relocation.target(), relocation.flags())
    else {
        return Err(unknown());
    };
    let symbol = file.symbol_by_index(index)?;
    let section = symbol.section_index().map(|index| file.section_by_index(index)).transpose()?;
    let is_barrier = section.is_some_and(|section| section.name() == Ok(BARRIER_SECTION));
    let (import, addressing) = match (r_type, symbol.name()?) {
        (GOTPCREL | GOTPCREL32_LO | GOTPCREL32_HI, IMAGE_SYMBOL) => (Import::Image, Addressing::ThroughGot),
        (GOTPCREL | GOTPCREL32_LO | GOTPCREL32_HI, LDS_POOL_SYMBOL) => (Import::LdsPool, Addressing::ThroughGot),
        (REL64 | REL32_LO | REL32_HI, _) if is_barrier => (Import::Barrier, Addressing::Relative),
        _ => return Err(unknown()),
    };
    let is_high = matches!(r_type, GOTPCREL32_HI | REL32_HI);
    Ok(Fixup { offset: offset as u32, import, addressing, is_high, addend: relocation.addend() })
}
