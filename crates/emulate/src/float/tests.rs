//! Tests that the fast paths agree with software floating point.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{self as soft, Float as _, FloatConvert, Round};

use super::*;

const ROUNDS: [Round; 4] = [Round::NearestTiesToEven, Round::TowardPositive, Round::TowardNegative, Round::TowardZero];

/// Mostly values with few bits set or clear, which land on ties and on the ends of the range.
fn awkward(random: &mut SmallRng, ty: Type) -> u64 {
    let sparse = random.random::<u64>() & random.random::<u64>() & random.random::<u64>();
    let choices = [sparse, !sparse, sparse >> (69 - ty.bits()) ^ ty.one(), random.random()];
    choices[random.random_range(0..4)] & ty.ones()
}

fn agrees_with_software<F: soft::Float>(ty: Type)
where
    Double: FloatConvert<F>,
{
    let mut random = SmallRng::seed_from_u64(0);
    for (field, round) in (0..).zip(ROUNDS) {
        let mode = Mode(Mode::DEFAULT.0 | field << 2 | field);
        for _ in 0..20_000 {
            let bits = [0; 3].map(|_| awkward(&mut random, ty));
            let [a, b, c] = bits.map(|bits| F::from_bits(bits.into()));
            let (double, integer) = (awkward(&mut random, Type::B64), awkward(&mut random, Type::B32));
            let near = ty.widen(bits[0]).to_bits() ^ double >> ty.fraction_bits().min(40) >> 11;
            let check = |op, from, [x, y, z]: [u64; 3], expected: F| {
                let got = evaluate_any(op, ty, from, mode, [x, y, z, 0]);
                let is_same = u128::from(got) == expected.to_bits() || ty.is_nan(got) && expected.is_nan();
                assert!(
                    is_same,
                    "{op:?} {ty:?} {round:?} {x:#x} {y:#x} {z:#x}: {got:#x}, not {:#x}",
                    expected.to_bits()
                );
            };
            check(Float::Add, ty, bits, a.add_r(b, round).value);
            check(Float::Mul, ty, bits, a.mul_r(b, round).value);
            check(Float::Fma, ty, bits, a.mul_add_r(b, c, round).value);
            check(Float::Floor, ty, bits, a.round_to_integral(Round::TowardNegative).value);
            check(Float::FrexpMantissa, ty, bits, a.frexp(&mut 0));
            let exponent = integer as i32 % (3 * ty.bias());
            check(Float::Ldexp, ty, [bits[0], (exponent as u32).into(), 0], a.scalbn_r(exponent, round));
            check(Float::FromUnsigned, Type::B32, [integer, 0, 0], F::from_u128_r(integer.into(), round).value);
            let narrowed = Type::B32.narrow(f64::from_bits(near), Rounding::NearestEven);
            let converted = Double::from_bits(Type::B32.widen(narrowed).to_bits().into()).convert_r(round, &mut false);
            check(Float::Convert, Type::B32, [narrowed, 0, 0], converted.value);
            for x in [double, near] {
                check(
                    Float::Convert,
                    Type::B64,
                    [x, 0, 0],
                    Double::from_bits(x.into()).convert_r(round, &mut false).value,
                );
            }
        }
    }
}

#[test]
fn halves_agree_with_software_in_every_rounding_mode() {
    agrees_with_software::<Half>(Type::B16);
}

#[test]
fn singles_agree_with_software_in_every_rounding_mode() {
    agrees_with_software::<Single>(Type::B32);
}

#[test]
fn doubles_agree_with_software_in_every_rounding_mode() {
    agrees_with_software::<Double>(Type::B64);
}

#[test]
fn an_operation_on_nans_gives_the_first_made_quiet() {
    let fma = |a, b, c| evaluate_any(Float::Fma, Type::B32, Type::B32, Mode::DEFAULT, [a, b, c, 0]);
    assert_eq!(fma(0, 0x7f80_0001, 0xffc0_0002), 0x7fc0_0001);
    assert_eq!(fma(0, 0x7f80_0000, 0), 0xffc0_0000);
}

#[test]
fn sines_and_cosines_are_exact_at_quarter_turns() {
    let turns = [0.0, 0.25, 0.5, 0.75, -100.25];
    assert_eq!((turns.map(trig::sin), turns.map(trig::cos)), ([0.0, 1.0, 0.0, -1.0, -1.0], [1.0, 0.0, -1.0, 0.0, 0.0]));
}
