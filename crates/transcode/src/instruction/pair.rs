//! Finds the *match* of a source's instruction: the target's instruction with the same operands and meaning.
//!
//! Names only propose candidates. The lifter's meaning of both decides.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use waveport_isa::{Field, Flag, Inst, Opcode, Operand};
use waveport_lift::ir::Indexing;
use waveport_target::{TargetId, WaveSize};

use super::class::{Class, Unit};
use super::draft::Draft;
use super::facts::Facts;
use super::meaning::{self, Agreement};
use super::side::Side;
use super::{errata, policy};
use crate::registers::NULL;

#[derive(Clone)]
pub struct Match {
    pub facts: Rc<Facts>,
    pub agreement: Agreement,
}

/// A source and a target at one wave size.
pub struct Pair {
    pub source: Side,
    pub target: Side,
    pub wave: WaveSize,
    /// For a mnemonic that the target lacks, the target's name for that operation.
    synonyms: RefCell<FxHashMap<&'static str, Option<&'static str>>>,
}

impl Pair {
    pub fn new(source: TargetId, target: TargetId, wave: WaveSize) -> Self {
        Self { source: Side::new(source, wave), target: Side::new(target, wave), wave, synonyms: RefCell::default() }
    }

    /// Between two kernels: forgets instructions if there are too many.
    pub fn trim(&mut self) {
        self.source.trim();
        self.target.trim();
    }

    pub fn match_of<'a>(&self, facts: &'a Facts) -> Option<&'a Match> {
        facts.counterpart.get_or_init(|| self.find_match(facts)).as_ref()
    }

    fn find_match(&self, facts: &Facts) -> Option<Match> {
        let mut draft = self.for_target(facts);
        if !self.target.set.has(&draft.name) && draft.second_name.is_none() {
            draft.name = self.synonym(facts.name())?.into();
        }
        let accept = |draft: &Draft| {
            let (facts, agreement) = self.compare(facts, self.target.set.encode(draft)?)?;
            errata::allow(&facts, &self.source, &self.target).then_some(Match { facts, agreement })
        };
        accept(&draft).or_else(|| accept(&self.respelled(draft)?))
    }

    /// The instruction as a draft whose fields have the target's conventions.
    fn for_target(&self, facts: &Facts) -> Draft {
        let mut draft = Draft::of(&facts.inst);
        if facts.inst.opcode().has_field(Field::Cpol) {
            draft.set(Field::Cpol, policy::map(facts, self.source.processor, self.target.processor));
        }
        match draft.operand(Field::Soffset) {
            Some(NULL) if facts.unit == Unit::ScalarMemory => draft.without(&[Field::Soffset]),
            Some(Operand::InlineInt(0)) if self.target.processor.restricts_scalar_offsets() => {
                draft.with(Field::Soffset, NULL)
            }
            _ => draft,
        }
    }

    /// A second candidate, for the instructions whose fields or halves have changed places or names.
    fn respelled(&self, mut draft: Draft) -> Option<Draft> {
        if let Some(second_name) = draft.second_name {
            let rename = |name| match name {
                "v_dual_max_f32" => "v_dual_max_num_f32",
                "v_dual_min_f32" => "v_dual_min_num_f32",
                "v_dual_max_num_f32" => "v_dual_max_f32",
                "v_dual_min_num_f32" => "v_dual_min_f32",
                other => other,
            };
            let first_name = self.source.set.opcodes(&draft.name).first()?.mnemonic();
            return Some(Draft { second_name: Some(rename(second_name)), ..draft.named(rename(first_name)) });
        }
        let (first, second) = (draft.operand(Field::Data0)?, draft.operand(Field::Data1)?);
        draft.set(Field::Data0, second);
        Some(draft.with(Field::Data1, first))
    }

    fn compare(&self, source: &Facts, candidate: Inst) -> Option<(Rc<Facts>, Agreement)> {
        let target = self.target.facts(candidate).ok()?;
        // Descriptors, the setting up of scratch and the range of LDS have rules of their own. So these instructions
        // are both read as the target would read them.
        let is_indirect = [Flag::Mubuf, Flag::Mtbuf, Flag::FlatScratch].into_iter().any(|flag| source.has(flag));
        let agreement = if (is_indirect || source.form.loads_into_lds) && source.lifted.ops != target.lifted.ops {
            let on_target = self.target.lifter.lift(&source.inst, 0, Indexing::default()).ok()?;
            meaning::compare(&on_target, &target.lifted).filter(|_| source.keeps_as_much_as(&target))
        } else {
            meaning::compare(&source.lifted, &target.lifted)
        };
        Some((target, agreement?))
    }

    fn synonym(&self, name: &'static str) -> Option<&'static str> {
        let search = || self.source.set.opcodes(name).iter().find_map(|&it| self.synonym_for(&*self.probe(it)?));
        *self.synonyms.borrow_mut().entry(name).or_insert_with(search)
    }

    /// Tries an instruction under each name that only the target has.
    fn synonym_for(&self, probe: &Facts) -> Option<&'static str> {
        let draft = self.for_target(probe);
        let is_alike = |opcode: &Opcode| {
            let unit = Class::of(*opcode).unit;
            let has_width =
                |(field, _)| probe.inst.opcode().dwords(field).is_none_or(|it| opcode.dwords(field) == Some(it));
            unit == probe.unit && draft.operands().all(has_width)
        };
        let prefix = probe.name().split('_').next().unwrap_or_default();
        let is_candidate = |name: &str| name.starts_with(prefix) && !self.source.set.has(name);
        let means_the_same = |opcode: &Opcode| {
            let agrees =
                |draft: &Draft| self.target.set.encode_as(*opcode, draft).and_then(|it| self.compare(probe, it));
            agrees(&draft).or_else(|| agrees(&self.respelled(draft.clone())?)).is_some()
        };
        let candidates = self.target.set.mnemonics().filter(|&(name, _)| is_candidate(name));
        let matches = candidates.filter(|(_, opcodes)| opcodes.iter().filter(|it| is_alike(it)).any(means_the_same));
        matches.map(|(name, _)| name).min_by_key(|name| (name.len(), *name))
    }

    /// An instruction of a plain opcode, with other registers in each field and no modifiers.
    fn probe(&self, opcode: Opcode) -> Option<Rc<Facts>> {
        let (decoder, form) = (self.source.lifter.decoder(), Class::of(opcode).form);
        if form.has_dpp || form.has_sdwa || form.loads_into_lds || opcode.record_name().contains("_TFE_") {
            return None;
        }
        // Distinct offsets tell apart the pairs of accesses whose strides differ.
        let offsets = [(Field::Offset, 8.into()), (Field::Offset0, 1.into()), (Field::Offset1, 2.into())];
        let mut contents = Vec::from_iter(offsets.into_iter().filter(|&(field, _)| opcode.has_field(field)));
        let registers = opcode.fields().filter_map(|field| Some((field, opcode.dwords(field)?)));
        for (position, (field, dwords)) in (0..).zip(registers) {
            let dwords = if dwords == 0 { (self.wave.lanes() / 32) as u8 } else { dwords };
            let choices = [
                Operand::Vgpr { index: 32 * position, dwords },
                Operand::VgprHalf { index: 16 * position, high: false },
                Operand::Agpr { index: 32 * position, dwords },
                Operand::Sgpr { index: 16 * position, dwords },
                Operand::Literal(0x1234),
            ];
            contents.push((field, choices.into_iter().find(|&it| decoder.admits(opcode, field, it))?.into()));
        }
        self.source.facts(decoder.encode(opcode, &contents).ok()?).ok()
    }
}
