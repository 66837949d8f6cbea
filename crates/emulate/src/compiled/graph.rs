//! Holds the values that a block computes, as a graph in which equal computations are one node.
//!
//! A node is a scalar, or one host vector of lanes: a *chunk*. A value that is the same in all lanes is one node for
//! all chunks, so it is computed once.

use rustc_hash::FxHashMap;
use waveport_lift::ir::{Int, Predicate, Type};

use super::HostCode;
use super::x86::{self, Opcode};
use crate::registers::Aligned;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

impl Id {
    pub const NONE: Self = Self(u32::MAX);
}

/// A place in memory, as a number of bytes from the start of one of these arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Slots(u32),
    Rows(u32),
    Workspace(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// With the opcode of `op register, other`, whose bits 3 to 5 also select the form with a constant.
    Arithmetic(u8),
    Mul,
    /// With the opcode for a variable amount, and the further part of that for a constant one.
    Shift(Opcode, u8),
    /// With the last byte of the opcode.
    Count(u8),
    /// With a condition code.
    Compare(u8),
    Select,
}

/// A condition on each lane of one or two chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equal,
    Greater,
    /// This and `Bits` are only for AVX-512.
    Below,
    /// The low bits of a scalar.
    Bits,
    /// With the predicate of `vcmpps`.
    Float(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(u64),
    /// What a cell holds at the start, or after the call with this number.
    Contents(Cell, u32),
    /// What the effect with this number has loaded.
    Loaded(u32),
    /// With whether it has 64 bits.
    Scalar(Scalar, bool),
    /// A chunk's first lane.
    First,
    /// The scalar of a test's results.
    Ballot(Test),
    Splat,
    SplatConstant(u32),
    /// A constant with a value for each lane, by its position in the graph's tables.
    Table(u32),
    Unary(Opcode, Option<u8>),
    Binary(Opcode, Option<u8>),
    /// With the further part of the opcode, and the amount.
    ShiftBy(Opcode, u8, u8),
    /// Any instruction that overwrites its third operand.
    Fma(Opcode),
    FromHalf,
    /// With the rounding of `vcvtps2ph`.
    ToHalf(u8),
    /// The test's operands come first.
    Select(Test),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub args: [Id; 4],
}

#[derive(Clone, Copy)]
pub struct Condition {
    test: Test,
    args: [Id; 2],
    is_inverted: bool,
}

pub struct Graph {
    pub host: HostCode,
    pub nodes: Vec<Node>,
    pub tables: Vec<Aligned>,
    known: FxHashMap<Node, Id>,
}

impl Op {
    pub fn is_vector(self) -> bool {
        !matches!(self, Op::Constant(_) | Op::Scalar(..) | Op::First | Op::Ballot(_) | Op::Contents(Cell::Slots(_), _))
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self { is_inverted: !self.is_inverted, ..self }
    }
}

pub fn test(test: Test, a: Id, b: Id) -> Condition {
    Condition { test, args: [a, b], is_inverted: false }
}

impl Graph {
    pub fn new(host: HostCode) -> Self {
        Self { host, nodes: Vec::new(), tables: Vec::new(), known: FxHashMap::default() }
    }

    pub fn add(&mut self, op: Op, args: &[Id]) -> Id {
        let node = Node { op, args: std::array::from_fn(|at| args.get(at).copied().unwrap_or(Id::NONE)) };
        *self.known.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Id(self.nodes.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, value: u64) -> Id {
        self.add(Op::Constant(value), &[])
    }

    pub fn lanes(&mut self, value: u32) -> Id {
        self.add(Op::SplatConstant(value), &[])
    }

    pub fn table(&mut self, lanes: impl Iterator<Item = u32>) -> Id {
        let mut table = Aligned::ZERO;
        table.0.iter_mut().zip(lanes).for_each(|(lane, value)| *lane = value);
        let position = self.tables.iter().position(|known| known.0 == table.0).unwrap_or_else(|| {
            self.tables.push(table);
            self.tables.len() - 1
        });
        self.add(Op::Table(position as u32), &[])
    }

    pub fn splat(&mut self, scalar: Id) -> Id {
        match self.value(scalar) {
            Some(value) => self.lanes(value as u32),
            None => self.add(Op::Splat, &[scalar]),
        }
    }

    /// That of a constant, or of each of its lanes.
    pub fn value(&self, id: Id) -> Option<u64> {
        match self.nodes[id.0 as usize].op {
            Op::Constant(value) => Some(value),
            Op::SplatConstant(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The operand that is the result, if a constant makes one so.
    fn identity(&self, op: Int, ty: Type, a: Id, b: Id) -> Option<Id> {
        let of = |constant: Id, other: Id| match (op, self.value(constant)?) {
            (Int::Add | Int::Or | Int::Xor, 0) | (Int::Mul, 1) => Some(other),
            (Int::And | Int::Mul, 0) => Some(constant),
            (Int::And, ones) if ones == ty.ones() => Some(other),
            (Int::Sub | Int::ShiftLeft | Int::ShiftRight | Int::ShiftRightSigned, 0) if constant == b => Some(other),
            (Int::ShiftLeft | Int::ShiftRight | Int::ShiftRightSigned, 0) => Some(constant),
            _ => None,
        };
        of(b, a).or_else(|| of(a, b))
    }

    /// As [`Int::evaluate`]. `None` if the host has no short code for it.
    pub fn scalar(&mut self, op: Int, ty: Type, from: Type, args: [Id; 3]) -> Option<Id> {
        use Int::*;
        let [a, b, c] = args;
        if let [Some(a), Some(b), Some(c)] = args.map(|arg| self.value(arg)) {
            return Some(self.constant(op.evaluate(ty, from, [a, b, c])));
        }
        if let Some(same) = self.identity(op, ty, a, b) {
            return Some(same);
        }
        let (is_wide, is_short) = (ty == Type::B64, ty < Type::B32);
        let kind = match op {
            Add => Scalar::Arithmetic(0x03),
            Or => Scalar::Arithmetic(0x0b),
            And => Scalar::Arithmetic(0x23),
            Sub => Scalar::Arithmetic(0x2b),
            Xor => Scalar::Arithmetic(0x33),
            Mul => Scalar::Mul,
            ShiftLeft if !is_short => Scalar::Shift(x86::SHLX, 4),
            ShiftRight if !is_short => Scalar::Shift(x86::SHRX, 5),
            ShiftRightSigned if !is_short => Scalar::Shift(x86::SARX, 7),
            CountOnes | TrailingZeros | LeadingZeros if ty == from && !is_short => {
                let code = if op == CountOnes { 0xb8 } else { 0xbc + u8::from(op == LeadingZeros) };
                return Some(self.add(Op::Scalar(Scalar::Count(code), is_wide), &[a]));
            }
            Compare(predicate) => {
                let code = match predicate {
                    Predicate::Equal => 4,
                    Predicate::NotEqual => 5,
                    Predicate::LessUnsigned => 2,
                    Predicate::AtMostUnsigned => 6,
                    Predicate::LessSigned if from >= Type::B32 => 12,
                    Predicate::AtMostSigned if from >= Type::B32 => 14,
                    _ => return None,
                };
                return Some(self.add(Op::Scalar(Scalar::Compare(code), from == Type::B64), &[a, b]));
            }
            Select => {
                return Some(match self.value(a) {
                    Some(holds) => {
                        if holds != 0 {
                            b
                        } else {
                            c
                        }
                    }
                    None => self.add(Op::Scalar(Scalar::Select, true), &args),
                });
            }
            _ => return self.composed_scalar(op, ty, from, args),
        };
        let result = self.add(Op::Scalar(kind, is_wide), &[a, b]);
        Some(if is_short && matches!(op, Add | Sub | Mul) { self.wide(And, result, ty.ones()) } else { result })
    }

    fn composed_scalar(&mut self, op: Int, ty: Type, from: Type, [a, b, _]: [Id; 3]) -> Option<Id> {
        use Int::*;
        let signed = |graph: &mut Self, value| {
            let high = graph.wide(ShiftLeft, value, (64 - from.bits()).into());
            graph.wide(ShiftRightSigned, high, (64 - from.bits()).into())
        };
        let result = match op {
            ZeroExtend | Truncate => a,
            SignExtend => signed(self, a),
            High => return Some(self.wide(ShiftRight, a, ty.bits().into())),
            Pack => {
                let high = self.wide(ShiftLeft, b, from.bits().into());
                return Some(self.wide_of(Or, a, high));
            }
            MulHighUnsigned | MulHighSigned => {
                let [a, b] = [a, b].map(|value| if op == MulHighSigned { signed(self, value) } else { value });
                let product = self.wide_of(Mul, a, b);
                return Some(self.wide(ShiftRight, product, 32));
            }
            MinUnsigned | MaxUnsigned | MinSigned | MaxSigned => {
                let less =
                    if matches!(op, MinSigned | MaxSigned) { Predicate::LessSigned } else { Predicate::LessUnsigned };
                let is_less = self.scalar(Compare(less), Type::B1, from, [a, b, b])?;
                return self.scalar(
                    Select,
                    ty,
                    Type::B1,
                    if matches!(op, MinUnsigned | MinSigned) { [is_less, a, b] } else { [is_less, b, a] },
                );
            }
            _ => return None,
        };
        Some(if ty == Type::B32 { self.low_dword(result) } else { self.wide(And, result, ty.ones()) })
    }

    pub fn low_dword(&mut self, scalar: Id) -> Id {
        let ones = self.constant(u32::MAX.into());
        match self.value(scalar) {
            Some(value) => self.constant((value as u32).into()),
            None => self.add(Op::Scalar(Scalar::Arithmetic(0x23), false), &[scalar, ones]),
        }
    }

    /// An operation that the host has, on 64 bits and a constant.
    pub fn wide(&mut self, op: Int, a: Id, b: u64) -> Id {
        let b = self.constant(b);
        self.wide_of(op, a, b)
    }

    pub fn wide_of(&mut self, op: Int, a: Id, b: Id) -> Id {
        self.scalar(op, Type::B64, Type::B64, [a, b, b]).expect("the host has it")
    }

    /// An operation that the host has, on the dwords of two chunks. A shift by 32 or more shifts all bits out.
    pub fn dwords(&mut self, op: Int, a: Id, b: Id) -> Id {
        use Int::*;
        let is_shift = matches!(op, ShiftLeft | ShiftRight | ShiftRightSigned);
        let amount = self.value(b).filter(|_| is_shift);
        match (self.value(a), self.value(b)) {
            _ if op != ShiftRightSigned && amount >= Some(32) => return self.lanes(0),
            (Some(a), Some(b)) if amount < Some(32) => {
                return self.lanes(op.evaluate(Type::B32, Type::B32, [a, b, 0]) as u32);
            }
            _ => {}
        }
        let (opcode, by_constant) = match op {
            Add => (x86::ADD, 0),
            Sub => (x86::SUB, 0),
            Mul => (x86::MUL, 0),
            And => (x86::AND, 0),
            Or => (x86::OR, 0),
            Xor => (x86::XOR, 0),
            ShiftLeft => (x86::SHIFT_LEFT, 6),
            ShiftRight => (x86::SHIFT_RIGHT, 2),
            ShiftRightSigned => (x86::SHIFT_RIGHT_SIGNED, 4),
            MinUnsigned => (x86::MIN_UNSIGNED, 0),
            MinSigned => (x86::MIN_SIGNED, 0),
            MaxUnsigned => (x86::MAX_UNSIGNED, 0),
            MaxSigned => (x86::MAX_SIGNED, 0),
            _ => unreachable!("the host has no {op:?}"),
        };
        self.identity(op, Type::B32, a, b).unwrap_or_else(|| match amount {
            Some(amount) => self.add(Op::ShiftBy(x86::SHIFT_DWORDS, by_constant, amount.min(32) as u8), &[a]),
            None => self.binary(opcode, a, b),
        })
    }

    /// The same with a constant.
    pub fn with(&mut self, op: Int, a: Id, b: u32) -> Id {
        let b = self.lanes(b);
        self.dwords(op, a, b)
    }

    pub fn binary(&mut self, opcode: Opcode, a: Id, b: Id) -> Id {
        self.add(Op::Binary(opcode, None), &[a, b])
    }

    /// Whether `a` is less than `b`, without signs.
    pub fn below(&mut self, a: Id, b: Id) -> Condition {
        if self.host == HostCode::Avx512 {
            return test(Test::Below, a, b);
        }
        let larger = self.dwords(Int::MaxUnsigned, a, b);
        !test(Test::Equal, larger, a)
    }

    /// The condition that a scalar mask stands for in one chunk.
    pub fn bits(&mut self, mask: Id, chunk: u32) -> Condition {
        let bits = self.wide(Int::ShiftRight, mask, (chunk * self.host.lanes()).into());
        if self.host == HostCode::Avx512 || self.value(bits).is_some_and(|it| matches!(it as u8, 0 | 255)) {
            return test(Test::Bits, bits, Id::NONE);
        }
        let (all, own) = (self.splat(bits), self.table((0..self.host.lanes()).map(|lane| 1 << lane)));
        test(Test::Equal, self.dwords(Int::And, all, own), own)
    }

    /// Whether it holds in all lanes or in none, if that is known.
    fn outcome(&self, Condition { test, args: [a, b], is_inverted }: Condition) -> Option<bool> {
        let holds = match test {
            Test::Bits => {
                Some(self.value(a)? & self.host.all_lanes()).filter(|&it| it == 0 || it == self.host.all_lanes())? != 0
            }
            Test::Equal if a == b => true,
            Test::Below if a == b || self.value(b) == Some(0) => false,
            _ => return None,
        };
        Some(holds != is_inverted)
    }

    pub fn select(&mut self, condition: Condition, if_true: Id, if_false: Id) -> Id {
        let Condition { test, args: [a, b], is_inverted } = condition;
        match self.outcome(condition) {
            Some(holds) => {
                if holds {
                    if_true
                } else {
                    if_false
                }
            }
            None if if_true == if_false => if_true,
            None if is_inverted => self.add(Op::Select(test), &[a, b, if_false, if_true]),
            None => self.add(Op::Select(test), &[a, b, if_true, if_false]),
        }
    }

    /// The mask of a condition for each chunk.
    pub fn ballot(&mut self, conditions: &[Condition]) -> Id {
        let (lanes, all) = (self.host.lanes(), self.host.all_lanes());
        let (mut mask, mut inverted) = (self.constant(0), 0);
        for (chunk, &condition) in (0..).zip(conditions) {
            let bits = match self.outcome(Condition { is_inverted: false, ..condition }) {
                Some(holds) => self.constant(if holds { all } else { 0 }),
                None => self.add(Op::Ballot(condition.test), &condition.args),
            };
            let bits = self.wide(Int::ShiftLeft, bits, (chunk * lanes).into());
            mask = self.wide_of(Int::Or, mask, bits);
            inverted |= if condition.is_inverted { all << (chunk * lanes) } else { 0 };
        }
        self.wide(Int::Xor, mask, inverted)
    }
}
