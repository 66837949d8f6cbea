//! Reads the elements of a matrix operand as f64, which holds every element format exactly.

use std::sync::OnceLock;

use waveport_lift::ir::Element;

use super::MAX_LANES;
use crate::registers::{BLOCK, Registers, Row};
use crate::simd::Avx512;

/// Indexed by `element * MAX_LANES + lane`.
pub type Values = Vec<f64>;

#[derive(Clone, Copy, Debug)]
pub enum Reader {
    /// The value of each code of this width.
    Codes(usize, &'static [f64; 256]),
    Half,
    Bfloat,
    /// With the bits that count.
    Single(u32),
    Double,
    Integer,
}

impl Reader {
    pub fn of(element: Element) -> Self {
        static TABLES: [OnceLock<[f64; 256]>; 16] = [const { OnceLock::new() }; 16];
        let value = |code: usize| match element.minifloat() {
            Some(format) => format.value(code as u64),
            None if element == Element::I8 => (code as i8).into(),
            None => code as f64,
        };
        match element {
            Element::F16 => Self::Half,
            Element::Bf16 => Self::Bfloat,
            Element::F32 => Self::Single(u32::MAX),
            Element::Xf32 => Self::Single(u32::MAX << 13),
            Element::F64 => Self::Double,
            _ => Self::Codes(element.bits(), TABLES[element as usize].get_or_init(|| std::array::from_fn(value))),
        }
    }

    /// For the accumulator that goes with an A of this element.
    pub fn of_accumulator(element: Element) -> Self {
        match element {
            Element::F64 => Self::Double,
            Element::I8 | Element::U8 => Self::Integer,
            _ => Self::Single(u32::MAX),
        }
    }

    /// `out` may stay longer than the operand.
    #[inline(always)]
    pub fn read(self, registers: &Registers, dwords: &[Row], out: &mut Values) {
        match self {
            Self::Codes(width, values) => {
                unpack(registers, dwords, width, out, |bits, _| values[usize::from(bits as u8)])
            }
            Self::Half if let Some(host) = Avx512::new() => {
                for (&row, [low, high]) in dwords.iter().zip(elements(out, 2 * dwords.len()).as_chunks_mut().0) {
                    for block in 0..registers.layout.blocks as usize {
                        host.widen_halves(
                            registers.block(row, block),
                            [&mut low[BLOCK * block..], &mut high[BLOCK * block..]],
                        );
                    }
                }
            }
            Self::Half => unpack(registers, dwords, 16, out, |bits, _| half(bits)),
            Self::Bfloat => unpack(registers, dwords, 16, out, |bits, _| f32::from_bits(bits << 16).into()),
            Self::Single(mask) => unpack(registers, dwords, 32, out, |bits, _| f32::from_bits(bits & mask).into()),
            Self::Double => {
                unpack(registers, dwords, 64, out, |low, high| f64::from_bits(u64::from(high) << 32 | u64::from(low)))
            }
            Self::Integer => unpack(registers, dwords, 32, out, |bits, _| (bits as i32).into()),
        }
    }
}

/// Room for the lanes of so many elements.
#[inline(always)]
fn elements(values: &mut Values, count: usize) -> &mut [[f64; MAX_LANES]] {
    // A product takes the lanes of an element from any lane on.
    values.resize(values.len().max((count + 1) * MAX_LANES), 0.0);
    &mut values.as_chunks_mut().0[..count]
}

/// `value` gets an element's first dword and its last, and ignores the bits above its own.
#[inline(always)]
fn unpack(registers: &Registers, dwords: &[Row], width: usize, values: &mut Values, value: impl Fn(u32, u32) -> f64) {
    for (element, lanes) in elements(values, 32 * dwords.len() / width).iter_mut().enumerate() {
        let (first, last, shift) = (element * width / 32, ((element + 1) * width - 1) / 32, element * width % 32);
        for (block, out) in
            lanes.as_chunks_mut::<BLOCK>().0.iter_mut().take(registers.layout.blocks as usize).enumerate()
        {
            let (low, high) = (*registers.block(dwords[first], block), *registers.block(dwords[last], block));
            for lane in 0..BLOCK {
                let carried = if 32 % width == 0 { 0 } else { high[lane] << 1 << (31 - shift) };
                out[lane] = value(low[lane] >> shift | carried, high[lane]);
            }
        }
    }
}

#[inline(always)]
fn half(bits: u32) -> f64 {
    let (magnitude, sign) = (bits & 0x7fff, (bits & 0x8000) << 16);
    let size = match magnitude {
        ..0x400 => (magnitude as i32 as f32 / 16_777_216.0).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + ((127 - 15) << 23),
        _ => magnitude << 13 | 0x7f80_0000,
    };
    f32::from_bits(size | sign).into()
}

#[inline(always)]
pub fn e8m0(code: u8) -> f64 {
    if code == u8::MAX { f64::NAN } else { f64::from_bits((u64::from(code) + 1023 - 127) << 52) }
}
