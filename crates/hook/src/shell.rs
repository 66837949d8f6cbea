//! What the runtimes load in place of a foreign code object: a copy, labelled for the GPU, whose kernels all trap.
//!
//! Making one parses no metadata and runs no compiler, so its cost hardly depends on the number of kernels.

use std::collections::BTreeSet;
use std::mem::offset_of;

use anyhow::{Context, Result};
use memchr::memmem;
use object::elf::FileHeader64;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind};
use waveport_object::Descriptor;
use waveport_target::{Generation, Processor, TargetId, WaveSize};

/// In the padding of the ELF header's first bytes, and followed by the shell's number.
const MARK: &[u8; 3] = b"WVP";
const MARK_OFFSET: usize = 9;
const FLAGS_OFFSET: u64 = offset_of!(FileHeader64<LE>, e_flags) as u64;

/// `s_trap 2`, before gfx11 and since.
const OLD_TRAP: u32 = 0xbf92_0002;
const TRAP: u32 = 0xbf90_0002;
/// For a processor that may ignore the trap. As in LLVM's code, the wave then aborts its queue itself and halts.
const TRAP_OR_ABORT: &[u32] = &[
    TRAP,
    0xbe80_4c80, // s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)
    0xbf89_fc07, // s_waitcnt lgkmcnt(0)
    0x8b00_ff00, // s_and_b32 s0, s0, 0x3ff
    0x0000_03ff,
    0xbe80_128a, // s_bitset1_b32 s0, 10
    0xbefd_0000, // s_mov_b32 m0, s0
    0xbfb6_0001, // s_sendmsg sendmsg(MSG_INTERRUPT)
    0xbf82_0005, // s_sethalt 5
    0xbfa0_fffe, // s_branch -2
];
/// `v_illegal`, for a function that is shorter than that.
const ILLEGAL: u32 = 0;
const USES_DYNAMIC_STACK: u16 = 1 << 11;

/// In MessagePack, the key and the tag of a 32-bit number.
const LARGE_LDS_FIELD: &[u8] = b"\xb9.group_segment_fixed_size\xce";
const WAVE_SIZE_KEY: &[u8] = b"\xaf.wavefront_size";
const OCCUPANCY_KEYS: [&[u8]; 3] = [b"\xab.vgpr_count", b"\xab.sgpr_count", b"\xb9.workgroup_processor_mode"];

/// The number of the shell that `elf` is or starts, if it is one.
pub fn number(elf: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*elf.get(MARK_OFFSET..)?.strip_prefix(MARK)?.first_chunk()?))
}

/// Places in an object, each with other bytes for it.
#[derive(Default)]
pub struct Patches(Vec<(u64, Box<[u8]>)>);

impl Patches {
    fn add(&mut self, offset: u64, bytes: &[u8]) {
        self.0.push((offset, bytes.into()));
    }

    /// Makes the source of a shell again.
    pub fn undo(&self, shell: &mut [u8]) -> Result<()> {
        self.0.iter().rev().try_for_each(|(offset, bytes)| put(shell, *offset, bytes))
    }
}

/// Turns an object into its shell, and returns the bytes that this has replaced.
pub fn make(object: &mut [u8], target: Processor, number: u32) -> Result<Patches> {
    let (elf, mut patches) = (ElfFile64::<LE>::parse(&*object)?, Patches::default());
    if disarm(&elf, &mut patches, target)? > target.max_lds_bytes() {
        cap_lds(&elf, &mut patches, target.max_lds_bytes())?;
    }
    maximise_occupancy(&elf, &mut patches, target)?;
    patches.add(MARK_OFFSET as u64, &[&MARK[..], &number.to_le_bytes()].concat());
    patches.add(FLAGS_OFFSET, &TargetId::from(target).elf_flags().to_le_bytes());
    for (offset, bytes) in &mut patches.0 {
        place(object, *offset, bytes.len())?.swap_with_slice(bytes);
    }
    Ok(patches)
}

pub fn label(elf: &mut [u8], target: TargetId) -> Result<()> {
    put(elf, FLAGS_OFFSET, &target.elf_flags().to_le_bytes())
}

/// What follows each of these bytes in the metadata.
fn after<'a>(elf: &ElfFile64<'a, LE>, key: &[u8]) -> Result<Vec<&'a [u8]>> {
    let mut values = Vec::new();
    for section in elf.sections().filter(|it| it.kind() == SectionKind::Note) {
        let notes = section.data()?;
        values.extend(memmem::find_iter(notes, key).map(|at| &notes[at + key.len()..]));
    }
    Ok(values)
}

/// HIP launches no kernel whose metadata has more static LDS than the GPU.
fn cap_lds(elf: &ElfFile64<'_, LE>, patches: &mut Patches, limit: u32) -> Result<()> {
    for value in after(elf, LARGE_LDS_FIELD)?.into_iter().filter_map(<[u8]>::first_chunk) {
        patches.add(offset_in(elf, value), &u32::from_be_bytes(*value).min(limit).to_be_bytes());
    }
    Ok(())
}

/// HIP judges a cooperative launch by the metadata. A shell claims no registers, no second compute unit and the widest
/// waves, so that HIP admits every grid that the translation can hold.
fn maximise_occupancy(elf: &ElfFile64<'_, LE>, patches: &mut Patches, target: Processor) -> Result<()> {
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
            patches.add(offset_in(elf, value), zero);
        }
    }
    if target.has_wave_size(WaveSize::W64) {
        for value in after(elf, WAVE_SIZE_KEY)?.into_iter().filter(|value| value.starts_with(&[32])) {
            patches.add(offset_in(elf, value), &[64]);
        }
    }
    Ok(())
}

fn offset_in(elf: &ElfFile64<'_, LE>, part: &[u8]) -> u64 {
    (part.as_ptr().addr() - elf.data().as_ptr().addr()) as u64
}

/// Points every kernel to one trap, so that a dispatch that escapes the tool runs no foreign instruction. Each device
/// function starts with a trap too, since a native kernel can be given its address, as rocFFT's are a callback's.
/// Returns the most static LDS that any of them has.
fn disarm(elf: &ElfFile64<'_, LE>, patches: &mut Patches, target: Processor) -> Result<u32> {
    let mut most_lds = 0;
    let descriptors = elf.dynamic_symbols().filter(|it| it.name_bytes().is_ok_and(|name| name.ends_with(b".kd")));
    let code = elf.sections().find(|section| section.kind() == SectionKind::Text && section.size() >= 4);
    let trap = code.as_ref().and_then(|code| Some((code.address(), code.file_range()?.0)));
    for (symbol, section) in descriptors.filter_map(|symbol| Some((symbol, symbol.section_index()?))) {
        let (trap_address, _) = trap.context("it has kernels but no code")?;
        let section = elf.section_by_index(section)?;
        let bytes = section.data_range(symbol.address(), Descriptor::SIZE as u64)?.and_then(<[u8]>::first_chunk);
        let bytes = bytes.context("a kernel's descriptor lies outside its section")?;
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
        patches.add(offset_in(elf, bytes), &new.to_bytes());
    }
    if let Some((code, (start, offset))) = code.zip(trap) {
        let entries =
            [start].into_iter().chain(function_addresses(elf)).filter_map(|address| address.checked_sub(start));
        let distances: BTreeSet<u64> = entries.filter(|&distance| distance <= code.size() - 4).collect();
        let ends = distances.iter().copied().skip(1).chain([code.size()]);
        for (distance, end) in distances.iter().zip(ends) {
            patches.add(offset + distance, &trap_code(target, end - distance));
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

/// Code that aborts the dispatch: one instruction, or more if `room` bytes hold them.
fn trap_code(target: Processor, room: u64) -> Vec<u8> {
    let words = match target.may_ignore_traps() {
        true if room >= size_of_val(TRAP_OR_ABORT) as u64 => TRAP_OR_ABORT,
        true => &[ILLEGAL],
        false if target.generation() < Generation::Gfx11 => &[OLD_TRAP],
        false => &[TRAP],
    };
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn put(object: &mut [u8], offset: u64, bytes: &[u8]) -> Result<()> {
    place(object, offset, bytes.len()).map(|place| place.copy_from_slice(bytes))
}

fn place(object: &mut [u8], offset: u64, size: usize) -> Result<&mut [u8]> {
    object.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)).context("it is cut short")
}
