//! Indexes a processor's opcodes by mnemonic, and chooses an encoding for a draft.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waveport_isa::{Content, Decoder, Field, Flag, Inst, Opcode, Operand, Special};
use waveport_target::{Processor, WaveSize};

use super::class::Class;
use super::draft::{Draft, half_selector};
use crate::registers::NULL;

type Opcodes = SmallVec<[Opcode; 6]>;
type Sets = FxHashMap<(Processor, WaveSize), Arc<InstructionSet>>;

pub struct InstructionSet {
    decoder: Decoder,
    /// The opcodes of each mnemonic, with the short encodings first.
    opcodes: FxHashMap<&'static str, Opcodes>,
}

impl InstructionSet {
    /// The first call for a processor and wave size builds the index, which later ones share.
    pub fn shared(processor: Processor, wave: WaveSize, decoder: Decoder) -> Arc<Self> {
        static SETS: LazyLock<Mutex<Sets>> = LazyLock::new(Mutex::default);
        let mut sets = SETS.lock().expect("building a set does not panic");
        sets.entry((processor, wave)).or_insert_with(|| Arc::new(Self::new(decoder))).clone()
    }

    fn new(decoder: Decoder) -> Self {
        let mut opcodes: FxHashMap<_, Opcodes> = FxHashMap::default();
        decoder.opcodes().for_each(|opcode| opcodes.entry(opcode.mnemonic()).or_default().push(opcode));
        let size = |opcode: &Opcode| (opcode.has(Flag::Vop3), opcode.fields().count());
        opcodes.values_mut().for_each(|opcodes| opcodes.sort_by_key(size));
        Self { decoder, opcodes }
    }

    /// Those of the first of the alternatives that the processor has.
    pub fn opcodes(&self, names: &str) -> &[Opcode] {
        let alternative = || names.split('|').find_map(|name| self.opcodes.get(name));
        self.opcodes.get(names).or_else(alternative).map_or(&[], |opcodes| opcodes)
    }

    pub fn has(&self, names: &str) -> bool {
        !self.opcodes(names).is_empty()
    }

    /// Each mnemonic with its opcodes, in no order.
    pub fn mnemonics(&self) -> impl Iterator<Item = (&'static str, &[Opcode])> {
        self.opcodes.iter().map(|(&name, opcodes)| (name, &opcodes[..]))
    }

    /// The shortest encoding that holds all of the draft.
    pub fn encode(&self, draft: &Draft) -> Option<Inst> {
        let opcodes = self.opcodes(&draft.name);
        let encode = |draft: &Draft| opcodes.iter().find_map(|&opcode| self.encode_as(opcode, draft));
        // From gfx10 on, a scalar load with no offset at all counts as one whose offset is `null`.
        let lacks_offset =
            || opcodes.first().is_some_and(|it| it.has(Flag::Smrd)) && draft.get(Field::Soffset).is_none();
        encode(draft).or_else(|| encode(&lacks_offset().then(|| draft.clone().with(Field::Soffset, NULL))?))
    }

    pub fn encode_as(&self, opcode: Opcode, draft: &Draft) -> Option<Inst> {
        if opcode.dual_mnemonic() != draft.second_name {
            return None;
        }
        let class = Class::of(opcode);
        let is_supplied = |field| opcode.dwords(field).is_none() && field != Field::Dpp8 || draft.get(field).is_some();
        if class.form != draft.form || !opcode.fields().all(is_supplied) {
            return None;
        }
        let mut contents = draft.contents.clone();
        select_halves(opcode, &mut contents);
        contents.retain(|&mut (field, content)| match content {
            Content::Immediate(0) => field == Field::Dpp8,
            Content::Operand(Operand::Special { register: Special::VccLo, .. }) => {
                !(field == Field::Sdst && class.writes_vcc || field == Field::Src2 && class.reads_vcc)
            }
            _ => true,
        });
        // In DPP8, the field that marks the form also holds `fi`, so it is not zero even without that.
        if opcode.has_field(Field::Dpp8) && draft.immediate(Field::Fi) == 0 {
            contents.push((Field::Fi, 0.into()));
        }
        if !contents.iter().all(|&(field, _)| opcode.has_field(field)) {
            return None;
        }
        self.decoder.encode(opcode, &contents).ok()
    }
}

/// Turns a VGPR and its modifier into a half, in each field that takes one.
fn select_halves(opcode: Opcode, contents: &mut [(Field, Content)]) {
    for position in 0..contents.len() {
        if let (field, Content::Operand(Operand::Vgpr { index, .. })) = contents[position]
            && opcode.takes_half(field)
        {
            let mut high = false;
            if let Some((selector, bit)) = half_selector(field)
                && let Some((_, Content::Immediate(bits))) = contents.iter_mut().find(|(it, _)| *it == selector)
            {
                (high, *bits) = (*bits & bit != 0, *bits & !bit);
            }
            contents[position].1 = Operand::VgprHalf { index, high }.into();
        }
    }
}
