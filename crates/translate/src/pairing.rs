//! Decides the target's wave size, and so whether waves are packed, from the two processors and the kernel's wave size.

use waveport_lift::ir::Type;
use waveport_target::{Processor, WaveSize};

use crate::error::Refused;

#[derive(Clone, Copy)]
pub struct Pairing {
    pub source: Processor,
    pub target: Processor,
    /// The source's. The target keeps it if it can.
    pub wave: WaveSize,
}

impl Pairing {
    pub fn new(source: Processor, target: Processor, wave: WaveSize) -> Result<Self, Refused> {
        if wave == WaveSize::W64 && !target.has_wave_size(wave) {
            return Err(Refused::kernel(format!("it runs waves of 64 lanes, which {target} lacks")));
        }
        Ok(Self { source, target, wave })
    }

    /// Whether each target wave holds two source waves.
    pub fn packs(self) -> bool {
        self.wave != self.target_wave()
    }

    pub fn target_wave(self) -> WaveSize {
        self.wave.max(self.target.default_wave_size())
    }

    /// Of a source scalar with a bit for each lane.
    pub fn mask_type(self) -> Type {
        if self.wave == WaveSize::W32 { Type::B32 } else { Type::B64 }
    }

    /// Whether the target's permutes cannot leave their 32 lanes, although the source's wave has 64.
    pub fn has_split_permutes(self) -> bool {
        self.wave == WaveSize::W64 && self.target.has_split_permutes()
    }
}
