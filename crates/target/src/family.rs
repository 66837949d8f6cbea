//! Defines the processor families. All members of a family have the same instructions, registers and memory model.

/// In the order of their gfx numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// gfx6.
    Gcn1,
    /// gfx7.
    Gcn2,
    /// gfx8.
    Gcn3,
    /// gfx900 to gfx906, and the APUs gfx909 and gfx90c.
    Gcn5,
    /// gfx908.
    Cdna1,
    /// gfx90a.
    Cdna2,
    /// gfx94x.
    Cdna3,
    /// gfx950.
    Cdna4,
    /// gfx101x.
    Rdna1,
    /// gfx103x.
    Rdna2,
    /// gfx110x and gfx115x.
    Rdna3,
    /// gfx120x.
    Rdna4,
    /// gfx125x.
    Gfx125,
}

/// The families that share their instruction encodings, oldest first.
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

impl Family {
    pub const fn generation(self) -> Generation {
        match self {
            Self::Gcn1 => Generation::Gfx6,
            Self::Gcn2 => Generation::Gfx7,
            Self::Gcn3 => Generation::Gfx8,
            Self::Gcn5 | Self::Cdna1 | Self::Cdna2 | Self::Cdna3 | Self::Cdna4 => Generation::Gfx9,
            Self::Rdna1 | Self::Rdna2 => Generation::Gfx10,
            Self::Rdna3 => Generation::Gfx11,
            Self::Rdna4 => Generation::Gfx12,
            Self::Gfx125 => Generation::Gfx12_5,
        }
    }
}
