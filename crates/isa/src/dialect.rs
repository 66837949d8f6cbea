//! Groups processors into *dialects*, which differ in how operands are numbered or spelled.

use waveport_target::WaveSize;

/// Ordered by age, so that a range covers a run of generations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Dialect {
    Gfx9,
    Gfx90a,
    Gfx940,
    Gfx950,
    Gfx10,
    Gfx1030,
    Gfx11,
    Gfx12,
    Gfx1250,
}

impl Dialect {
    pub fn is_gfx940_family(self) -> bool {
        matches!(self, Self::Gfx940 | Self::Gfx950)
    }

    /// Selects among a kind's register classes, which vary in alignment and in access to AGPRs.
    pub fn register_mode(self, wave: WaveSize) -> usize {
        match (self, wave) {
            (Self::Gfx1250, _) => 3,
            (Self::Gfx90a | Self::Gfx940 | Self::Gfx950, _) => 2,
            (_, WaveSize::W32) => 1,
            (_, WaveSize::W64) => 0,
        }
    }
}
