//! Evaluates the IR's integer operations. This code is their definition.

use super::{Int, Predicate, Type};

impl Int {
    /// `ty` is the result's type and `from` the first argument's. Values are zero-extended, in and out.
    ///
    /// Always inlined, so that a loop over lanes with a constant operation and types compiles to vector code.
    #[inline(always)]
    pub fn evaluate(self, ty: Type, from: Type, [a, b, c]: [u64; 3]) -> u64 {
        let signed = |value: u64| from.sign_extend(value);
        let amount = |value: u64| value as u32 & (ty.bits() - 1);
        let saturate = |value: i128| {
            let limit = i128::from(ty.sign_bit());
            value.clamp(-limit, limit - 1) as u64
        };
        let result = match self {
            Int::Add => a.wrapping_add(b),
            Int::Sub => a.wrapping_sub(b),
            Int::Mul => a.wrapping_mul(b),
            Int::MulHighUnsigned => a.wrapping_mul(b) >> 32,
            Int::MulHighSigned => signed(a).wrapping_mul(signed(b)) as u64 >> 32,
            Int::And => a & b,
            Int::Or => a | b,
            Int::Xor => a ^ b,
            Int::ShiftLeft => a << amount(b),
            Int::ShiftRight => a >> amount(b),
            Int::ShiftRightSigned => (signed(a) >> amount(b)) as u64,
            Int::FunnelRight => (a << 32 | b) >> amount(c),
            Int::MinUnsigned => a.min(b),
            Int::MinSigned => signed(a).min(signed(b)) as u64,
            Int::MaxUnsigned => a.max(b),
            Int::MaxSigned => signed(a).max(signed(b)) as u64,
            Int::SaturatingAddUnsigned => a.saturating_add(b).min(ty.ones()),
            Int::SaturatingAddSigned => saturate(i128::from(signed(a)) + i128::from(signed(b))),
            Int::SaturatingSubUnsigned => a.saturating_sub(b),
            Int::SaturatingSubSigned => saturate(i128::from(signed(a)) - i128::from(signed(b))),
            Int::CountOnes => a.count_ones().into(),
            Int::LeadingZeros => (a.leading_zeros() - (64 - ty.bits())).into(),
            Int::TrailingZeros => a.trailing_zeros().min(ty.bits()).into(),
            Int::ReverseBits => a.reverse_bits() >> (64 - ty.bits()),
            Int::PermuteBytes => permute_bytes(a << 32 | b, c),
            Int::Compare(predicate) => u64::from(match predicate {
                Predicate::Equal => a == b,
                Predicate::NotEqual => a != b,
                Predicate::LessUnsigned => a < b,
                Predicate::LessSigned => signed(a) < signed(b),
                Predicate::AtMostUnsigned => a <= b,
                Predicate::AtMostSigned => signed(a) <= signed(b),
            }),
            Int::Select if a != 0 => b,
            Int::Select => c,
            Int::ZeroExtend | Int::Truncate => a,
            Int::SignExtend => signed(a) as u64,
            Int::High => a >> ty.bits(),
            Int::Pack => a | b << from.bits(),
        };
        result & ty.ones()
    }
}

#[inline]
fn permute_bytes(bytes: u64, selectors: u64) -> u64 {
    let pick = |selector: u64| match selector {
        0..=7 => bytes >> (8 * selector) & 0xff,
        8..=11 => (bytes >> (16 * (selector - 8) + 15) & 1) * 0xff,
        12 => 0,
        _ => 0xff,
    };
    (0..4).map(|byte| pick(selectors >> (8 * byte) & 0xff) << (8 * byte)).sum()
}
