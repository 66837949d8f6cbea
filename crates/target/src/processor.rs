//! Holds the table of processors. A new member of a known family needs one row here.

use std::fmt;

use crate::family::{Family, Generation};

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

struct Row {
    name: &'static str,
    elf_machine: u8,
    family: Family,
    /// What sets it apart from the rest of its family. Each flag has a method below.
    flags: u16,
}

const XNACK: u16 = 1;
const SRAMECC: u16 = 1 << 1;
const XNACK_ON: u16 = 1 << 2;
const FNUZ: u16 = 1 << 3;
const RETIRED: u16 = 1 << 4;
const FIRST_RDNA3: u16 = 1 << 5;
const A0_STEPPING: u16 = 1 << 6;
const GENERIC: u16 = 1 << 7;
const MORE_VGPRS: u16 = 1 << 8;
const NEEDS_16_SGPRS: u16 = 1 << 9;

macro_rules! processors {
    ($($constant:ident = $name:literal, $elf_machine:literal, $family:ident, $flags:expr;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($constant),* }

        impl Processor {
            $(pub const $constant: Self = Self(Index::$constant as u8);)*
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }

        const ROWS: &[Row] = &[$(Row { name: $name, elf_machine: $elf_machine, family: Family::$family, flags: $flags }),*];
    };
}

processors! {
    GFX600 = "gfx600", 0x20, Gcn1, 0;
    GFX601 = "gfx601", 0x21, Gcn1, 0;
    GFX602 = "gfx602", 0x3a, Gcn1, 0;
    GFX700 = "gfx700", 0x22, Gcn2, 0;
    GFX701 = "gfx701", 0x23, Gcn2, 0;
    GFX702 = "gfx702", 0x24, Gcn2, 0;
    GFX703 = "gfx703", 0x25, Gcn2, 0;
    GFX704 = "gfx704", 0x26, Gcn2, 0;
    GFX705 = "gfx705", 0x3b, Gcn2, 0;
    GFX801 = "gfx801", 0x28, Gcn3, XNACK;
    GFX802 = "gfx802", 0x29, Gcn3, 0;
    GFX803 = "gfx803", 0x2a, Gcn3, 0;
    GFX805 = "gfx805", 0x3c, Gcn3, 0;
    GFX810 = "gfx810", 0x2b, Gcn3, XNACK;
    GFX900 = "gfx900", 0x2c, Gcn5, XNACK;
    GFX902 = "gfx902", 0x2d, Gcn5, XNACK | XNACK_ON;
    GFX904 = "gfx904", 0x2e, Gcn5, XNACK;
    GFX906 = "gfx906", 0x2f, Gcn5, XNACK | SRAMECC;
    GFX908 = "gfx908", 0x30, Cdna1, XNACK | SRAMECC;
    GFX909 = "gfx909", 0x31, Gcn5, XNACK | XNACK_ON;
    GFX90A = "gfx90a", 0x3f, Cdna2, XNACK | SRAMECC;
    GFX90C = "gfx90c", 0x32, Gcn5, XNACK | XNACK_ON;
    GFX940 = "gfx940", 0x40, Cdna3, XNACK | SRAMECC | FNUZ | RETIRED;
    GFX941 = "gfx941", 0x4b, Cdna3, XNACK | SRAMECC | FNUZ | RETIRED;
    GFX942 = "gfx942", 0x4c, Cdna3, XNACK | SRAMECC | FNUZ;
    GFX950 = "gfx950", 0x4f, Cdna4, XNACK | SRAMECC;
    GFX9_GENERIC = "gfx9-generic", 0x51, Gcn5, XNACK | GENERIC;
    GFX9_4_GENERIC = "gfx9-4-generic", 0x5f, Cdna3, XNACK | SRAMECC | GENERIC;
    GFX1010 = "gfx1010", 0x33, Rdna1, XNACK;
    GFX1011 = "gfx1011", 0x34, Rdna1, XNACK;
    GFX1012 = "gfx1012", 0x35, Rdna1, XNACK;
    GFX1013 = "gfx1013", 0x42, Rdna1, XNACK;
    GFX10_1_GENERIC = "gfx10-1-generic", 0x52, Rdna1, XNACK | GENERIC;
    GFX1030 = "gfx1030", 0x36, Rdna2, 0;
    GFX1031 = "gfx1031", 0x37, Rdna2, 0;
    GFX1032 = "gfx1032", 0x38, Rdna2, 0;
    GFX1033 = "gfx1033", 0x39, Rdna2, 0;
    GFX1034 = "gfx1034", 0x3e, Rdna2, 0;
    GFX1035 = "gfx1035", 0x3d, Rdna2, 0;
    GFX1036 = "gfx1036", 0x45, Rdna2, 0;
    GFX10_3_GENERIC = "gfx10-3-generic", 0x53, Rdna2, GENERIC;
    GFX1100 = "gfx1100", 0x41, Rdna3, FIRST_RDNA3 | MORE_VGPRS | NEEDS_16_SGPRS;
    GFX1101 = "gfx1101", 0x46, Rdna3, FIRST_RDNA3 | MORE_VGPRS;
    GFX1102 = "gfx1102", 0x47, Rdna3, FIRST_RDNA3 | NEEDS_16_SGPRS;
    GFX1103 = "gfx1103", 0x44, Rdna3, FIRST_RDNA3;
    GFX1150 = "gfx1150", 0x43, Rdna3, 0;
    GFX1151 = "gfx1151", 0x4a, Rdna3, MORE_VGPRS;
    GFX1152 = "gfx1152", 0x55, Rdna3, 0;
    GFX1153 = "gfx1153", 0x58, Rdna3, 0;
    GFX11_GENERIC = "gfx11-generic", 0x54, Rdna3, FIRST_RDNA3 | GENERIC | NEEDS_16_SGPRS;
    GFX1200 = "gfx1200", 0x48, Rdna4, MORE_VGPRS;
    GFX1201 = "gfx1201", 0x4e, Rdna4, MORE_VGPRS;
    GFX12_GENERIC = "gfx12-generic", 0x59, Rdna4, GENERIC;
    GFX1250 = "gfx1250", 0x49, Gfx125, XNACK | SRAMECC | A0_STEPPING;
    GFX1251 = "gfx1251", 0x5a, Gfx125, XNACK | SRAMECC;
    GFX12_5_GENERIC = "gfx12-5-generic", 0x5b, Gfx125, XNACK | SRAMECC | GENERIC;
}

impl Processor {
    const fn row(self) -> &'static Row {
        &ROWS[self.0 as usize]
    }

    const fn has_flag(self, flag: u16) -> bool {
        self.row().flags & flag != 0
    }

    pub(crate) const fn family(self) -> Family {
        self.row().family
    }

    /// LLVM's name, such as `gfx942`.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The inverse of [`name`](Self::name), in any letter case. [`TargetId`](crate::TargetId) parses trade names.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|processor| processor.name().eq_ignore_ascii_case(name))
    }

    /// The one with this major number, minor number and stepping. Its name has the last two in hexadecimal.
    pub fn from_version([major, minor, stepping]: [u32; 3]) -> Option<Self> {
        Self::from_name(&format!("gfx{major}{minor:x}{stepping:x}"))
    }

    /// The `EF_AMDGPU_MACH` value: the low byte of a code object's `e_flags`.
    pub const fn elf_machine(self) -> u8 {
        self.row().elf_machine
    }

    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|processor| processor.elf_machine() == machine)
    }

    /// For tables of encodings. To ask what a processor can do, use one of its named capabilities.
    pub const fn generation(self) -> Generation {
        self.family().generation()
    }

    /// Whether it is no GPU, but a target whose code runs on several.
    pub const fn is_generic(self) -> bool {
        self.has_flag(GENERIC)
    }

    /// The generic target whose code it runs. That of a generic target is itself.
    pub fn generic(self) -> Option<Self> {
        let family = if self.family() == Family::Cdna4 { Family::Cdna3 } else { self.family() };
        Self::ALL.iter().copied().find(|it| it.is_generic() && it.family() == family && !self.is_retired())
    }

    /// Whether it was never sold, so that LLVM has dropped it.
    pub const fn is_retired(self) -> bool {
        self.has_flag(RETIRED)
    }

    pub const fn supports_xnack(self) -> bool {
        self.has_flag(XNACK)
    }

    /// Whether the driver may turn XNACK on without being asked, as it does for APUs.
    pub const fn may_default_to_xnack(self) -> bool {
        self.has_flag(XNACK_ON)
    }

    pub const fn supports_sramecc(self) -> bool {
        self.has_flag(SRAMECC)
    }

    /// Whether its 8-bit floats are the FNUZ formats rather than OCP's. These processors also multiply xf32 matrices.
    pub const fn has_fnuz_floats(self) -> bool {
        self.has_flag(FNUZ)
    }

    /// Whether `s_trap 2` does nothing in a privileged wave, as are all waves of a queue that can be preempted.
    pub const fn may_ignore_traps(self) -> bool {
        self.has_flag(FIRST_RDNA3)
    }

    /// Whether a transcendental's result needs a wait before its use.
    pub const fn has_trans_use_hazard(self) -> bool {
        self.has_flag(FIRST_RDNA3)
    }

    /// Whether `v_mad_u64_u32` and `v_mad_i64_i32` go wrong if the result overlaps a source.
    pub const fn has_mad_overlap_bug(self) -> bool {
        self.has_flag(FIRST_RDNA3)
    }

    /// Whether the second source of a DPP instruction can be a scalar.
    pub const fn has_scalar_dpp_sources(self) -> bool {
        self.has_true16() && !self.has_flag(FIRST_RDNA3)
    }

    /// Whether a wave32 must start with at least 16 user and system SGPRs.
    pub const fn needs_16_initial_sgprs(self) -> bool {
        self.has_flag(NEEDS_16_SGPRS)
    }

    /// Whether its register file is half as large again as its family's smallest.
    pub(crate) const fn has_more_vgprs(self) -> bool {
        self.has_flag(MORE_VGPRS)
    }

    /// Whether it has a first stepping, for which its code must be patched.
    pub const fn has_a0_stepping(self) -> bool {
        self.has_flag(A0_STEPPING)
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
