//! Encodes an instruction from its opcode and the contents of its fields, with the decoder's tables.

use crate::inst::DPP8_MARKERS;
use crate::tables::{Coding, Kind, Reading, Slot};
use crate::value::{ALTERNATE, IS_VECTOR, special_code};
use crate::{Decoder, Field, Flag, Inst, Opcode, Operand, Special};

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Operand(Operand),
    /// As [`Inst::imm`] gives it.
    Immediate(i64),
}

impl From<Operand> for Content {
    fn from(operand: Operand) -> Self {
        Self::Operand(operand)
    }
}

impl From<i64> for Content {
    fn from(value: i64) -> Self {
        Self::Immediate(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("the instruction has no field {0:?}")]
    NoSuchField(Field),
    #[error("the field {0:?} cannot hold its value")]
    DoesNotFit(Field),
    #[error("the processor has no such instruction")]
    NoSuchInstruction,
}

impl Decoder {
    /// The instruction with these contents, and zeros in its other fields.
    ///
    /// Each operand must be legal for its field. Rules between operands, such as the limit on scalar sources, are not
    /// applied. A [`VgprHalf`](Operand::VgprHalf) sets its own `op_sel` bit, whatever the modifiers say.
    pub fn encode(&self, opcode: Opcode, contents: &[(Field, Content)]) -> Result<Inst, EncodeError> {
        let mut draft = self.blank(opcode);
        draft.fill_unused_bits();
        let slot = |field| opcode.slot(field).ok_or(EncodeError::NoSuchField(field));
        let operands = || {
            contents.iter().filter_map(|&(field, content)| match content {
                Content::Operand(operand) => Some((field, operand)),
                Content::Immediate(_) => None,
            })
        };
        for &(field, content) in contents {
            if let Content::Immediate(value) = content {
                draft.set_immediate(slot(field)?, value).ok_or(EncodeError::DoesNotFit(field))?;
            }
        }
        for (field, operand) in operands() {
            draft.set_operand(slot(field)?, operand).ok_or(EncodeError::DoesNotFit(field))?;
        }

        // Fields can share bits and the literal, so the result is read back as a whole.
        let mut bytes = [0; 24];
        bytes[..16].copy_from_slice(&draft.bits.to_le_bytes());
        bytes[usize::from(draft.size)..][..8].copy_from_slice(&draft.literal.to_le_bytes());
        let decoded = self.decode_strictly(&bytes).ok().filter(|inst| inst.opcode == opcode);
        let inst = decoded.unwrap_or(draft);
        for (field, operand) in operands() {
            if inst.operand(field) != Some(operand) || !inst.is_legal(slot(field)?) {
                return Err(EncodeError::DoesNotFit(field));
            }
        }
        decoded.ok_or(EncodeError::NoSuchInstruction)
    }

    /// Whether the field can hold the operand, if the other fields allow it.
    pub fn admits(&self, opcode: Opcode, field: Field, operand: Operand) -> bool {
        let mut draft = self.blank(opcode);
        opcode.slot(field).is_some_and(|slot| {
            draft.set_operand(slot, operand).is_some() && draft.operand(field) == Some(operand) && draft.is_legal(slot)
        })
    }

    fn blank(&self, opcode: Opcode) -> Inst {
        let (dialect, wave, size) = (self.dialect, self.wave, opcode.shape().size);
        Inst { bits: opcode.fixed_bits(), literal: 0, opcode, size, dialect, wave }
    }
}

impl Inst {
    /// Each field with what it holds, as [`Decoder::encode`] takes them.
    pub fn contents(&self) -> impl Iterator<Item = (Field, Content)> {
        self.opcode.shape().slots().filter_map(|slot| match slot.kind() {
            Some(_) => Some((slot.field, Content::Operand(self.value(slot)?.0))),
            None => Some((slot.field, Content::Immediate(self.immediate(slot)))),
        })
    }

    /// Its machine code, with any literal.
    pub fn words(&self) -> impl Iterator<Item = u32> + use<> {
        let (bits, literal, own) = (self.bits, self.literal, u32::from(self.opcode.shape().size) / 4);
        (0..self.size() / 4).map(move |at| match at.checked_sub(own) {
            None => (bits >> (32 * at)) as u32,
            Some(at) => (literal >> (32 * at)) as u32,
        })
    }

    fn set_immediate(&mut self, slot: &Slot, value: i64) -> Option<()> {
        let code = match slot.reading {
            Reading::Value(_) => return None,
            Reading::Dpp8Marker => *DPP8_MARKERS.get(usize::try_from(value).ok()?)?,
            _ => value.cast_unsigned(),
        };
        self.bits = slot.insert(self.bits, code);
        (self.immediate(slot) == value).then_some(())
    }

    fn set_operand(&mut self, slot: &Slot, operand: Operand) -> Option<()> {
        match operand {
            Operand::Literal(value) => self.literal = value.into(),
            Operand::Literal64(value) => self.literal = value,
            _ => {}
        }
        let kind = slot.kind()?;
        // The `op_sel` bit of a scalar or a constant is a modifier's.
        let keeps_select = kind.coding == Coding::HalfSource && !matches!(operand, Operand::VgprHalf { .. });
        let select = if keeps_select { slot.extract(self.bits) & u64::from(ALTERNATE) } else { 0 };
        self.bits = slot.insert(self.bits, self.code(kind, operand)? | select);
        Some(())
    }

    /// The reverse of [`Self::resolve`], for an operand that the kind can name.
    fn code(&self, kind: &Kind, operand: Operand) -> Option<u64> {
        let is_short = matches!(kind.coding, Coding::ShortHalf | Coding::ShortHalfSource);
        let source = match operand {
            Operand::Sgpr { index, .. } => index,
            Operand::Ttmp { index, .. } => index.checked_add(108)?,
            Operand::Special { register, .. } => special_code(register, self.dialect),
            Operand::InlineInt(value @ 0..) => 128 + u16::from(value.unsigned_abs()),
            Operand::InlineInt(value) => 192 + u16::from(value.unsigned_abs()),
            Operand::InlineFloat(value) => 240 + value as u16,
            Operand::Literal64(_) => 254,
            Operand::Literal(_) => 255,
            Operand::Vgpr { index, .. } | Operand::VgprHalf { index, high: false } => IS_VECTOR | index,
            Operand::VgprHalf { index, .. } if is_short => IS_VECTOR | 0x80 | index,
            Operand::Agpr { index, .. } | Operand::VgprHalf { index, .. } => IS_VECTOR | ALTERNATE | index,
        };
        Some(
            match kind.coding {
                Coding::Constant => return Some(self.literal),
                Coding::DualDestination => source ^ 1,
                Coding::SdwaSource => source ^ IS_VECTOR,
                Coding::SdwaMask if matches!(operand, Operand::Special { register: Special::VccLo, .. }) => 0,
                Coding::SdwaMask => source | 0x80,
                _ => source,
            }
            .into(),
        )
    }

    /// Sets the bits that belong to no field as LLVM's assembler does.
    fn fill_unused_bits(&mut self) {
        /// In VOP3P: the `op_sel_hi` bits of the three sources.
        const HIGH_SELECTS: u128 = 1 << 59 | 1 << 60 | 1 << 14;
        /// In VOP3: EXEC as the destination.
        const EXEC_DESTINATION: u128 = 0x7e;
        let (opcode, shape) = (self.opcode, self.opcode.shape());
        let defaults = match () {
            () if opcode.has(Flag::IsMai) && opcode.has_field(Field::Cbsz) => return,
            () if opcode.has(Flag::IsMai) || opcode.has(Flag::Vop3p) => HIGH_SELECTS,
            () if opcode.has(Flag::Vop3) && opcode.mnemonic().starts_with("v_cmpx") => EXEC_DESTINATION,
            () => return,
        };
        self.bits |= defaults & !shape.slots().fold(shape.mask, |used, slot| slot.insert(used, u64::MAX));
    }
}
