//! Encodes the x86-64 instructions that compiled code uses. A vector instruction has one opcode for AVX2 and AVX-512.

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const RDX: u8 = 2;
pub const RSI: u8 = 6;
pub const RDI: u8 = 7;

/// A register, or memory at a distance from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(u8),
    Memory(u8, i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode {
    /// None, 66, F3 or F2.
    prefix: u8,
    /// 0F, 0F38 or 0F3A, from 1.
    map: u8,
    code: u8,
    is_wide: bool,
}

macro_rules! opcodes {
    ($($name:ident = $prefix:literal $map:literal $code:literal $wide:literal;)*) => {
        $(pub const $name: Opcode = Opcode { prefix: $prefix, map: $map, code: $code, is_wide: $wide == 1 };)*
    };
}

opcodes! {
    LOAD = 2 1 0x6f 0; STORE = 2 1 0x7f 0; FROM_GPR = 1 1 0x6e 0; TO_GPR = 1 1 0x7e 0;
    BROADCAST = 1 2 0x58 0; BROADCAST_GPR = 1 2 0x7c 0;
    ADD = 1 1 0xfe 0; SUB = 1 1 0xfa 0; MUL = 1 2 0x40 0; AND = 1 1 0xdb 0; OR = 1 1 0xeb 0; XOR = 1 1 0xef 0;
    SHIFT_LEFT = 1 2 0x47 0; SHIFT_RIGHT = 1 2 0x45 0; SHIFT_RIGHT_SIGNED = 1 2 0x46 0;
    SHIFT_DWORDS = 1 1 0x72 0;
    MIN_UNSIGNED = 1 2 0x3b 0; MIN_SIGNED = 1 2 0x39 0; MAX_UNSIGNED = 1 2 0x3f 0; MAX_SIGNED = 1 2 0x3d 0;
    MUL_EVEN_UNSIGNED = 1 1 0xf4 1; MUL_EVEN_SIGNED = 1 2 0x28 1;
    UNPACK_LOW = 1 1 0x62 0; UNPACK_HIGH = 1 1 0x6a 0; SHUFFLE = 0 1 0xc6 0; PERMUTE_QWORDS = 1 3 0x00 1;
    PERMUTE_DWORDS = 1 2 0x36 0; PERMUTE_TWO = 1 2 0x76 0;
    ADD_F32 = 0 1 0x58 0; SUB_F32 = 0 1 0x5c 0; MUL_F32 = 0 1 0x59 0; DIV_F32 = 0 1 0x5e 0; SQRT_F32 = 0 1 0x51 0;
    ADD_F64 = 1 1 0x58 1; MUL_F64 = 1 1 0x59 1; FMA_F32 = 1 2 0xb8 0; FMA_F64 = 1 2 0xb8 1; ROUND_F32 = 1 3 0x08 0;
    F32_FROM_INT = 0 1 0x5b 0; F32_TO_INT = 2 1 0x5b 0; F32_FROM_F16 = 1 2 0x13 0; F32_TO_F16 = 1 3 0x1d 0;
    WIDEN_WORDS = 1 2 0x33 0; NARROW_DWORDS = 2 2 0x33 0; PACK_DWORDS = 1 2 0x2b 0;
    EQUAL = 1 1 0x76 0; GREATER = 1 1 0x66 0; COMPARE_UNSIGNED = 1 3 0x1e 0; COMPARE_F32 = 0 1 0xc2 0;
    BLEND_BY_MASK = 1 2 0x64 0; BLEND_BY_SIGNS = 1 3 0x4a 0; SIGNS_TO_GPR = 0 1 0x50 0;
    MASK_FROM_GPR = 0 1 0x92 0; MASK_TO_GPR = 0 1 0x93 0;
    SHLX = 1 2 0xf7 0; SHRX = 3 2 0xf7 0; SARX = 2 2 0xf7 0;
}

impl Opcode {
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }
}

#[derive(Default)]
pub struct Assembler {
    pub code: Vec<u8>,
}

impl Operand {
    fn number(self) -> u8 {
        let (Self::Register(number) | Self::Memory(number, _)) = self;
        number
    }
}

impl Assembler {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// A short distance counts in units of `unit` bytes.
    fn operands(&mut self, register: u8, other: Operand, unit: i32) {
        const NEEDS_INDEX_BYTE: u8 = 4;
        let fields = (register & 7) << 3 | other.number() & 7;
        let Operand::Memory(base, distance) = other else { return self.code.push(0xc0 | fields) };
        let short = i8::try_from(distance / unit).ok().filter(|_| distance % unit == 0);
        self.code.push(if short.is_some() { 0x40 } else { 0x80 } | fields);
        self.code.extend((base & 7 == NEEDS_INDEX_BYTE).then_some(0x24));
        match short {
            Some(short) => self.code.push(short as u8),
            None => self.bytes(&distance.to_le_bytes()),
        }
    }

    /// An instruction on general registers. `register` may be a further part of the opcode.
    pub fn general(&mut self, opcode: &[u8], is_wide: bool, register: u8, other: Operand) {
        let (prefix, opcode) = opcode.split_at(usize::from(opcode[0] == 0xf3));
        self.bytes(prefix);
        self.code.push(0x40 | u8::from(is_wide) << 3 | (register >> 3) << 2 | other.number() >> 3);
        self.bytes(opcode);
        self.operands(register, other, 1);
    }

    pub fn vex(&mut self, opcode: Opcode, is_256: bool, register: u8, second: u8, other: Operand) {
        let extensions = (register >> 3) << 2 | other.number() >> 3;
        let rest = u8::from(opcode.is_wide) << 7 | (!second & 15) << 3 | u8::from(is_256) << 2 | opcode.prefix;
        self.bytes(&[0xc4, !extensions << 5 | opcode.map, rest, opcode.code]);
        self.operands(register, other, 1);
    }

    /// `length` is 0 for 128 bits and 2 for 512. `unit` is the size of a memory operand.
    pub fn evex(
        &mut self,
        opcode: Opcode,
        [length, mask]: [u8; 2],
        [register, second]: [u8; 2],
        other: Operand,
        unit: i32,
    ) {
        let extensions = (register >> 3 & 1) << 3 | (other.number() >> 3) << 1 | register >> 4;
        let sources = u8::from(opcode.is_wide) << 7 | (!second & 15) << 3 | 4 | opcode.prefix;
        let rest = length << 5 | (!second >> 4 & 1) << 3 | mask;
        self.bytes(&[0x62, !extensions << 4 | opcode.map, sources, rest, opcode.code]);
        self.operands(register, other, unit);
    }

    pub fn move_general(&mut self, to: u8, from: Operand) {
        if from != Operand::Register(to) {
            self.general(&[0x8b], true, to, from);
        }
    }

    /// It leaves the flags alone.
    pub fn move_constant(&mut self, to: u8, value: u64) {
        let is_wide = value > u32::MAX.into();
        self.bytes(&[0x40 | u8::from(is_wide) << 3 | to >> 3, 0xb8 | to & 7]);
        self.bytes(&value.to_le_bytes()[..if is_wide { 8 } else { 4 }]);
    }

    /// Jumps if a condition code holds. Returns what [`Self::land`] needs.
    pub fn jump_if(&mut self, condition: u8) -> usize {
        self.bytes(&[0x0f, 0x80 | condition, 0, 0, 0, 0]);
        self.code.len()
    }

    /// Makes a jump lead to the end of the code.
    pub fn land(&mut self, jump: usize) {
        let distance = (self.code.len() - jump) as u32;
        self.code[jump - 4..jump].copy_from_slice(&distance.to_le_bytes());
    }

    /// Code that is not AVX is slow while the upper halves of the vector registers are in use.
    pub fn clear_upper_halves(&mut self) {
        self.bytes(&[0xc5, 0xf8, 0x77]);
    }
}
