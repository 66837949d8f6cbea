//! Makes a *placeholder code object*: a copy of a code object that is labelled for another processor, and whose kernels
//! all trap. A runtime loads it in place of code that the GPU cannot run, and so learns of its kernels and device
//! variables.
//!
//! Making one decodes no metadata and runs no compiler, so its cost hardly depends on the number of kernels.

use std::collections::BTreeSet;

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind};
use waveport_target::{Processor, WaveSize};

use crate::elf::Elf;
use crate::label::flags_field;
use crate::metadata::after;
use crate::{Descriptor, Error, offset_of};

type Result<T> = std::result::Result<T, Error>;

/// In the padding of the ELF header's first bytes, and followed by the placeholder's number.
const MARK: &[u8; 3] = b"WVP";
const MARK_OFFSET: usize = 9;

const USES_DYNAMIC_STACK: u16 = 1 << 11;

/// In MessagePack, the key and the tag of a 32-bit number.
const LARGE_LDS_FIELD: &[u8] = b"\xb9.group_segment_fixed_size\xce";
const WAVE_SIZE_KEY: &[u8] = b"\xaf.wavefront_size";
const OCCUPANCY_KEYS: [&[u8]; 3] = [b"\xab.vgpr_count", b"\xab.sgpr_count", b"\xb9.workgroup_processor_mode"];

/// The number of the placeholder that `elf` is or starts, if it is one.
pub fn number(elf: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*elf.get(MARK_OFFSET..)?.strip_prefix(MARK)?.first_chunk()?))
}

/// Places in an object, each with other bytes for it.
#[derive(Default)]
pub struct Patches(Vec<(usize, Box<[u8]>)>);

impl Patches {
    fn add(&mut self, offset: usize, bytes: &[u8]) {
        self.0.push((offset, bytes.into()));
    }

    /// Makes the source of a placeholder again.
    pub fn undo(&self, placeholder: &mut [u8]) -> Result<()> {
        self.0.iter().rev().try_for_each(|(offset, bytes)| put(placeholder, *offset, bytes))
    }
}

/// Turns an object into its placeholder, and returns the bytes that this has replaced. `trap` gives the code that
/// aborts a dispatch, for a function of so many bytes.
pub fn make(object: &mut [u8], target: Processor, number: u32, trap: impl Fn(u64) -> Vec<u8>) -> Result<Patches> {
    let (elf, mut patches) = (Elf::parse(object)?, Patches::default());
    if disarm(&ElfFile64::parse(elf.bytes)?, &mut patches, target, trap)? > target.max_lds_bytes() {
        cap_lds(&elf, &mut patches, target.max_lds_bytes())?;
    }
    maximise_occupancy(&elf, &mut patches, target)?;
    patches.add(MARK_OFFSET, &[&MARK[..], &number.to_le_bytes()].concat());
    let (offset, flags) = flags_field(target.into());
    patches.add(offset, &flags);
    for (offset, bytes) in &mut patches.0 {
        place(object, *offset, bytes.len())?.swap_with_slice(bytes);
    }
    Ok(patches)
}

/// HIP launches no kernel whose metadata has more static LDS than the GPU.
fn cap_lds(elf: &Elf<'_>, patches: &mut Patches, limit: u32) -> Result<()> {
    for value in after(elf, LARGE_LDS_FIELD)?.into_iter().filter_map(<[u8]>::first_chunk) {
        patches.add(offset_of(value, elf.bytes), &u32::from_be_bytes(*value).min(limit).to_be_bytes());
    }
    Ok(())
}

/// HIP judges a cooperative launch by the metadata. A placeholder claims no registers, no second compute unit and the
/// widest waves, so that HIP admits every grid that the translation can hold.
fn maximise_occupancy(elf: &Elf<'_>, patches: &mut Patches, target: Processor) -> Result<()> {
    for key in OCCUPANCY_KEYS {
        for value in after(elf, key)? {
            // In MessagePack: a small number, `true`, and numbers of 8 and 16 bits.
            let zero: &[u8] = match value {
                [0x01..=0x7f, ..] => &[0],
                [0xc3, ..] => &[0xc2],
                [0xcc, _, ..] => &[0xcc, 0],
                [0xcd, _, _, ..] => &[0xcd, 0, 0],
                _ => continue,
            };
            patches.add(offset_of(value, elf.bytes), zero);
        }
    }
    if target.has_wave_size(WaveSize::W64) {
        for value in after(elf, WAVE_SIZE_KEY)?.into_iter().filter(|value| value.starts_with(&[32])) {
            patches.add(offset_of(value, elf.bytes), &[64]);
        }
    }
    Ok(())
}

/// Points every kernel to one trap, so that a dispatch that escapes the tool runs no foreign instruction. Each device
/// function starts with a trap too, since a native kernel can be given its address, as rocFFT's are a callback's.
/// Returns the most static LDS that any of them has.
fn disarm(
    elf: &ElfFile64<'_, LE>,
    patches: &mut Patches,
    target: Processor,
    trap_code: impl Fn(u64) -> Vec<u8>,
) -> Result<u32> {
    let mut most_lds = 0;
    let descriptors = elf.dynamic_symbols().filter(|it| it.name_bytes().is_ok_and(|name| name.ends_with(b".kd")));
    let code = elf.sections().find(|section| section.kind() == SectionKind::Text && section.size() >= 4);
    let trap = code.as_ref().and_then(|code| Some((code.address(), code.file_range()?.0)));
    for (symbol, section) in descriptors.filter_map(|symbol| Some((symbol, symbol.section_index()?))) {
        let (trap_address, _) = trap.ok_or_else(|| Error::Malformed("it has kernels but no code".into()))?;
        let section = elf.section_by_index(section)?;
        let bytes = section.data_range(symbol.address(), Descriptor::SIZE as u64)?.and_then(<[u8]>::first_chunk);
        let bytes = bytes.ok_or_else(|| Error::Malformed("a kernel's descriptor lies outside its section".into()))?;
        // The runtime tells programs the sizes and the kind of stack.
        let old = Descriptor::from_bytes(bytes);
        most_lds = most_lds.max(old.group_segment_size);
        let new = Descriptor {
            group_segment_size: old.group_segment_size.min(target.max_lds_bytes()),
            entry_offset: trap_address.wrapping_sub(symbol.address()).cast_signed(),
            rsrc1: 0,
            rsrc2: 0,
            rsrc3: 0,
            code_properties: old.code_properties & USES_DYNAMIC_STACK,
            kernarg_preload: 0,
            ..old
        };
        patches.add(offset_of(bytes, elf.data()), &new.to_bytes());
    }
    if let Some((code, (start, offset))) = code.zip(trap) {
        let entries =
            [start].into_iter().chain(function_addresses(elf)).filter_map(|address| address.checked_sub(start));
        let distances: BTreeSet<u64> = entries.filter(|&distance| distance <= code.size() - 4).collect();
        let ends = distances.iter().copied().skip(1).chain([code.size()]);
        for (distance, end) in distances.iter().zip(ends) {
            patches.add((offset + distance) as usize, &trap_code(end - distance));
        }
    }
    Ok(most_lds)
}

/// Those of the device functions, among others. A stripped object has only those that its data points to.
fn function_addresses<'a>(elf: &'a ElfFile64<'_, LE>) -> impl Iterator<Item = u64> + 'a {
    let named = elf.symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_local()).map(|it| it.address());
    let relocations = elf.dynamic_relocations().into_iter().flatten();
    let relative = relocations.filter(|(_, relocation)| relocation.target() == RelocationTarget::Absolute);
    named.chain(relative.map(|(_, relocation)| relocation.addend().cast_unsigned()))
}

fn put(object: &mut [u8], offset: usize, bytes: &[u8]) -> Result<()> {
    place(object, offset, bytes.len()).map(|place| place.copy_from_slice(bytes))
}

fn place(object: &mut [u8], offset: usize, size: usize) -> Result<&mut [u8]> {
    let length = object.len();
    object
        .get_mut(offset..)
        .and_then(|rest| rest.get_mut(..size))
        .ok_or(Error::CutShort { part: "sections", size: length })
}
