//! Defines the matrix element formats in terms of f64, as a reference for the tests.

use rand::Rng;
use rand::rngs::SmallRng;
use waveport_target::Processor;

/// Which codes are not finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Ieee,
    /// The last magnitude is a NaN.
    LastIsNan,
    /// The code of -0 is a NaN.
    Fnuz,
    Finite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A format that has no bit left for a sign is unsigned.
    Float {
        bits: usize,
        exponent: i32,
        fraction: i32,
        bias: i32,
        style: Style,
    },
    Double,
    Integer {
        bits: usize,
        is_signed: bool,
    },
}

const fn float(bits: usize, exponent: i32, fraction: i32, bias: i32, style: Style) -> Format {
    Format::Float { bits, exponent, fraction, bias, style }
}

pub const F32: Format = float(32, 8, 23, 127, Style::Ieee);
pub const F16: Format = float(16, 5, 10, 15, Style::Ieee);
pub const BF16: Format = float(16, 8, 7, 127, Style::Ieee);
pub const FP8: Format = float(8, 4, 3, 7, Style::LastIsNan);
pub const BF8: Format = float(8, 5, 2, 15, Style::Ieee);
pub const E5M3: Format = float(8, 5, 3, 15, Style::LastIsNan);
pub const FP4: Format = float(4, 2, 1, 1, Style::Finite);
pub const I8: Format = Format::Integer { bits: 8, is_signed: true };
pub const U8: Format = Format::Integer { bits: 8, is_signed: false };

/// In the order of their numbers in an instruction.
pub const CHOICES: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

pub fn e8m0(code: u64) -> f64 {
    if code == 255 { f64::NAN } else { 2f64.powi(code as i32 - 127) }
}

impl Format {
    pub fn named(name: &str, processor: Processor) -> Self {
        match (name, processor) {
            ("fp8", Processor::GFX942) => float(8, 4, 3, 8, Style::Fnuz),
            ("bf8", Processor::GFX942) => float(8, 5, 2, 16, Style::Fnuz),
            ("fp8", _) => FP8,
            ("bf8", _) => BF8,
            ("fp6", _) => float(6, 2, 3, 1, Style::Finite),
            ("bf6", _) => float(6, 3, 2, 3, Style::Finite),
            ("fp4" | "f4", _) => FP4,
            ("f16", _) => F16,
            ("bf16", _) => BF16,
            ("f32" | "xf32", _) => F32,
            ("f64", _) => Self::Double,
            ("i8", _) => I8,
            ("iu8", _) => U8,
            ("iu4", _) => Self::Integer { bits: 4, is_signed: false },
            ("i32", _) => Self::Integer { bits: 32, is_signed: true },
            _ => panic!("no format is named {name}"),
        }
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Float { bits, .. } | Self::Integer { bits, .. } => bits,
            Self::Double => 64,
        }
    }

    pub fn value(self, code: u64) -> f64 {
        match self {
            Self::Double => f64::from_bits(code),
            Self::Integer { bits, is_signed: true } => ((code as i64) << (64 - bits) >> (64 - bits)) as f64,
            Self::Integer { .. } => code as f64,
            Self::Float { exponent, fraction, style, .. } => {
                let (count, magnitude) = (1 << (exponent + fraction), code % (1 << (exponent + fraction)));
                let size = match style {
                    Style::Ieee if magnitude == count - (1 << fraction) => f64::INFINITY,
                    Style::Ieee if magnitude > count - (1 << fraction) => f64::NAN,
                    Style::LastIsNan if magnitude == count - 1 => f64::NAN,
                    Style::Fnuz if code == count => f64::NAN,
                    _ => self.unbounded(magnitude),
                };
                if code < count { size } else { -size }
            }
        }
    }

    /// What a float's magnitude would be worth if every one, however large, were finite.
    fn unbounded(self, magnitude: u64) -> f64 {
        let Self::Float { fraction, bias, .. } = self else { panic!("{self:?} has no fields") };
        let (power, part) =
            ((magnitude >> fraction) as i32, (magnitude % (1 << fraction)) as f64 / 2f64.powi(fraction));
        if power == 0 { part * 2f64.powi(1 - bias) } else { (1.0 + part) * 2f64.powi(power - bias) }
    }

    pub fn nearest(self, value: f64, saturates: bool) -> f64 {
        self.round(value, saturates, |below, distance| distance > 0.5 || distance == 0.5 && below % 2 == 1)
    }

    /// `goes_up` gets the magnitude below the value, and how far the value lies toward the next, from 0 to 1.
    pub fn round(self, value: f64, saturates: bool, goes_up: impl Fn(u64, f64) -> bool) -> f64 {
        let Self::Float { bits, exponent, fraction, style, .. } = self else { panic!("{self:?} has no fields") };
        let (count, size) = (1_u64 << (exponent + fraction), value.abs());
        let last = count
            - 1
            - [(Style::Ieee, 1 << fraction), (Style::LastIsNan, 1)]
                .map(|(it, n)| n * u64::from(it == style))
                .iter()
                .sum::<u64>();
        let with_bit =
            |found: u64, bit: i32| if self.unbounded(found | 1 << bit) <= size { found | 1 << bit } else { found };
        let below = (0..exponent + fraction).rev().fold(0, with_bit);
        let distance = (size - self.unbounded(below)) / (self.unbounded(below + 1) - self.unbounded(below));
        let rounded = below + u64::from(goes_up(below, distance));
        let size = match style {
            Style::Finite if value.is_nan() || rounded > last => self.value(last),
            _ if value.is_nan() => f64::NAN,
            _ if rounded <= last => self.value(rounded),
            _ if saturates && value.is_finite() => self.value(last),
            Style::Ieee => f64::INFINITY,
            _ => f64::NAN,
        };
        let has_sign = bits as i32 > exponent + fraction && (style != Style::Fnuz || size != 0.0);
        if has_sign { size.copysign(value) } else { size }
    }

    /// Floats of 8 bits or more are between 1/8 and 16 in size, so that every term of a sum counts.
    pub fn random(self, random: &mut SmallRng) -> u64 {
        let fits = |size: f64| matches!(self, Self::Integer { .. }) || self.bits() < 8 || (0.125..16.0).contains(&size);
        let mut codes = std::iter::repeat_with(|| random.random::<u64>() >> (64 - self.bits()));
        codes.find(|&code| fits(self.value(code).abs())).unwrap()
    }
}
