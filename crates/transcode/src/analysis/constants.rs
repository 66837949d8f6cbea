//! Follows constants through the scalar registers: buffer descriptors, and addresses that come from the PC.

use smallvec::SmallVec;
use waveport_isa::{Field, Operand};
use waveport_lift::ir::{self, Flow, Lifted};

use super::program::Node;
use super::source_object::SourceObject;
use crate::graph::State;
use crate::instruction::{Facts, Kind, Unit};
use crate::registers::{self, SCC, SGPRS, Scalars, members, scalar_index, scalar_run};

/// Where the object is imagined to be loaded.
const BASE: u64 = 0x7f00_0000_0000;

#[derive(Clone)]
pub struct Constants {
    known: Scalars,
    values: [u32; 128],
    /// The registers that may hold a part of an address from the PC. A known value counts from [`BASE`].
    addresses: Scalars,
    /// Those that hold a part of a return address on every path.
    return_addresses: Scalars,
}

/// What is found out about one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Unknown,
    /// It computes a part of an address from the PC.
    Address,
    /// Its branch is always or never taken.
    Condition(bool),
    /// It jumps to this address.
    Target(u64),
    /// It jumps to one of several addresses that the kernel has computed, or to one that was spilled.
    SomeTarget,
    /// It jumps to a return address.
    ReturnAddress,
    /// It computes something from a return address, which lies in the output and not in the source.
    UsesReturnAddress,
}

type Values = SmallVec<[Option<u64>; 16]>;

impl Default for Constants {
    fn default() -> Self {
        Self { known: 0, values: [0; 128], addresses: 0, return_addresses: 0 }
    }
}

impl State for Constants {
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.known, self.addresses, self.return_addresses);
        self.known &= other.known & !(self.addresses ^ other.addresses);
        for index in members(self.known) {
            self.known ^= Scalars::from(self.values[usize::from(index)] != other.values[usize::from(index)]) << index;
        }
        self.addresses |= other.addresses;
        self.return_addresses &= other.return_addresses;
        before != (self.known, self.addresses, self.return_addresses)
    }
}

impl Constants {
    /// `entry` is the meaning of the kernel's start.
    pub fn at_entry(entry: &Lifted, source: &SourceObject<'_>) -> Self {
        let mut constants = Self::default();
        constants.write(entry, &constants.evaluate(entry, 0, source));
        constants
    }

    /// The value of a register, unless it depends on where the code is loaded.
    pub fn register(&self, index: u16) -> Option<u32> {
        ((self.known & !self.addresses) >> index & 1 != 0).then(|| self.values[usize::from(index)])
    }

    /// The value of a 32-bit scalar operand.
    pub fn operand(&self, operand: Operand) -> Option<u32> {
        match operand {
            Operand::InlineInt(value) => Some(value as u32),
            Operand::Literal(value) => Some(value),
            registers::NULL => Some(0),
            _ => self.register(scalar_run(operand)?.0),
        }
    }

    /// What a scalar instruction writes to a register, if that is known.
    pub fn result(&self, facts: &Facts, register: ir::Reg, source: &SourceObject<'_>) -> Option<u64> {
        let write = facts.lifted.ops.iter().find(|op| op.kind == ir::Kind::Write(register))?;
        self.evaluate(&facts.lifted, 0, source)[write.args[0].index()]
    }

    #[inline]
    pub fn step(&mut self, node: &Node, source: &SourceObject<'_>) -> Outcome {
        let facts = &*node.facts;
        if facts.scalar_writes == 0 && facts.unit != Unit::Scalar {
            return Outcome::Unknown;
        }
        let (reads, writes) = (facts.scalar_reads, facts.scalar_writes);
        let is_from_pc = reads & self.addresses != 0 || facts.kind == Kind::GetPc;
        let is_scalar = facts.unit == Unit::Scalar;
        let is_foldable = reads & !self.known == 0 && (is_scalar || is_from_pc && facts.unit == Unit::ScalarMemory);
        let values = if is_foldable { self.evaluate(&facts.lifted, node.address, source) } else { Values::new() };
        let outcome = self.outcome(facts, &values, is_from_pc);

        let moves = |set: Scalars| facts.kind == Kind::ScalarMove && reads != 0 && reads & !set == 0;
        let is_return_address = facts.kind == Kind::Call || moves(self.return_addresses);
        let may_pass_address = matches!(facts.kind, Kind::ScalarMove | Kind::ScalarSelect) && is_from_pc;
        self.known &= !writes & if facts.indexes_scalars { !SGPRS } else { Scalars::MAX };
        self.return_addresses = self.return_addresses & !writes | if is_return_address { writes } else { 0 };
        self.addresses &= !writes;
        if facts.kind != Kind::Call {
            self.write(&facts.lifted, &values);
        }
        if may_pass_address || facts.kind == Kind::ReadLane {
            self.addresses |= writes;
        } else if is_from_pc {
            self.addresses |= writes & self.known;
        }
        outcome
    }

    fn outcome(&self, facts: &Facts, values: &Values, is_from_pc: bool) -> Outcome {
        let value = |value: ir::Value| values.get(value.index()).copied().flatten();
        let reads = facts.scalar_reads;
        match facts.lifted.flow {
            Flow::Branch { condition, .. } if !is_from_pc => {
                value(condition).map_or(Outcome::Unknown, |holds| Outcome::Condition(holds != 0))
            }
            Flow::Indirect { target, .. } => match value(target).and_then(|it| it.checked_sub(BASE)) {
                Some(target) => Outcome::Target(target),
                None if reads & !self.return_addresses == 0 => Outcome::ReturnAddress,
                None if reads & !self.addresses == 0 => Outcome::SomeTarget,
                None => Outcome::Unknown,
            },
            _ if facts.unit != Unit::Scalar && facts.unit != Unit::ScalarMemory => Outcome::Unknown,
            _ if reads & self.return_addresses != 0 && facts.kind != Kind::ScalarMove => Outcome::UsesReturnAddress,
            Flow::Next if is_from_pc && facts.unit == Unit::Scalar && !values.is_empty() => {
                let is_pure = facts.scalar_writes != 0 && facts.scalar_writes & !(SGPRS | SCC | registers::VCC) == 0;
                if is_pure { Outcome::Address } else { Outcome::Unknown }
            }
            _ => Outcome::Unknown,
        }
    }

    /// After an instruction: the address whose high half it has just written, with a carry or from the GOT.
    pub fn completed_address(&self, facts: &Facts) -> Option<u64> {
        let may_complete = facts.scalar_reads & SCC != 0 || facts.unit == Unit::ScalarMemory;
        if !may_complete || facts.scalar_writes & self.addresses == 0 {
            return None;
        }
        let low = usize::from(scalar_run(facts.inst.operand(Field::Sdst)?)?.0 & !1);
        let address = u64::from(self.values[low]) | u64::from(self.values[low + 1]) << 32;
        address.checked_sub(BASE).filter(|_| (self.known & self.addresses) >> low & 3 == 3)
    }

    fn evaluate(&self, lifted: &Lifted, address: u64, source: &SourceObject<'_>) -> Values {
        let mut values = Values::new();
        for op in &lifted.ops {
            let arg = |position: usize| op.args.get(position).map_or(Some(0), |arg| values[arg.index()]);
            let value = || match op.kind {
                ir::Kind::Const(value) => Some(value),
                ir::Kind::Address(offset) => Some(BASE.wrapping_add(address).wrapping_add(offset)),
                ir::Kind::Read(register) => {
                    let index = scalar_index(register).filter(|index| self.known >> index & 1 != 0)?;
                    Some(self.values[usize::from(index)].into())
                }
                ir::Kind::Int(int) => {
                    Some(int.evaluate(op.ty, lifted.ops[op.args[0].index()].ty, [arg(0)?, arg(1)?, arg(2)?]))
                }
                ir::Kind::Load(access) if access.bytes == 8 => {
                    Some(BASE + source.code_in_got(arg(1)?.checked_sub(BASE)?)?)
                }
                ir::Kind::Part(part) => Some(arg(0)? >> (32 * part) & 0xffff_ffff),
                _ => None,
            };
            let value = value();
            values.push(value);
        }
        values
    }

    fn write(&mut self, lifted: &Lifted, values: &Values) {
        for op in lifted.ops.iter().take(values.len()) {
            if let ir::Kind::Write(register) = op.kind
                && let (Some(index), Some(value)) = (scalar_index(register), values[op.args[0].index()])
            {
                self.known |= 1 << index;
                self.values[usize::from(index)] = value as u32;
            }
        }
    }
}
