//! Summarises each instruction for the survey: its size, its traits and the scalar registers that it uses. Compiled
//! code repeats most of its encodings, so these *outlines* are cached and few instructions are decoded.

use waveport_isa::{Flag, Inst, Operand};

use super::effects::{Effects, Scalars, Traits};
use crate::code::Code;
use crate::code::is_scale_prefix;

const MOST_PLACES: usize = 1 << 14;
const BYTES_OF_CODE_FOR_EACH_PLACE: u64 = 32;

#[derive(Clone, Copy, Default)]
pub struct Outline {
    /// The scalar registers that it names or implies.
    pub named: Scalars,
    /// The words that decide all the rest.
    encoding: u64,
    pub traits: Traits,
    pub size: u8,
}

/// A direct-mapped table.
pub struct Outlines<'a> {
    code: Code<'a>,
    places: Vec<Outline>,
}

impl<'a> Outlines<'a> {
    pub fn new(code: Code<'a>) -> Self {
        let count = ((code.text.size / BYTES_OF_CODE_FOR_EACH_PLACE) as usize).min(MOST_PLACES).next_power_of_two();
        Self { code, places: vec![Outline::default(); count] }
    }

    /// Of the instruction at the start of `bytes`, if there is one.
    #[inline]
    pub fn of(&mut self, bytes: &[u8]) -> Option<Outline> {
        let Some(words) = bytes.first_chunk().copied().map(u64::from_le_bytes) else {
            return self.code.decode_bytes(bytes).map(|inst| Outline::new(&inst, 0));
        };
        // Only the formats of several words start with two ones.
        let encoding = if words as u32 >> 30 == 0b11 { words } else { words & 0xffff_ffff };
        let place = (encoding.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize & (self.places.len() - 1);
        let known = self.places[place];
        if known.encoding == encoding && (1..=bytes.len()).contains(&known.size.into()) {
            return Some(known);
        }
        self.learn(bytes, encoding, place)
    }

    #[inline(never)]
    fn learn(&mut self, bytes: &[u8], encoding: u64, place: usize) -> Option<Outline> {
        let inst = self.code.decode_bytes(bytes)?;
        let outline = Outline::new(&inst, encoding);
        if is_decided_by(&inst, encoding) {
            self.places[place] = outline;
        }
        Some(outline)
    }
}

impl Outline {
    fn new(inst: &Inst, encoding: u64) -> Self {
        let Effects { reads, writes } = Effects::named(inst);
        Self { named: reads | writes, encoding, traits: Traits::of(inst.opcode()), size: inst.size() as u8 }
    }
}

/// Whether any further word is a literal, or the offset and address of a global access, which name no scalar.
fn is_decided_by(inst: &Inst, encoding: u64) -> bool {
    let own_size = if encoding as u32 >> 30 == 0b11 { 8 } else { 4 };
    let has_literal = || inst.operands().any(|it| matches!(it.1, Operand::Literal(_) | Operand::Literal64(_)));
    match inst.size().saturating_sub(own_size) {
        _ if is_scale_prefix(encoding as u32) => false,
        0 => true,
        _ => inst.opcode().has(Flag::Flat) || own_size == 4 && has_literal(),
    }
}

#[test]
fn a_remembered_outline_is_the_decoded_one_whatever_words_follow() {
    use rand::{Rng, SeedableRng};
    use waveport_target::{Processor, WaveSize};

    let decoder = waveport_isa::Decoder::new(Processor::GFX1250, WaveSize::W32).unwrap();
    let code = Code::new(
        &[],
        waveport_object::editor::Extent { section: 0, address: 0, offset: 0, size: 1 << 20 },
        &[],
        decoder,
    );
    let (mut outlines, mut random) = (Outlines::new(code), rand::rngs::SmallRng::seed_from_u64(1));
    let facts = |it: Outline| (it.named, it.size, it.traits);
    for (opcode, seed) in decoder.opcodes().flat_map(|opcode| [0, 1, 2].map(|seed| (opcode, seed))) {
        let mut bytes = opcode.sample(&decoder, seed).unwrap_or_default();
        bytes.resize(20, 0);
        for kept in [20, 12, 8, 8, 4, 4] {
            random.fill(&mut bytes[kept..]);
            let decoded = code.decode_bytes(&bytes).map(|inst| Outline::new(&inst, 0));
            assert_eq!(outlines.of(&bytes).map(facts), decoded.map(facts), "{opcode:?}: {bytes:02x?}");
        }
    }
}
