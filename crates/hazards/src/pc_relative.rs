//! Follows addresses that code computes from `s_getpc_b64`, to find the targets of long jumps and of calls.

use smallvec::SmallVec;
use waveport_isa::{Field, Operand};

use crate::facts::Facts;
use crate::operation::{Kind, Unit};
use crate::registers::{self, Scalars};

#[derive(Clone, Copy)]
enum Value {
    Number(i32),
    /// The register is the low half of a pair that holds this address.
    Address(u64),
}

/// What some scalar registers hold on one path. Numbers are followed only while an address is.
#[derive(Clone, Default)]
pub struct Known(SmallVec<[(Scalars, Value); 2]>);

impl Known {
    /// Applies an instruction that ends at `next`. The result is the address that it computes from an offset, if any.
    #[inline]
    pub fn step(&mut self, facts: &Facts, next: u64) -> Option<u64> {
        if facts.named_writes == 0 || self.0.is_empty() && facts.kind != Kind::GetPc {
            return None;
        }
        let value = if facts.unit == Unit::Salu { self.result(facts, next) } else { None };
        self.0.retain(|(register, _)| *register & facts.writes == 0);
        self.0.extend(value.map(|value| (lowest(facts.named_writes), value)));
        if !self.0.iter().any(|(_, value)| matches!(value, Value::Address(_))) {
            self.0.clear();
        }
        match value {
            Some(Value::Address(address)) if facts.kind != Kind::GetPc => Some(address),
            _ => None,
        }
    }

    /// Where a branch, jump or call that ends at `next` leads.
    pub fn target(&self, facts: &Facts, next: u64) -> Option<u64> {
        if facts.inst.opcode().has_field(Field::Simm16) {
            return Some(next.wrapping_add_signed(4 * i64::from(facts.immediate as i16)));
        }
        match (self.value(facts, Field::Src0)?, facts.name() == "s_add_pc_i64") {
            (Value::Address(address), false) => Some(address),
            (Value::Number(offset), true) => next.checked_add_signed(offset.into()),
            _ => None,
        }
    }

    fn value(&self, facts: &Facts, field: Field) -> Option<Value> {
        match facts.inst.operand(field)? {
            Operand::InlineInt(number) => Some(Value::Number(number.into())),
            Operand::Literal(bits) => Some(Value::Number(bits as i32)),
            Operand::Literal64(bits) => Some(Value::Number(bits as i32)),
            operand => {
                let register = lowest(registers::scalars(operand));
                self.0.iter().find(|(known, _)| *known == register).map(|&(_, value)| value)
            }
        }
    }

    fn result(&self, facts: &Facts, next: u64) -> Option<Value> {
        use Value::{Address, Number};
        if facts.kind == Kind::GetPc {
            return Some(Address(next));
        }
        let sign = match facts.name() {
            "s_mov_b32" | "s_mov_b64" => return self.value(facts, Field::Src0),
            // Tensile subtracts an offset's magnitude on a path that it takes only if the offset is negative.
            "s_abs_i32" => {
                let Number(offset) = self.value(facts, Field::Src0)? else { return None };
                return Some(Number(offset.wrapping_neg()));
            }
            "s_add_u32" | "s_add_i32" | "s_add_co_u32" | "s_add_co_i32" | "s_add_nc_u64" => 1,
            "s_sub_u32" | "s_sub_i32" | "s_sub_co_u32" | "s_sub_co_i32" | "s_sub_nc_u64" => -1,
            _ => return None,
        };
        match (self.value(facts, Field::Src0)?, self.value(facts, Field::Src1)?) {
            (Number(first), Number(second)) => Some(Number(first.wrapping_add(second.wrapping_mul(sign)))),
            (Address(base), Number(offset)) => base.checked_add_signed(offset.wrapping_mul(sign).into()).map(Address),
            (Number(offset), Address(base)) if sign == 1 => base.checked_add_signed(offset.into()).map(Address),
            _ => None,
        }
    }
}

fn lowest(registers: Scalars) -> Scalars {
    registers & registers.wrapping_neg()
}
