//! The processors, and the facts about each that code objects depend on.

use std::fmt;

/// A family of processors that share their instruction encodings, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
    Gfx12_5,
}

/// How many lanes run in lockstep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaveSize {
    W32,
    W64,
}

impl WaveSize {
    pub const fn lanes(self) -> u32 {
        match self {
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }
}

/// A gfx processor or a generic target. Processors sort by generation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Processor(u8);

struct Facts {
    name: &'static str,
    elf_machine: u8,
    generation: Generation,
    features: u8,
}

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;
const UNIFIED_REGISTERS: u8 = 4;

macro_rules! processors {
    ($($constant:ident = $name:literal, $elf_machine:literal, $generation:ident, $features:expr;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($constant),* }

        impl Processor {
            $(pub const $constant: Self = Self(Index::$constant as u8);)*
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }

        const FACTS: &[Facts] = &[$(
            Facts { name: $name, elf_machine: $elf_machine, generation: Generation::$generation, features: $features }
        ),*];
    };
}

processors! {
    GFX600 = "gfx600", 0x20, Gfx6, 0;
    GFX601 = "gfx601", 0x21, Gfx6, 0;
    GFX602 = "gfx602", 0x3a, Gfx6, 0;
    GFX700 = "gfx700", 0x22, Gfx7, 0;
    GFX701 = "gfx701", 0x23, Gfx7, 0;
    GFX702 = "gfx702", 0x24, Gfx7, 0;
    GFX703 = "gfx703", 0x25, Gfx7, 0;
    GFX704 = "gfx704", 0x26, Gfx7, 0;
    GFX705 = "gfx705", 0x3b, Gfx7, 0;
    GFX801 = "gfx801", 0x28, Gfx8, XNACK;
    GFX802 = "gfx802", 0x29, Gfx8, 0;
    GFX803 = "gfx803", 0x2a, Gfx8, 0;
    GFX805 = "gfx805", 0x3c, Gfx8, 0;
    GFX810 = "gfx810", 0x2b, Gfx8, XNACK;
    GFX900 = "gfx900", 0x2c, Gfx9, XNACK;
    GFX902 = "gfx902", 0x2d, Gfx9, XNACK;
    GFX904 = "gfx904", 0x2e, Gfx9, XNACK;
    GFX906 = "gfx906", 0x2f, Gfx9, XNACK | SRAMECC;
    GFX908 = "gfx908", 0x30, Gfx9, XNACK | SRAMECC;
    GFX909 = "gfx909", 0x31, Gfx9, XNACK;
    GFX90A = "gfx90a", 0x3f, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX90C = "gfx90c", 0x32, Gfx9, XNACK;
    GFX940 = "gfx940", 0x40, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX941 = "gfx941", 0x4b, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX942 = "gfx942", 0x4c, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX950 = "gfx950", 0x4f, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX9_GENERIC = "gfx9-generic", 0x51, Gfx9, XNACK;
    GFX9_4_GENERIC = "gfx9-4-generic", 0x5f, Gfx9, XNACK | SRAMECC | UNIFIED_REGISTERS;
    GFX1010 = "gfx1010", 0x33, Gfx10, XNACK;
    GFX1011 = "gfx1011", 0x34, Gfx10, XNACK;
    GFX1012 = "gfx1012", 0x35, Gfx10, XNACK;
    GFX1013 = "gfx1013", 0x42, Gfx10, XNACK;
    GFX10_1_GENERIC = "gfx10-1-generic", 0x52, Gfx10, XNACK;
    GFX1030 = "gfx1030", 0x36, Gfx10, 0;
    GFX1031 = "gfx1031", 0x37, Gfx10, 0;
    GFX1032 = "gfx1032", 0x38, Gfx10, 0;
    GFX1033 = "gfx1033", 0x39, Gfx10, 0;
    GFX1034 = "gfx1034", 0x3e, Gfx10, 0;
    GFX1035 = "gfx1035", 0x3d, Gfx10, 0;
    GFX1036 = "gfx1036", 0x45, Gfx10, 0;
    GFX10_3_GENERIC = "gfx10-3-generic", 0x53, Gfx10, 0;
    GFX1100 = "gfx1100", 0x41, Gfx11, 0;
    GFX1101 = "gfx1101", 0x46, Gfx11, 0;
    GFX1102 = "gfx1102", 0x47, Gfx11, 0;
    GFX1103 = "gfx1103", 0x44, Gfx11, 0;
    GFX1150 = "gfx1150", 0x43, Gfx11, 0;
    GFX1151 = "gfx1151", 0x4a, Gfx11, 0;
    GFX1152 = "gfx1152", 0x55, Gfx11, 0;
    GFX1153 = "gfx1153", 0x58, Gfx11, 0;
    GFX11_GENERIC = "gfx11-generic", 0x54, Gfx11, 0;
    GFX1200 = "gfx1200", 0x48, Gfx12, 0;
    GFX1201 = "gfx1201", 0x4e, Gfx12, 0;
    GFX12_GENERIC = "gfx12-generic", 0x59, Gfx12, 0;
    GFX1250 = "gfx1250", 0x49, Gfx12_5, XNACK | SRAMECC;
    GFX1251 = "gfx1251", 0x5a, Gfx12_5, XNACK | SRAMECC;
    GFX12_5_GENERIC = "gfx12-5-generic", 0x5b, Gfx12_5, XNACK | SRAMECC;
}

impl Processor {
    const fn facts(self) -> &'static Facts {
        &FACTS[self.0 as usize]
    }

    /// LLVM's name, such as `gfx942`.
    pub const fn name(self) -> &'static str {
        self.facts().name
    }

    /// The inverse of [`name`](Self::name), in any letter case. [`TargetId`](crate::TargetId) parses trade names.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|processor| processor.name().eq_ignore_ascii_case(name))
    }

    /// The `EF_AMDGPU_MACH` value: the low byte of a code object's `e_flags`.
    pub const fn elf_machine(self) -> u8 {
        self.facts().elf_machine
    }

    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|processor| processor.elf_machine() == machine)
    }

    pub const fn generation(self) -> Generation {
        self.facts().generation
    }

    /// The generic target whose code it runs. That of a generic target is itself.
    pub fn generic(self) -> Option<Self> {
        Some(match self.generation() {
            Generation::Gfx6 | Generation::Gfx7 | Generation::Gfx8 => return None,
            Generation::Gfx9 if matches!(self, Self::GFX942 | Self::GFX950 | Self::GFX9_4_GENERIC) => {
                Self::GFX9_4_GENERIC
            }
            Generation::Gfx9 if self.has_accumulators() => return None,
            Generation::Gfx9 => Self::GFX9_GENERIC,
            Generation::Gfx10 if self <= Self::GFX10_1_GENERIC => Self::GFX10_1_GENERIC,
            Generation::Gfx10 => Self::GFX10_3_GENERIC,
            Generation::Gfx11 => Self::GFX11_GENERIC,
            Generation::Gfx12 => Self::GFX12_GENERIC,
            Generation::Gfx12_5 => Self::GFX12_5_GENERIC,
        })
    }

    /// The most LDS that one workgroup can use.
    pub const fn max_lds_bytes(self) -> u32 {
        match (self, self.generation()) {
            (Self::GFX950, _) => 160 * 1024,
            (_, Generation::Gfx12_5) => 320 * 1024,
            (_, Generation::Gfx6) => 32 * 1024,
            _ => 64 * 1024,
        }
    }

    /// Hardware gives a workgroup its LDS in whole blocks of this size, and checks addresses against the last one's end.
    pub fn lds_block_bytes(self) -> u32 {
        match (self, self.generation()) {
            (Self::GFX950, _) => 1280,
            (_, Generation::Gfx12_5) => 2048,
            (_, Generation::Gfx6) => 256,
            _ if self.generic() == Some(Self::GFX10_3_GENERIC) || self.generation() >= Generation::Gfx11 => 1024,
            _ => 512,
        }
    }

    pub fn default_wave_size(self) -> WaveSize {
        if self.generation() >= Generation::Gfx10 { WaveSize::W32 } else { WaveSize::W64 }
    }

    pub const fn supports_xnack(self) -> bool {
        self.facts().features & XNACK != 0
    }

    pub const fn supports_sramecc(self) -> bool {
        self.facts().features & SRAMECC != 0
    }

    /// What a target id that leaves `sramecc` open stands for. Instinct cards have it on, and Tensile's kernels rely on that.
    pub fn has_sramecc_by_default(self) -> bool {
        self.supports_sramecc() && self.generation() == Generation::Gfx9
    }

    /// Whether VGPRs and AGPRs share one allocation, split at the kernel descriptor's accumulation offset.
    pub const fn has_unified_registers(self) -> bool {
        self.facts().features & UNIFIED_REGISTERS != 0
    }

    /// Whether it has AGPRs and MFMA instructions.
    pub fn has_accumulators(self) -> bool {
        self.has_unified_registers() || self == Self::GFX908
    }

    /// From gfx940 to gfx950, which have their own cache policy bits and MFMA mnemonics.
    pub fn is_gfx94x(self) -> bool {
        self.has_unified_registers() && self != Self::GFX90A
    }

    /// Whether its 8-bit floats are the FNUZ formats rather than OCP's.
    pub fn has_fnuz_floats(self) -> bool {
        matches!(self, Self::GFX940 | Self::GFX941 | Self::GFX942)
    }

    /// Whether `s_trap 2` does nothing in a privileged wave, as are all waves of a queue that can be preempted.
    pub fn may_ignore_traps(self) -> bool {
        matches!(self, Self::GFX1100 | Self::GFX1101 | Self::GFX1102 | Self::GFX1103 | Self::GFX11_GENERIC)
    }

    /// Whether its MFMA instructions read subnormal f16 and bf16 inputs as zero.
    pub fn flushes_matrix_inputs(self) -> bool {
        self == Self::GFX90A
    }

    /// Whether the hardware sets up scratch. Otherwise a kernel gets a buffer descriptor, and sets `flat_scratch`.
    pub fn has_architected_scratch(self) -> bool {
        self.is_gfx94x() || self.generation() >= Generation::Gfx11
    }

    /// Whether all work-item ids start in `v0`, rather than in a register each.
    pub fn has_packed_ids(self) -> bool {
        self.has_unified_registers() || self.generation() >= Generation::Gfx11
    }

    pub fn has_wave_size(self, wave: WaveSize) -> bool {
        wave == self.default_wave_size() || (Generation::Gfx10..=Generation::Gfx12).contains(&self.generation())
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
