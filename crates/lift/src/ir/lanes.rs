//! Defines the fixed cross-lane patterns of DPP and `ds_swizzle_b32`, by the lane that each lane reads.

/// A DPP control word that gfx9 has. Later patterns are lifted as a `Gather`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dpp(pub u16);

impl Dpp {
    /// The lane that `lane` reads, if there is one. A row is 16 lanes.
    pub fn source(self, lane: u32) -> Option<u32> {
        let control = u32::from(self.0);
        let (row, column, amount) = (lane & !15, lane & 15, control & 15);
        match control {
            0..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
            0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
            0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
            0x121..=0x12f => Some(row + (column + 16 - amount) % 16),
            0x130 => (lane < 63).then_some(lane + 1),
            0x134 => Some((lane + 1) % 64),
            0x138 => lane.checked_sub(1),
            0x13c => Some((lane + 63) % 64),
            0x140 => Some(lane ^ 15),
            0x141 => Some(lane ^ 7),
            0x142 => row.checked_sub(1),
            0x143 => (lane >= 32).then_some(31),
            0x150..=0x15f => Some(row + amount),
            _ => None,
        }
    }
}

/// The offset field of `ds_swizzle_b32`. No pattern leaves its group of 32 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle(pub u16);

impl Swizzle {
    /// The lane that `lane` reads.
    pub fn source(self, lane: u32) -> u32 {
        let pattern = u32::from(self.0);
        let (low, middle, high) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
        let within = lane & 31;
        let source = match pattern {
            0xe000.. => (within.reverse_bits() >> 27) >> low.count_ones() | within & low,
            0xc000.. => {
                let rotated = if high & 1 == 0 { within + middle } else { within + 32 - middle };
                within & low | rotated & !low
            }
            0x8000.. => within & !3 | pattern >> (2 * (within & 3)) & 3,
            _ => (within & low | middle) ^ high,
        };
        lane & 32 | source & 31
    }
}
