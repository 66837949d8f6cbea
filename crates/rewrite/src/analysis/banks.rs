//! Tracks which bank of 256 VGPRs each operand slot selects at each instruction, as set by `s_set_vgpr_msb`.

use std::ops::Range;

use super::effects::VectorOperand;
use super::graph::{Graph, Kind, Root};
use crate::code::Code;
use crate::encode::sopp;

pub const BANK_SIZE: u16 = 256;
const MODE_REGISTER: u32 = 1;
/// Where the MODE register keeps the banks.
const BANK_BITS: Range<u32> = 12..20;

/// The slots of an instruction's operands. LDS instructions have the address, both data and the result in this order.
pub const FIRST: u8 = 0;
pub const SECOND: u8 = 1;
pub const THIRD: u8 = 2;
pub const DESTINATION: u8 = 3;

/// Two bits for each slot, as in `s_set_vgpr_msb`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode(pub u8);

impl Mode {
    /// The register that the low 8 bits of an operand name in this slot.
    pub fn register(self, slot: u8, field: u32) -> u16 {
        u16::from(self.0 >> (2 * slot) & 3) * BANK_SIZE + u16::from(field as u8)
    }

    pub fn selecting(self, slot: u8, register: u16) -> Self {
        Self(self.0 & !(3 << (2 * slot)) | ((register / BANK_SIZE) as u8 & 3) << (2 * slot))
    }
}

/// Consecutive VGPRs.
#[derive(Clone, Debug)]
pub struct Tuple {
    pub registers: Range<u16>,
    /// Otherwise the numbers are those within some bank.
    pub is_placed: bool,
}

impl Tuple {
    pub fn new(first: u16, count: u16) -> Self {
        Self { registers: first..first + count, is_placed: true }
    }

    pub fn of(operand: &VectorOperand, mode: Option<Mode>) -> Self {
        let base = operand.slot.map_or(0, |slot| mode.unwrap_or_default().register(slot, 0));
        let registers = base + operand.registers.start..base + operand.registers.end;
        Self { registers, is_placed: mode.is_some() || operand.slot.is_none() }
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let (a, b) = (&self.registers, &other.registers);
        if self.is_placed && other.is_placed {
            return a.start < b.end && b.start < a.end;
        }
        let holds = |range: &Range<u16>, register: u16| {
            usize::from(register.wrapping_sub(range.start) % BANK_SIZE) < range.len()
        };
        holds(a, b.start) || holds(b, a.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    To(Mode),
    /// MODE is written from a register. The field that it names may or may not have the banks.
    Unknown {
        names_banks: bool,
    },
}

impl Change {
    /// `literal` gives the word after `word`.
    #[inline]
    pub fn of(word: u32, literal: impl FnOnce() -> u32) -> Option<Self> {
        match word >> 16 {
            sopp::SET_BANKS => Some(Self::To(Mode(word as u8))),
            // Whatever field it names, it takes the banks from its constant.
            sopp::SET_REGISTER_CONSTANT if word & 63 == MODE_REGISTER => {
                Some(Self::To(Mode(((literal() >> BANK_BITS.start) as u8).rotate_right(2))))
            }
            upper if upper & !0x7f == sopp::SET_REGISTER && word & 63 == MODE_REGISTER => {
                let (offset, width) = (word >> 6 & 31, (word >> 11 & 31) + 1);
                Some(Self::Unknown { names_banks: offset < BANK_BITS.end && BANK_BITS.start < offset + width })
            }
            _ => None,
        }
    }

    pub fn mode(self) -> Option<Mode> {
        if let Self::To(mode) = self { Some(mode) } else { None }
    }

    pub fn may_select_a_bank(self) -> bool {
        self != Self::To(Mode(0)) && self != Self::Unknown { names_banks: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unreached,
    Known(Mode),
    Unknown,
}

/// The mode before each node of a graph.
pub struct Modes(Vec<State>);

impl Modes {
    pub fn new(code: Code<'_>, graph: &Graph) -> Self {
        if graph.jumps_anywhere {
            return Self(Vec::new());
        }
        let start = |root| if root == Root::Function { State::Known(Mode(0)) } else { State::Unknown };
        let after = |index: usize, before| {
            let node = &graph.nodes[index];
            match Change::of(code.word(node.address), || code.word(node.address + 4)) {
                _ if matches!(node.kind, Kind::Call | Kind::Undecodable) => State::Unknown,
                Some(change) => change.mode().map_or(State::Unknown, State::Known),
                None => before,
            }
        };
        let join = |a, b| match (a, b) {
            (State::Unreached, other) | (other, State::Unreached) => other,
            _ if a == b => a,
            _ => State::Unknown,
        };
        Self(graph.forward(State::Unreached, start, after, join))
    }

    pub fn at(&self, graph: &Graph, address: u64) -> Option<Mode> {
        if let State::Known(mode) = *self.0.get(graph.index_of(address)?)? { Some(mode) } else { None }
    }
}
