//! Tracks which bits of each integer are the same for all inputs, so that a field of a descriptor becomes a constant.
//!
//! Kernels pack constants and variables into the same dwords of a buffer or tensor descriptor. LLVM could take them
//! apart again, but the seals hide them from it.

use waveport_lift::ir::{Input, Int, Kind, Predicate, Type, Value};

use super::Builder;

/// A value has all the bits of `least` set, and none outside `most`. So these are its unsigned bounds too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownBits {
    least: u64,
    most: u64,
}

impl KnownBits {
    fn exactly(bits: u64) -> Self {
        Self { least: bits, most: bits }
    }

    fn up_to(bound: u64) -> Self {
        Self { least: 0, most: u64::MAX.checked_shr(bound.leading_zeros()).unwrap_or(0) }
    }

    pub fn constant(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }

    fn either(self, other: Self) -> Self {
        Self { least: self.least & other.least, most: self.most | other.most }
    }

    /// A multiple of `1 << zeros` that is at most `bound`, or that may have wrapped if there is none.
    fn multiple(zeros: u32, bound: Option<u64>) -> Self {
        Self { least: 0, most: Self::up_to(bound.unwrap_or(u64::MAX)).most & u64::MAX.checked_shl(zeros).unwrap_or(0) }
    }

    /// `ty` is the result's type and `from` the first argument's.
    fn of(int: Int, ty: Type, from: Type, args @ [a, b, c]: [Self; 3]) -> Self {
        use Int::*;
        // Setting a bit of an operand can only set bits of these results.
        let monotonic = || Self {
            least: int.evaluate(ty, from, args.map(|it| it.least)),
            most: int.evaluate(ty, from, args.map(|it| it.most)),
        };
        let (zeros, fitting) = ([a, b].map(|it| it.most.trailing_zeros()), |bound: &u64| *bound <= ty.ones());
        let known = match int {
            And | Or | ZeroExtend | SignExtend | Truncate | High | Pack => monotonic(),
            ShiftLeft | ShiftRight | ShiftRightSigned if b.constant().is_some() => monotonic(),
            ShiftLeft => Self::multiple(zeros[0], None),
            ShiftRight => Self::up_to(a.most),
            Xor => {
                Self { least: a.least & !b.most | b.least & !a.most, most: (a.most | b.most) & !(a.least & b.least) }
            }
            Add if a.most & b.most == 0 => monotonic(),
            Add => Self::multiple(zeros[0].min(zeros[1]), a.most.checked_add(b.most).filter(fitting)),
            Mul => Self::multiple(zeros[0] + zeros[1], a.most.checked_mul(b.most).filter(fitting)),
            MinUnsigned => Self::multiple(zeros[0].min(zeros[1]), Some(a.most.min(b.most))),
            MaxUnsigned | MinSigned | MaxSigned => a.either(b),
            Select => b.either(c),
            Compare(predicate) => compare(predicate, a, b).map_or(Self::up_to(1), |holds| Self::exactly(holds.into())),
            _ => Self::up_to(u64::MAX),
        };
        Self { least: known.least, most: known.most & ty.ones() }
    }
}

fn compare(predicate: Predicate, a: KnownBits, b: KnownBits) -> Option<bool> {
    let differ = a.least & !b.most | b.least & !a.most != 0;
    let (always, never) = match predicate {
        Predicate::Equal => (false, differ),
        Predicate::NotEqual => (differ, false),
        Predicate::LessUnsigned => (a.most < b.least, a.least >= b.most),
        Predicate::AtMostUnsigned => (a.most <= b.least, a.least > b.most),
        Predicate::LessSigned | Predicate::AtMostSigned => (false, false),
    };
    (always || never).then_some(always)
}

impl Builder<'_> {
    fn known_bits(&self, value: Value) -> KnownBits {
        let node = &self.function[value];
        match node.kind() {
            Some(Kind::Const(bits)) => KnownBits::exactly(bits),
            Some(Kind::Input(Input::LaneIndex)) => KnownBits::up_to((self.lanes() - 1).into()),
            _ => self.known_bits.get(&value).copied().unwrap_or(KnownBits::up_to(node.ty.ones())),
        }
    }

    pub(super) fn known_result(&self, int: Int, ty: Type, args: &[Value]) -> KnownBits {
        let known = [0, 1, 2].map(|at| args.get(at).map_or(KnownBits::exactly(0), |&arg| self.known_bits(arg)));
        KnownBits::of(int, ty, self.function[args[0]].ty, known)
    }
}

#[test]
fn no_result_contradicts_what_is_known_of_it() {
    use Int::*;
    use Predicate::*;
    use Type::*;
    use rand::{Rng, SeedableRng};

    let plain = [And, Or, Xor, Add, Mul, ShiftLeft, ShiftRight, ShiftRightSigned];
    let plain = plain.into_iter().chain([MinUnsigned, MaxUnsigned, MinSigned, MaxSigned, Select]);
    let mut forms: Vec<_> = plain.flat_map(|int| [B16, B32, B64].map(|ty| (int, ty, ty))).collect();
    forms.extend([Equal, NotEqual, LessUnsigned, AtMostUnsigned, LessSigned].map(|it| (Compare(it), B1, B32)));
    forms.extend([ZeroExtend, SignExtend, Pack].map(|int| (int, B64, B32)));
    forms.extend([Truncate, High].map(|int| (int, B16, B32)));
    let mut rng = rand::rngs::SmallRng::seed_from_u64(1);
    for (int, ty, from) in forms.into_iter().flat_map(|form| [form; 2000]) {
        let mut sparse = || {
            let dense = [0, u64::MAX, rng.random(), rng.random()][rng.random_range(0..4)] & from.ones();
            dense >> rng.random_range(0..from.bits()) << rng.random_range(0..from.bits()) & from.ones()
        };
        let (values, unknown) = ([(); 3].map(|()| sparse()), [(); 3].map(|()| sparse()));
        let args = [0, 1, 2].map(|at| KnownBits { least: values[at] & !unknown[at], most: values[at] | unknown[at] });
        let (known, result) = (KnownBits::of(int, ty, from, args), int.evaluate(ty, from, values));
        assert!(known.least & !result == 0 && result & !known.most == 0, "{int:?} {args:x?} {values:x?}");
    }
}
