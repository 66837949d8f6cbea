//! Prints registers and constants.

use super::{Printer, Text};
use crate::dialect::Dialect;
use crate::tables::{Coding, Constants, Kind, Slot};
use crate::{Field, InlineFloat, Operand, Special, ValueType};

const INLINE_INTEGERS: std::ops::RangeInclusive<i64> = -16..=64;

impl Printer<'_> {
    pub(super) fn value(&mut self, slot: &Slot) {
        let Some((operand, kind)) = self.inst.value(slot) else { return };
        match operand {
            Operand::InlineInt(value) => _ = self.text.decimal(value.into()),
            Operand::InlineFloat(float) => self.inline_float(float, kind),
            Operand::Literal(bits) => self.literal(bits, kind),
            Operand::Literal64(bits) => self.literal64(bits, kind),
            register => {
                self.register(register);
                if self.context.vgpr_msbs != 0 {
                    self.extended_register(register, slot.field);
                }
                if !self.inst.class_admits(kind, register) {
                    let class = kind.class(self.inst.dialect.register_mode(self.inst.wave));
                    self.text.str("/*Invalid register, operand has '").str(class.name).str("' register class*/");
                }
                return;
            }
        }
        if kind.constants == Constants::Forbidden {
            self.text.str("/*Invalid immediate*/");
        }
    }

    #[inline(always)]
    pub(super) fn register(&mut self, register: Operand) {
        let (file, index, dwords) = match register {
            Operand::Vgpr { index, dwords } => (b'v', index, dwords),
            Operand::Sgpr { index, dwords } => (b's', index, dwords),
            Operand::Agpr { index, dwords } => (b'a', index, dwords),
            Operand::Ttmp { index, dwords } => {
                self.text.str("ttm");
                (b'p', index, dwords)
            }
            Operand::VgprHalf { index, high } => {
                self.text.str("v").decimal(index.into()).str(if high { ".h" } else { ".l" });
                return;
            }
            Operand::Special { register, dwords } => {
                self.text.str(special_name(register, dwords));
                return;
            }
            _ => return,
        };
        self.text.push(file);
        let first = i64::from(index);
        if dwords == 1 {
            self.text.decimal(first);
        } else {
            self.text.str("[").decimal(first).str(":").decimal(first + i64::from(dwords) - 1).str("]");
        }
    }

    /// Notes which register the VGPR MSBs make of this one.
    fn extended_register(&mut self, mut register: Operand, field: Field) {
        let Some(group) = self.inst.vgpr_msb_group(field) else { return };
        let (index, dwords) = match &mut register {
            Operand::Vgpr { index, dwords } => (index, *dwords),
            Operand::VgprHalf { index, .. } => (index, 1),
            _ => return,
        };
        *index += u16::from(self.context.vgpr_msbs >> (2 * group) & 3) << 8;
        if *index >= 256 && *index + u16::from(dwords) <= 1024 {
            self.text.str(" /*");
            self.register(register);
            self.text.str("*/");
        }
    }

    fn inline_float(&mut self, float: InlineFloat, kind: &Kind) {
        match kind.value_type {
            Some(ValueType::I16) => self.text.hex(float.f16_bits().into()),
            _ if kind.constants == Constants::LiteralOnly => self.text.hex(float.f32_bits().into()),
            Some(ValueType::I64 | ValueType::F64) => self.text.str(float_name64(float)),
            _ => self.text.str(float_name(float)),
        };
    }

    /// Whether the assembler would choose an inline constant for this literal unless it is marked `lit(...)`.
    pub(super) fn needs_literal_marker(&self, bits: u32, kind: &Kind) -> bool {
        let is_float = |bits_of: fn(InlineFloat) -> u16, bits: u32| {
            InlineFloat::ALL.iter().any(|&float| u32::from(bits_of(float)) == bits)
        };
        let is_integer = INLINE_INTEGERS.contains(&(bits as i32).into());
        let is_short_integer = INLINE_INTEGERS.contains(&(bits as i16).into());
        match kind.value_type {
            _ if kind.constants == Constants::LiteralOnly => false,
            _ if kind.constants == Constants::Splat && self.inst.dialect >= Dialect::Gfx11 => {
                is_integer || (bits >> 16 == bits & 0xffff && is_float(InlineFloat::f16_bits, bits >> 16))
            }
            None | Some(ValueType::F64) => false,
            Some(ValueType::I64) => bits <= 64,
            Some(ValueType::F16) => is_short_integer || is_float(InlineFloat::f16_bits, bits & 0xffff),
            Some(ValueType::Bf16) => is_short_integer || is_float(InlineFloat::bf16_bits, bits & 0xffff),
            Some(ValueType::V2F16) => is_integer || is_float(InlineFloat::f16_bits, bits),
            Some(ValueType::V2Bf16) => is_integer || is_float(InlineFloat::bf16_bits, bits),
            Some(_) => is_integer || float32(bits).is_some(),
        }
    }

    fn literal(&mut self, bits: u32, kind: &Kind) {
        match kind.value_type {
            _ if kind.coding == Coding::Constant => _ = self.text.hex(bits.into()),
            _ if self.needs_literal_marker(bits, kind) => _ = self.text.str("lit(").hex(bits.into()).str(")"),
            Some(ValueType::F64) => self.constant64(u64::from(bits) << 32, kind),
            Some(ValueType::I16 | ValueType::F16) => _ = self.text.hex((bits & 0xffff).into()),
            _ if kind.constants == Constants::LiteralOnly && float32(bits).is_some() => _ = self.text.hex(bits.into()),
            Some(ValueType::I32 | ValueType::F32 | ValueType::I64) => _ = self.text.hex(bits.into()),
            Some(ValueType::Bf16 | ValueType::V2F16 | ValueType::V2Bf16) if float32(bits).is_some() => {
                self.text.hex(bits.into());
            }
            _ => self.constant32(bits),
        }
    }

    fn literal64(&mut self, bits: u64, kind: &Kind) {
        if bits >> 32 == 0 {
            self.text.str("lit64(").hex(bits).str(")");
        } else if kind.coding == Coding::Constant {
            self.text.hex(if bits as u32 == 0 { bits >> 32 } else { bits });
        } else {
            self.constant64(bits, kind);
        }
    }

    /// As an inline constant if one has this value.
    pub(super) fn constant32(&mut self, bits: u32) {
        let signed = i64::from(bits as i32);
        match float32(bits) {
            _ if INLINE_INTEGERS.contains(&signed) => self.text.decimal(signed),
            Some(float) => self.text.str(float_name(float)),
            None => self.text.hex(bits.into()),
        };
    }

    fn constant64(&mut self, bits: u64, kind: &Kind) {
        match InlineFloat::ALL.into_iter().find(|float| float.f64_bits() == bits) {
            _ if INLINE_INTEGERS.contains(&(bits as i64)) => self.text.decimal(bits as i64),
            Some(float) => self.text.str(float_name64(float)),
            None if kind.value_type == Some(ValueType::F64) && bits as u32 == 0 => self.text.hex(bits >> 32),
            None => self.text.hex(bits),
        };
    }
}

fn float32(bits: u32) -> Option<InlineFloat> {
    InlineFloat::ALL.into_iter().find(|float| float.f32_bits() == bits)
}

fn float_name(float: InlineFloat) -> &'static str {
    ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"][float as usize]
}

fn float_name64(float: InlineFloat) -> &'static str {
    if float == InlineFloat::InverseTwoPi { "0.15915494309189532" } else { float_name(float) }
}

fn special_name(register: Special, dwords: u8) -> &'static str {
    match (register, dwords) {
        (Special::VccLo, 1) => "vcc_lo",
        (Special::VccLo, _) => "vcc",
        (Special::VccHi, _) => "vcc_hi",
        (Special::ExecLo, 1) => "exec_lo",
        (Special::ExecLo, _) => "exec",
        (Special::ExecHi, _) => "exec_hi",
        (Special::M0, _) => "m0",
        (Special::Null, _) => "null",
        (Special::FlatScratchLo, 1) => "flat_scratch_lo",
        (Special::FlatScratchLo, _) => "flat_scratch",
        (Special::FlatScratchHi, _) => "flat_scratch_hi",
        (Special::XnackMaskLo, 1) => "xnack_mask_lo",
        (Special::XnackMaskLo, _) => "xnack_mask",
        (Special::XnackMaskHi, _) => "xnack_mask_hi",
        (Special::SharedBase, _) => "src_shared_base",
        (Special::SharedLimit, _) => "src_shared_limit",
        (Special::PrivateBase, _) => "src_private_base",
        (Special::PrivateLimit, _) => "src_private_limit",
        (Special::FlatScratchBaseLo, _) => "src_flat_scratch_base_lo",
        (Special::FlatScratchBaseHi, _) => "src_flat_scratch_base_hi",
        (Special::PopsExitingWaveId, _) => "src_pops_exiting_wave_id",
        (Special::Vccz, _) => "src_vccz",
        (Special::Execz, _) => "src_execz",
        (Special::Scc, _) => "src_scc",
        (Special::LdsDirect, _) => "src_lds_direct",
    }
}
