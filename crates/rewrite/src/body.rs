//! Assembles the body of a patch. Callers give full VGPR numbers, and this module switches the VGPR banks to reach
//! them.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use waveport_isa::{Content, Decoder, Field, Flag, Opcode, src_mods};
use waveport_target::{Processor, WaveSize};

use crate::analysis::banks::{BANK_SIZE, DESTINATION, Mode};
use crate::encode::{LITERAL, WAIT_TRANSLATIONS, inline, sopp};
use crate::error::Reason;

const BANKS: u16 = 4;
/// The source code of `v0`.
pub const FIRST_VECTOR: u32 = 256;

const SOURCES: [(Field, Field); 3] =
    [(Field::Src0, Field::Src0Modifiers), (Field::Src1, Field::Src1Modifiers), (Field::Src2, Field::Src2Modifiers)];

static DECODER: LazyLock<Decoder> =
    LazyLock::new(|| Decoder::new(Processor::GFX1250, WaveSize::W32).expect("gfx1250 has tables"));

/// The opcodes without DPP, by their mnemonics and by whether they are in VOP3.
static OPCODES: LazyLock<FxHashMap<(&str, bool), Opcode>> = LazyLock::new(|| {
    let is_plain = |opcode: &Opcode| !opcode.has_field(Field::DppCtrl) && !opcode.has_field(Field::Dpp8);
    DECODER.opcodes().filter(is_plain).map(|opcode| ((opcode.mnemonic(), opcode.has(Flag::Vop3)), opcode)).collect()
});

/// The vector operations that patches use.
#[derive(Clone, Copy)]
pub enum Valu {
    GreaterF32,
    UnorderedF32,
    EqualU32,
    GreaterU32,
    Select,
    MultiplyF32,
    MinF32,
    MaxF32,
    ShiftLeft,
    ShiftRight,
    And,
    Add,
    Move,
    U32ToF32,
    F32ToU32,
    RoundEvenF32,
    ExtractBits,
    InsertBits,
    PermuteBytes,
    ShiftAdd,
    Add3,
    ShiftOr,
    CountLowLanes,
    CountHighLanes,
}

impl Valu {
    fn mnemonic(self) -> &'static str {
        match self {
            Self::GreaterF32 => "v_cmp_gt_f32",
            Self::UnorderedF32 => "v_cmp_u_f32",
            Self::EqualU32 => "v_cmp_eq_u32",
            Self::GreaterU32 => "v_cmp_gt_u32",
            Self::Select => "v_cndmask_b32",
            Self::MultiplyF32 => "v_mul_f32",
            Self::MinF32 => "v_min_num_f32",
            Self::MaxF32 => "v_max_num_f32",
            Self::ShiftLeft => "v_lshlrev_b32",
            Self::ShiftRight => "v_lshrrev_b32",
            Self::And => "v_and_b32",
            Self::Add => "v_add_nc_u32",
            Self::Move => "v_mov_b32",
            Self::U32ToF32 => "v_cvt_f32_u32",
            Self::F32ToU32 => "v_cvt_u32_f32",
            Self::RoundEvenF32 => "v_rndne_f32",
            Self::ExtractBits => "v_bfe_u32",
            Self::InsertBits => "v_bfi_b32",
            Self::PermuteBytes => "v_perm_b32",
            Self::ShiftAdd => "v_lshl_add_u32",
            Self::Add3 => "v_add3_u32",
            Self::ShiftOr => "v_lshl_or_b32",
            Self::CountLowLanes => "v_mbcnt_lo_u32_b32",
            Self::CountHighLanes => "v_mbcnt_hi_u32_b32",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Vector(u16),
    /// An SGPR, a special register or an inline constant, by its code.
    Scalar(u8),
    Literal(u32),
}

impl Operand {
    pub fn constant(value: u32) -> Self {
        if value <= 64 { Self::Scalar(inline(value as u8)) } else { Self::Literal(value) }
    }

    pub fn vector(self) -> Option<u16> {
        if let Self::Vector(register) = self { Some(register) } else { None }
    }

    /// Its 9 bits as a source.
    pub fn code(self) -> u32 {
        match self {
            Self::Vector(register) => FIRST_VECTOR | u32::from(register as u8),
            Self::Scalar(code) => code.into(),
            Self::Literal(_) => LITERAL.into(),
        }
    }

    /// What its field holds once its bank is selected. `None` for a code that names nothing.
    fn content(self) -> Option<Content> {
        /// `v_mov_b32 v0`, without its source.
        const MOVE: u32 = 0x7e00_0200;
        Some(Content::Operand(match self {
            Self::Vector(register) => vgprs(register, 1),
            Self::Scalar(code) => DECODER.decode(&(MOVE | u32::from(code)).to_le_bytes()).ok()?.operand(Field::Src0)?,
            Self::Literal(value) => waveport_isa::Operand::Literal(value),
        }))
    }

    /// The same operand `count` registers on. A constant stays as it is.
    pub fn advanced(self, count: u16) -> Self {
        self.vector().map_or(self, |register| Self::Vector(register + count))
    }
}

fn vgprs(first: u16, dwords: u8) -> waveport_isa::Operand {
    waveport_isa::Operand::Vgpr { index: first % BANK_SIZE, dwords }
}

/// A bit for each source of a vector instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub negate: u32,
    pub absolute: u32,
}

pub struct Body {
    words: Vec<u32>,
    at_site: Mode,
    mode: Mode,
    exceeds_banks: bool,
    lacks_encoding: bool,
}

impl Body {
    /// A body that names no VGPR outside the site's own slots can be given any mode.
    pub fn new(mode: Mode) -> Self {
        Self { words: Vec::with_capacity(8), at_site: mode, mode, exceeds_banks: false, lacks_encoding: false }
    }

    pub fn push(&mut self, words: impl IntoIterator<Item = u32>) {
        self.words.extend(words);
    }

    /// Selects the banks of the next instruction's VGPRs, which are given by slot.
    pub fn select(&mut self, registers: [Option<u16>; 4]) {
        self.exceeds_banks |= registers.iter().flatten().any(|register| register / BANK_SIZE >= BANKS);
        let selected =
            (0..).zip(registers).fold(self.mode, |mode, (slot, it)| it.map_or(mode, |it| mode.selecting(slot, it)));
        self.switch_to(selected);
    }

    fn switch_to(&mut self, mode: Mode) {
        if mode != self.mode {
            // An access that is replayed after a page fault would be decoded in the new banks.
            self.push([WAIT_TRANSLATIONS, sopp::SET_BANKS << 16 | u32::from(self.mode.0) << 8 | u32::from(mode.0)]);
            self.mode = mode;
        }
    }

    /// A vector operation into a VGPR.
    pub fn valu(&mut self, operation: Valu, destination: u16, sources: &[Operand]) {
        self.modified(operation, Operand::Vector(destination), sources, Modifiers::default());
    }

    /// A vector operation in its shortest encoding. At most one value among the sources may be a literal.
    pub fn modified(&mut self, operation: Valu, destination: Operand, sources: &[Operand], modifiers: Modifiers) {
        let mut registers = [None; 4];
        registers.iter_mut().zip(sources).for_each(|(register, source)| *register = source.vector());
        registers[usize::from(DESTINATION)] = destination.vector();
        self.select(registers);

        let result = if destination.vector().is_some() { Field::Vdst } else { Field::Sdst };
        let operands = SOURCES.iter().map(|fields| fields.0).zip(sources).chain([(result, &destination)]);
        let contents = operands.map(|(field, operand)| Some((field, operand.content()?)));
        let modified = (0..).zip(SOURCES).filter_map(|(slot, (_, field))| {
            let has = |bits: u32| i64::from(bits >> slot & 1);
            let bits = has(modifiers.negate) * src_mods::NEG + has(modifiers.absolute) * src_mods::ABS;
            (bits != 0).then_some((field, bits.into()))
        });
        match contents.chain(modified.map(Some)).collect::<Option<Vec<_>>>() {
            Some(contents) => self.encode(operation.mnemonic(), &contents),
            None => self.lacks_encoding = true,
        }
    }

    /// An LDS instruction with one address.
    pub fn lds(&mut self, mnemonic: &'static str, offset: u16, address: u16, data: Option<u16>, result: Option<u16>) {
        self.select([Some(address), data, None, result]);
        let opcode = OPCODES[&(mnemonic, false)];
        let content =
            |(field, register): (Field, Option<u16>)| Some((field, vgprs(register?, opcode.dwords(field)?).into()));
        let registers = [(Field::Addr, Some(address)), (Field::Data0, data), (Field::Vdst, result)];
        let contents = registers.into_iter().filter_map(content).chain([(Field::Offset, i64::from(offset).into())]);
        self.encode(mnemonic, &Vec::from_iter(contents));
    }

    /// Adds the instruction in the shortest encoding that can hold the contents.
    fn encode(&mut self, mnemonic: &'static str, contents: &[(Field, Content)]) {
        let encode = |is_vop3| DECODER.encode(*OPCODES.get(&(mnemonic, is_vop3))?, contents).ok();
        match encode(false).or_else(|| encode(true)) {
            Some(inst) => self.push(inst.words()),
            None => self.lacks_encoding = true,
        }
    }

    /// Its words, which end in the site's mode.
    pub fn finish(mut self) -> Result<Vec<u32>, Reason> {
        self.switch_to(self.at_site);
        if self.exceeds_banks {
            Err("its patch would name a VGPR beyond the last bank")
        } else if self.lacks_encoding {
            Err("its patch would have an operand that its instruction does not allow")
        } else {
            Ok(self.words)
        }
    }
}
