//! Generates seeded encodings of an opcode, for tests that cover every opcode.

use crate::inst::DPP8_MARKERS;
use crate::tables::{Coding, Reading, Slot};
use crate::{Decoder, Field, InlineFloat, Inst, Opcode};

const ATTEMPTS: usize = 256;

impl Opcode {
    /// The bytes of an instruction that `decoder` reads as this opcode, with operands that depend on `seed`.
    ///
    /// Each operand is legal for its field. Rules between operands, such as the limit on scalar sources,
    /// are not applied. `None` if the decoder lacks the opcode.
    pub fn sample(self, decoder: &Decoder, seed: u64) -> Option<Vec<u8>> {
        let mut random = Random(seed ^ (self.index() as u64) << 32);
        (0..ATTEMPTS).find_map(|_| {
            let (size, dialect, wave) = (self.shape().size, decoder.dialect, decoder.wave);
            let mut draft = Inst { bits: self.fixed_bits(), literal: 0, opcode: self, size, dialect, wave };
            for slot in self.shape().slots() {
                draft = (0..ATTEMPTS)
                    .map(|_| Inst { bits: slot.insert(draft.bits, random.field(slot)), ..draft })
                    .find(|draft| draft.is_legal(slot))?;
            }
            let mut bytes = draft.bits.to_le_bytes()[..usize::from(size)].to_vec();
            bytes.extend(random.literal().to_le_bytes());
            let inst =
                decoder.decode_strictly(&bytes).ok().filter(|inst| inst.opcode == self && inst.has_legal_operands())?;
            bytes.truncate(usize::from(inst.size));
            Some(bytes)
        })
    }
}

/// SplitMix64, so that a seed gives the same bytes whatever the versions of dependencies.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    fn field(&mut self, slot: &Slot) -> u64 {
        match (slot.kind(), slot.reading, slot.field) {
            (Some(kind), ..) if kind.coding == Coding::Constant => self.literal(),
            (Some(_), ..) => match self.below(8) {
                0 => 254 + self.below(2),
                1 => 240 + self.below(9),
                _ => self.next(),
            },
            (_, Reading::Dpp8Marker, _) => DPP8_MARKERS[self.below(2) as usize],
            (_, _, Field::DstSel | Field::Src0Sel | Field::Src1Sel) => self.below(7),
            (_, _, Field::DstUnused) => self.below(3),
            (_, _, Field::DppCtrl) if self.below(2) == 0 => 0x100 + self.below(0x70),
            _ => match self.below(4) {
                0 => 0,
                1 => self.below(256),
                _ => self.next(),
            },
        }
    }

    /// Often a value that an inline constant could also express, as those print differently.
    fn literal(&mut self) -> u64 {
        let float = InlineFloat::ALL[self.below(9) as usize];
        match self.below(12) {
            0 => self.below(100).wrapping_sub(20),
            1 => self.below(100).wrapping_sub(20) & 0xffff,
            2 => u64::from(float.f16_bits()),
            3 => u64::from(float.bf16_bits()),
            4 => u64::from(float.f32_bits()),
            5 => float.f64_bits() >> (32 * self.below(2)),
            6 => self.next() >> 32,
            7 => self.next() << 32,
            8 => self.next() >> 48,
            _ => self.next(),
        }
    }
}
