//! Joins two 32-bit additions or subtractions that are linked by a carry into one 64-bit operation.
//!
//! This keeps pointers whole, so that addressing modes and the loads of kernel arguments are recognised.

use waveport_lift::ir::{Int, Kind, Predicate, Type, Value};

use super::Builder;
use crate::ssa::Op;

impl Builder<'_> {
    /// The result of `Add` or `Sub` on `[rest, carry]`, if that is the high dword of a wide one.
    pub(super) fn high_dword(&mut self, int: Int, [rest, carry]: [Value; 2], is_vector: bool) -> Option<Value> {
        let [bit] = self.function.matches(carry, Int::ZeroExtend).filter(|&[bit]| self.function[bit].ty == Type::B1)?;
        let bit = if is_vector { self.within_exec(bit) } else { bit };
        let (low, [a, b]) = self.low_operation(int, bit)?;
        let own = self.function.matches(rest, int).filter(|_| self.function[rest].origin == self.origin);
        let [mut c, mut d] = own.unwrap_or([rest, self.constant(Type::B32, 0)]);
        if int == Int::Add && self.affinity(a, d) + self.affinity(b, c) > self.affinity(a, c) + self.affinity(b, d) {
            (c, d) = (d, c);
        }
        let operands = [[a, c], [b, d]].map(|dwords| self.per_lane(Int::Pack, Type::B64, &dwords));
        let wide = self.per_lane(int, Type::B64, &operands);
        let same = self.per_lane(Int::Truncate, Type::B32, &[wide]);
        self.replace_in_registers(low, same);
        Some(self.per_lane(Int::High, Type::B32, &[wide]))
    }

    /// The dword operation that `bit` is the carry or borrow of, and its operands.
    fn low_operation(&mut self, int: Int, bit: Value) -> Option<(Value, [Value; 2])> {
        let is_dword = |&[left, _]: &[Value; 2]| self.function[left].ty == Type::B32;
        let [left, right] = self.function.matches(bit, Int::Compare(Predicate::LessUnsigned)).filter(is_dword)?;
        if int == Int::Sub {
            return Some((self.per_lane(Int::Sub, Type::B32, &[left, right]), [left, right]));
        }
        let terms: [Value; 2] = self.function.matches(left, Int::Add)?;
        terms.contains(&right).then_some((left, terms))
    }

    /// How much two dwords look like the halves of one value.
    fn affinity(&self, low: Value, high: Value) -> u8 {
        let (low, high) = (&self.function[low], &self.function[high]);
        match (low.op, high.op) {
            (Op::Wave(Kind::Int(Int::Truncate)), Op::Wave(Kind::Int(Int::High)))
            | (Op::Wave(Kind::Part(_)), Op::Wave(Kind::Part(_))) => 2 * u8::from(low.args == high.args),
            (Op::Wave(Kind::Const(_)), Op::Wave(Kind::Const(_))) => 2,
            (Op::Phi, Op::Phi) => u8::from(low.block == high.block),
            _ => 0,
        }
    }

    fn replace_in_registers(&mut self, old: Value, new: Value) {
        for variable in 0..self.state.len() {
            let Some(value) = self.state[variable] else { continue };
            if value == old {
                self.state[variable] = Some(new);
            } else if let Some([mask, _, below]) = self.function.matches(value, Int::Select).filter(|it| it[1] == old) {
                self.state[variable] = Some(self.per_lane(Int::Select, Type::B32, &[mask, new, below]));
            }
        }
    }
}
