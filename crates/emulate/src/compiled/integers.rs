//! Builds the IR's integer operations on one chunk of lanes, from the host's operations on dwords.

use waveport_lift::ir::Int::{self, *};
use waveport_lift::ir::{Predicate, Type};

use super::graph::{Condition, Graph, Id, Op, Test, test};
use super::x86;

/// The low and the high dword. A narrower value is zero-extended.
pub type Pair = [Id; 2];

impl Graph {
    /// As [`Int::evaluate`], for all but comparisons and operations on masks. `None` if it is left to the interpreter.
    pub fn integer(&mut self, op: Int, ty: Type, from: Type, [a, b, c]: [Pair; 3]) -> Option<Pair> {
        let zero = self.lanes(0);
        Some(match (op, ty) {
            (SignExtend, Type::B64) => {
                let low = self.signed(a[0], from);
                [low, self.with(ShiftRightSigned, low, 31)]
            }
            (_, Type::B64) => self.long(op, a, b)?,
            _ if from == Type::B64 && op != Truncate => return None,
            _ => {
                let low = self.short(op, ty, from, [a[0], b[0], c[0]])?;
                let is_clean = matches!(op, And | Or | Xor | ShiftRight | MinUnsigned | MaxUnsigned | High);
                [if is_clean { low } else { self.with(And, low, ty.ones() as u32) }, zero]
            }
        })
    }

    fn signed(&mut self, value: Id, ty: Type) -> Id {
        let high = self.with(ShiftLeft, value, 32 - ty.bits());
        self.with(ShiftRightSigned, high, 32 - ty.bits())
    }

    /// The result may have bits above those of its type.
    fn short(&mut self, op: Int, ty: Type, from: Type, [a, b, c]: [Id; 3]) -> Option<Id> {
        Some(match op {
            Add | Sub | Mul | And | Or | Xor | MinUnsigned | MaxUnsigned => self.dwords(op, a, b),
            MinSigned | MaxSigned => {
                let [a, b] = [a, b].map(|value| self.signed(value, from));
                self.dwords(op, a, b)
            }
            ShiftLeft | ShiftRight | ShiftRightSigned => {
                let (a, amount) =
                    (if op == ShiftRightSigned { self.signed(a, from) } else { a }, self.with(And, b, ty.bits() - 1));
                self.dwords(op, a, amount)
            }
            MulHighUnsigned | MulHighSigned => self.high_product(a, b, op == MulHighSigned),
            FunnelRight => {
                let amount = self.with(And, c, 31);
                self.funnel(ShiftRight, b, a, amount)
            }
            SaturatingAddUnsigned => {
                let room = self.with(Xor, a, ty.ones() as u32);
                let added = self.dwords(MinUnsigned, room, b);
                self.dwords(Add, a, added)
            }
            SaturatingSubUnsigned => {
                let larger = self.dwords(MaxUnsigned, a, b);
                self.dwords(Sub, larger, b)
            }
            CountOnes => {
                let sums = [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)].into_iter().fold(
                    a,
                    |sums, (shift, mask)| {
                        let upper = self.with(ShiftRight, sums, shift);
                        let [low, high] = [sums, upper].map(|part| self.with(And, part, mask));
                        self.dwords(Add, low, high)
                    },
                );
                let total = self.with(Mul, sums, 0x0101_0101);
                self.with(ShiftRight, total, 24)
            }
            PermuteBytes => {
                let selectors = (self.value(c)? as u32).to_le_bytes();
                (0..4).zip(selectors).fold(self.lanes(0), |result, (place, selector)| {
                    let byte = self.chosen_byte([b, a], selector.into(), 8 * place);
                    self.dwords(Or, result, byte)
                })
            }
            ZeroExtend | Truncate => a,
            SignExtend => self.signed(a, from),
            High => self.with(ShiftRight, a, ty.bits()),
            Pack => {
                let high = self.with(ShiftLeft, b, from.bits());
                self.dwords(Or, a, high)
            }
            _ => return None,
        })
    }

    /// What a selector of `v_perm_b32` gives, in the byte that starts at bit `to`.
    fn chosen_byte(&mut self, bytes: Pair, selector: u32, to: u32) -> Id {
        let value = match selector {
            0..=7 => {
                let (dword, from) = (bytes[selector as usize / 4], selector % 4 * 8);
                if from < to { self.with(ShiftLeft, dword, to - from) } else { self.with(ShiftRight, dword, from - to) }
            }
            8..=11 => {
                let sign = self.with(ShiftLeft, bytes[(selector as usize - 8) / 2], 16 - selector % 2 * 16);
                self.with(ShiftRightSigned, sign, 31)
            }
            _ => self.lanes(if selector == 12 { 0 } else { u32::MAX }),
        };
        self.with(And, value, 0xff << to)
    }

    /// Shifts `value` by at most 32, and fills it from `other`.
    fn funnel(&mut self, shift: Int, value: Id, other: Id, amount: Id) -> Id {
        let width = self.lanes(32);
        let rest = self.dwords(Sub, width, amount);
        let own = self.dwords(shift, value, amount);
        let fill = self.dwords(if shift == ShiftLeft { ShiftRight } else { ShiftLeft }, other, rest);
        self.dwords(Or, own, fill)
    }

    fn high_product(&mut self, a: Id, b: Id, is_signed: bool) -> Id {
        const ODD_DWORDS: u8 = 0b11_01_11_01;
        let opcode = if is_signed { x86::MUL_EVEN_SIGNED } else { x86::MUL_EVEN_UNSIGNED };
        let [low, high] = [x86::UNPACK_LOW, x86::UNPACK_HIGH].map(|unpack| {
            let [a, b] = [a, b].map(|value| self.binary(unpack, value, value));
            self.binary(opcode, a, b)
        });
        self.add(Op::Binary(x86::SHUFFLE, Some(ODD_DWORDS)), &[low, high])
    }

    fn long(&mut self, op: Int, a: Pair, b: Pair) -> Option<Pair> {
        let zero = self.lanes(0);
        Some(match op {
            And | Or | Xor => [0, 1].map(|half| self.dwords(op, a[half], b[half])),
            Add | Sub => {
                let [low, high] = [0, 1].map(|half| self.dwords(op, a[half], b[half]));
                let carries = if op == Add { self.below(low, a[0]) } else { self.below(a[0], b[0]) };
                let carried = self.with(op, high, 1);
                [low, self.select(carries, carried, high)]
            }
            Mul => {
                let [low, first, second] = [(0, 0), (0, 1), (1, 0)].map(|(x, y)| self.dwords(Mul, a[x], b[y]));
                let (high, crossed) = (self.high_product(a[0], b[0], false), self.dwords(Add, first, second));
                [low, self.dwords(Add, high, crossed)]
            }
            ShiftLeft | ShiftRight | ShiftRightSigned => {
                // Bits move from `source` to `other`.
                let [source, other] = if op == ShiftLeft { a } else { [a[1], a[0]] };
                let (amount, far) = (self.with(And, b[0], 31), self.with(And, b[0], 32));
                let is_near = test(Test::Equal, far, zero);
                let shifted = self.dwords(op, source, amount);
                let filled = self.funnel(if op == ShiftLeft { op } else { ShiftRight }, other, source, amount);
                let emptied = if op == ShiftRightSigned { self.with(op, source, 31) } else { zero };
                let [source, other] = [self.select(is_near, shifted, emptied), self.select(is_near, filled, shifted)];
                if op == ShiftLeft { [source, other] } else { [other, source] }
            }
            _ => return None,
        })
    }

    pub fn compare(&mut self, predicate: Predicate, from: Type, a: Pair, b: Pair) -> Condition {
        use Predicate::*;
        match predicate {
            NotEqual => !self.compare(Equal, from, a, b),
            AtMostUnsigned => !self.compare(LessUnsigned, from, b, a),
            AtMostSigned => !self.compare(LessSigned, from, b, a),
            // The high dwords decide, unless they are equal.
            _ if from == Type::B64 => {
                let is_tied = test(Test::Equal, a[1], b[1]);
                let flip = if predicate == LessSigned { 1 << 31 } else { 0 };
                let [a, b] = [a, b].map(|[low, high]| {
                    let high = self.with(Xor, high, flip);
                    self.select(is_tied, low, high)
                });
                if predicate == Equal { test(Test::Equal, a, b) } else { self.below(a, b) }
            }
            Equal => test(Test::Equal, a[0], b[0]),
            LessUnsigned => self.below(a[0], b[0]),
            LessSigned => test(Test::Greater, self.signed(b[0], from), self.signed(a[0], from)),
        }
    }
}
