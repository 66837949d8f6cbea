//! Decodes bytes into an instruction, by finding the record whose fixed bits they match.

use std::sync::OnceLock;

use waveport_target::{Processor, WaveSize};

use crate::dialect::Dialect;
use crate::inst::DPP8_MARKERS;
use crate::tables::{Coding, PROCESSORS, Reading};
use crate::{Inst, Opcode, Operand, unused_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot decode code for {}: instruction tables start at gfx900", .0.name())]
pub struct UnsupportedProcessor(pub Processor);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the code ends in the middle of an instruction")]
    Truncated,
    #[error("no instruction of this processor starts with {word:#010x}")]
    Invalid { word: u32 },
}

/// Decodes the instructions of one processor at one wave size.
#[derive(Clone, Copy)]
pub struct Decoder {
    index: &'static Index,
    variant: usize,
    pub(crate) dialect: Dialect,
    pub(crate) wave: WaveSize,
}

impl Decoder {
    /// The first decoder for a processor and wave size builds an index, which later ones share.
    pub fn new(processor: Processor, wave: WaveSize) -> Result<Self, UnsupportedProcessor> {
        static INDICES: [OnceLock<Index>; 2 * PROCESSORS.len()] = [const { OnceLock::new() }; _];
        let listed = processor.known_to_llvm_as();
        let position = PROCESSORS.iter().position(|(name, _)| *name == listed.name());
        let position = position.ok_or(UnsupportedProcessor(processor))?;
        let variant = 2 * position + usize::from(wave == WaveSize::W64);
        let index = INDICES[variant].get_or_init(|| Index::new(variant));
        Ok(Self { index, variant, dialect: PROCESSORS[position].1, wave })
    }

    /// Every record that this processor decodes.
    pub fn opcodes(&self) -> impl DoubleEndedIterator<Item = Opcode> + use<> {
        Opcode::available(self.variant)
    }

    /// Decodes the instruction at the start of `bytes`. Like the hardware, it ignores a register field that the
    /// instruction does not use.
    #[inline]
    pub fn decode(&self, bytes: &[u8]) -> Result<Inst, DecodeError> {
        match self.decode_strictly(bytes) {
            Err(error @ DecodeError::Invalid { .. }) => self.decode_without_unused_fields(bytes).ok_or(error),
            result => result,
        }
    }

    /// Decodes only what LLVM's disassembler does, which wants some unused fields to be zero.
    pub fn decode_strictly(&self, bytes: &[u8]) -> Result<Inst, DecodeError> {
        self.decode_bits(self.without_unused_source(leading_bits(bytes)), bytes)
    }

    #[cold]
    fn decode_without_unused_fields(&self, bytes: &[u8]) -> Option<Inst> {
        let bits = leading_bits(bytes);
        unused_fields::candidates(self.dialect, bits).find_map(|unused| {
            self.decode_bits(bits & !unused, bytes).ok().filter(|inst| inst.opcode.shape().mask & unused == unused)
        })
    }

    fn decode_bits(&self, bits: u128, bytes: &[u8]) -> Result<Inst, DecodeError> {
        let word = u32::from_le_bytes(*bytes.first_chunk().ok_or(DecodeError::Truncated)?);
        let mut error = DecodeError::Invalid { word };
        let mut failed_rank = None;
        for opcode in self.index.candidates(bits as u64) {
            if bits & opcode.shape().mask != opcode.fixed_bits() || failed_rank == Some(opcode.rank()) {
                continue;
            }
            match self.read_operands(opcode, bits, bytes) {
                None => failed_rank = Some(opcode.rank()),
                Some(inst) if usize::from(inst.size) > bytes.len() => error = DecodeError::Truncated,
                Some(inst) => return Ok(inst),
            }
        }
        Err(error)
    }

    /// The scale prefixes of gfx1250's matrix instructions have no third source. The tables expect `v0` in its
    /// field, but LLVM releases differ in what they put there.
    #[inline]
    fn without_unused_source(&self, bits: u128) -> u128 {
        const SOURCE_SHIFT: u32 = 50;
        let is_scale_prefix = self.dialect == Dialect::Gfx1250 && matches!(bits as u32 >> 16, 0xcc35 | 0xcc3a);
        if is_scale_prefix { bits & !(0x1ff << SOURCE_SHIFT) | 0x100 << SOURCE_SHIFT } else { bits }
    }

    /// Checks that every operand names something, and finds the literal. The result may be longer than `bytes`.
    #[inline]
    fn read_operands(&self, opcode: Opcode, bits: u128, bytes: &[u8]) -> Option<Inst> {
        let shape = opcode.shape();
        let bits = bits & u128::MAX >> (128 - 8 * u32::from(shape.size));
        let mut inst = Inst { bits, literal: 0, opcode, size: shape.size, dialect: self.dialect, wave: self.wave };
        let (mut constant, mut literal_size) = (None, 0);
        for slot in shape.checked_slots() {
            let value = slot.extract(bits);
            match (slot.kind(), slot.reading) {
                (Some(kind), _) if kind.coding == Coding::Constant => constant = Some(value),
                (Some(kind), _) => match inst.resolve(kind, value)? {
                    Operand::Literal(_) => literal_size = literal_size.max(4),
                    Operand::Literal64(_) => literal_size = 8,
                    _ => {}
                },
                (_, Reading::Dpp8Marker) if !DPP8_MARKERS.contains(&value) => return None,
                (_, Reading::NonNegative(_)) if inst.immediate(slot) < 0 => return None,
                _ => {}
            }
        }
        // An instruction has at most one literal, so a source that asks for one shares the mandatory constant.
        if let Some(constant) = constant {
            inst.literal = constant;
        } else if literal_size != 0 {
            let following = leading_bits(bytes.get(usize::from(shape.size)..).unwrap_or_default()) as u64;
            inst.literal = following & u64::MAX >> (64 - 8 * literal_size);
            inst.size += literal_size;
        }
        (inst.size <= 8 || self.dialect >= Dialect::Gfx950).then_some(inst)
    }
}

/// The first 16 bytes, padded with zeros.
#[inline]
fn leading_bits(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(chunk) => u128::from_le_bytes(*chunk),
        None => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)),
    }
}

/// The top bits of the first word, which are enough to tell the encoding formats apart.
const FORMAT_SHIFT: u32 = 23;
const FORMATS: usize = 1 << (32 - FORMAT_SHIFT);
const BUCKET_BITS: u32 = 13;
const END: u16 = u16::MAX;

/// A hash table from a first word's opcode bits to the records that it may start, in order of priority.
struct Index {
    /// For each format, the bits that all its records fix.
    opcode_masks: Vec<u32>,
    heads: Vec<u16>,
    links: Vec<Link>,
}

/// It repeats the fixed bits of the record's first two words, which rule out most candidates.
struct Link {
    mask: u64,
    value: u64,
    opcode: Opcode,
    next: u16,
}

impl Index {
    fn new(variant: usize) -> Self {
        let mut index = Self { opcode_masks: vec![!0; FORMATS], heads: vec![END; 1 << BUCKET_BITS], links: Vec::new() };
        let lowest_priority_first = Opcode::available(variant).rev();
        let entries: Vec<_> =
            lowest_priority_first.flat_map(|opcode| first_words(opcode).map(move |word| (opcode, word))).collect();
        for &(opcode, word) in &entries {
            index.opcode_masks[(word >> FORMAT_SHIFT) as usize] &= opcode.shape().mask as u32 | !0 << FORMAT_SHIFT;
        }
        for (position, (opcode, word)) in (0..END).zip(entries) {
            let bucket = index.bucket(word);
            let next = std::mem::replace(&mut index.heads[bucket], position);
            index.links.push(Link {
                mask: opcode.shape().mask as u64,
                value: opcode.fixed_bits() as u64,
                opcode,
                next,
            });
        }
        index
    }

    #[inline]
    fn bucket(&self, word: u32) -> usize {
        let key = word & self.opcode_masks[(word >> FORMAT_SHIFT) as usize];
        (u64::from(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
    }

    #[inline]
    fn candidates(&self, words: u64) -> impl Iterator<Item = Opcode> {
        let link = |position: u16| self.links.get(usize::from(position));
        let chain = std::iter::successors(link(self.heads[self.bucket(words as u32)]), move |last| link(last.next));
        chain.filter(move |link| words & link.mask == link.value).map(|link| link.opcode)
    }
}

/// The record's first word with each setting of the operand bits that reach into the format bits.
fn first_words(opcode: Opcode) -> impl Iterator<Item = u32> {
    let free = !(opcode.shape().mask as u32) & !0 << FORMAT_SHIFT;
    let subsets = std::iter::successors(Some(free), move |&subset| (subset != 0).then(|| (subset - 1) & free));
    subsets.map(move |subset| opcode.fixed_bits() as u32 | subset)
}
