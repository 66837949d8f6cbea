//! Defines the element types of the kernels' buffers. The host computes in f64 for all of them.

use std::fmt::Display;

use half::{bf16, f16};
use num_complex::Complex64;
use rand::Rng;
use rand::rngs::SmallRng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Bf16,
    F16,
    F32,
    F64,
}

impl Float {
    pub fn epsilon(self) -> f64 {
        match self {
            Self::Bf16 => bf16::EPSILON.into(),
            Self::F16 => f16::EPSILON.into(),
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
        }
    }

    pub fn encode(self, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let values = values.into_iter();
        match self {
            Self::Bf16 => values.flat_map(|it| bf16::from_f64(it).to_le_bytes()).collect(),
            Self::F16 => values.flat_map(|it| f16::from_f64(it).to_le_bytes()).collect(),
            Self::F32 => values.flat_map(|it| (it as f32).to_le_bytes()).collect(),
            Self::F64 => values.flat_map(f64::to_le_bytes).collect(),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        match self {
            Self::Bf16 => bytes.as_chunks().0.iter().map(|&it| bf16::from_le_bytes(it).into()).collect(),
            Self::F16 => bytes.as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).into()).collect(),
            Self::F32 => bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into()).collect(),
            Self::F64 => bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)).collect(),
        }
    }

    pub fn round(self, value: f64) -> f64 {
        self.decode(&self.encode([value]))[0]
    }
}

/// The element type of a linear algebra kernel.
#[derive(Clone, Copy)]
pub struct Element {
    /// As a template argument.
    pub name: &'static str,
    pub is_complex: bool,
    part: Float,
}

pub const FLOAT: Element = Element { name: "float", is_complex: false, part: Float::F32 };
pub const DOUBLE: Element = Element { name: "double", is_complex: false, part: Float::F64 };
pub const ELEMENTS: [Element; 4] = [
    FLOAT,
    DOUBLE,
    Element { name: "std::__1::complex<float>", is_complex: true, part: Float::F32 },
    Element { name: "std::__1::complex<double>", is_complex: true, part: Float::F64 },
];

/// The error allowed in a well-conditioned problem, in epsilons of the largest element of the answer.
const TOLERANCE: f64 = 32.0;

impl Element {
    /// A number that the type holds exactly, with parts between -1 and 1.
    pub fn random(self, random: &mut SmallRng) -> Complex64 {
        let mut part = || self.part.round(random.random_range(-1.0..1.0));
        Complex64::new(part(), if self.is_complex { part() } else { 0.0 })
    }

    pub fn randoms(self, count: usize, random: &mut SmallRng) -> Vec<Complex64> {
        (0..count).map(|_| self.random(random)).collect()
    }

    pub fn encode(self, values: &[Complex64]) -> Vec<u8> {
        self.part.encode(values.iter().flat_map(|it| [it.re, it.im].into_iter().take(self.parts())))
    }

    #[track_caller]
    pub fn assert_close(self, actual: &[u8], expected: &[Complex64], context: impl Display) {
        let parts = self.part.decode(actual);
        assert_eq!(parts.len(), expected.len() * self.parts(), "{context}: the lengths differ");
        let limit = TOLERANCE * self.part.epsilon() * expected.iter().map(|it| it.norm()).fold(0.0, f64::max);
        for (index, (parts, expected)) in parts.chunks(self.parts()).zip(expected).enumerate() {
            let actual = Complex64::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
            assert!((actual - expected).norm() <= limit, "{context}: element {index} is {actual}, not {expected}");
        }
    }

    fn parts(self) -> usize {
        if self.is_complex { 2 } else { 1 }
    }
}
