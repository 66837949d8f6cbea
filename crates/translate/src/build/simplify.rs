//! Builds integer operations, and simplifies each as it is built.

use waveport_lift::ir::{Int, Kind, Predicate, Shape, Type, Value};

use super::Builder;
use crate::ssa::Op;

/// How many merges to look past. A register seldom has more layers than the code has nested branches.
const MAX_LAYERS: usize = 64;

impl Builder<'_> {
    pub(super) fn int(&mut self, int: Int, ty: Type, shape: Shape, args: &[Value]) -> Value {
        if ty == Type::B1 && matches!(int, Int::And | Int::Or | Int::Xor | Int::Select) {
            return self.logic(int, args);
        }
        let simpler = self.fold(int, ty, args);
        let simpler = simpler.or_else(|| {
            (shape == Shape::Scalar && ty == self.pairing.mask_type()).then(|| self.on_masks(int, args))?
        });
        let simpler = simpler.or_else(|| self.rewrite(int, ty, args));
        simpler.unwrap_or_else(|| {
            let known = self.known_result(int, ty, args);
            if let Some(bits) = known.constant() {
                return self.constant(ty, bits);
            }
            let value = self.pure(Op::Wave(Kind::Int(int)), ty, args);
            self.known_bits.insert(value, known);
            value
        })
    }

    /// An operation whose arguments may differ between lanes.
    pub(super) fn per_lane(&mut self, int: Int, ty: Type, args: &[Value]) -> Value {
        self.int(int, ty, Shape::Lanes, args)
    }

    pub(super) fn with_constant(&mut self, int: Int, value: Value, bits: u64) -> Value {
        let ty = self.function[value].ty;
        let constant = self.constant(ty, bits);
        self.per_lane(int, ty, &[value, constant])
    }

    fn fold(&mut self, int: Int, ty: Type, args: &[Value]) -> Option<Value> {
        if args.iter().all(|&arg| self.is_undefined(arg)) && matches!(int, Int::Truncate | Int::High | Int::Pack) {
            return Some(self.undefined(ty));
        }
        let mut values = [0; 3];
        for (value, &arg) in values.iter_mut().zip(args) {
            *value = self.function.constant(arg)?;
        }
        Some(self.constant(ty, int.evaluate(ty, self.function[args[0]].ty, values)))
    }

    /// Scalar logic on masks is done on their bits.
    fn on_masks(&mut self, int: Int, args: &[Value]) -> Option<Value> {
        let mask = match (int, args) {
            (Int::And | Int::Or | Int::Xor, &[a, b]) if self.are_masks(a, b) => {
                let bits = [a, b].map(|word| self.lane_bits(word));
                self.logic(int, &bits)
            }
            (Int::Select, &[condition, a, b]) if self.are_masks(a, b) => {
                let bits = [condition, self.lane_bits(a), self.lane_bits(b)];
                self.logic(int, &bits)
            }
            _ => return None,
        };
        Some(self.ballot(mask))
    }

    fn are_masks(&mut self, a: Value, b: Value) -> bool {
        let is_variable = self.function.constant(a).is_none() && self.function.constant(b).is_none();
        self.is_mask(a) && self.is_mask(b) || is_variable && (self.is_lane_mask(a) || self.is_lane_mask(b))
    }

    fn rewrite(&mut self, int: Int, ty: Type, args: &[Value]) -> Option<Value> {
        use Int::*;
        let function = &self.function;
        let constants = [0, 1].map(|at| function.constant(*args.get(at)?));
        match (int, args, constants) {
            (
                Add | Mul | And | Or | Xor | Compare(Predicate::Equal | Predicate::NotEqual),
                &[a, b],
                [Some(_), None],
            ) => Some(self.per_lane(int, ty, &[b, a])),
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, &[a, _], [_, Some(0)]) => Some(a),
            (Mul, &[a, _], [_, Some(1)]) => Some(a),
            (Mul | And, &[_, zero], [_, Some(0)]) => Some(zero),
            (And, &[a, _], [_, Some(bits)]) if bits == ty.ones() => Some(a),
            (And | Or, &[a, b], _) if a == b => Some(a),
            (Add, &[a, _], [_, Some(offset)]) => self.add_constant(a, offset),
            (Compare(predicate @ (Predicate::Equal | Predicate::NotEqual)), &[a, _], [_, Some(bits)]) => {
                let differs = self.differs(a, bits)?;
                Some(if predicate == Predicate::Equal { self.not(differs) } else { differs })
            }
            (Select, &[mask, a, b], _) => self.already_flushed([mask, a, b]).or_else(|| self.select(mask, a, b)),
            (Truncate | High, &[wide], _) => self.half(int, ty, wide),
            (Pack, &[low, high], [_, zero]) if zero == Some(0) || self.is_undefined(high) => {
                Some(self.per_lane(ZeroExtend, ty, &[low]))
            }
            (Pack, &[low, high], _) => self.pack(ty, low, high),
            _ => None,
        }
    }

    fn add_constant(&mut self, value: Value, offset: u64) -> Option<Value> {
        let ty = self.function[value].ty;
        if let Op::Wave(Kind::Address(address)) = self.function[value].op {
            return Some(self.pure(Op::Wave(Kind::Address(address.wrapping_add(offset))), ty, &[]));
        }
        let (base, earlier) = self.function.split_offset(value);
        let sum = (base != value).then(|| self.constant(ty, earlier.wrapping_add(offset)))?;
        Some(self.per_lane(Int::Add, ty, &[base, sum]))
    }

    /// Whether `value` differs from a constant, if a mask says so.
    fn differs(&mut self, value: Value, bits: u64) -> Option<Value> {
        if let Some(mask) = self.ballot_argument(value) {
            return (bits == 0).then(|| self.any(mask));
        }
        let [condition, a, b] = self.function.matches(value, Int::Select)?;
        let arms = [self.function.constant(a)?, self.function.constant(b)?];
        Some(match arms.map(|arm| arm != bits) {
            [true, false] => condition,
            [false, true] => self.not(condition),
            [always, _] => self.constant(Type::B1, always.into()),
        })
    }

    fn select(&mut self, mask: Value, a: Value, b: Value) -> Option<Value> {
        match self.function.constant(mask) {
            Some(bit) => return Some(if bit == 1 { a } else { b }),
            None if a == b || self.is_undefined(b) => return Some(a),
            None if self.is_undefined(a) => return Some(b),
            None => {}
        }
        let [covered, _, below] = self.function.matches(b, Int::Select)?;
        self.implies(covered, mask).then(|| self.per_lane(Int::Select, self.function[a].ty, &[mask, a, below]))
    }

    /// A value that equals `value` in the lanes of `mask`, without the merges that those lanes decide.
    pub(super) fn peel(&mut self, mut value: Value, mask: Value) -> Value {
        for _ in 0..MAX_LAYERS {
            value = match self.function.matches(value, Int::Select) {
                Some([written, new, _]) if self.implies(mask, written) => new,
                Some([written, _, old]) if self.excludes(mask, written) => old,
                _ => break,
            };
        }
        value
    }

    fn half(&mut self, int: Int, ty: Type, wide: Value) -> Option<Value> {
        let &narrow = self.function[wide].args.first().filter(|&&narrow| self.function[narrow].ty == ty)?;
        match (int, self.function[wide].kind()?) {
            (Int::Truncate, Kind::Int(Int::Pack | Int::ZeroExtend | Int::SignExtend)) => Some(narrow),
            (Int::High, Kind::Int(Int::Pack)) => Some(self.function[wide].args[1]),
            (Int::High, Kind::Int(Int::ZeroExtend)) if 2 * ty.bits() == self.function[wide].ty.bits() => {
                Some(self.constant(ty, 0))
            }
            _ => None,
        }
    }

    fn pack(&mut self, ty: Type, low: Value, high: Value) -> Option<Value> {
        let function = &self.function;
        if let (Some([a]), Some([b])) = (function.matches(low, Int::Truncate), function.matches(high, Int::High)) {
            return (a == b).then_some(a);
        }
        let [signed, amount] = function.matches(high, Int::ShiftRightSigned)?;
        let is_sign = signed == low && function.constant(amount) == Some(u64::from(ty.bits() / 2 - 1));
        is_sign.then(|| self.per_lane(Int::SignExtend, ty, &[low]))
    }
}
