//! Defines the IR's integer and float operations, whose result in a lane depends only on their arguments in that lane.

use super::Type;

/// Arguments have the result's type unless a variant says otherwise. [`Int::evaluate`] is the definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Int {
    Add,
    Sub,
    Mul,
    /// `B32` only.
    MulHighUnsigned,
    /// `B32` only.
    MulHighSigned,
    And,
    Or,
    Xor,
    /// Every shift takes its amount modulo the width.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// `[high, low, amount]`, `B32` only: the low dword of the shifted pair.
    FunnelRight,
    MinUnsigned,
    MinSigned,
    MaxUnsigned,
    MaxSigned,
    SaturatingAddUnsigned,
    SaturatingAddSigned,
    SaturatingSubUnsigned,
    SaturatingSubSigned,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
    /// `[high, low, selectors]`, `B32` only: `v_perm_b32`.
    PermuteBytes,
    /// Yields `B1`.
    Compare(Predicate),
    /// `[condition, if_true, if_false]`.
    Select,
    ZeroExtend,
    SignExtend,
    Truncate,
    /// The upper half of a value that is twice as wide.
    High,
    /// `[low, high]`, each half as wide.
    Pack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Equal,
    NotEqual,
    LessUnsigned,
    LessSigned,
    AtMostUnsigned,
    AtMostSigned,
}

/// The outcomes for which a float comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Relations(pub u8);

impl Relations {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
}

/// Arguments have the result's type unless a variant says otherwise.
///
/// Operations follow the rounding and denormal fields of MODE for their type, except those that only look at or
/// move bits: `Negate`, `Absolute` and `Class`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    Negate,
    Absolute,
    Add,
    Mul,
    Fma,
    /// IEEE 754-2019 `minimumNumber`: a NaN of either kind counts as missing, and -0 is below +0.
    MinNumber,
    MaxNumber,
    /// Like `MinNumber`, but a signalling NaN gives a quiet NaN while [`mode::IEEE`] is set.
    MinIeee,
    MaxIeee,
    /// IEEE 754-2019 `minimum`: any NaN gives a NaN.
    Minimum,
    Maximum,
    /// Limits to the range from 0 to 1. A NaN gives 0, unless [`mode::DX10_CLAMP`] exists and is clear.
    Clamp,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    /// `x - floor(x)`, kept below 1.
    Fract,
    /// This and the six below it are approximate. On f32, all but `Sin` and `Cos` flush denormals in and out.
    Reciprocal,
    ReciprocalSqrt,
    Sqrt,
    Exp2,
    Log2,
    /// The angle is in turns.
    Sin,
    Cos,
    /// `[x, exponent]`, with a signed `B32` exponent.
    Ldexp,
    FrexpMantissa,
    /// Yields a signed `B32`, which is 0 for zeros, infinities and NaNs.
    FrexpExponent,
    /// `[x, denominator, numerator]`: the value result of `v_div_scale`.
    DivScale,
    /// `[x, denominator, numerator]`: its `B1` result.
    DivScaleFlag,
    /// `[a, b, c, flag]`: `v_div_fmas`.
    DivFmas,
    /// `[quotient, denominator, numerator]`: `v_div_fixup`.
    DivFixup,
    /// `[x, segment]`, with a `B32` segment: `v_trig_preop_f64`.
    TrigPreop,
    /// `[a, b, addend, ieee]`: `v_dot2_f32_*` on a processor whose adder does not round as IEEE 754 does. `a` and `b`
    /// each hold two 16-bit floats. `ieee` is the same sum from fused multiply-adds, which a translation uses instead.
    Dot2 {
        adder: DotAdder,
        is_bfloat: bool,
    },
    /// Yields `B1`.
    Compare(Relations),
    /// `[x, classes]`, with a `B32` set of classes. Yields `B1`.
    Class,
    /// From f16 or f64 to f32, or back. Input denormals follow MODE for the argument's type, output denormals
    /// follow it for the result's, and rounding follows it for the result's.
    Convert,
    /// From f32 to f16, rounding toward zero whatever MODE says.
    ConvertTowardZero,
    /// To a `B32` integer. It truncates and saturates, and a NaN gives 0.
    ToSigned,
    ToUnsigned,
    /// From a `B32` integer, or to f16 from a `B16` one.
    FromSigned,
    FromUnsigned,
}

/// How a dot product's terms are cut to a common precision before they are added. MODE changes neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DotAdder {
    /// gfx11 negates a term by inverting its bits, so even small integers can be off in the last place.
    OnesComplement,
    /// gfx12 rounds each term toward negative infinity.
    Flooring,
}

/// The fields of the MODE register.
pub mod mode {
    use super::Type;

    /// Before gfx12 only.
    pub const DX10_CLAMP: u32 = 1 << 8;
    /// Before gfx12 only.
    pub const IEEE: u32 = 1 << 9;
    /// An f16 result that overflows from finite inputs becomes the largest finite value.
    pub const HALF_OVERFLOW_CLAMPS: u32 = 1 << 23;

    /// The position of the two rounding bits: 0 to nearest even, 1 up, 2 down, 3 toward zero.
    pub const fn rounding_shift(ty: Type) -> u32 {
        if matches!(ty, Type::B32) { 0 } else { 2 }
    }

    /// The position of the two denormal bits: the lower keeps input denormals, the upper output denormals.
    pub const fn denormal_shift(ty: Type) -> u32 {
        rounding_shift(ty) + 4
    }
}
