//! Defines the types of the generated tables. The generator checks the indices between tables.

use crate::dialect::Dialect;
use crate::print::{Access, Style, names};
use crate::{Field, FieldBits, Flag, ValueType};

/// All that records have in common apart from their opcode bits and names.
pub(crate) struct Shape {
    /// The bits that identify a record.
    pub mask: u128,
    /// In bytes, without a trailing literal.
    pub size: u8,
    flag_set: u16,
    /// How many of the first slots can make the instruction invalid or longer.
    checked: u8,
    slots: &'static [u16],
    steps: &'static [u16],
}

impl Shape {
    pub fn has(&self, flag: Flag) -> bool {
        FLAG_SETS[usize::from(self.flag_set)] >> flag as u8 & 1 != 0
    }

    pub fn slots(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().map(|&index| Slot::at(index))
    }

    pub fn checked_slots(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots().take(usize::from(self.checked))
    }

    pub fn steps(&self) -> impl Iterator<Item = &'static Step> + use<> {
        self.steps.iter().map(|&index| &STEPS[usize::from(index)])
    }
}

/// One operand's place in an instruction.
pub(crate) struct Slot {
    pub field: Field,
    pub reading: Reading,
    /// Most fields are one run of bits, which is kept here to save a look-up.
    first: Piece,
    others: &'static [Piece],
}

/// A run of bits: its position in the instruction, its width, and its position in the field.
#[derive(Clone, Copy)]
struct Piece(u8, u8, u8);

impl Piece {
    fn mask(&self) -> u64 {
        u64::MAX.unbounded_shr(64 - u32::from(self.1))
    }

    #[inline]
    fn extract(&self, bits: u128) -> u64 {
        ((bits >> self.0) as u64 & self.mask()) << self.2
    }
}

impl Slot {
    pub fn at(index: u16) -> &'static Self {
        &SLOTS[usize::from(index)]
    }

    #[inline]
    pub fn extract(&self, bits: u128) -> u64 {
        self.others.iter().fold(self.first.extract(bits), |value, piece| value | piece.extract(bits))
    }

    /// Replaces the field's bits. Bits of `value` that are not encoded are dropped.
    pub fn insert(&self, bits: u128, value: u64) -> u128 {
        self.others.iter().chain([&self.first]).fold(bits, |bits, piece| {
            bits & !(u128::from(piece.mask()) << piece.0) | u128::from(value >> piece.2 & piece.mask()) << piece.0
        })
    }

    pub fn lowest_piece(&self) -> FieldBits {
        let Piece(position, _, shift) =
            self.others.iter().fold(self.first, |lowest, &piece| if piece.2 < lowest.2 { piece } else { lowest });
        FieldBits { position, shift }
    }

    /// `None` for an immediate.
    pub fn kind(&self) -> Option<&'static Kind> {
        match self.reading {
            Reading::Value(kind) => Some(&KINDS[usize::from(kind)]),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// A register or constant of this kind.
    Value(u16),
    Unsigned,
    /// Two's complement of this width.
    Signed(u8),
    /// Of this width; the instruction is invalid if the top bit is set.
    NonNegative(u8),
    /// The cache policy of an atomic that returns a value, whose bit 0 is part of the opcode.
    ReturningPolicy,
    /// The first source field of a DPP8 instruction, which holds one of two markers.
    Dpp8Marker,
}

pub(crate) struct Kind {
    pub coding: Coding,
    /// 0 for a lane mask, whose width is the wave's.
    pub dwords: u8,
    pub value_type: Option<ValueType>,
    pub constants: Constants,
    classes: [u8; 4],
}

impl Kind {
    pub fn class(&self, register_mode: usize) -> &'static RegisterClass {
        &CLASSES[usize::from(self.classes[register_mode])]
    }
}

/// How a field's value names a register or constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coding {
    /// Scalars and constants below 256, then VGPRs; bit 9 turns a VGPR into an AGPR.
    Source,
    /// As `Source`, with AGPRs in place of VGPRs.
    AgprSource,
    /// A VGPR number; bit 9 turns it into an AGPR.
    Vector,
    Agpr,
    /// A VGPR number; bit 9 selects its high half.
    Half,
    HalfSource,
    /// One of the first 128 VGPRs; bit 7 selects its high half.
    ShortHalf,
    ShortHalfSource,
    /// The second destination of a dual instruction, whose parity is the opposite of the first's.
    DualDestination,
    /// As `Source`, with VGPRs first.
    SdwaSource,
    /// VCC, unless bit 7 says that the rest names a scalar register.
    SdwaMask,
    /// A literal that the instruction always has.
    Constant,
}

/// The constants that an operand may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Constants {
    Forbidden,
    InlineOnly,
    LiteralOnly,
    /// Any; from gfx11 on an inline constant fills both halves.
    Splat,
    Any,
}

pub(crate) struct RegisterClass {
    pub name: &'static str,
    pub members: u8,
}

/// The bits of `RegisterClass::members`.
pub(crate) mod member {
    pub const SGPR: u8 = 1;
    pub const M0: u8 = 2;
    pub const EXEC_LO: u8 = 4;
    pub const EXEC_HI: u8 = 8;
    pub const LDS: u8 = 16;
    pub const VGPR: u8 = 32;
    pub const AGPR: u8 = 64;
    /// Vector registers that start at an odd number.
    pub const ODD: u8 = 128;
}

/// Fixed text, then something that depends on the instruction.
pub(crate) struct Step {
    pub text: &'static str,
    pub write: Write,
}

/// The numbers are slots.
pub(crate) enum Write {
    Nothing,
    Vcc,
    DualMnemonic,
    Value(u16),
    /// A value and its `neg` and `abs` modifiers.
    FloatSource(u16, u16),
    /// As `FloatSource`, with `vcc` inside the modifiers.
    FloatSourceAndVcc(u16, u16),
    /// A value and its `sext` modifier.
    IntSource(u16, u16),
    Immediate(u16, Style),
    /// A list of instruction bits (`None` reads as 0), left out when all have the default.
    Bits(&'static str, bool, &'static [Option<u8>]),
    /// One of the four sources of an export, by position.
    ExportSource(u8),
}

const fn shape(
    mask: u128,
    size: u8,
    flag_set: u16,
    checked: u8,
    slots: &'static [u16],
    steps: &'static [u16],
) -> Shape {
    Shape { mask, size, flag_set, checked, slots, steps }
}

const fn slot(field: Field, reading: Reading, pieces: &'static [Piece]) -> Slot {
    match pieces {
        [] => Slot { field, reading, first: Piece(0, 0, 0), others: &[] },
        [first, others @ ..] => Slot { field, reading, first: *first, others },
    }
}

const fn kind(
    coding: Coding,
    dwords: u8,
    value_type: Option<ValueType>,
    constants: Constants,
    classes: [u8; 4],
) -> Kind {
    Kind { coding, dwords, value_type, constants, classes }
}

const fn class(name: &'static str, members: u8) -> RegisterClass {
    RegisterClass { name, members }
}

const fn step(text: &'static str, write: Write) -> Step {
    Step { text, write }
}

const fn flags(list: &[Flag]) -> u64 {
    match list {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u8 | flags(rest),
    }
}

// Short names keep the generated file small.
use self::{Coding as C, Constants as K, Piece as P, Reading as R, Write as W, member as M};
use crate::{Field as F, Flag as G, ValueType as T, print::Style as S};

include!("generated/shapes.rs");
