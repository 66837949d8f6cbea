//! Defines an opcode: one machine encoding of one operation, as one of LLVM's instruction records describes it.

use std::fmt;

use crate::tables::{AVAILABILITY, Coding, SHAPES, Shape, Slot};
use crate::{Field, Flag};

/// In order of priority. Each record is, in little-endian order: its fixed bits (16 bytes), shape (2),
/// availability (1), rank (1), and three strings (4 each: the offset in `STRINGS` above an 8-bit length).
static RECORDS: &[u8] = include_bytes!("generated/records.bin");
static STRINGS: &str = include_str!("generated/strings.txt");
const RECORD_SIZE: usize = 32;

/// One of LLVM's instruction records: an operation in one encoding of one generation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Opcode(u16);

/// Where a field starts in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldBits {
    pub position: u8,
    /// How many lower bits of the field are not encoded.
    pub shift: u8,
}

impl Opcode {
    /// The number of opcodes of all processors together.
    pub const COUNT: usize = RECORDS.len() / RECORD_SIZE;

    /// Dense, and below [`Self::COUNT`].
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// As printed, without an encoding suffix such as `_e64`. For a dual instruction, that of its X half.
    pub fn mnemonic(self) -> &'static str {
        self.string(20)
    }

    /// The mnemonic of a dual instruction's Y half.
    pub fn dual_mnemonic(self) -> Option<&'static str> {
        Some(self.string(24)).filter(|mnemonic| !mnemonic.is_empty())
    }

    /// LLVM's name for the record, such as `V_ADD_F32_e32_vi`.
    pub fn record_name(self) -> &'static str {
        self.string(28)
    }

    /// `Vop1` and `Vop2` mark only the plain 32-bit encodings, not their DPP and SDWA forms.
    pub fn has(self, flag: Flag) -> bool {
        self.shape().has(flag)
    }

    /// The fields that it encodes.
    pub fn fields(self) -> impl Iterator<Item = Field> + use<> {
        self.shape().slots().map(|slot| slot.field)
    }

    pub fn has_field(self, field: Field) -> bool {
        self.slot(field).is_some()
    }

    /// A field may be scattered, and then this is the run that holds its lowest bits.
    pub fn field_bits(self, field: Field) -> Option<FieldBits> {
        Some(self.slot(field)?.lowest_piece())
    }

    /// Whether the field names one half of a VGPR.
    pub fn takes_half(self, field: Field) -> bool {
        use Coding::*;
        let kind = self.slot(field).and_then(Slot::kind);
        kind.is_some_and(|kind| matches!(kind.coding, Half | HalfSource | ShortHalf | ShortHalfSource))
    }

    /// How many registers the field names. `None` for an immediate, and `Some(0)` for a lane mask.
    pub fn dwords(self, field: Field) -> Option<u8> {
        Some(self.slot(field)?.kind()?.dwords)
    }

    #[inline]
    pub(crate) fn slot(self, field: Field) -> Option<&'static Slot> {
        self.shape().slots().find(|slot| slot.field == field)
    }

    /// The opcodes of one processor and wave size, in order of priority.
    pub(crate) fn available(variant: usize) -> impl DoubleEndedIterator<Item = Self> {
        let all = (0..Self::COUNT as u16).map(Self);
        all.filter(move |opcode| AVAILABILITY[usize::from(opcode.record()[18])] >> variant & 1 != 0)
    }

    pub(crate) fn fixed_bits(self) -> u128 {
        u128::from_le_bytes(self.bytes(0))
    }

    pub(crate) fn shape(self) -> &'static Shape {
        &SHAPES[usize::from(u16::from_le_bytes(self.bytes(16)))]
    }

    /// Shared by the records of one size and namespace, of which only the best match is tried.
    pub(crate) fn rank(self) -> u8 {
        self.record()[19]
    }

    fn record(self) -> &'static [u8; RECORD_SIZE] {
        &RECORDS.as_chunks().0[self.index()]
    }

    #[inline]
    fn bytes<const N: usize>(self, offset: usize) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.record()[offset..offset + N]);
        bytes
    }

    fn string(self, offset: usize) -> &'static str {
        let packed = u32::from_le_bytes(self.bytes(offset)) as usize;
        &STRINGS[packed >> 8..(packed >> 8) + (packed & 0xff)]
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.record_name())
    }
}
