//! Pairs each kernel descriptor with its metadata entry, and raises the register counts in both to cover the patches.

use std::ops::Range;

use object::{LittleEndian as LE, elf};
use rustc_hash::{FxHashMap, FxHashSet};
use waveport_object::{Descriptor, NameBudget};

use crate::code::Code;
use crate::encode::ENTRY_PREFIX;
use crate::{Counts, Entry, Error, FunctionReport, Report};
use waveport_object::editor::{ElfEditor, has_flag};
use waveport_object::editor::{KernelEntry, MetadataFields};

pub const VGPR_GRANULE: u32 = 16;
const ENTRY_FIELD: Range<usize> = 16..24;
/// RSRC3 and RSRC1.
const RESOURCE_FIELDS: Range<usize> = 44..52;
const VGPR_FIELD: u32 = 0x3f;
const PREFETCH_SHIFT: u32 = 4;
const PREFETCH_FIELD: u32 = 0xff << PREFETCH_SHIFT;
const DYNAMIC_VGPRS: u32 = 1 << 17;
const TAG: &[u8] = b"A0";

pub struct Kernel {
    /// Its symbol without `.kd`, in the file.
    pub name: Range<usize>,
    pub descriptor_address: u64,
    pub descriptor_offset: usize,
    pub descriptor: Descriptor,
    /// Its first instruction, behind any stub that it came with.
    pub body: u64,
    pub metadata: KernelEntry,
    /// The least that its counts must become.
    pub needed_sgprs: u32,
    pub needed_vgprs: u32,
    pub sites: Counts,
    pub prefix: Option<Entry>,
}

impl Kernel {
    pub fn entry(&self) -> u64 {
        self.descriptor_address.wrapping_add_signed(self.descriptor.entry_offset)
    }

    pub fn set_entry(&mut self, address: u64) {
        self.descriptor.entry_offset = address.wrapping_sub(self.descriptor_address) as i64;
    }

    /// As the input has it.
    pub fn sgpr_count(&self) -> Option<u32> {
        self.metadata.sgprs.as_ref().map(|count| count.value)
    }

    /// As the input has it.
    pub fn allocated_vgprs(&self) -> u32 {
        VGPR_GRANULE * ((self.descriptor.rsrc1 & VGPR_FIELD) + 1)
    }

    pub fn has_dynamic_vgprs(&self) -> bool {
        self.descriptor.rsrc3 & DYNAMIC_VGPRS != 0
    }

    /// `INST_PREF_SIZE`: how many 128-byte lines are fetched from the entry on.
    pub fn prefetched_lines(&self) -> u32 {
        (self.descriptor.rsrc3 & PREFETCH_FIELD) >> PREFETCH_SHIFT
    }

    pub fn limit_prefetch(&mut self, lines: u32) {
        self.descriptor.rsrc3 =
            self.descriptor.rsrc3 & !PREFETCH_FIELD | self.prefetched_lines().min(lines) << PREFETCH_SHIFT;
    }

    /// Points the descriptor in the file to another entry.
    pub fn store_entry(&self, image: &mut ElfEditor, address: u64) {
        let distance = address.wrapping_sub(self.descriptor_address);
        image.bytes[self.descriptor_offset..][ENTRY_FIELD].copy_from_slice(&distance.to_le_bytes());
    }

    /// Writes the three fields that a rewrite changes, and leaves the reserved bytes as they are.
    fn store_descriptor(&self, image: &mut ElfEditor) {
        let mut descriptor = self.descriptor;
        if self.needed_vgprs > self.allocated_vgprs() {
            descriptor.rsrc1 = descriptor.rsrc1 & !VGPR_FIELD | (self.needed_vgprs.div_ceil(VGPR_GRANULE) - 1);
        }
        let bytes = descriptor.to_bytes();
        for field in [ENTRY_FIELD, RESOURCE_FIELDS] {
            image.bytes[self.descriptor_offset..][field.clone()].copy_from_slice(&bytes[field]);
        }
    }
}

pub struct Kernels {
    /// In the order of their bodies.
    pub all: Vec<Kernel>,
    metadata: MetadataFields,
}

impl Kernels {
    pub fn read(image: &ElfEditor) -> Result<Self, Error> {
        let metadata = MetadataFields::read(image)?;
        let entries: FxHashMap<_, _> = metadata.kernels.iter().map(|it| (&image.bytes[it.name.clone()], it)).collect();
        let (code, mut seen, mut all) = (Code::of(image), FxHashSet::default(), Vec::new());
        let names = NameBudget::for_file(image.bytes.len());
        for (table, symbol) in image.symbols() {
            let (address, section) = (symbol.st_value.get(LE), symbol.st_shndx.get(LE));
            if symbol.st_type() == elf::STT_FUNC || section == elf::SHN_UNDEF || seen.contains(&address) {
                continue;
            }
            let symbol_name = image.symbol_name(table, symbol);
            names.spend(symbol_name.len())?;
            let Some(stem) = image.bytes[symbol_name.clone()].strip_suffix(b".kd") else { continue };
            let name = symbol_name.start..symbol_name.start + stem.len();
            let (descriptor_offset, descriptor) = read_descriptor(image, section.into(), address).ok_or_else(|| {
                let problem = "its descriptor lies outside its section".into();
                waveport_object::Error::Kernel { name: image.name_at(name.clone()), problem }
            })?;
            let entry = address.wrapping_add_signed(descriptor.entry_offset);
            let has_prefix = code.starts_with(entry, &ENTRY_PREFIX);
            let stub = (has_prefix && !image.text().addresses().contains(&entry)).then(|| code.pc_value(entry + 16));
            seen.insert(address);
            all.push(Kernel {
                name,
                descriptor_address: address,
                descriptor_offset,
                descriptor,
                body: stub.flatten().map_or(entry, |jump| jump.value),
                metadata: entries.get(stem).copied().cloned().unwrap_or_default(),
                needed_sgprs: 0,
                needed_vgprs: 0,
                sites: Counts::default(),
                prefix: has_prefix.then_some(Entry::Present),
            });
        }
        all.sort_by_key(|kernel| kernel.body);
        Ok(Self { all, metadata })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && self.metadata.kernels.is_empty()
    }

    /// The most bytes that hardware fetches ahead of any kernel's entry.
    pub fn largest_prefetch(&self) -> usize {
        128 * self.all.iter().map(Kernel::prefetched_lines).max().unwrap_or(0) as usize
    }

    /// Notes which kernels got their prefix by displacement, which keeps their order.
    pub fn displaced_from(mut self, before: &Self) -> Self {
        for (kernel, _) in self.all.iter_mut().zip(&before.all).filter(|(_, before)| before.prefix.is_none()) {
            kernel.prefix = Some(Entry::Displaced);
        }
        self
    }

    /// Writes the descriptors and the metadata. Counts only rise.
    pub fn store(&self, image: &mut ElfEditor, retags: bool) -> Result<(), Error> {
        let mut edits = Vec::new();
        for kernel in &self.all {
            kernel.store_descriptor(image);
            let KernelEntry { sgprs, vgprs, .. } = &kernel.metadata;
            for (count, needed) in [(sgprs, kernel.needed_sgprs), (vgprs, kernel.needed_vgprs)] {
                edits.extend(count.as_ref().filter(|count| count.value < needed).map(|count| count.set_to(needed)));
            }
        }
        for entry in self.metadata.kernels.iter().filter(|_| retags) {
            match &entry.revision {
                None => {}
                Some((_, Some(text))) if text.len() == TAG.len() => image.bytes[text.clone()].copy_from_slice(TAG),
                Some((value, Some(_))) => edits.push((value.clone(), [&[0xa0 | TAG.len() as u8], TAG].concat())),
                Some((_, None)) => {
                    let name = Some(image.name_at(entry.name.clone()));
                    return Err(Error::refused(name, "its `.gfx1250_revision` is not a string"));
                }
            }
        }
        // Two descriptors of one name share an entry, which takes the greater count.
        edits.sort_unstable_by(|a, b| (a.0.start, &b.1).cmp(&(b.0.start, &a.1)));
        edits.dedup_by_key(|(range, _)| range.start);
        Ok(self.metadata.store(image, edits)?)
    }

    pub fn describe(self, report: &mut Report) {
        let describe =
            |it: Kernel| FunctionReport { name: it.name, address: it.body, sites: it.sites, entry: it.prefix };
        report.kernels = self.all.into_iter().map(describe).collect();
    }
}

/// With its offset in the file.
fn read_descriptor(image: &ElfEditor, section: usize, address: u64) -> Option<(usize, Descriptor)> {
    let header = image.sections.get(section)?;
    let extent = image.extent(section);
    let end = address.checked_sub(extent.address)?.checked_add(Descriptor::SIZE as u64)?;
    if end > extent.size || header.sh_type.get(LE) != elf::SHT_PROGBITS || !has_flag(header, elf::SHF_ALLOC) {
        return None;
    }
    let offset = extent.offset_of(address);
    Some((offset, Descriptor::from_bytes(image.bytes[offset..].first_chunk()?)))
}
