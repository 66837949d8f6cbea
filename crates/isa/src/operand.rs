//! Defines the kinds of operand (registers, inline constants and literals) and the source modifier bits.

/// The bits of a `srcN_modifiers` field.
pub mod src_mods {
    pub const NEG: i64 = 1;
    pub const ABS: i64 = 2;
    /// In packed instructions, negates the high half.
    pub const NEG_HI: i64 = ABS;
    pub const OP_SEL_0: i64 = 4;
    pub const OP_SEL_1: i64 = 8;
    /// In `src0_modifiers` of instructions that are not packed, writes the destination's high half.
    pub const DST_OP_SEL: i64 = OP_SEL_1;
    pub const SEXT: i64 = 16;
}

/// A register or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Sgpr {
        index: u16,
        dwords: u8,
    },
    Ttmp {
        index: u16,
        dwords: u8,
    },
    Vgpr {
        index: u16,
        dwords: u8,
    },
    Agpr {
        index: u16,
        dwords: u8,
    },
    /// A 16-bit register, with the instruction's `op_sel` bit already applied.
    VgprHalf {
        index: u16,
        high: bool,
    },
    /// A pair such as `vcc` is its low register with two dwords.
    Special {
        register: Special,
        dwords: u8,
    },
    InlineInt(i8),
    InlineFloat(InlineFloat),
    /// As encoded: an `f64` operand takes these as its high bits.
    Literal(u32),
    Literal64(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    VccLo,
    VccHi,
    ExecLo,
    ExecHi,
    M0,
    Null,
    FlatScratchLo,
    FlatScratchHi,
    XnackMaskLo,
    XnackMaskHi,
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    FlatScratchBaseLo,
    FlatScratchBaseHi,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
    LdsDirect,
}

/// The floating-point constants that need no literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

impl InlineFloat {
    /// In order of encoding.
    pub const ALL: [Self; 9] = [
        Self::Half,
        Self::MinusHalf,
        Self::One,
        Self::MinusOne,
        Self::Two,
        Self::MinusTwo,
        Self::Four,
        Self::MinusFour,
        Self::InverseTwoPi,
    ];

    pub const fn f16_bits(self) -> u16 {
        [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118][self as usize]
    }

    pub const fn bf16_bits(self) -> u16 {
        (self.f32_bits() >> 16) as u16
    }

    pub const fn f32_bits(self) -> u32 {
        (f64::from_bits(self.f64_bits()) as f32).to_bits()
    }

    pub const fn f64_bits(self) -> u64 {
        // The hardware's 1/(2*pi) is one unit below the nearest f64.
        const INVERSE_TWO_PI: f64 = f64::from_bits(0x3fc4_5f30_6dc9_c882);
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, INVERSE_TWO_PI][self as usize].to_bits()
    }
}

/// How an operand reads a constant. For a matrix operand, the type of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    I16,
    F16,
    Bf16,
    I32,
    F32,
    I64,
    F64,
    V2I16,
    V2F16,
    V2Bf16,
    V2I32,
    V2F32,
}
