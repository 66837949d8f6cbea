//! Defines a *draft*: an instruction by its mnemonic and operands, before a processor and an encoding are chosen.

use std::borrow::Cow;

use smallvec::SmallVec;
use waveport_isa::src_mods::{DST_OP_SEL, NEG, OP_SEL_0};
use waveport_isa::{Content, Field, InlineFloat, Inst, Operand, Special};

use super::class::{Class, Form};
use crate::registers::special;

pub const SOURCES: [Field; 3] = [Field::Src0, Field::Src1, Field::Src2];
pub const MODIFIERS: [Field; 3] = [Field::Src0Modifiers, Field::Src1Modifiers, Field::Src2Modifiers];

/// An operand with its modifier bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    pub operand: Operand,
    pub modifiers: i64,
}

impl Source {
    pub fn with(self, modifiers: i64) -> Self {
        Self { modifiers: self.modifiers | modifiers, ..self }
    }

    pub fn without(self, modifiers: i64) -> Self {
        Self { modifiers: self.modifiers & !modifiers, ..self }
    }

    pub fn has(self, modifiers: i64) -> bool {
        self.modifiers & modifiers != 0
    }

    pub fn negated(self) -> Self {
        Self { modifiers: self.modifiers ^ NEG, ..self }
    }

    pub fn is_constant(self) -> bool {
        matches!(self.operand, Operand::InlineInt(_) | Operand::InlineFloat(_) | Operand::Literal(_))
    }
}

impl From<Operand> for Source {
    fn from(operand: Operand) -> Self {
        Self { operand, modifiers: 0 }
    }
}

impl From<InlineFloat> for Source {
    fn from(value: InlineFloat) -> Self {
        Operand::InlineFloat(value).into()
    }
}

/// The bits of a 32-bit operand.
impl From<i64> for Source {
    fn from(bits: i64) -> Self {
        match bits as i32 {
            small @ -16..=64 => Operand::InlineInt(small as i8).into(),
            _ => Operand::Literal(bits as u32).into(),
        }
    }
}

/// It is the same for every encoding: a lane mask in VCC is named, the half of a register is a modifier, and a field
/// that is absent holds 0.
#[derive(Clone, Debug)]
pub struct Draft {
    /// The mnemonic. Processors that spell it differently are served by alternatives, separated by `|`.
    pub name: Cow<'static, str>,
    /// That of a dual instruction's second half.
    pub second_name: Option<&'static str>,
    pub form: Form,
    pub contents: SmallVec<[(Field, Content); 12]>,
}

impl Draft {
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), second_name: None, form: Form::default(), contents: SmallVec::new() }
    }

    /// An ALU instruction. A scalar destination goes into `Sdst`.
    pub fn alu(name: impl Into<Cow<'static, str>>, destination: Operand, sources: &[Source]) -> Self {
        let draft = Self::new(name);
        let is_scalar = !matches!(destination, Operand::Vgpr { .. } | Operand::Agpr { .. });
        let field = if is_scalar && !draft.name.starts_with("v_read") { Field::Sdst } else { Field::Vdst };
        draft.with(field, destination).with_sources(sources)
    }

    pub fn of(inst: &Inst) -> Self {
        let (opcode, class) = (inst.opcode(), Class::of(inst.opcode()));
        let mut draft = Self { second_name: opcode.dual_mnemonic(), form: class.form, ..Self::new(opcode.mnemonic()) };
        let mut high_halves: SmallVec<[Field; 4]> = SmallVec::new();
        for (field, content) in inst.contents() {
            match content {
                Content::Immediate(0) if field != Field::Dpp8 => {}
                Content::Operand(Operand::VgprHalf { index, high }) => {
                    draft.contents.push((field, Operand::Vgpr { index, dwords: 1 }.into()));
                    high_halves.extend(high.then_some(field));
                }
                _ => draft.contents.push((field, content)),
            }
        }
        for (modifiers, bit) in high_halves.into_iter().filter_map(half_selector) {
            draft.set(modifiers, draft.immediate(modifiers) | bit);
        }
        let vcc = special(Special::VccLo, if inst.is_wave64() { 2 } else { 1 });
        draft.contents.extend(class.writes_vcc.then_some((Field::Sdst, vcc.into())));
        draft.contents.extend(class.reads_vcc.then_some((Field::Src2, vcc.into())));
        draft
    }

    pub fn named(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn get(&self, field: Field) -> Option<Content> {
        self.contents.iter().find(|(other, _)| *other == field).map(|&(_, content)| content)
    }

    pub fn operand(&self, field: Field) -> Option<Operand> {
        if let Content::Operand(operand) = self.get(field)? { Some(operand) } else { None }
    }

    pub fn immediate(&self, field: Field) -> i64 {
        if let Some(Content::Immediate(value)) = self.get(field) { value } else { 0 }
    }

    pub fn operands(&self) -> impl Iterator<Item = (Field, Operand)> {
        self.contents.iter().filter_map(|&(field, content)| match content {
            Content::Operand(operand) => Some((field, operand)),
            Content::Immediate(_) => None,
        })
    }

    pub fn set(&mut self, field: Field, content: impl Into<Content>) {
        match self.contents.iter_mut().find(|(other, _)| *other == field) {
            Some((_, place)) => *place = content.into(),
            None => self.contents.push((field, content.into())),
        }
    }

    pub fn with(mut self, field: Field, content: impl Into<Content>) -> Self {
        self.set(field, content);
        self
    }

    pub fn without(mut self, fields: &[Field]) -> Self {
        self.contents.retain(|(field, _)| !fields.contains(field));
        self
    }

    /// The result of an ALU instruction. Its lane mask counts only if it has no other.
    pub fn destination(&self) -> Option<Operand> {
        self.operand(Field::Vdst).or(self.operand(Field::Sdst))
    }

    pub fn source(&self, position: usize) -> Option<Source> {
        Some(Source { operand: self.operand(SOURCES[position])?, modifiers: self.immediate(MODIFIERS[position]) })
    }

    pub fn set_source(&mut self, position: usize, source: Source) {
        self.set(SOURCES[position], source.operand);
        self.set(MODIFIERS[position], source.modifiers);
    }

    pub fn with_sources(mut self, sources: &[Source]) -> Self {
        sources.iter().enumerate().for_each(|(position, &source)| self.set_source(position, source));
        self
    }

    /// Gives it the `clamp` and `omod` of another.
    pub fn with_output_of(self, other: &Self) -> Self {
        self.with(Field::Clamp, other.immediate(Field::Clamp)).with(Field::Omod, other.immediate(Field::Omod))
    }

    pub fn has_output_modifiers(&self) -> bool {
        self.immediate(Field::Clamp) | self.immediate(Field::Omod) != 0
    }

    /// Gives it a DPP control. Only the rows of 16 lanes in `rows` write.
    pub fn with_dpp(mut self, control: i64, rows: i64) -> Self {
        self.form.has_dpp = true;
        self.with(Field::DppCtrl, control).with(Field::RowMask, rows).with(Field::BankMask, 15)
    }
}

/// The field and the bit that select the high half of an operand.
pub fn half_selector(field: Field) -> Option<(Field, i64)> {
    match SOURCES.iter().position(|&source| source == field) {
        Some(position) => Some((MODIFIERS[position], OP_SEL_0)),
        None => (field == Field::Vdst).then_some((Field::Src0Modifiers, DST_OP_SEL)),
    }
}
