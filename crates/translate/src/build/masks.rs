//! Builds and simplifies lane masks. A scalar that holds a mask is kept as the `Ballot` of a per-lane `B1`, so that
//! scalar logic on masks becomes boolean logic in each lane.

use waveport_lift::ir::{Int, Kind, Type, Value};

use super::Builder;
use super::registers::EXEC;
use crate::formula::Formula;
use crate::ssa::{Exit, Function, Op};

/// How far to look through logic for the masks inside it.
const MAX_DEPTH: u32 = 5;
const MAX_OCCUPIED: usize = 4;

impl Builder<'_> {
    pub(super) fn fact(&self, mask: Value) -> Formula {
        self.function[mask].fact
    }

    pub(super) fn implies(&mut self, inner: Value, outer: Value) -> bool {
        self.function.formulas.implies(self.fact(inner), self.fact(outer))
    }

    pub(super) fn excludes(&mut self, a: Value, b: Value) -> bool {
        self.function.formulas.excludes(self.fact(a), self.fact(b))
    }

    /// A value at hand that has this fact.
    pub(super) fn find_mask(&mut self, fact: Formula) -> Option<Value> {
        match fact {
            Formula::FALSE | Formula::TRUE => Some(self.constant(Type::B1, (fact == Formula::TRUE).into())),
            _ => self.by_fact.get(&fact).copied().filter(|&known| self.reaches(known)),
        }
    }

    pub(super) fn set_fact(&mut self, mask: Value, fact: Formula) {
        let fact = self.function.formulas.bound(fact, mask.0);
        self.function[mask].fact = fact;
        self.by_fact.insert(fact, mask);
    }

    /// `And`, `Or`, `Xor` or `Select` on `B1`.
    pub(super) fn logic(&mut self, int: Int, args: &[Value]) -> Value {
        let [a, b] = [self.fact(args[0]), self.fact(args[1])];
        let fact = match int {
            Int::And => self.function.formulas.and(a, b),
            Int::Or => self.function.formulas.or(a, b),
            Int::Xor => self.function.formulas.xor(a, b),
            _ => self.function.formulas.choose(a, b, self.fact(args[2])),
        };
        if let Some(same) = args.iter().copied().find(|&arg| self.fact(arg) == fact).or_else(|| self.find_mask(fact)) {
            return same;
        }
        // The second argument only matters where the first leaves the result open, so EXEC goes first.
        let swapped = [args[1], args[0]];
        let args = if int == Int::And && self.follows_exec(args[1]) { &swapped } else { args };
        let value = self.pure(Op::Wave(Kind::Int(int)), Type::B1, args);
        if value.index() + 1 == self.function.nodes.len() {
            self.set_fact(value, fact);
        }
        value
    }

    fn follows_exec(&self, mask: Value) -> bool {
        let plain = self.function.matches(mask, Int::Xor).map_or(mask, |[inner, _]| inner);
        self.ballot_argument(self.get(EXEC)).is_some_and(|exec| exec == mask || exec == plain)
    }

    pub(super) fn and(&mut self, a: Value, b: Value) -> Value {
        self.logic(Int::And, &[a, b])
    }

    pub(super) fn not(&mut self, mask: Value) -> Value {
        let all = self.constant(Type::B1, 1);
        match self.function.matches(mask, Int::Xor) {
            Some([inner, other]) if other == all => inner,
            _ => self.logic(Int::Xor, &[mask, all]),
        }
    }

    pub(super) fn ballot(&mut self, mask: Value) -> Value {
        match self.function[mask].op {
            Op::Wave(Kind::Const(bit)) => self.constant(self.pairing.mask_type(), bit.wrapping_neg()),
            Op::Wave(Kind::LaneBits) => self.function[mask].args[0],
            _ => self.pure(Op::Wave(Kind::Ballot), self.pairing.mask_type(), &[mask]),
        }
    }

    pub(super) fn ballot_argument(&self, word: Value) -> Option<Value> {
        (self.function[word].op == Op::Wave(Kind::Ballot)).then(|| self.function[word].args[0])
    }

    /// Whether the lane bits of a scalar cost nothing.
    pub(super) fn is_mask(&self, word: Value) -> bool {
        let node = &self.function[word];
        let is_full_or_empty = self.function.constant(word).is_some_and(|bits| bits == 0 || bits == node.ty.ones());
        is_full_or_empty || matches!(node.op, Op::Undefined | Op::Wave(Kind::Ballot))
    }

    /// Whether a scalar is a mask that came from EXEC, as opposed to a flag that is all ones or all zeros.
    pub(super) fn is_lane_mask(&mut self, word: Value) -> bool {
        let Some(mask) = self.ballot_argument(word) else { return false };
        let outside_launch = self.function.formulas.forget_from(self.fact(mask), 1) != Formula::TRUE;
        let complement = self.function.formulas.not(self.fact(mask));
        outside_launch || self.function.formulas.forget_from(complement, 1) != Formula::TRUE
    }

    /// In wave64, a single dword gives the bits of both halves of the wave.
    pub(super) fn lane_bits(&mut self, word: Value) -> Value {
        self.lane_bits_within(word, MAX_DEPTH)
    }

    fn lane_bits_within(&mut self, word: Value, depth: u32) -> Value {
        let (args, ty) = (self.function[word].args.clone(), self.function[word].ty);
        match self.function[word].op {
            Op::Wave(Kind::Ballot) => args[0],
            Op::Wave(Kind::Const(bits)) if bits == ty.ones() => self.constant(Type::B1, 1),
            Op::Wave(Kind::Const(0)) | Op::Undefined => self.constant(Type::B1, 0),
            Op::Wave(Kind::Int(int @ (Int::And | Int::Or | Int::Xor))) if depth > 0 => {
                let bits = [args[0], args[1]].map(|arg| self.lane_bits_within(arg, depth - 1));
                self.logic(int, &bits)
            }
            _ if ty != self.pairing.mask_type() => {
                let twice = self.per_lane(Int::Pack, Type::B64, &[word, word]);
                self.pure(Op::Wave(Kind::LaneBits), Type::B1, &[twice])
            }
            _ => self.pure(Op::Wave(Kind::LaneBits), Type::B1, &[word]),
        }
    }

    pub(super) fn is_occupied(&mut self, mask: Value) -> bool {
        let (fact, launched) = (self.fact(mask), self.fact(Function::LAUNCHED));
        self.occupied.iter().chain([&launched]).any(|&known| self.function.formulas.implies(known, fact))
    }

    pub(super) fn assume_occupied(&mut self, mask: Value) {
        if self.occupied.len() == MAX_OCCUPIED {
            self.occupied.remove(0);
        }
        self.occupied.push(self.fact(mask));
    }

    pub(super) fn learn_from_branch(&mut self, predecessor: usize) {
        if let Exit::Branch { condition, taken, .. } = self.function.blocks[predecessor].exit
            && taken == self.block
            && self.function[condition].op == Op::Any
        {
            self.assume_occupied(self.function[condition].args[0]);
        }
    }

    pub(super) fn any(&mut self, mask: Value) -> Value {
        if self.fact(mask) == Formula::FALSE || self.is_occupied(mask) {
            return self.constant(Type::B1, (self.fact(mask) != Formula::FALSE).into());
        }
        let exec = self.exec();
        let value = if self.fact(mask) != self.fact(exec) && self.implies(mask, exec) {
            let args = [mask, self.within(mask, exec, MAX_DEPTH), self.any(exec), exec];
            self.pure(Op::Any, Type::B1, &args)
        } else {
            self.pure(Op::Any, Type::B1, &[mask])
        };
        if value.index() + 1 == self.function.nodes.len() {
            let fact = self.function.formulas.or(self.fact(mask), self.fact(value));
            self.set_fact(value, fact);
        }
        value
    }

    pub(super) fn within_exec(&mut self, mask: Value) -> Value {
        let exec = self.exec();
        self.within(mask, exec, MAX_DEPTH)
    }

    /// A mask that equals `mask` in the lanes of `lanes`, without the parts that those lanes decide.
    fn within(&mut self, mask: Value, lanes: Value, depth: u32) -> Value {
        if self.implies(lanes, mask) || self.excludes(lanes, mask) {
            let holds = self.implies(lanes, mask);
            return self.constant(Type::B1, holds.into());
        }
        match self.function[mask].op {
            Op::Wave(Kind::Int(int @ (Int::And | Int::Or | Int::Xor))) if depth > 0 => {
                let parts = [0, 1].map(|at| self.within(self.function[mask].args[at], lanes, depth - 1));
                self.logic(int, &parts)
            }
            _ => mask,
        }
    }
}
