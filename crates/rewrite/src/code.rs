//! Decodes instructions by address, and finds where control can go after each.

use std::ops::Range;

use waveport_isa::{Decoder, Inst};

use crate::encode::{Binary, LITERAL, LITERAL64, NOP, Unary, inline, scalar_destination, sopp};
use waveport_object::editor::{ElfEditor, Extent};
use waveport_target::WaveSize;

/// How many instructions may lie between `s_get_pc_i64` and the jump that uses it.
const LONGEST_PC_SEQUENCE: usize = 10;

const TENSOR_LOAD: u32 = 0xc4;
const TENSOR_STORE: u32 = 0xc5;

#[derive(Clone, Copy)]
pub struct Code<'a> {
    bytes: &'a [u8],
    pub text: Extent,
    others: &'a [Extent],
    pub decoder: Decoder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// Taken or not.
    Branch(u64),
    Call(Option<u64>),
    /// A jump or return to an address in registers.
    Indirect,
    End,
}

/// What becomes of the result of an `s_get_pc_i64` in the instructions straight after it.
#[derive(Clone, Copy, Debug)]
pub struct PcValue {
    pub value: u64,
    /// The address of the last instruction that is understood.
    pub last: u64,
    /// That instruction's flow, if it jumps to or calls `value`.
    pub flow: Option<Flow>,
}

/// The upper 16 bits of a scaled product's two prefixes.
pub const BLOCKS_OF_32: u32 = 0xcc35;
pub const BLOCKS_OF_16: u32 = 0xcc3a;

pub fn is_scale_prefix(word: u32) -> bool {
    matches!(word >> 16, BLOCKS_OF_32 | BLOCKS_OF_16)
}

/// The opcode of an instruction in the format of tensor moves.
fn image_opcode(word: u32) -> Option<u32> {
    (word >> 26 == 0b11_0100).then_some(word >> 14 & 0xff)
}

/// By its opcode alone, since older assemblers set the unused bits differently.
pub fn is_tensor_load(word: u32) -> bool {
    image_opcode(word) == Some(TENSOR_LOAD)
}

impl<'a> Code<'a> {
    /// The input's code as it now stands, without the pool.
    pub fn of(editor: &'a ElfEditor) -> Self {
        let decoder = Decoder::new(editor.processor, WaveSize::W32).expect("only processors of version 12.5 get here");
        Self::new(&editor.bytes, editor.text(), editor.other_code(), decoder)
    }

    pub fn new(bytes: &'a [u8], text: Extent, others: &'a [Extent], decoder: Decoder) -> Self {
        Self { bytes, text, others, decoder }
    }

    /// The executable section that holds an instruction's address.
    pub fn extent_of(&self, address: u64) -> Option<Extent> {
        if self.text.addresses().contains(&address) {
            return Some(self.text);
        }
        let following = self.others.partition_point(|extent| extent.address <= address);
        self.others[..following].last().copied().filter(|extent| extent.addresses().contains(&address))
    }

    /// From the address to the end of its section. Empty where there is no code.
    #[inline]
    pub fn bytes_at(&self, address: u64) -> &'a [u8] {
        let extent = self.extent_of(address).filter(|_| address.is_multiple_of(4));
        extent.map_or(&[], |extent| &self.bytes[extent.offset_of(address)..extent.offset + extent.size as usize])
    }

    pub fn words(&self, address: u64) -> impl Iterator<Item = u32> + use<'a> {
        self.bytes_at(address).as_chunks().0.iter().copied().map(u32::from_le_bytes)
    }

    /// 0, which is no instruction, where there is no code.
    #[inline]
    pub fn word(&self, address: u64) -> u32 {
        self.words(address).next().unwrap_or(0)
    }

    pub fn starts_with(&self, address: u64, words: &[u32]) -> bool {
        self.words(address).take(words.len()).eq(words.iter().copied())
    }

    #[inline]
    pub fn decode(&self, address: u64) -> Option<Inst> {
        self.decode_bytes(self.bytes_at(address))
    }

    #[inline]
    pub fn decode_bytes(&self, bytes: &[u8]) -> Option<Inst> {
        self.decoder.decode(bytes).ok().or_else(|| self.decode_old_tensor_move(bytes))
    }

    /// Decodes it with today's values in the bits that it does not use.
    #[cold]
    fn decode_old_tensor_move(&self, bytes: &[u8]) -> Option<Inst> {
        let [first, _, registers, ..] = bytes.as_chunks().0 else { return None };
        let opcode = image_opcode(u32::from_le_bytes(*first)).filter(|it| [TENSOR_LOAD, TENSOR_STORE].contains(it))?;
        let canonical = [(0xd040_0001 | opcode << 14).to_le_bytes(), 0x7c00_0000_u32.to_le_bytes(), *registers];
        self.decoder.decode(canonical.as_flattened()).ok()
    }

    /// The address and first word of each instruction of a range. An undecodable word counts as one.
    pub fn linear(self, addresses: Range<u64>) -> impl Iterator<Item = (u64, u32)> {
        let next = move |&address: &u64| Some(address + self.decode(address).map_or(4, |inst| u64::from(inst.size())));
        let starts = std::iter::successors(Some(addresses.start), next).take_while(move |it| addresses.contains(it));
        starts.map(move |address| (address, self.word(address)))
    }

    /// As LLVM prints it.
    pub fn text_of(&self, address: u64) -> String {
        self.decode(address).map_or_else(|| format!(".long {:#010x}", self.word(address)), |inst| inst.to_string())
    }

    /// The flow of the instruction that starts with `word`, on its own.
    #[inline]
    pub fn flow(&self, address: u64, word: u32) -> Flow {
        let target = || (address + 4).wrapping_add_signed(4 * i64::from(word as i16));
        match word >> 16 {
            sopp::BRANCH => Flow::Jump(target()),
            0xbfa1..=0xbfa6 => Flow::Branch(target()),
            // s_code_end, s_endpgm and s_endpgm_saved.
            0xbf9f | 0xbfb0 | 0xbfb1 => Flow::End,
            0xba00..=0xba7f => Flow::Call(Some(target())),
            0xbe80..=0xbeff if Unary::SwapPc.matches(word) => Flow::Call(None),
            0xbe80..=0xbeff if Unary::SetPc.matches(word) || Unary::ReturnFromTrap.matches(word) => Flow::Indirect,
            0xbe80..=0xbeff if Unary::AddPc.matches(word) => match self.constant(address, word as u8) {
                Some((distance, size)) => Flow::Jump((address + size).wrapping_add(distance)),
                None => Flow::Indirect,
            },
            _ => Flow::Next,
        }
    }

    /// Like [`Self::flow`], but a whole long jump counts as its `s_get_pc_i64`.
    #[inline]
    pub fn flow_through_long_jumps(&self, address: u64, word: u32) -> Flow {
        match Unary::GetPc.matches(word).then(|| self.pc_value(address)?.flow).flatten() {
            Some(jump @ Flow::Jump(_)) => jump,
            _ => self.flow(address, word),
        }
    }

    /// The signed value of a constant source of a scalar instruction, and the instruction's size.
    pub fn constant(&self, address: u64, source: u8) -> Option<(u64, u64)> {
        let literal = |index: u64| self.word(address + 4 + 4 * index);
        Some(match source {
            128..=192 => ((source - inline(0)).into(), 4),
            193..=208 => (u64::from(source - 192).wrapping_neg(), 4),
            LITERAL => (literal(0) as i32 as u64, 8),
            LITERAL64 => (u64::from(literal(0)) | u64::from(literal(1)) << 32, 12),
            _ => return None,
        })
    }

    /// `None` unless an `s_get_pc_i64` lies at the address. It follows an `s_branch`, as to a gateway.
    pub fn pc_value(&self, address: u64) -> Option<PcValue> {
        let pair = Some(self.word(address)).filter(|&word| Unary::GetPc.matches(word)).map(scalar_destination)?;
        let (mut found, mut at) = (PcValue { value: address + 4, last: address, flow: None }, address + 4);
        for _ in 0..LONGEST_PC_SEQUENCE {
            let word = self.word(at);
            if let Some((distance, last, next)) = self.addition(at, pair) {
                (found.value, found.last, at) = (found.value.wrapping_add(distance), last, next);
            } else if word as u8 == pair && (Unary::SetPc.matches(word) || Unary::SwapPc.matches(word)) {
                let flow =
                    if Unary::SetPc.matches(word) { Flow::Jump(found.value) } else { Flow::Call(Some(found.value)) };
                return Some(PcValue { last: at, flow: Some(flow), ..found });
            } else if let (sopp::BRANCH, Flow::Jump(target)) = (word >> 16, self.flow(at, word))
                && self.extent_of(target).is_some()
            {
                at = target;
            } else if is_neutral(word, pair) {
                at += 4;
            } else {
                break;
            }
        }
        Some(found)
    }

    /// A constant that is added to a pair, and the addresses of the last instruction that does so and of the next.
    fn addition(&self, at: u64, pair: u8) -> Option<(u64, u64, u64)> {
        let term = |operation: Binary, register, at| self.constant(at, operation.updating(register, self.word(at))?);
        if let Some((distance, size)) = term(Binary::Add64, pair, at) {
            // Assemblers avoid a 32-bit literal whose top bit is set, as its extension is not settled.
            return (size != 8 || distance < 1 << 31).then_some((distance, at, at + size));
        }
        let (low, size) = term(Binary::AddCarryOut, pair, at)?;
        let second = (at + size..).step_by(4).take(3).find(|&at| !is_neutral(self.word(at), pair))?;
        let (high, size) = term(Binary::AddCarryIn, pair + 1, second)?;
        Some((high << 32 | low & 0xffff_ffff, second, second + size))
    }
}

/// Whether an instruction leaves SCC and an address in `pair` as they are.
fn is_neutral(word: u32, pair: u8) -> bool {
    word == NOP
        || matches!(word >> 16, sopp::DELAY_ALU | sopp::WAIT_ALU)
        || word == Unary::SignExtendHalf.of(pair + 1, pair + 1)
}
