//! Prints instructions in LLVM's syntax, by following the print steps that the tables list for each shape.

mod control;
mod immediate;
mod lanes;
mod memory;
pub(crate) mod names;
mod operand;
mod text;

pub(crate) use immediate::Style;
pub(crate) use memory::{Access, unified_formats};
pub(crate) use text::{Text, append_prefix};

use crate::tables::{Constants, Slot, Write};
use crate::{Field, Inst, Operand, Special, Symbol, src_mods};

/// What a listing knows about an instruction's surroundings.
#[derive(Default)]
pub(crate) struct Context<'a> {
    pub address: u64,
    /// Sorted by address.
    pub labels: &'a [Symbol<'a>],
    /// The operand of the `s_set_vgpr_msb` in force.
    pub vgpr_msbs: u8,
}

impl Inst {
    /// Appends what `Display` gives, without allocating.
    pub fn write_to(&self, text: &mut Vec<u8>) {
        self.write_in(&Context::default(), text);
    }

    pub(crate) fn write_in(&self, context: &Context<'_>, text: &mut Vec<u8>) {
        let mut printer = Printer { inst: self, context, text };
        printer.text.str(self.opcode.mnemonic());
        for step in self.opcode.shape().steps() {
            printer.text.str(step.text);
            printer.step(&step.write);
        }
        // Left by a template whose only operand is an absent modifier.
        text.pop_if(|last| *last == b' ');
    }
}

struct Printer<'a> {
    inst: &'a Inst,
    context: &'a Context<'a>,
    text: &'a mut Vec<u8>,
}

impl Printer<'_> {
    #[inline]
    fn step(&mut self, write: &Write) {
        let inst = self.inst;
        let immediate = |slot| inst.immediate(Slot::at(slot));
        match *write {
            Write::Nothing => {}
            Write::Vcc => self.vcc(),
            Write::DualMnemonic => _ = self.text.str(inst.opcode.dual_mnemonic().unwrap_or_default()),
            Write::Value(slot) => self.value(Slot::at(slot)),
            Write::FloatSource(slot, modifiers) => self.float_source(Slot::at(slot), immediate(modifiers), false),
            Write::FloatSourceAndVcc(slot, modifiers) => self.float_source(Slot::at(slot), immediate(modifiers), true),
            Write::IntSource(slot, modifiers) if immediate(modifiers) & src_mods::SEXT != 0 => {
                self.text.str("sext(");
                self.value(Slot::at(slot));
                self.text.str(")");
            }
            Write::IntSource(slot, _) => self.value(Slot::at(slot)),
            Write::Immediate(slot, ref style) => self.immediate(immediate(slot), style),
            Write::Bits(prefix, default, positions) => {
                let bits = positions.iter().map(|position| position.is_some_and(|at| inst.bits >> at & 1 != 0));
                if bits.clone().any(|bit| bit != default) {
                    self.text.str(prefix).list(bits.map(i64::from)).str("]");
                }
            }
            Write::ExportSource(position) => self.export_source(position),
        }
    }

    fn float_source(&mut self, slot: &Slot, modifiers: i64, with_vcc: bool) {
        let (before, after) = match (modifiers & src_mods::NEG != 0, modifiers & src_mods::ABS != 0) {
            (false, false) => ("", ""),
            (false, true) => ("|", "|"),
            (true, true) => ("-|", "|"),
            // `-1` would be another constant than `neg(1)`.
            (true, false) if self.is_bare_number(slot) => ("neg(", ")"),
            (true, false) => ("-", ""),
        };
        self.text.str(before);
        self.value(slot);
        if with_vcc {
            self.text.str(", ");
            self.vcc();
        }
        self.text.str(after);
    }

    fn vcc(&mut self) {
        self.register(Operand::Special { register: Special::VccLo, dwords: self.inst.mask_dwords() });
    }

    fn is_bare_number(&self, slot: &Slot) -> bool {
        match self.inst.value(slot) {
            Some((Operand::InlineInt(_) | Operand::InlineFloat(_), _)) => true,
            Some((Operand::Literal(bits), kind)) => !self.needs_literal_marker(bits, kind),
            Some((Operand::Literal64(bits), kind)) => bits >> 32 != 0 && kind.constants != Constants::Forbidden,
            _ => false,
        }
    }

    /// A compressed export sends two values from each of its first two registers.
    fn export_source(&mut self, position: u8) {
        let enabled = self.inst.imm(Field::En).unwrap_or(0) >> position & 1 != 0;
        let source = if self.inst.imm(Field::Compr) == Some(1) { position / 2 } else { position };
        match self.inst.operand([Field::Src0, Field::Src1, Field::Src2, Field::Src3][usize::from(source)]) {
            Some(register) if enabled => self.register(register),
            _ => _ = self.text.str("off"),
        }
    }
}
