//! The words of the scalar gfx1250 instructions that the rewriter matches and writes. They are constants, since the
//! scan compares every instruction with them. `body` encodes vector and LDS instructions with the tables of `isa`.

pub const NOP: u32 = 0xbf80_0000;
pub const CODE_END: u32 = 0xbf9f_0000;
pub const VECTOR_NOP: u32 = 0x7e00_0000;
/// Waits for a count of zero.
pub const WAIT_LOADS: u32 = 0xbfc0_0000;
pub const WAIT_TRANSLATIONS: u32 = 0xbfc5_0000;
pub const WAIT_LDS: u32 = 0xbfc6_0000;
pub const WAIT_SCALAR_LOADS: u32 = 0xbfc7_0000;
pub const WAIT_IDLE: u32 = 0xbf8a_0000;

/// `global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE` and `v_nop`.
pub const ENTRY_PREFIX: [u32; 4] = [0xee17_4000, 0x0004_0000, 0, VECTOR_NOP];

/// The upper 16 bits of instructions with a 16-bit immediate.
pub mod sopp {
    pub const CLAUSE: u32 = 0xbf85;
    pub const SET_BANKS: u32 = 0xbf86;
    pub const DELAY_ALU: u32 = 0xbf87;
    pub const WAIT_ALU: u32 = 0xbf88;
    pub const TRAP: u32 = 0xbf90;
    pub const BRANCH: u32 = 0xbfa0;
    pub const SEND_MESSAGE: u32 = 0xbfb6;
    pub const SET_REGISTER: u32 = 0xb900;
    pub const SET_REGISTER_CONSTANT: u32 = 0xb980;
}

/// The codes of scalar operands other than SGPRs.
pub const VCC: u8 = 106;
pub const M0: u8 = 125;
pub const MINUS_ONE: u8 = 193;
pub const LITERAL64: u8 = 254;
pub const LITERAL: u8 = 255;

/// The code of an integer from 0 to 64.
pub const fn inline(value: u8) -> u8 {
    128 + value
}

/// The opcodes of SOP1.
#[derive(Clone, Copy)]
pub enum Unary {
    Move = 0,
    SignExtendHalf = 0x0f,
    GetPc = 0x47,
    SetPc = 0x48,
    SwapPc = 0x49,
    ReturnFromTrap = 0x4a,
    AddPc = 0x4b,
}

impl Unary {
    pub const fn of(self, destination: u8, source: u8) -> u32 {
        0xbe80_0000 | (destination as u32) << 16 | (self as u32) << 8 | source as u32
    }

    pub const fn matches(self, word: u32) -> bool {
        word & 0xff80_ff00 == self.of(0, 0)
    }
}

/// The opcodes of SOP2.
#[derive(Clone, Copy)]
pub enum Binary {
    AddCarryOut = 0,
    AddCarryIn = 4,
    And = 0x16,
    Or = 0x18,
    Select = 0x30,
    PackHighHalves = 0x34,
    Add64 = 0x53,
}

impl Binary {
    pub const fn of(self, destination: u8, first: u8, second: u8) -> u32 {
        0x8000_0000 | (self as u32) << 23 | (destination as u32) << 16 | (second as u32) << 8 | first as u32
    }

    /// If `word` is this operation on `register` and another source, into `register`: the code of that source.
    pub fn updating(self, register: u8, word: u32) -> Option<u8> {
        let [first, second, ..] = word.to_le_bytes();
        let other = if first == register { second } else { first };
        [self.of(register, register, other), self.of(register, other, register)].contains(&word).then_some(other)
    }
}

/// The destination of a scalar instruction.
pub const fn scalar_destination(word: u32) -> u8 {
    (word >> 16) as u8 & 0x7f
}

/// Any two addresses that are at most this far apart can branch to each other.
pub const REACH: u64 = 4 * (i16::MAX as u64 - 1);

/// An `s_branch` at `from`, if it reaches.
pub fn branch(from: u64, to: u64) -> Option<u32> {
    retargeted(sopp::BRANCH << 16, from, to)
}

/// A branch of any kind at `from` with a new target, if it reaches.
pub fn retargeted(word: u32, from: u64, to: u64) -> Option<u32> {
    let words = i16::try_from((to.wrapping_sub(from + 4) as i64) >> 2).ok()?;
    Some(word & 0xffff_0000 | u32::from(words as u16))
}

/// Adds to the address in a pair and jumps there, keeping SCC: three words, or four with a 64-bit literal.
pub fn add_and_jump(pair: u8, distance: u64) -> impl Iterator<Item = u32> {
    let is_wide = distance >= 1 << 31;
    let add = Binary::Add64.of(pair, pair, if is_wide { LITERAL64 } else { LITERAL });
    [add, distance as u32]
        .into_iter()
        .chain(is_wide.then_some((distance >> 32) as u32))
        .chain([Unary::SetPc.of(0, pair)])
}

/// A jump of any length at `from`. It avoids `s_add_pc_i64`, which corrupts a wave's state on A0.
pub fn long_jump(pair: u8, from: u64, to: u64) -> impl Iterator<Item = u32> {
    [Unary::GetPc.of(pair, 0)].into_iter().chain(add_and_jump(pair, to.wrapping_sub(from + 4)))
}

#[test]
fn each_word_is_the_instruction_that_its_name_says() {
    use waveport_target::{Processor, WaveSize};
    let decoder = waveport_isa::Decoder::new(Processor::GFX1250, WaveSize::W32).unwrap();
    let words = [
        (NOP, "s_nop 0"),
        (CODE_END, "s_code_end"),
        (VECTOR_NOP, "v_nop"),
        (WAIT_LOADS, "s_wait_loadcnt 0x0"),
        (WAIT_TRANSLATIONS, "s_wait_xcnt 0x0"),
        (WAIT_LDS, "s_wait_dscnt 0x0"),
        (WAIT_SCALAR_LOADS, "s_wait_kmcnt 0x0"),
        (WAIT_IDLE, "s_wait_idle"),
        (Unary::Move.of(2, M0), "s_mov_b32 s2, m0"),
        (Unary::SignExtendHalf.of(2, VCC), "s_sext_i32_i16 s2, vcc_lo"),
        (Unary::GetPc.of(2, 0), "s_get_pc_i64 s[2:3]"),
        (Unary::SetPc.of(0, 2), "s_set_pc_i64 s[2:3]"),
        (Unary::SwapPc.of(4, 2), "s_swap_pc_i64 s[4:5], s[2:3]"),
        (Unary::ReturnFromTrap.of(0, 2), "s_rfe_i64 s[2:3]"),
        (Unary::AddPc.of(0, 2), "s_add_pc_i64 s[2:3]"),
        (Binary::AddCarryOut.of(1, 2, MINUS_ONE), "s_add_co_u32 s1, s2, -1"),
        (Binary::AddCarryIn.of(1, 2, inline(64)), "s_add_co_ci_u32 s1, s2, 64"),
        (Binary::And.of(1, 2, 3), "s_and_b32 s1, s2, s3"),
        (Binary::Or.of(1, 2, 3), "s_or_b32 s1, s2, s3"),
        (Binary::Select.of(1, 2, 3), "s_cselect_b32 s1, s2, s3"),
        (Binary::PackHighHalves.of(1, 2, 3), "s_pack_hh_b32_b16 s1, s2, s3"),
        (Binary::Add64.of(0, 2, 4), "s_add_nc_u64 s[0:1], s[2:3], s[4:5]"),
    ];
    for (word, text) in words {
        assert_eq!(decoder.decode_strictly(&word.to_le_bytes()).unwrap().to_string(), text);
    }
}
