//! Generates the initial contents of buffers. Each value is computed from its position, and never stored.

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

/// Ramps start again after this many bytes.
const PERIOD: u64 = 1 << 20;
const EDGES: [u32; 16] = [
    0,
    0,
    1,
    31,
    32,
    0xffff,
    0x8000_0000,
    0x7fff_ffff,
    0xffff_ffff,
    0xffff_ffff,
    0x3f80_0000,
    0x7f80_0000,
    0xff80_0000,
    0x007f_ffff,
    0x3c00_bc00,
    0x7ff0_0000,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Zeros,
    Bits,
    /// Random dwords, half of them extreme as integers or floats.
    Edges,
    /// Of moderate size when read as f16, bf16, f32 or f64.
    Floats,
    /// Of moderate size as 8-bit floats.
    SmallFloats,
    /// Bytes that are near 1 as E8M0 scales.
    Scales,
    /// Random integers of this many bytes.
    Below {
        bytes: u8,
        limit: u32,
    },
    /// Element `i` is `step * (i + first)`, and if `is_rough`, up to a step more.
    Ramp {
        bytes: u8,
        step: u32,
        first: u8,
        is_rough: bool,
    },
    /// Each index once.
    Permutation {
        bytes: u8,
    },
}

pub fn mix(seed: u64, position: u64) -> u64 {
    let bits = (seed ^ position).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 29).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 32
}

pub fn pick<T: Copy>(random: &mut SmallRng, choices: &[T]) -> T {
    *choices.choose(random).expect("there is a choice")
}

impl Fill {
    pub fn random(random: &mut SmallRng) -> Self {
        let bytes = pick(random, &[4, 4, 4, 8, 8, 2, 1]);
        match random.random_range(0..20) {
            0..3 => Self::Zeros,
            3..7 => Self::Bits,
            7..8 => Self::Edges,
            8..11 => Self::Floats,
            11 => pick(random, &[Self::SmallFloats, Self::SmallFloats, Self::Scales]),
            12..15 => Self::Below { bytes, limit: pick(random, &[2, 4, 16, 64, 256, 4096]) },
            15..19 => {
                let step = pick(random, &[1, 1, 3, 16, 50, 256, 1000, 5000]);
                Self::Ramp { bytes, step, first: random.random_range(0..2), is_rough: random.random() }
            }
            _ => Self::Permutation { bytes: bytes.max(4) },
        }
    }

    /// The eight bytes at an offset that is a multiple of eight.
    #[inline]
    pub fn cell(self, seed: u64, offset: u64) -> u64 {
        let bits = mix(seed, offset);
        match self {
            Self::Zeros => 0,
            Self::Bits => bits,
            Self::Edges => elements(4, offset, |index| match mix(seed, index) {
                bits if bits >> 63 == 0 => bits,
                bits => EDGES[bits as usize % EDGES.len()].into(),
            }),
            // The top half is in 0x3f80 to 0x3fff, and the others in 0x3e00 to 0x3fff, with any sign.
            Self::Floats => bits & 0x807f_81ff_81ff_81ff | 0x3f80_3e00_3e00_3e00,
            Self::SmallFloats => bits & 0x8f8f_8f8f_8f8f_8f8f | 0x3030_3030_3030_3030,
            Self::Scales => bits & 0x0303_0303_0303_0303 | 0x7c7c_7c7c_7c7c_7c7c,
            Self::Below { bytes, limit } => elements(bytes, offset, |index| mix(seed, index) % u64::from(limit)),
            Self::Ramp { bytes, step, first, is_rough } => elements(bytes, offset % PERIOD, |index| {
                let roughness = if is_rough { mix(seed, index) % u64::from(step) } else { 0 };
                u64::from(step) * (index + u64::from(first)) + roughness
            }),
            Self::Permutation { bytes } => elements(bytes, offset % PERIOD, |index| index ^ (seed % 64)),
        }
    }
}

#[inline]
fn elements(bytes: u8, offset: u64, element: impl Fn(u64) -> u64) -> u64 {
    let (bits, first) = (8 * u64::from(bytes), offset >> bytes.ilog2());
    (0..8 >> bytes.ilog2())
        .fold(0, |cell, index| cell | (element(first + index) & u64::MAX >> (64 - bits)) << (bits * index))
}
