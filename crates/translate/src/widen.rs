//! Converts matrix elements of a type that the target lacks to a wider type, without changing any value.

use waveport_lift::ir::{Element, Float, Int, Kind, Minifloat, Specials, Type, Value};

/// Rounds to nearest and keeps denormals.
pub const EXACT_MODE: u64 = 0xf0;

const SIGNS: u64 = 0x8000_8000;
const HALF_BIAS: u64 = 15;
const HALF_EXPONENT_BITS: u64 = 5;
const HALF_FRACTION_BITS: u64 = 10;
const XF32_BITS: u64 = 0xffff_e000;

/// Adds operations to a function.
pub trait Nodes {
    fn make(&mut self, kind: Kind, ty: Type, args: &[Value]) -> Value;

    fn on_words(&mut self, int: Int, args: &[Value]) -> Value {
        self.make(Kind::Int(int), Type::B32, args)
    }

    fn with_word(&mut self, int: Int, value: Value, bits: u64) -> Value {
        let constant = self.make(Kind::Const(bits), Type::B32, &[]);
        self.on_words(int, &[value, constant])
    }
}

pub fn wider(element: Element) -> Element {
    match element {
        Element::Xf32 => Element::F32,
        _ if element.minifloat().is_some() => Element::F16,
        _ => element,
    }
}

/// For a target whose instructions for 16-bit floats flush subnormals.
pub fn widest(element: Element) -> Element {
    if wider(element).bits() == 16 { Element::F32 } else { wider(element) }
}

/// A lane's dwords of `from` as dwords of `to`, in the same order. That is the same element, [`wider`] or [`widest`].
pub fn run(nodes: &mut impl Nodes, from: Element, to: Element, dwords: &[Value]) -> Vec<Value> {
    if from == to {
        return dwords.to_vec();
    }
    let dwords = to_wider(nodes, from, dwords);
    if to == wider(from) {
        dwords
    } else {
        dwords.into_iter().flat_map(|pair| to_singles(nodes, wider(from), pair)).collect()
    }
}

/// The two f16 or bf16 elements of a dword.
pub fn to_singles(nodes: &mut impl Nodes, element: Element, pair: Value) -> [Value; 2] {
    if element == Element::Bf16 {
        return [nodes.with_word(Int::ShiftLeft, pair, 16), nodes.with_word(Int::And, pair, 0xffff_0000)];
    }
    let mode = nodes.make(Kind::Const(EXACT_MODE), Type::B32, &[]);
    [Int::Truncate, Int::High].map(|take| {
        let half = nodes.make(Kind::Int(take), Type::B16, &[pair]);
        nodes.make(Kind::Float(Float::Convert), Type::B32, &[half, mode])
    })
}

fn to_wider(nodes: &mut impl Nodes, element: Element, dwords: &[Value]) -> Vec<Value> {
    let Some(format) = element.minifloat() else {
        let is_cut = element == Element::Xf32;
        return dwords.iter().map(|&it| if is_cut { nodes.with_word(Int::And, it, XF32_BITS) } else { it }).collect();
    };
    if format == Minifloat::FP8 {
        return dwords.iter().flat_map(|&dword| fp8_to_halves(nodes, dword)).collect();
    }
    let widen = |offset| {
        let codes = pair_at(nodes, dwords, offset, format.bits());
        to_halves(nodes, codes, format)
    };
    (0..32 * dwords.len() as u64).step_by(2 * element.bits()).map(widen).collect()
}

/// Each code is extended to 16 bits with its sign, and shifted until its fraction is in line with an f16's.
fn fp8_to_halves(nodes: &mut impl Nodes, dword: Value) -> [Value; 2] {
    // A byte permute can repeat only the signs of odd bytes.
    let shifted = nodes.with_word(Int::ShiftLeft, dword, 8);
    [0x0801_0a00, 0x0903_0b02].map(|selectors| {
        let selectors = nodes.make(Kind::Const(selectors), Type::B32, &[]);
        let extended = nodes.on_words(Int::PermuteBytes, &[shifted, dword, selectors]);
        let aligned = nodes.with_word(Int::ShiftLeft, extended, 7);
        let small = nodes.with_word(Int::And, aligned, 0xbf80_bf80);
        // Only a NaN carries into the top bit of the exponent.
        let carried = nodes.with_word(Int::Add, small, 0x0080_0080);
        let nans = nodes.with_word(Int::And, carried, 0x4000_4000);
        let small = nodes.on_words(Int::Or, &[small, nans]);
        rebias(nodes, small, Minifloat::FP8)
    })
}

/// The two codes from a bit offset on, each at the top of 16 bits.
fn pair_at(nodes: &mut impl Nodes, dwords: &[Value], offset: u64, bits: u64) -> Value {
    let (at, shift) = (offset as usize / 32, offset % 32);
    if bits == 8 {
        let selectors = nodes.make(Kind::Const(if shift == 0 { 0x010c_000c } else { 0x030c_020c }), Type::B32, &[]);
        return nodes.on_words(Int::PermuteBytes, &[dwords[at], dwords[at], selectors]);
    }
    let (next, shift) = (*dwords.get(at + 1).unwrap_or(&dwords[at]), nodes.make(Kind::Const(shift), Type::B32, &[]));
    let field = nodes.on_words(Int::FunnelRight, &[next, dwords[at], shift]);
    let codes = [(16 - bits, 16), (32 - 2 * bits, 32)].map(|(shift, top)| {
        let moved = nodes.with_word(Int::ShiftLeft, field, shift);
        nodes.with_word(Int::And, moved, ((1 << bits) - 1) << (top - bits))
    });
    nodes.on_words(Int::Or, &codes)
}

/// With its fraction in line with an f16's, a code is the f16 that is smaller by the difference of the biases.
fn to_halves(nodes: &mut impl Nodes, codes: Value, format: Minifloat) -> Value {
    if format == Minifloat::BF8 {
        return codes;
    }
    let (signs, unsigned) =
        (nodes.with_word(Int::And, codes, SIGNS), nodes.with_word(Int::And, codes, SIGNS ^ 0xffff_ffff));
    let mut magnitudes = nodes.with_word(Int::ShiftRight, unsigned, HALF_EXPONENT_BITS - format.exponent_bits);
    if format.bias > HALF_BIAS {
        magnitudes = on_halves(nodes, magnitudes, halve);
    }
    let mut small = nodes.on_words(Int::Or, &[magnitudes, signs]);
    if format.specials == Specials::NegativeZero {
        let nans = nan_bits(nodes, magnitudes, signs);
        small = nodes.on_words(Int::Or, &[small, nans]);
    }
    rebias(nodes, small, format)
}

fn rebias(nodes: &mut impl Nodes, small: Value, format: Minifloat) -> Value {
    let Some(exponent) = HALF_BIAS.checked_sub(format.bias) else { return small };
    let scale = nodes.make(Kind::Const((HALF_BIAS + exponent) << HALF_FRACTION_BITS), Type::B16, &[]);
    let mode = nodes.make(Kind::Const(EXACT_MODE), Type::B32, &[]);
    on_halves(nodes, small, |nodes, half| nodes.make(Kind::Float(Float::Mul), Type::B16, &[half, scale, mode]))
}

/// The bits that turn each negative zero into an f16 NaN. Every magnitude but zero carries into the sign.
fn nan_bits(nodes: &mut impl Nodes, magnitudes: Value, signs: Value) -> Value {
    let carried = nodes.with_word(Int::Add, magnitudes, SIGNS ^ 0xffff_ffff);
    let zeros = nodes.with_word(Int::Xor, carried, SIGNS);
    let nans = nodes.on_words(Int::And, &[zeros, signs]);
    let nans = nodes.with_word(Int::ShiftRight, nans, 15);
    nodes.with_word(Int::Mul, nans, 0x7e00)
}

/// On the bits, since the top exponent is finite here. It lowers the exponent, or shifts a denormal.
fn halve<N: Nodes>(nodes: &mut N, magnitude: Value) -> Value {
    let [one, step] = [1, 1 << HALF_FRACTION_BITS].map(|bits| nodes.make(Kind::Const(bits), Type::B16, &[]));
    let half = nodes.make(Kind::Int(Int::ShiftRight), Type::B16, &[magnitude, one]);
    let loss = nodes.make(Kind::Int(Int::MinUnsigned), Type::B16, &[half, step]);
    nodes.make(Kind::Int(Int::Sub), Type::B16, &[magnitude, loss])
}

fn on_halves<N: Nodes>(nodes: &mut N, pair: Value, apply: impl Fn(&mut N, Value) -> Value) -> Value {
    let halves = [Int::Truncate, Int::High].map(|take| {
        let half = nodes.make(Kind::Int(take), Type::B16, &[pair]);
        apply(nodes, half)
    });
    nodes.on_words(Int::Pack, &halves)
}
